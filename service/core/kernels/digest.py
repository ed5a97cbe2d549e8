"""One pass over a labelling, for profiles and samples. Rows labelled -1 are left out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.core.kernels.compiler import Array, Indices, OutIndices, Vector, as_index, kernel

TYPICAL = 3  # rows that stand for a cluster in its profile
SIZE, WEIGHT, DISTANCE, INERTIA = range(4)  # the columns of `digest`'s sums

GOLDEN_SECTION = (math.sqrt(5) - 1) / 2


class ClusterTotals(NamedTuple):
    sizes: Array  # (k,) rows
    weights: Array  # (k,)
    distances: Array  # (k,) sums of weight x distance
    inertia: Array  # (k,) sums of weight x distance^2
    typical_rows: Array  # (k, TYPICAL) the rows nearest the centre, nearest first; then -1


def cluster_totals(labels: Array, distances: Array, weights: Array, k: int) -> ClusterTotals:
    """`distances` holds each row's distance to its own centre. With no weights, each is 1."""
    sums, typical_rows = digest(labels, distances, weights, k)
    columns = sums.T.copy()
    return ClusterTotals(
        sizes=columns[SIZE].astype(np.int64),
        weights=columns[WEIGHT],
        distances=columns[DISTANCE],
        inertia=columns[INERTIA],
        typical_rows=typical_rows,
    )


def joined_totals(parts: Sequence[ClusterTotals], starts: Array, distances: Array) -> ClusterTotals:
    """Of runs of rows that begin at `starts`. `distances` are those of all rows."""
    sizes, weights, distance_sums, inertia, typical = map(np.array, zip(*parts, strict=True))
    rows = np.hstack(list(np.where(typical < 0, -1, typical + starts[:, None, None])))
    nearest_first = np.where(rows < 0, np.inf, distances[rows]).argsort(kind="stable")
    return ClusterTotals(
        sizes=sizes.sum(axis=0),
        weights=weights.sum(axis=0),
        distances=distance_sums.sum(axis=0),
        inertia=inertia.sum(axis=0),
        typical_rows=np.take_along_axis(rows, nearest_first[:, :TYPICAL], axis=1).astype(np.int32),
    )


@kernel
def digest(labels: Indices, distances: Vector, weights: Vector, k: int) -> tuple[Array, Array]:
    """The (k, 4) sums and the typical rows that `cluster_totals` names."""
    sums = np.zeros((k, 4))
    typical = np.empty((k, TYPICAL), np.int32)
    typical_distances = np.empty((k, TYPICAL))
    for cluster in range(k):
        for place in range(TYPICAL):
            typical[cluster, place] = -1
            typical_distances[cluster, place] = np.inf
    for row in range(len(labels)):
        if labels[row] < 0:
            continue
        own = as_index(labels[row])
        weight = weights[row] if len(weights) else 1.0
        distance = distances[row]
        sums[own, SIZE] += 1
        sums[own, WEIGHT] += weight
        sums[own, DISTANCE] += weight * distance
        sums[own, INERTIA] += weight * distance * distance
        if distance < typical_distances[own, TYPICAL - 1]:
            place = TYPICAL - 1
            while place and distance < typical_distances[own, place - 1]:
                typical[own, place] = typical[own, place - 1]
                typical_distances[own, place] = typical_distances[own, place - 1]
                place -= 1
            typical[own, place] = row
            typical_distances[own, place] = distance
    return sums, typical


def pick_by_cluster(labels: Array, quotas: Array) -> Array:
    """Its quota of each cluster's rows, which must have that many, in rising order.

    Rows are visited in strides of the golden section, which spread evenly and keep step with no
    cycle in the data. Unless a cluster is tiny, the quotas are full after few of them.
    """
    stride = round(GOLDEN_SECTION * len(labels))
    while math.gcd(stride, len(labels)) > 1:  # or some rows would never be visited
        stride += 1
    picked = np.empty(int(quotas.sum()), np.int32)
    count = fill_quotas(labels, stride, quotas.astype(np.int32), picked)
    return np.sort(picked[:count])


@kernel
def fill_quotas(labels: Indices, stride: int, wanted: OutIndices, picked: OutIndices) -> int:
    """Returns how many rows it picked."""
    count = row = 0
    for _ in range(len(labels)):
        if count == len(picked):
            break
        row += stride if row + stride < len(labels) else stride - len(labels)
        own = labels[as_index(row)]
        if own >= 0 and wanted[as_index(own)]:
            wanted[as_index(own)] -= 1
            picked[count] = row
            count += 1
    return count
