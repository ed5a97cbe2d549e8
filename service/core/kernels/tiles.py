"""The one tiling: a tile holds rows across the lanes, and is measured against four others at once.

A tile is (features, lanes). `measure` fills (others, lanes), which stays in cache for whatever
reads it next, so no rows x centres matrix ever exists.
"""

import math
from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Matrix,
    OutMatrix,
    Tiles,
    allocating,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    if_less,
    load,
    load_eight,
    minimum,
    multiply_add,
    sqrt,
    store,
    total,
)

# What a tile can measure. ARC is the angle between unit vectors; PRODUCT is for the float32 screen.
SQUARED, MANHATTAN, EUCLIDEAN, ARC, PRODUCT = range(5)
CHUNK = 64  # others that are measured before their distances are read
CACHE_LINE = 64  # bytes
SPARE_ROWS = 3  # others are measured in fours, so an output may be overrun by this many rows
# Taylor's series of asin(x) / x in x^2, highest power first. 22 terms reach float64 for x <= 1/2.
_ARCSINE = tuple(math.comb(2 * i, i) / 4**i / (2 * i + 1) for i in reversed(range(22)))


def tiled(values: Array) -> Array:
    """(n, d) rows as (tiles, d, lanes) in float64. The last row fills the last tile."""
    n, d = values.shape
    tiles = aligned(math.ceil(n / DOUBLES) * d, DOUBLES, np.float64).reshape(-1, d, DOUBLES)
    whole, left_over = divmod(n, DOUBLES)
    by_row = tiles.transpose(0, 2, 1)
    by_row[:whole] = values[: whole * DOUBLES].reshape(whole, DOUBLES, d)
    by_row[whole:] = values[-1]
    by_row[whole:, :left_over] = values[whole * DOUBLES :]
    return tiles


def padded(values: Array, fill: float = 0) -> Array:
    """One float64 for each lane of `tiled`, with the fill past the end."""
    return np.concatenate([values, np.full(-len(values) % DOUBLES, float(fill))])


@allocating
def aligned(rows: int, lanes: int, dtype: Any) -> Array:
    """Uninitialised, and starting on a cache line: a vector that straddles two loads slowly."""
    memory = np.empty(rows * lanes + CACHE_LINE // 4, dtype)
    skip = -as_int(memory.ctypes.data) % CACHE_LINE // memory.itemsize
    return memory[skip : skip + rows * lanes].reshape(rows, lanes)


@inner
def distance(A: Array, a: int, B: Array, b: int, manhattan: bool) -> float:
    """Squared or Manhattan distance from A[a] to B[b], by float64 differences."""
    d = A.shape[1]
    result = 0.0
    done = 0  # columns
    if d >= 8:
        step = load_eight(A, a * d) - load_eight(B, b * d)
        sums = absolute(step) if manhattan else step * step
        done = d - d % 8
        for j in range(8, done, 8):
            step = load_eight(A, a * d + j) - load_eight(B, b * d + j)
            sums = sums + (absolute(step) if manhattan else step * step)
        result = total(sums)
    for j in range(done, d):
        difference = np.float64(A[as_index(a), as_index(j)]) - B[as_index(b), as_index(j)]
        result += abs(difference) if manhattan else difference * difference
    return result


@inner
def add_term(form: int, sums: Any, column: Any, value: float) -> Any:
    if form == PRODUCT:
        return multiply_add(column, value, sums)
    step = column - value
    return sums + absolute(step) if form == MANHATTAN else multiply_add(step, step, sums)


@inner
def sum_terms(form: int, tile: Array, others: Array, start: int, stop: int, out: Array) -> None:
    """Sum the form's terms over the features, into a row of `out` for each of `others[start:stop]`.

    `out` needs `SPARE_ROWS` more. Give a constant `form`, so that its branches fold away.
    """
    d, lanes = tile.shape
    for first in range(start, stop, 4):
        a = as_index(first)
        b = as_index(min(first + 1, stop - 1))
        c = as_index(min(first + 2, stop - 1))
        e = as_index(min(first + 3, stop - 1))
        to_a = to_b = to_c = to_e = filled(tile, 0)
        for j in range(d):
            column = load(tile, j * lanes)
            to_a = add_term(form, to_a, column, others[a, j])
            to_b = add_term(form, to_b, column, others[b, j])
            to_c = add_term(form, to_c, column, others[c, j])
            to_e = add_term(form, to_e, column, others[e, j])
        place = (first - start) * lanes
        store(out, place, to_a)
        store(out, place + lanes, to_b)
        store(out, place + 2 * lanes, to_c)
        store(out, place + 3 * lanes, to_e)


@inner
def _arc(chord: Any) -> Any:
    """2 asin(chord / 2) by its series, which the half-angle identity keeps to arguments <= 1/2."""
    half = minimum(chord * 0.5, 1.0)
    x = if_less(0.5, half, sqrt(0.5 - half * 0.5), half)
    series = x * 0.0
    for coefficient in _ARCSINE:
        series = multiply_add(series, x * x, coefficient)
    return if_less(0.5, half, math.pi - series * x * 4.0, series * x * 2.0)


@inner
def measure(form: int, tile: Array, others: Array, start: int, stop: int, out: Array) -> None:
    """Distances from the tile's rows to `others[start:stop]`, a row of `out` for each of those."""
    if form == MANHATTAN:
        sum_terms(MANHATTAN, tile, others, start, stop, out)
    else:
        sum_terms(SQUARED, tile, others, start, stop, out)
    if form == EUCLIDEAN or form == ARC:  # noqa: SIM109
        for place in range(0, (stop - start) * DOUBLES, DOUBLES):
            length = sqrt(load(out, place))
            store(out, place, _arc(length) if form == ARC else length)


@kernel
def pairwise(form: int, tiles: Tiles, others: Matrix, result: OutMatrix) -> None:
    """Fill `result`, (others, tiles x lanes), with every distance."""
    out = aligned(len(others) + SPARE_ROWS, DOUBLES, np.float64)
    for t in range(len(tiles)):
        measure(form, tiles[t], others, 0, len(others), out)
        for other in range(len(others)):
            store(result, other * result.shape[1] + t * DOUBLES, load(out, other * DOUBLES))
