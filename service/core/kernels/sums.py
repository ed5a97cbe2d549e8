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

# A cluster's sums are d columns of weighted values, then these two.
MASS = -2  # the rows' weight
MAGNITUDE = -1  # their weighted absolute values, which bound the rounding of the d columns
UNCOUNTED = -1  # the label of a row that is in no sum yet

# A running sum that falls to this share of its peak has lost five of its sixteen digits.
CANCELLATION = 1e-5
# The most that a mean is off by, as a share of its size: 2^-53 for each of 2^17 additions.
MEAN_ROUNDING = 2.0**-36


@inner
def add_row(X: Array, i: int, weight: float, sums: Array, slot: int) -> None:
    d = X.shape[1]
    place = slot * sums.shape[1]
    magnitude = 0.0
    if d >= 8:
        sizes = load_eight(X, i * d) * 0.0
        for j in range(0, d - 7, 8):
            values = load_eight(X, i * d + j)
            store(sums, place + j, multiply_add(values, weight, load_eight(sums, place + j)))
            sizes = sizes + absolute(values)
        magnitude = total(sizes)
    row = as_index(i)
    into = as_index(slot)
    for j in range(as_index(d - d % 8), as_index(d)):
        sums[into, j] += weight * X[row, j]
        magnitude += abs(X[row, j])
    sums[into, as_index(d)] += weight
    sums[into, as_index(d + 1)] += weight * magnitude


@kernel
def doubtful_rows(drift: Vector, labels: Indices, margins: OutVector) -> Array:
    """Take the centres' drift off the margins, and number the rows that have none left.

    Hamerly (2010), with the two bounds kept as their difference. An `UNCOUNTED` row must have a
    margin of 0.
    """
    doubtful = np.empty(len(labels), np.int32)
    count = 0
    for i in range(len(labels)):
        margin = margins[i] = margins[i] - drift[as_index(max(labels[i], 0))]
        doubtful[as_index(count)] = i  # kept only if the count moves on, which spares a branch
        count += 1 if margin <= 0 else 0
    return doubtful[:count]


@kernel
def recount(
    X: Rows,
    weights: Vector,
    k: int,
    doubtful: Indices,
    found: Indices,
    found_margins: Vector,
    labels: OutIndices,
    margins: OutVector,
) -> tuple[Array, Array]:
    """Give the doubtful rows what was found for them. Returns the m clusters that changed, and
    (m, d + 2) to add to their sums."""
    d = X.shape[1]
    count = len(doubtful)
    changed = np.empty(k, np.int32)
    sums = np.empty((min(k, 2 * count), d + 2))
    slots = np.zeros(k, np.int32)  # each cluster's row of `sums`, counted from 1; 0 is none yet
    used = 0
    for n in range(count):
        i = as_index(doubtful[n])
        old, new = labels[i], found[n]
        labels[i] = new
        margins[i] = found_margins[n]
        if old == new:
            continue
        for cluster, weight in ((new, weights[i]), (old, -weights[i])):
            if cluster == UNCOUNTED:
                continue
            if slots[cluster] == 0:
                for j in range(d + 2):
                    sums[used, j] = 0
                changed[used] = cluster
                used += 1
                slots[cluster] = used
            add_row(X, doubtful[n], weight, sums, slots[cluster] - 1)
    return changed[:used], sums[:used]


@kernel
def sum_rows(
    X: Rows, rows: Indices, weights: Vector, labels: Indices, k: int
) -> tuple[Array, Array]:
    """For `rows`, each with a weight and a label: the m clusters, and their (m, d + 2) sums."""
    clusters = np.empty(k, np.int32)
    slots = np.zeros(k, np.int32)  # each cluster's row of `sums`, counted from 1; 0 is none yet
    used = 0
    for label in labels:
        if slots[label] == 0:
            clusters[used] = label
            used += 1
            slots[label] = used
    sums = np.zeros((used, X.shape[1] + 2))
    for n in range(len(rows)):
        add_row(X, rows[n], weights[n], sums, slots[labels[n]] - 1)
    return clusters[:used], sums


@kernel
def relabel(
    X: Rows,
    weights: Vector,
    centers: Matrix,
    drift: Vector,
    manhattan: bool,
    labels: OutIndices,
    margins: OutVector,
) -> tuple[Array, Array]:
    """Give every row its nearest centre, in one call. Returns what `recount` does."""
    rows = doubtful_rows(drift, labels, margins)
    found = np.empty(len(rows), np.int32)
    found_margins = np.empty(len(rows))
    if len(rows):
        nearest(X, rows, centers, manhattan, found, found_margins)
    return recount(X, weights, len(centers), rows, found, found_margins, labels, margins)


@kernel
def add_sums(
    clusters: Indices, change: Matrix, sums: OutMatrix, peaks: OutMatrix, changed: OutIndices
) -> None:
    """Add what `relabel` returned to `sums`, and set those clusters to 1 in `changed`.

    `peaks`, (k, 2), keeps each cluster's greatest mass and magnitude yet.
    """
    for slot, cluster in enumerate(clusters):
        changed[cluster] = 1
        for j in range(sums.shape[1]):
            sums[cluster, j] += change[slot, j]
        for column in (MASS, MAGNITUDE):
            peaks[cluster, column] = max(peaks[cluster, column], sums[cluster, column])


@kernel
def review(sums: Matrix, peaks: Matrix) -> tuple[bool, bool]:
    """Whether any cluster is empty, and whether any has lost so much that the rest of its sums may
    be rounding error."""
    has_empty = has_cancelled = False
    for cluster in range(len(sums)):
        has_empty |= sums[cluster, MASS] == 0
        for column in (MASS, MAGNITUDE):
            has_cancelled |= sums[cluster, column] < CANCELLATION * peaks[cluster, column]
    return has_empty, has_cancelled


@kernel
def means(sums: Matrix, centers: Matrix, spherical: bool, result: OutMatrix) -> bool:
    """Fill in each cluster's mean, or its direction. One that has neither keeps its centre.

    Says whether the step from the centres to these is so short that it may be all rounding.
    """
    k, d = centers.shape
    zero = np.zeros((1, d))
    shift = 0.0
    size = 0.0  # of the means that moved, squared as the shift is
    for c in range(k):
        divisor = sums[c, MASS]
        if spherical:
            squares = 0.0
            for j in range(d):
                squares += sums[c, j] ** 2
            divisor = np.sqrt(squares)
        for j in range(d):
            result[c, j] = sums[c, j] / divisor if divisor > 0 else centers[c, j]
        step = distance(result, c, centers, c, False)
        if step > 0:
            shift += step
            size += distance(result, c, zero, 0, False)
    return shift < MEAN_ROUNDING**2 * size


@kernel
def drifts(old: Matrix, new: Matrix, manhattan: bool, drift: OutVector) -> float:
    """Fill in how far each cluster's margins may have closed: its own centre's move, plus the
    longest of any other. Returns the summed squared shift."""
    shift = 0.0
    largest = runner_up = 0.0
    for c in range(len(old)):
        squared = distance(old, c, new, c, False)
        shift += squared
        drift[c] = distance(old, c, new, c, True) if manhattan else np.sqrt(squared)
        runner_up = max(runner_up, min(largest, drift[c]))
        largest = max(largest, drift[c])
    for c in range(len(old)):
        drift[c] += runner_up if drift[c] == largest else largest
    return shift


@kernel
def sort_by_label(labels: Indices, k: int) -> tuple[Array, Array]:
    """A counting sort: (n,) row numbers, and (k + 1,) places among them where clusters start."""
    starts = np.zeros(k + 1, np.int32)
    for label in labels:
        if not 0 <= label < k:
            raise ValueError("A label is outside 0 to k - 1.")
        starts[as_index(label + 1)] += 1
    places = np.empty(k, np.int32)
    for c in range(k):
        places[c] = starts[c]
        starts[c + 1] += starts[c]
    order = np.empty(len(labels), np.int32)
    for i in range(len(labels)):
        label = labels[i]
        order[as_index(places[as_index(label)])] = i
        places[as_index(label)] += 1
    return order, starts


@kernel
def totals(labels: Indices, values: Vector, weights: Vector, k: int) -> Array:
    """(k,) weighted sums of the values, by label."""
    result = np.zeros(k)
    for i in range(len(labels)):
        result[as_index(labels[i])] += values[i] * weights[i]
    return result


@kernel
def moments(X: Rows, weights: Vector, labels: Indices, origins: Matrix) -> Array:
    """(2, k, d) weighted sums of x - origin and of its square. A label of -1 counts nowhere.

    With no weights, each is 1.
    """
    k, d = origins.shape
    sums = np.zeros((2, k, d))
    for i in range(len(X)):
        c = labels[i]
        weight = weights[i] if len(weights) else 1.0
        if c < 0:
            continue
        for j in range(0, d - 7, 8):
            first = c * d + j
            second = (k + c) * d + j
            step = load_eight(X, i * d + j) - load_eight(origins, first)
            store(sums, first, multiply_add(step, weight, load_eight(sums, first)))
            store(sums, second, multiply_add(step * step, weight, load_eight(sums, second)))
        for j in range(as_index(d - d % 8), as_index(d)):
            difference = X[i, j] - origins[as_index(c), j]
            sums[0, as_index(c), j] += weight * difference
            sums[1, as_index(c), j] += weight * difference * difference
    return sums
