"""Hartigan's (1975) moves under bounds: they count how the means shift, which Lloyd's step does
not. A row moves alone where the bounds have room, and otherwise swaps with another."""

import numpy as np

from service.core.bounded.partition import Bounded
from service.core.rows import Points
from service.core.types import Floats

CANDIDATES = 128  # the shares nearest to a boundary
LEAST_GAIN = 1e-12  # of the cost. Less is rounding


def after_swaps(partition: Bounded) -> Floats | None:
    """The centres after the best moves that share no cluster, or None if no move gains.

    The centres must be the means, and the weights must count rows.
    """
    flow = partition.flow
    centers = partition.centers
    sizes = partition.masses
    shares = np.flatnonzero(flow.weights)
    shares = shares[flow.margins[flow.rows[shares]].argsort(kind="stable")[:CANDIDATES]]
    own = flow.clusters[shares]
    rows = Points(partition.points.values[flow.rows[shares]], None)
    raw = rows.raw_distances(centers).T
    to_own = raw[np.arange(rows.n), own]

    # The exact change in cost, by row and then by partner: another row, or a cluster.
    one_way = raw[:, own] - to_own[:, None] - rows.raw_distances(rows.values) / sizes[own]
    swaps = one_way + one_way.T
    leaving = to_own * sizes[own] / np.maximum(sizes[own] - 1, 1)
    moves = raw * (sizes / (sizes + 1)) - leaving[:, None]
    moves[sizes[own] - 1 < partition.bounds.low] = np.inf
    moves[:, sizes + 1 > partition.bounds.high] = np.inf
    changes = np.hstack([swaps, moves])
    targets = np.append(own, np.arange(len(centers)))
    changes[own[:, None] == targets] = np.inf

    shifted = centers.copy()
    while changes.min() < -LEAST_GAIN * partition.cost:
        row, partner = np.unravel_index(changes.argmin(), changes.shape)
        a, b = own[row], targets[partner]
        if partner < rows.n:
            step = rows.values[partner] - rows.values[row]
            shifted[a] += step / sizes[a]
            shifted[b] -= step / sizes[b]
        else:
            shifted[a] -= (rows.values[row] - centers[a]) / (sizes[a] - 1)
            shifted[b] += (rows.values[row] - centers[b]) / (sizes[b] + 1)
        changes[(own == a) | (own == b)] = np.inf
        changes[:, (targets == a) | (targets == b)] = np.inf
    return None if (shifted == centers).all() else partition.points.metric.project(shifted)
