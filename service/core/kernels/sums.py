"""Sums by cluster: Lloyd's step, which touches only the rows that moved, and moments."""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Rows,
    Vector,
    as_index,
    inner,
    kernel,
)
from service.core.kernels.lanes import absolute, load_eight, multiply_add, store, total
from service.core.kernels.nearest import nearest
from service.core.kernels.tiles import distance

# A cluster's sums are its weighted rows, then their weight, then their weighted absolute values.
MASS, BULK = -2, -1


@inner
def _add_row(X: Array, i: int, weight: float, sums: Array, slot: int) -> None:
    d, place, bulk = X.shape[1], slot * sums.shape[1], 0.0
    if d >= 8:
        sizes = load_eight(X, i * d) * 0.0
        for j in range(0, d - 7, 8):
            values = load_eight(X, i * d + j)
            store(sums, place + j, multiply_add(values, weight, load_eight(sums, place + j)))
            sizes = sizes + absolute(values)
        bulk = total(sizes)
    row, into = as_index(i), as_index(slot)
    for j in range(as_index(d - d % 8), as_index(d)):
        sums[into, j] += weight * X[row, j]
        bulk += abs(X[row, j])
    sums[into, as_index(d)] += weight
    sums[into, as_index(d + 1)] += weight * bulk


@kernel
def relabel(
    X: Rows,
    weights: Vector,
    centers: Matrix,
    drift: Vector,
    manhattan: bool,
    labels: OutIndices,
    gaps: OutVector,
) -> tuple[Array, Array]:
    """Give every row its nearest centre. Returns the clusters that changed, and their sums' change.

    Hamerly (2010), with the two bounds kept as their difference: a row is measured again only once
    the centres' drift has used up its gap. A label of -1 with a gap of 0 is a row not yet counted.
    """
    k, d = centers.shape
    doubtful, count = np.empty(len(X), np.int32), 0
    for i in range(len(X)):
        gaps[i] -= drift[as_index(max(labels[i], 0))]
        doubtful[as_index(count)] = i
        count += gaps[i] <= 0
    found, found_gaps = np.empty(count, np.int32), np.empty(count)
    if count:
        nearest(X, doubtful[:count], centers, manhattan, found, found_gaps)
    changed, slots, used = np.empty(k, np.int32), np.zeros(k, np.int32), 0
    sums = np.empty((min(k, 2 * count), d + 2))
    for n in range(count):
        i = as_index(doubtful[n])
        old, new = labels[i], found[n]
        labels[i], gaps[i] = new, found_gaps[n]
        if old != new:
            for cluster, weight in ((new, weights[i]), (old, -weights[i])):
                if cluster >= 0:
                    if slots[cluster] == 0:
                        for j in range(d + 2):
                            sums[used, j] = 0
                        changed[used], used = cluster, used + 1
                        slots[cluster] = used
                    _add_row(X, doubtful[n], weight, sums, slots[cluster] - 1)
    return changed[:used], sums[:used]


@kernel
def add_sums(sums: OutMatrix, peaks: OutMatrix, changed: Indices, change: Matrix) -> None:
    """Also keeps each cluster's greatest mass and bulk so far, for `worn`."""
    for slot, cluster in enumerate(changed):
        for j in range(sums.shape[1]):
            sums[cluster, j] += change[slot, j]
        for column in (MASS, BULK):
            peaks[cluster, column] = max(peaks[cluster, column], sums[cluster, column])


@kernel
def worn(sums: Matrix, peaks: Matrix) -> bool:
    """Whether so much has left a cluster that what remains of its sums may be rounding error."""
    for cluster in range(len(sums)):
        for column in (MASS, BULK):
            if sums[cluster, column] < 1e-5 * peaks[cluster, column]:
                return True
    return False


@kernel
def means(sums: Matrix, centers: Matrix, spherical: bool) -> Array:
    """Each cluster's mean, or its direction. One that has neither keeps its centre."""
    k, d = centers.shape
    result = np.empty((k, d))
    for c in range(k):
        divisor = sums[c, MASS]
        if spherical:
            squares = 0.0
            for j in range(d):
                squares += sums[c, j] ** 2
            divisor = np.sqrt(squares)
        for j in range(d):
            result[c, j] = sums[c, j] / divisor if divisor > 0 else centers[c, j]
    return result


@kernel
def drifts(old: Matrix, new: Matrix, manhattan: bool, drift: OutVector) -> float:
    """Fill in how far each cluster's gaps may have closed. Returns the summed squared shift."""
    shift, largest, runner_up = 0.0, 0.0, 0.0
    for c in range(len(old)):
        squared = distance(old, c, new, c, False)
        drift[c] = distance(old, c, new, c, True) if manhattan else np.sqrt(squared)
        largest, runner_up = max(largest, drift[c]), max(runner_up, min(largest, drift[c]))
        shift += squared
    for c in range(len(old)):
        drift[c] += runner_up if drift[c] == largest else largest
    return shift


@kernel
def totals(labels: Indices, values: Vector, weights: Vector, k: int) -> Array:
    result = np.zeros(k)
    for i in range(len(labels)):
        result[as_index(labels[i])] += values[i] * weights[i]
    return result


@kernel
def moments(X: Rows, weights: Vector, labels: Indices, origins: Matrix) -> Array:
    """(2, k, d) weighted sums of x - origin and of its square. A label of -1 counts nowhere."""
    k, d = origins.shape
    sums = np.zeros((2, k, d))
    for i in range(len(X)):
        c, weight = labels[i], weights[i]
        if c < 0:
            continue
        for j in range(0, d - 7, 8):
            first, second = c * d + j, (k + c) * d + j
            step = load_eight(X, i * d + j) - load_eight(origins, first)
            store(sums, first, multiply_add(step, weight, load_eight(sums, first)))
            store(sums, second, multiply_add(step * step, weight, load_eight(sums, second)))
        for j in range(as_index(d - d % 8), as_index(d)):
            gap = X[i, j] - origins[as_index(c), j]
            sums[0, as_index(c), j] += weight * gap
            sums[1, as_index(c), j] += weight * gap * gap
    return sums
