"""Sums over all pairs of rows, with no distance matrix: silhouettes and medoid swaps.

Both take the other rows sorted by cluster: cluster c is `others[starts[c] : starts[c + 1]]`.
"""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    Tiles,
    Vector,
    as_index,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    if_less,
    load,
    maximum,
    minimum,
    multiply_add,
    quick_total,
    store,
)
from service.core.kernels.tiles import CHUNK, SPARE_ROWS, aligned, measure


@kernel
def cluster_distances(
    form: int,
    tiles: Tiles,
    labels: Vector,
    others: Matrix,
    weights: Vector,
    starts: Indices,
    masses: Vector,
    shared: int,
) -> tuple[Array, Array]:
    """(2, rows): the weighted mean distance to a row's own cluster, and to the nearest other.

    `labels` is padded to whole tiles with -1, and `weights` with 0. Clusters with no mass are
    passed over.

    If the tiles hold the first `shared` of the others, which must be whole clusters, each pair is
    measured once. Each later row's mean distance to the nearest of those clusters is returned too.
    """
    result = np.empty((2, len(labels)))
    out = aligned(CHUNK + SPARE_ROWS, DOUBLES, np.float64)
    # From earlier tiles: each row's sum to the cluster that they leave open, and its least mean.
    carried = np.zeros(len(weights))
    nearest = np.full(len(weights), np.inf)
    for t in range(len(tiles)):
        first = end = lowest = 0  # the tile's place among the others, and its clusters
        highest = -1
        if shared:
            first = t * DOUBLES
            end = min(first + DOUBLES, shared)
            lowest = int(labels[first])
            highest = int(labels[end - 1])
        lanes = load(labels, t * DOUBLES)
        own = filled(out, 0)
        closest = load(nearest, first)
        sums = load(carried, first)
        for c in range(lowest, len(masses)):
            for start in range(max(starts[c], first), starts[c + 1], CHUNK):
                stop = min(start + CHUNK, starts[c + 1])
                measure(form, tiles[t], others, start, stop, out)
                for i in range(start, stop):
                    sums = multiply_add(load(out, (i - start) * DOUBLES), weights[i], sums)
                for ours in range(lowest, highest + 1):
                    shares = _if_in(lanes, ours, load(weights, first), 0.0)
                    for i in range(max(start, end), stop):
                        distances = load(out, (i - start) * DOUBLES)
                        carried[as_index(i)] += quick_total(distances * shares)
                    if starts[ours + 1] <= end and masses[ours] > 0:
                        for j in range(as_index(max(start, end)), as_index(stop)):
                            nearest[j] = min(nearest[j], carried[j] / masses[ours])
                            carried[j] = 0
            if masses[c] > 0:
                mean = sums * (1 / masses[c])
                own = _if_in(lanes, c, mean, own)
                closest = _if_in(lanes, c, closest, minimum(mean, closest))
            sums = filled(out, 0)
        store(result, t * DOUBLES, own)
        store(result, len(labels) + t * DOUBLES, closest)
    return result, nearest[shared : len(others)]


@inner
def _if_in(labels: Any, cluster: int, then: Any, otherwise: Any) -> Any:
    return if_less(absolute(labels - cluster), 0.5, then, otherwise)


@kernel
def swap_costs(
    form: int,
    tiles: Tiles,
    others: Matrix,
    weights: Vector,
    starts: Indices,
    first: Vector,
    second: Vector,
) -> Array:
    """(2, rows): the objective's change if a tile's row replaced its best medoid, and that medoid.

    `first` and `second` are the others' distances to their two nearest medoids. A row nearer to the
    candidate gains whichever medoid leaves; any other loses only if its own does.
    """
    rows = len(tiles) * DOUBLES
    result = np.empty((2, rows))
    out = aligned(CHUNK + SPARE_ROWS, DOUBLES, np.float64)
    for t in range(len(tiles)):
        gain = filled(out, 0)
        least_loss = filled(out, np.inf)
        medoid = filled(out, 0)
        for c in range(len(starts) - 1):
            loss = filled(out, 0)
            for start in range(starts[c], starts[c + 1], CHUNK):
                stop = min(start + CHUNK, starts[c + 1])
                measure(form, tiles[t], others, start, stop, out)
                for i in range(start, stop):
                    change = minimum(load(out, (i - start) * DOUBLES), second[i]) - first[i]
                    gain = multiply_add(minimum(change, 0), weights[i], gain)
                    loss = multiply_add(maximum(change, 0), weights[i], loss)
            medoid = if_less(loss, least_loss, c, medoid)
            least_loss = minimum(loss, least_loss)
        store(result, t * DOUBLES, gain + least_loss)
        store(result, rows + t * DOUBLES, medoid)
    return result
