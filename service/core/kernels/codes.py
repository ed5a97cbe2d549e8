"""The nearest of many wide centres: screened in bytes, decided in float64.

A vector's *code* is its offset from an origin, in whole steps from -127 to 127, four to an int32.
Some processors multiply codes four times as fast as float32. What a code loses is measured, so the
screen's bounds are proven. They leave most rows one centre, and the others a shortlist.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndexTable,
    OutIndices,
    OutSingleMatrix,
    OutVector,
    Rows,
    SingleMatrix,
    Vector,
    allocating,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    SINGLES,
    absolute,
    add_byte_products,
    as_singles,
    filled,
    greatest,
    if_less,
    lanes_within,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    prefetch,
    quick_total,
    rounded,
    sqrt,
    store,
    store_bytes,
)
from service.core.kernels.nearest import ROUNDING, UNDERFLOW
from service.core.kernels.tiles import CACHE_LINE, SPARE_ROWS, aligned, distance

LEVELS = np.float32(127)  # the steps to a vector's largest value
LEAST_PEAK = np.float32(1e-18)  # keeps a step's inverse finite
MOST_LENGTH = 1e15  # keeps every product finite
SIGN_BITS = 0x80808080  # flipping them makes four bytes unsigned, by adding 128 to each
SHAVE = 1 - 1e-9  # takes more off a distance than float64 can have added to it
ROWS_AHEAD = 6  # a row is asked of memory this long before it is encoded
LEAST_SHORTLIST = 16  # room for centres to be measured for one row, beside ...
SHORTLIST_SHARE = 1 / 32  # ... this share of them, which costs a quarter of a screen in float32
CROWDED = -1  # the label of a row with more in doubt

# A vector's scales: its code's step, its own length, and the length of what its code has lost.
STEP, LENGTH, LOSS = range(3)
# A lane's notes: its likeliest centre, its two lowest bounds, the most that the likeliest can
# score, that score as a distance, and its margin.
LABEL, LOWEST, SECOND, CEILING, REACH, MARGIN = range(6)


@allocating
def _zeros(width: int) -> Array:
    zeros = aligned(1, width, np.float32)
    for j in range(0, width, SINGLES):
        store(zeros, j, filled(zeros, 0))
    return zeros


@inner
def _encode(
    X: Array, i: int, later: int, origin: Array, offset: Array, codes: Array, scales: Array, n: int
) -> None:
    """Encode X[i] as `codes[n]` and `scales[:, n]`, and have X[later] fetched meanwhile.

    `offset` is scratch, with zeros past the origin's length up to a whole number of vectors.
    """
    d, width = len(origin), offset.shape[1]
    for j in range(d):
        offset[0, j] = X[as_index(i), j] - origin[j]
    peaks = squares = losses = filled(offset, 0)
    for j in range(0, width, SINGLES):
        values = load(offset, j)
        peaks = maximum(peaks, absolute(values))
        squares = multiply_add(values, values, squares)
    peak = max(greatest(peaks), LEAST_PEAK)
    for j in range(0, width, SINGLES):
        for line in range(0, SINGLES, CACHE_LINE // X.itemsize):
            prefetch(X, later * d + j + line)
        steps = load(offset, j) * (LEVELS / peak)
        code = rounded(steps)
        losses = multiply_add(steps - code, steps - code, losses)
        store_bytes(codes, (n * width + j) // 4, code)
    length = np.sqrt(quick_total(squares))
    loss = np.sqrt(quick_total(losses)) * (peak / LEVELS)
    scales[STEP, n] = peak / LEVELS
    scales[LENGTH, n] = length
    scales[LOSS, n] = loss if length < MOST_LENGTH else np.nan  # which leaves every bound in doubt


@kernel
def encode(centers: Matrix, origin: Vector, codes: OutIndexTable, scales: OutSingleMatrix) -> None:
    """Fill a row of `codes`, whose bytes make whole vectors, and a column of `scales` for each."""
    offset = _zeros(4 * codes.shape[1])
    for c in range(len(centers)):
        _encode(centers, c, c + 1, origin, offset, codes, scales, c)


@inner
def multiply_codes(
    codes: Array, tile: Array, others: Array, excess: Array, among: Array, out: Array
) -> None:
    """Lay `codes` across the tile, and fill `out` with their products with `others[among]`."""
    for j in range(len(tile)):
        for lane in range(SINGLES):
            tile[j, lane] = codes[lane, j] ^ SIGN_BITS
    last = len(among) - 1
    for first in range(0, len(among), 4):
        a = as_index(among[first])
        b = as_index(among[min(first + 1, last)])
        c = as_index(among[min(first + 2, last)])
        e = as_index(among[min(first + 3, last)])
        to_a = filled(tile, -excess[a])
        to_b = filled(tile, -excess[b])
        to_c = filled(tile, -excess[c])
        to_e = filled(tile, -excess[e])
        for j in range(len(tile)):
            column = load(tile, j * SINGLES)
            to_a = add_byte_products(column, others[a, j], to_a)
            to_b = add_byte_products(column, others[b, j], to_b)
            to_c = add_byte_products(column, others[c, j], to_c)
            to_e = add_byte_products(column, others[e, j], to_e)
        store(out, first * SINGLES, as_singles(to_a))
        store(out, (first + 1) * SINGLES, as_singles(to_b))
        store(out, (first + 2) * SINGLES, as_singles(to_c))
        store(out, (first + 3) * SINGLES, as_singles(to_e))


@inner
def _bound(
    scales: Array, center_scales: Array, among: Array, rounding: float, bounds: Array, notes: Array
) -> None:
    """Turn the products in `bounds` into lower bounds on |c|^2 - 2 x.c, and note the lowest two.

    By Cauchy and Schwarz, the codes' product misses x.c by at most
    loss(x) (|c| + loss(c)) + |x| loss(c).
    """
    row_steps = load(scales, STEP * SINGLES) * -2
    row_lengths = load(scales, LENGTH * SINGLES) * -2
    row_losses = load(scales, LOSS * SINGLES) * -2
    label = filled(bounds, 0)
    lowest = second = filled(bounds, np.inf)
    for place in range(len(among)):
        c = as_index(among[place])
        length = center_scales[LENGTH, c]
        loss = center_scales[LOSS, c]
        size = length * length * np.float32(1 - rounding)
        bound = multiply_add(
            load(bounds, place * SINGLES) * row_steps, center_scales[STEP, c], size
        )
        bound = multiply_add(row_losses, length + loss, multiply_add(row_lengths, loss, bound))
        store(bounds, place * SINGLES, bound)
        label = if_less(bound, lowest, c, label)
        second = minimum(maximum(bound, lowest), second)
        lowest = minimum(bound, lowest)
    store(notes, LABEL * SINGLES, label)
    store(notes, LOWEST * SINGLES, lowest)
    store(notes, SECOND * SINGLES, second)


@inner
def _judge(scales: Array, center_scales: Array, rounding: float, notes: Array) -> None:
    """Note the most that each lane's likeliest centre can score, and the margin that follows."""
    for lane in range(SINGLES):
        c = as_index(notes[LABEL, lane])
        length = center_scales[LENGTH, c]
        loss = center_scales[LOSS, c]
        size = scales[LENGTH, lane] ** 2
        error = 2 * (scales[LOSS, lane] * (length + loss) + scales[LENGTH, lane] * loss)
        error += rounding * (size + length * length) + UNDERFLOW
        notes[CEILING, lane] = notes[LOWEST, lane] + 2 * error
    lengths = load(scales, LENGTH * SINGLES)
    sizes = lengths * lengths * (1 - rounding) - UNDERFLOW
    reach = sqrt(load(notes, CEILING * SINGLES) + sizes)
    store(notes, REACH * SINGLES, reach)
    store(notes, MARGIN * SINGLES, sqrt(load(notes, SECOND * SINGLES) + sizes) - reach)


@inner
def _shortlist(bounds: Array, among: Array, notes: Array, lists: Array, counts: Array) -> None:
    """For each lane with no margin, count the centres under its ceiling, and list the first."""
    store(counts, 0, filled(counts, 0))
    undecided = lanes_within(load(notes, MARGIN * SINGLES), 0)
    ceilings = load(notes, CEILING * SINGLES)
    for place, c in enumerate(among):
        lanes = lanes_within(load(bounds, place * SINGLES), ceilings) & undecided
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            count = counts[as_index(lane)]
            lists[as_index(lane), as_index(count)] = c
            counts[as_index(lane)] = count + 1
            undecided &= ~(as_int(count + 1 == lists.shape[1]) << lane)


@inner
def _decide(X: Array, i: int, centers: Array, listed: Array, reach: float) -> tuple[int, float]:
    """The nearest listed centre, and its margin. No centre off the list is within `reach`."""
    label = as_int(listed[0])
    best = second = np.inf
    for c in listed:
        exact = distance(X, i, centers, as_int(c), False)
        label = c if exact < best else label
        second = min(second, max(best, exact))
        best = min(best, exact)
    margin = min(reach, np.sqrt(second)) * SHAVE - np.sqrt(best)
    return label, margin if margin > 0 else 0.0


@kernel
def nearest_by_codes(
    X: Rows,
    rows: Indices,
    among: Indices,
    centers: Matrix,
    origin: Vector,
    center_codes: IndexTable,
    center_scales: SingleMatrix,
    excess: Indices,
    labels: OutIndices,
    margins: OutVector,
) -> int:
    """For each of `rows`, fill in its nearest centre `among` those numbered, and its margin.

    Returns how many are `CROWDED`. Once most are, the rest are given up too. `excess` is what the
    sign bits add to a product with each centre.
    """
    k, d = len(among), centers.shape[1]
    rounding = 4 * (d + 16) * ROUNDING  # of a bound, as a share of |x|^2 + |c|^2
    offset = _zeros(4 * center_codes.shape[1])
    codes = aligned(SINGLES, center_codes.shape[1], np.int32)
    scales = aligned(3, SINGLES, np.float32)
    tile = aligned((d + 3) // 4, SINGLES, np.int32)
    bounds = aligned(k + SPARE_ROWS, SINGLES, np.float32)
    notes = aligned(6, SINGLES, np.float32)
    room = LEAST_SHORTLIST + as_int(k * SHORTLIST_SHARE)
    lists = aligned(SINGLES, room + 1, np.int32)
    counts = np.empty(SINGLES, np.int32)
    last = len(rows) - 1
    crowded = 0
    for start in range(0, len(rows), SINGLES):
        if 2 * crowded > start:
            for n in range(start, len(rows)):
                labels[n] = CROWDED
            return crowded + len(rows) - start
        for lane in range(SINGLES):
            i = as_int(rows[min(start + lane, last)])
            later = as_int(rows[min(start + lane + ROWS_AHEAD, last)])
            _encode(X, i, later, origin, offset, codes, scales, lane)
        multiply_codes(codes, tile, center_codes, excess, among, bounds)
        _bound(scales, center_scales, among, rounding, bounds, notes)
        _judge(scales, center_scales, rounding, notes)
        _shortlist(bounds, among, notes, lists, counts)
        for lane in range(min(SINGLES, len(rows) - start)):
            n = as_index(start + lane)
            if counts[lane] == 0:
                labels[n] = notes[LABEL, lane]
                margins[n] = notes[MARGIN, lane]
            elif counts[lane] <= room:
                i = as_int(rows[n])
                listed = lists[lane, : counts[lane]]
                labels[n], margins[n] = _decide(X, i, centers, listed, notes[REACH, lane])
            else:
                labels[n] = CROWDED
                crowded += 1
    return crowded
