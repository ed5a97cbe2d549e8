"""Passes over features that may have gaps, which are NaN."""

import math
from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutMatrix,
    OutTables,
    Rows,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    if_less,
    load_eight,
    load_some,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    quick_total,
    store,
    store_some,
    unless_nan,
)
from service.core.types import LARGEST_VALUE

MASS, FIRST, SECOND, LEAST, GREATEST = range(5)  # the figures of `gather_figures`
FIGURES = 5
PREFETCHED_CELLS = 512
BATCH_ROWS = 16


@inner
def _next_cells(X: Array, cell: int, count: int) -> Any:
    """Up to eight. The processor does not read ahead of masked loads by itself."""
    prefetch(X, cell + PREFETCHED_CELLS)
    return load_some(X, cell, count)


@kernel
def rescale(
    X: Rows, fills: Vector, log_shifts: Vector, offsets: Vector, divisors: Vector, out: OutMatrix
) -> None:
    """Fill, take the signed log where a feature has a shift, subtract and divide."""
    d = X.shape[1]
    has_logs = False
    for j in range(d):
        has_logs |= log_shifts[j] != 0
    for i in range(len(X)):
        for j in range(0, d, 8):
            count = min(d - j, 8)
            cell = i * d + j
            values = unless_nan(_next_cells(X, cell, count), load_some(fills, j, count))
            if has_logs:
                store_some(out, cell, count, values)
                for m in range(as_index(j), as_index(j + count)):
                    if log_shifts[m]:
                        size = math.log(1 + abs(out[i, m]) / log_shifts[m])
                        out[i, m] = math.copysign(size, out[i, m])
                values = load_some(out, cell, count)
            values = (values - load_some(offsets, j, count)) / load_some(divisors, j, count)
            store_some(out, cell, count, maximum(-LARGEST_VALUE, minimum(LARGEST_VALUE, values)))


@kernel
def gather_figures(
    X: Rows, weights: Vector, labels: Indices, origins: Matrix, figures: OutTables
) -> None:
    """By label and feature, over the cells with a value: add their weight, and their weighted
    x - origin and its square, and widen their extremes.

    `figures` is (labels, FIGURES, d rounded up to eights). It and `origins` have a last row for the
    label -1. With no weights, each is 1.
    """
    d = X.shape[1]
    # A label's rows wait for a whole batch, over which its figures then stay in registers.
    batches = np.empty((len(origins), BATCH_ROWS), np.int32)
    counts = np.zeros(len(origins), np.int32)
    ahead = 0
    for i in range(len(X)):
        own = as_index(labels[i] if labels[i] >= 0 else len(origins) - 1)
        batches[own, as_index(counts[own])] = i
        counts[own] += 1
        if counts[own] == BATCH_ROWS:
            _gather_batch(X, weights, origins, figures, own, batches, counts, ahead)
            ahead = max(ahead, i * d) + BATCH_ROWS * d
            counts[own] = 0
    for own in range(as_index(len(origins))):
        _gather_batch(X, weights, origins, figures, own, batches, counts, ahead)


@inner
def _gather_batch(
    X: Array,
    weights: Array,
    origins: Array,
    figures: Array,
    label: int,
    batches: Array,
    counts: Array,
    ahead: int,
) -> None:
    """Add a label's waiting rows to its figures, and prefetch as many cells from `ahead` on."""
    d = X.shape[1]
    width = figures.shape[2]
    for j in range(0, d, 8):
        first = as_int(label) * FIGURES * width + j
        origin = load_some(origins, as_int(label) * d + j, d - j)
        masses = load_eight(figures, first + MASS * width)
        firsts = load_eight(figures, first + FIRST * width)
        seconds = load_eight(figures, first + SECOND * width)
        least = load_eight(figures, first + LEAST * width)
        greatest = load_eight(figures, first + GREATEST * width)
        for place in range(counts[label]):
            prefetch(X, ahead)
            ahead += min(d - j, 8)
            row = batches[label, place]
            weight = weights[as_index(row)] if len(weights) else 1.0
            values = load_some(X, row * d + j, d - j)
            steps = unless_nan(values - origin, 0.0)
            masses = masses + if_less(values, np.inf, weight, 0.0)
            firsts = firsts + steps * weight
            seconds = seconds + steps * steps * weight
            least = minimum(values, least)
            greatest = maximum(values, greatest)
        store(figures, first + MASS * width, masses)
        store(figures, first + FIRST * width, firsts)
        store(figures, first + SECOND * width, seconds)
        store(figures, first + LEAST * width, least)
        store(figures, first + GREATEST * width, greatest)


@kernel
def columns_of(X: Rows, rows: Indices, features: Indices) -> Array:
    """(features, rows) in float64. The row -1 is all NaN."""
    columns = np.empty((len(features), len(rows)))
    for start in range(0, len(rows), 8):
        for j in range(len(features)):
            for i in range(start, min(start + 8, len(rows))):
                columns[j, i] = X[rows[i], features[j]] if rows[i] >= 0 else np.nan
    return columns


@kernel
def weigh_bins(columns: Matrix, weights: Vector, cuts: Matrix) -> Array:
    """(features, 2 cuts + 2) summed weights of the cells in each bin.

    Each cut has a bin just below it and one at it. Then come those above the last, and the missing.
    """
    sums = np.zeros((len(cuts), 2 * cuts.shape[1] + 2))
    bins = np.empty(len(weights), np.int64)
    for j in range(len(cuts)):
        for i in range(len(bins)):
            bins[i] = sums.shape[1] - 1 if np.isnan(columns[j, i]) else 0
        for place in range(cuts.shape[1]):
            cut = cuts[j, place]
            for i in range(len(bins)):
                bins[i] += (columns[j, i] >= cut) + (columns[j, i] > cut)
        for i in range(len(bins)):
            sums[j, as_index(bins[i])] += weights[i]
    return sums


@kernel
def whitened_lengths(X: Rows, labels: Indices, centers: Matrix, whitening: Matrix) -> Array:
    """Of `(x - center) @ whitening`, for each row and its own centre."""
    lengths = np.empty(len(X))
    d = X.shape[1]
    for i in range(len(X)):
        own = as_index(labels[i])
        squares = 0.0
        for j in range(0, d, 8):
            whitened = load_some(whitening, 0, 0)
            for m in range(d):
                offset = X[i, as_index(m)] - centers[own, as_index(m)]
                whitened = multiply_add(load_some(whitening, m * d + j, d - j), offset, whitened)
            squares += quick_total(whitened * whitened)
        lengths[i] = math.sqrt(squares)
    return lengths


@kernel
def majority_values(X: Rows, weights: Vector) -> Array:
    """The value that holds over half of each feature's weight. If none does, that is any value
    (Boyer and Moore's vote)."""
    d = X.shape[1]
    leaders = np.zeros(d)
    leads = np.zeros(d)
    for i in range(len(X)):
        weight = weights[i]
        for j in range(as_index(d)):
            value = X[i, j]
            if weight == 0 or np.isnan(value):
                continue
            lead = leads[j] + (weight if value == leaders[j] else -weight)
            leaders[j] = value if lead < 0 else leaders[j]
            leads[j] = abs(lead)
    return leaders


@kernel
def shape_sums(
    X: Rows, weights: Vector, means: Vector, deviations: Vector, majorities: Vector
) -> Array:
    """(5, d) weighted sums of: z cubed, z to the fourth, being the majority value, being other
    than zero, and the absolute value."""
    d = X.shape[1]
    sums = np.zeros((5, d))
    for i in range(len(X)):
        weight = weights[i]
        for j in range(as_index(d)):
            value = X[i, j]
            if weight == 0 or np.isnan(value):
                continue
            z = (value - means[j]) / deviations[j] if deviations[j] else 0
            sums[0, j] += weight * z * z * z
            sums[1, j] += weight * z * z * z * z
            sums[2, j] += weight * (value == majorities[j])
            sums[3, j] += weight * (value != 0)
            sums[4, j] += weight * abs(value)
    return sums


@kernel
def count_values(X: Rows, weights: Vector, most: int) -> Array:
    """How many different values each feature has, up to `most`."""
    d = X.shape[1]
    seen = np.empty((d, most))
    counts = np.zeros(d, np.int64)
    for i in range(len(X)):
        for j in range(d):
            if counts[j] == most or weights[i] == 0 or np.isnan(X[i, j]):
                continue
            seen[j, counts[j]] = X[i, j]  # which ends the search
            place = 0
            while seen[j, place] != X[i, j]:
                place += 1
            counts[j] += place == counts[j]
    return counts


@kernel
def small_share(X: Rows, step: int, plausible: Matrix, small: Matrix, zeros: Vector) -> float:
    """Over every step-th row, the greatest share of a feature's non-zero values that are small, or
    1 if any value is not plausible. Both intervals are (2, d), with open ends."""
    most = 0.0
    for j in range(X.shape[1]):
        sized = smalls = 0
        for i in range(0, len(X), step):
            value = X[i, j]
            if not plausible[0, j] < value < plausible[1, j]:
                return 1.0
            if value != zeros[j]:
                sized += 1
                smalls += small[0, j] < value < small[1, j]
        most = max(most, smalls / max(sized, 1))
    return most
