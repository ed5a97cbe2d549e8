"""Loops that find wide rows' nearest neighbours: from their codes, or from a table of scores."""

import numpy as np

from service.core.kernels.codes import LENGTH, STEP, multiply_codes
from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndexTable,
    OutMatrix,
    OutSingleMatrix,
    SingleMatrix,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    SINGLES,
    lanes_within,
    load,
    lowest_bit,
    multiply_add,
    prefetch,
    store,
)
from service.core.kernels.searches import insert
from service.core.kernels.tiles import CACHE_LINE, SPARE_ROWS, aligned, distance

SHORTLIST = 32  # rows that codes pick for a row, to be measured. A multiple of eight


@inner
def _offer(raws: Array, rows: Array, bounds: Array, row: int, other: int, raw: float) -> None:
    """Put `other` on the row's shortlist, whose last distance is then its bound."""
    insert(raws, rows, row, np.float64(raw), other)
    bounds[0, as_index(row)] = raws[as_index(row), SHORTLIST - 1]


@kernel
def shortlist_by_codes(
    ours: Indices,
    theirs: Indices,
    d: int,
    codes: IndexTable,
    scales: SingleMatrix,
    excess: Indices,
    raws: OutMatrix,
    rows: OutMatrix,
    bounds: OutSingleMatrix,
) -> None:
    """Offer two runs of rows to each other's lists, by the distances that their codes give.

    The runs are whole tiles, and may be the same. `raws` and `rows` are (n, SHORTLIST), and
    `bounds` (1, n) has the last of each list.
    """
    tile = aligned((d + 3) // 4, SINGLES, np.int32)
    out = aligned(len(theirs) + SPARE_ROWS, SINGLES, np.float32)
    for first in range(ours[0], ours[0] + len(ours), SINGLES):
        multiply_codes(codes[first:], tile, codes, excess, theirs, out)
        steps = load(scales, STEP * scales.shape[1] + first) * -2
        lengths = load(scales, LENGTH * scales.shape[1] + first)
        for place in range(len(theirs)):
            other = as_int(theirs[place])
            length = scales[LENGTH, other]
            squares = multiply_add(lengths, lengths, length * length)
            rough = multiply_add(load(out, place * SINGLES) * steps, scales[STEP, other], squares)
            store(out, place * SINGLES, rough)
            near = lanes_within(rough, load(bounds, first))
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                if first + lane != other:
                    _offer(raws, rows, bounds, first + lane, other, out[place, lane])
            near = lanes_within(rough, bounds[0, other]) if ours[0] != theirs[0] else 0
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                _offer(raws, rows, bounds, other, first + lane, out[place, lane])


@kernel
def measure_shortlists(X: SingleMatrix, first: int, rows: Matrix, out: OutMatrix) -> None:
    """The squared distances from the rows of X, from `first` on, to those on their lists."""
    d = X.shape[1]
    for row in range(len(rows)):
        for place in range(SHORTLIST):
            following = as_int(rows[row, min(place + 1, SHORTLIST - 1)])
            for j in range(0, d, CACHE_LINE // X.itemsize):
                prefetch(X, following * d + j)
            out[row, place] = distance(X, first + row, X, as_int(rows[row, place]), False)


@kernel
def lowest_columns(scores: SingleMatrix, columns: OutIndexTable) -> None:
    """For each row of `scores`, the columns of its lowest, rising. Ties go to the lower column."""
    last = columns.shape[1] - 1
    lowest = np.empty(last + 1)
    for row in range(len(scores)):
        for place in range(last + 1):
            lowest[place] = np.inf
        bound = np.inf
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score < bound:
                place = last
                while place and score < lowest[place - 1]:
                    lowest[place] = lowest[place - 1]
                    columns[row, place] = columns[row, place - 1]
                    place -= 1
                lowest[place] = score
                columns[row, place] = column
                bound = lowest[last]
