"""Clusters' colours. There are few, so the ones that share a colour must lie apart."""

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.spatial import KDTree

from service.core.types import Floats, Ints

PALETTE = [
    "#4269d0", "#efb118", "#ff725c", "#3ca951", "#a463f2", "#6cc5b0", "#ff8ab7", "#9c6b4e",
    "#97bbf5", "#1b3a6b", "#b5cf3c", "#b3264e", "#007c85", "#d9a7e8", "#c46a00",
]  # fmt: skip
NO_CLUSTER = "#b0b4ba"
TOUCHING_ROWS = 8  # a row touches the clusters of so many rows nearest to it


def cluster_colors(labels: Ints, centers: Floats, points: Floats, positions: Ints) -> list[str]:
    """By position, and last for no cluster. `positions` are the clusters of the plotted `points`.

    A cluster takes its label's colour unless a neighbour has it, so colours outlast versions.
    """
    chosen = np.full(len(labels), -1)
    if len(labels):
        closeness = _closeness(centers, points, positions)
        for position in labels.argsort().tolist():
            own = slice(*closeness.indptr[position : position + 2])
            taken = chosen[closeness.indices[own]]
            clashes = np.bincount(taken + 1, closeness.data[own], len(PALETTE) + 1)[1:]
            preferred = (labels[position] + np.arange(len(PALETTE))) % len(PALETTE)
            chosen[position] = preferred[clashes[preferred].argmin()]
    return [*(PALETTE[each] for each in chosen), NO_CLUSTER]


def _closeness(centers: Floats, points: Floats, positions: Ints) -> csr_array:
    """(k, k): above 0 for near centres, and far above that for clusters whose rows touch."""
    k = len(centers)
    every = np.arange(k)
    places = np.vstack([centers, points[positions >= 0]])
    places /= np.where(np.ptp(places, axis=0) > 0, np.ptp(places, axis=0), 1)  # as they are drawn
    owners = np.append(every, positions[positions >= 0])
    near = _neighbors(places[:k], every, len(PALETTE), k)
    touching = _neighbors(places, owners, TOUCHING_ROWS, k)
    closeness = near + len(PALETTE) * touching
    return csr_array(closeness + closeness.T)


def _neighbors(places: Floats, owners: Ints, count: int, k: int) -> coo_array:
    """(k, k): how often, and how early, one cluster is among the nearest to another's places."""
    ranks = np.arange(1, min(count, len(places)) + 1)
    _, nearest = KDTree(places).query(places, ranks)
    pairs = (owners.repeat(len(ranks)), owners[nearest].ravel())
    return coo_array((np.tile(1 / ranks, len(places)), pairs), shape=(k, k))
