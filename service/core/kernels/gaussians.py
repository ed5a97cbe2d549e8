"""The passes of a Gaussian mixture's EM: distances under each covariance, odds, and moments."""

import math
from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Matrix,
    OutMatrix,
    Tables,
    Tiles,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    if_less,
    load,
    load_eight,
    maximum,
    minimum,
    multiply_add,
    store,
)
from service.core.kernels.powers import exp2
from service.core.kernels.tiles import PRODUCT, aligned, sum_terms

FARTHEST = 1e300  # stands for a squared distance that overflowed
LEAST_ODDS = 1e-5  # a row with less is left out of a cluster's moments, and most rows are
BATCH = 32  # rows whose products are summed together; a multiple of 4
LEAST_EXPONENT = -40.0  # 1 + exp of this is 1
LOG2_OF_E = math.log2(math.e)


@inner
def _whitened_squares(offsets: Array, whitener: Array, out: Array) -> Any:
    """The squared length of `whitener @ offsets`, for a lower triangular (d, d) whitener."""
    squares = filled(out, 0)
    for first in range(0, len(whitener), 4):
        stop = min(first + 4, len(whitener))
        sum_terms(PRODUCT, offsets[:stop], whitener, first, stop, out)
        for i in range(stop - first):
            white = load(out, i * DOUBLES)
            squares = multiply_add(white, white, squares)
    return squares


@kernel
def mahalanobis(tiles: Tiles, means: Matrix, whiteners: Tables, result: OutMatrix) -> None:
    """Fill `result`, (k, tiles x lanes), with squared distances under each cluster's covariance.

    `whiteners` are (k, d, d) lower triangles, or (k, 1, d) diagonals.
    """
    k, d = means.shape
    offsets = aligned(d, DOUBLES, np.float64)
    out = aligned(4, DOUBLES, np.float64)
    for t in range(len(tiles)):
        for c in range(k):
            squares = filled(out, 0)
            if whiteners.shape[1] == 1:
                for j in range(d):
                    white = (load(tiles, (t * d + j) * DOUBLES) - means[c, j]) * whiteners[c, 0, j]
                    squares = multiply_add(white, white, squares)
            else:
                for j in range(d):
                    store(offsets, j * DOUBLES, load(tiles, (t * d + j) * DOUBLES) - means[c, j])
                squares = _whitened_squares(offsets, whiteners[c], out)
            store(result, c * result.shape[1] + t * DOUBLES, squares)


@kernel
def to_odds(table: OutMatrix, log_peaks: Vector, result: OutMatrix) -> None:
    """Turn (k, rows) squared distances into each cluster's odds against a row's most probable.

    `result` is (3, rows): that cluster, its log density, and the sum of the odds.
    """
    k, rows = table.shape
    for first in range(0, rows, DOUBLES):
        label = filled(table, 0)
        highest = filled(table, -np.inf)
        for c in range(k):
            log_density = minimum(load(table, c * rows + first), FARTHEST) * -0.5 + log_peaks[c]
            store(table, c * rows + first, log_density)
            label = if_less(highest, log_density, c, label)
            highest = maximum(log_density, highest)
        sums = filled(table, 0)
        for c in range(k):
            log_odds = maximum(load(table, c * rows + first) - highest, LEAST_EXPONENT)
            odds = exp2(log_odds * LOG2_OF_E)
            store(table, c * rows + first, odds)
            sums = sums + odds
        store(result, first, label)
        store(result, rows + first, highest)
        store(result, 2 * rows + first, sums)


@inner
def _add_products(offsets: Array, count: int, height: int, seconds: Array, start: int) -> None:
    """Add the lower triangle of `offsets[:count].T @ offsets[:count]`, four rows at a time."""
    width = offsets.shape[1]
    for first in range(0, count, 4):
        four = offsets[first:]
        for j in range(0, width, 8):
            a = load_eight(four, j)
            b = load_eight(four, width + j)
            c = load_eight(four, 2 * width + j)
            e = load_eight(four, 3 * width + j)
            if height == 1:
                squares = a * a + b * b + c * c + e * e
                store(seconds, start + j, load_eight(seconds, start + j) + squares)
                continue
            for i in range(j, height):
                sums = load_eight(seconds, start + i * width + j)
                sums = multiply_add(a, four[0, as_index(i)], sums)
                sums = multiply_add(b, four[1, as_index(i)], sums)
                sums = multiply_add(c, four[2, as_index(i)], sums)
                sums = multiply_add(e, four[3, as_index(i)], sums)
                store(seconds, start + i * width + j, sums)


@kernel
def add_moments(
    tiles: Tiles,
    weights: Vector,
    odds: Matrix,
    means: Matrix,
    height: int,
    firsts: OutMatrix,
    seconds: OutMatrix,
) -> Array:
    """Sum x - mean into `firsts` and its products into `seconds`, by weights x odds.

    Both are d wide, rounded up to eights. `seconds` has `height` rows for each cluster, or for all
    together: one for the squares, or d for a lower triangle. Returns the (k,) summed weights.
    """
    k, d = means.shape
    width = firsts.shape[1]
    counts = np.zeros(k)
    members = np.empty(len(weights), np.int64)
    roots = np.empty(BATCH)
    offsets = aligned(BATCH, width, np.float64)  # each times the root of its weight
    offsets[:] = 0
    for c in range(k):
        size = as_int(0)
        for row in range(len(weights)):
            members[as_index(size)] = row
            size += odds[c, row] > LEAST_ODDS
        for first in range(0, size, BATCH):
            count = min(BATCH, size - first)
            offsets[count:] = 0
            for m in range(count):
                row = as_int(members[as_index(first + m)])
                tile = tiles[as_index(row) // as_index(DOUBLES)]
                lane = as_index(row) % as_index(DOUBLES)
                weight = weights[as_index(row)] * odds[c, as_index(row)]
                counts[c] += weight
                root = roots[m] = np.sqrt(weight)
                for j in range(d):
                    offsets[m, j] = (tile[j, lane] - means[c, j]) * root
            for j in range(0, width, 8):
                sums = load_eight(firsts, c * width + j)
                for m in range(count):
                    sums = multiply_add(load_eight(offsets, m * width + j), roots[m], sums)
                store(firsts, c * width + j, sums)
            _add_products(offsets, count, height, seconds, c * height % len(seconds) * width)
    return counts
