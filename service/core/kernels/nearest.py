"""The nearest centre: screened in float32, decided in float64.

A row's margin is a lower bound on how much farther its second centre is than its nearest. Where the
screen cannot prove a margin above 0, the centres in doubt are measured exactly.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutVector,
    Rows,
    allocating,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    SINGLES,
    absolute,
    filled,
    if_less,
    load,
    load_eight,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    sqrt,
    store,
    store_transposed,
)
from service.core.kernels.tiles import MANHATTAN, PRODUCT, SPARE_ROWS, aligned, distance, sum_terms

ROUNDING = 2.0**-24  # the relative error of one float32 operation
LEAST_REACH = 1e-150  # keeps the square of the scale finite
UNDERFLOW = 1e-30  # more than float32 can lose to subnormal numbers
LONG_ROW = 16  # values
PREFETCHED = 64  # of a row's values, at most: more would push each other out of the cache
# What the screen reports for each lane.
LABEL, MARGIN, CEILING = range(3)


@allocating
def frame(X: Array, rows: Array, centers: Array) -> tuple[Array, float]:
    """A (1, d) origin among the rows, which no one outlier drags away, and a scale for float32."""
    d = X.shape[1]
    origin = np.empty((1, d))
    reach = np.zeros(d)
    for j in range(d):
        a, b, c = X[rows[0], j], X[rows[len(rows) // 2], j], X[rows[-1], j]
        origin[0, j] = max(min(a, b), min(max(a, b), c))  # the median of the three
    for c in range(len(centers)):
        for j in range(d):
            reach[j] = max(reach[j], abs(centers[c, j] - origin[0, j]))
    widest = LEAST_REACH
    for value in reach:
        widest = max(widest, value)
    return origin, 1 / widest


@inner
def _prefetch_eight(X: Array, rows: Array, start: int) -> None:
    """The processor foresees only a run of short rows. Others would each wait for the memory."""
    d = X.shape[1]
    for j in range(0, min(d, PREFETCHED) + 7, 8):
        for i in range(8):
            prefetch(X, rows[as_index(start + i)] * d + min(j, d - 1))


@inner
def pack(X: Array, rows: Array, start: int, origin: Array, scale: float, tile: Array) -> None:
    """Fill a float32 tile with `rows[start:]`, shifted and scaled. The last row pads it."""
    d = X.shape[1]
    last = len(rows) - 1
    for lane in range(0, SINGLES, 8):
        at = start + lane
        r0, r1, r2 = rows[min(at, last)], rows[min(at + 1, last)], rows[min(at + 2, last)]
        r3, r4, r5 = rows[min(at + 3, last)], rows[min(at + 4, last)], rows[min(at + 5, last)]
        r6, r7 = rows[min(at + 6, last)], rows[min(at + 7, last)]
        if at + SINGLES + 8 <= len(rows) and (len(rows) < len(X) or d >= LONG_ROW):
            _prefetch_eight(X, rows, at + SINGLES)
        if d < 8:
            for j in range(d):
                for i, row in enumerate((r0, r1, r2, r3, r4, r5, r6, r7)):
                    tile[j, lane + i] = (X[as_index(row), j] - origin[0, j]) * scale
            continue
        for step in range(0, d, 8):
            j = min(step, d - 8)  # the last eight columns may overlap those before
            shift = load_eight(origin, j)
            square = (
                (load_eight(X, r0 * d + j) - shift) * scale,
                (load_eight(X, r1 * d + j) - shift) * scale,
                (load_eight(X, r2 * d + j) - shift) * scale,
                (load_eight(X, r3 * d + j) - shift) * scale,
                (load_eight(X, r4 * d + j) - shift) * scale,
                (load_eight(X, r5 * d + j) - shift) * scale,
                (load_eight(X, r6 * d + j) - shift) * scale,
                (load_eight(X, r7 * d + j) - shift) * scale,
            )
            store_transposed(tile, j * SINGLES + lane, SINGLES, square)


@inner
def screen(
    tile: Array, screened: Array, norms: Array, manhattan: bool, scores: Array, report: Array
) -> None:
    """Report each lane's best centre, its margin, and a ceiling on the scores that could tie.

    A score plus its centre's norm is |c|^2 - 2 x.c, the squared distance D less |x|^2. Rounding
    moves it by under g (|x| + |c|)^2 <= g (6 |x|^2 + 4 D), where g is the rounding of d + 8 steps.
    A Manhattan score is the distance itself, and the same bound holds with |x| for |x|^2.
    """
    d = len(tile)
    size = filled(tile, 0)
    for j in range(d):
        column = load(tile, j * SINGLES)
        size = size + absolute(column) if manhattan else multiply_add(column, column, size)
    if manhattan:
        sum_terms(MANHATTAN, tile, screened, 0, len(screened), scores)
    else:
        sum_terms(PRODUCT, tile, screened, 0, len(screened), scores)
    label = filled(tile, 0)
    best = second = filled(tile, np.inf)
    for c in range(len(screened)):
        score = load(scores, c * SINGLES) + norms[c]
        label = if_less(score, best, c, label)
        second = minimum(maximum(score, best), second)
        best = minimum(score, best)
    g = (d + 8) * ROUNDING
    offset = filled(tile, 0) if manhattan else size
    error = size * (7 * g) + UNDERFLOW
    upper = (best + offset + error) * (1 + 5 * g)
    lower = maximum((second + offset - error) * (1 - 5 * g), 0)
    store(report, LABEL * SINGLES, label)
    store(report, MARGIN * SINGLES, lower - upper if manhattan else sqrt(lower) - sqrt(upper))
    store(report, CEILING * SINGLES, (upper + error) * (1 + 5 * g) - offset)


@inner
def lay_out(
    centers: Array, origin: Array, scale: float, manhattan: bool, screened: Array, norms: Array
) -> None:
    """Fill in the centres and their norms, as `screen` takes them."""
    factor = scale if manhattan else -2 * scale
    for c in range(len(centers)):
        norms[c] = 0.0 if manhattan else distance(centers, c, origin, 0, False) * scale * scale
        for j in range(centers.shape[1]):
            screened[c, j] = (centers[c, j] - origin[0, j]) * factor


@inner
def decide(
    X: Array, i: int, centers: Array, manhattan: bool, scores: Array, norms: Array, ceiling: float
) -> int:
    """The nearest to row i of the centres whose (k,) scores left them in doubt."""
    label = as_int(0)
    best = np.inf
    for c in range(len(centers)):
        if not scores[c] + norms[c] > ceiling:
            exact = distance(X, i, centers, c, manhattan)
            if exact < best:
                label = c
                best = exact
    return label


@kernel
def nearest(
    X: Rows, rows: Indices, centers: Matrix, manhattan: bool, labels: OutIndices, margins: OutVector
) -> None:
    """For each of `rows`, fill in its nearest centre (the lowest of a tie) and its margin."""
    k, d = centers.shape
    origin, scale = frame(X, rows, centers)
    screened = np.empty((k, d), np.float32)
    norms = np.empty(k, np.float32)
    lay_out(centers, origin, scale, manhattan, screened, norms)

    tile = aligned(d, SINGLES, np.float32)
    scores = aligned(k + SPARE_ROWS, SINGLES, np.float32)
    report = aligned(3, SINGLES, np.float32)
    unscale = 1 / scale
    for start in range(0, len(rows), SINGLES):
        pack(X, rows, start, origin, scale, tile)
        screen(tile, screened, norms, manhattan, scores, report)
        for lane in range(min(SINGLES, len(rows) - start)):
            label = as_int(report[LABEL, lane])
            margin = report[MARGIN, lane] * unscale
            if not margin > 0:  # a near tie, or the NaN of an overflow
                row = as_int(rows[start + lane])
                ceiling = report[CEILING, lane]
                label = decide(X, row, centers, manhattan, scores[:, lane], norms, ceiling)
                margin = 0.0
            labels[as_index(start + lane)] = label
            margins[as_index(start + lane)] = margin


@kernel
def own_distances(X: Rows, labels: Indices, centers: Matrix, manhattan: bool) -> Array:
    """Each row's squared or Manhattan distance to the centre that it is labelled with."""
    result = np.empty(len(X))
    for i in range(len(X)):
        result[i] = distance(X, i, centers, as_int(labels[i]), manhattan)
    return result
