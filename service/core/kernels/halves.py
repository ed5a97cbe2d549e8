"""k-means of two clusters, called sides, with no Python between its steps.

A side's sums are d columns of its rows' weighted offsets from its centre, and last their weight.
Tiles here are (tiles x d, lanes), and their weights are padded with zeros. Other weights may be
empty, and then each is 1.
"""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Bytes,
    Indices,
    Matrix,
    OutBytes,
    OutIndices,
    OutVector,
    Rows,
    Tables,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.draws import draw_rows
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    if_less,
    load,
    load_eight,
    load_some,
    multiply_add,
    prefetch,
    quick_total,
    store,
)
from service.core.kernels.steps import with_momentum
from service.core.kernels.tiles import aligned, distance

AHEAD = 16  # rows that are asked of the memory before they are read
PREFETCHED = 64  # of a row's values, at most
BATCH = 64  # rows that are measured and then summed. One loop for both would wait on each row
MASS = -1  # the column of a side's sums that holds its weight
# No later split mends a cut through a group's edge. So starts are compared by their *merit*: their
# gain, less a share of it for the rows in a band midway between the centres. In data with no gap,
# every start loses the largest share, and the gain alone decides.
BAND = 0.2  # its width, as a share of the distance between the centres
CUT_COST = 20  # the share of the gain that is lost, over the share of the weight in the band
MOST_CUT_COST = 0.2


@inner
def _weight(weights: Array, row: int) -> float:
    return weights[as_index(row)] if len(weights) else 1.0


@inner
def _prefetch_later(X: Array, rows: Array, i: int) -> None:
    d = X.shape[1]
    later = rows[as_index(min(i + AHEAD, len(rows) - 1))] * d
    for j in range(0, min(d, PREFETCHED) + 7, 8):
        prefetch(X, later + min(j, d - 1))


@inner
def _add_offsets(X: Array, rows: Array, weights: Array, centers: Array, sums: Array) -> None:
    """`weights` is (2, rows): what each row weighs on either side."""
    d = X.shape[1]
    for j in range(0, d, 8):
        first = load_eight(sums, j)
        second = load_eight(sums, sums.shape[1] + j)
        first_center = load_some(centers, j, d - j)
        second_center = load_some(centers, d + j, d - j)
        for i in range(len(rows)):
            values = load_some(X, rows[i] * d + j, d - j)
            first = multiply_add(values - first_center, weights[0, i], first)
            second = multiply_add(values - second_center, weights[1, i], second)
        store(sums, j, first)
        store(sums, sums.shape[1] + j, second)


@kernel
def sift(
    X: Rows,
    weights: Vector,
    rows: Indices,
    centers: Matrix,
    reach: float,
    sides: OutBytes,
    raw: OutVector,
) -> tuple[Array, Array]:
    """Fill in the side of each of `rows`, and its squared distance to that side's centre.

    Returns the rows on the border, whose two squared distances differ by under `reach` (at most
    half of all), and the sides' sums of the other rows.
    """
    d = X.shape[1]
    sums = np.zeros((2, d + 8))
    border = np.empty(len(rows), np.int32)
    squares = np.empty((2, BATCH))
    held = np.empty((2, BATCH))
    first_mass = second_mass = 0.0
    count = 0
    for start in range(0, len(rows), BATCH):
        batch = rows[start : start + BATCH]
        for i in range(len(batch)):
            _prefetch_later(X, rows, start + i)
            squares[0, i] = distance(X, batch[i], centers, 0, False)
            squares[1, i] = distance(X, batch[i], centers, 1, False)
        for i in range(len(batch)):
            lead = squares[0, i] - squares[1, i]
            sides[as_index(start + i)] = lead > 0
            raw[as_index(start + i)] = min(squares[0, i], squares[1, i])
            is_held = (abs(lead) >= reach) | (2 * count >= len(rows))
            border[as_index(count)] = batch[i]  # kept only if the count moves on: no branch
            count += not is_held
            weight = _weight(weights, batch[i])
            held[0, i] = weight * (is_held & (lead <= 0))
            held[1, i] = weight * (is_held & (lead > 0))
            first_mass += held[0, i]
            second_mass += held[1, i]
        _add_offsets(X, batch, held, centers, sums)
    sums[0, MASS] = first_mass
    sums[1, MASS] = second_mass
    return border[:count], sums


@kernel
def divide(sides: Bytes, rows: OutIndices, raw: OutVector) -> int:
    """Put side 0's rows and distances first, and keep each side's order. Returns how many."""
    other_rows = np.empty(len(rows), np.int32)
    other_raw = np.empty(len(rows))
    count = 0
    for i in range(len(rows)):
        rows[as_index(count)] = other_rows[as_index(i - count)] = rows[i]
        raw[as_index(count)] = other_raw[as_index(i - count)] = raw[i]
        count += sides[i] == 0
    for i in range(len(rows) - count):
        rows[as_index(count + i)] = other_rows[i]
        raw[as_index(count + i)] = other_raw[i]
    return count


@kernel
def sample(
    weights: Vector, rows: Indices, raw: Vector, size: int, seed: int
) -> tuple[Array, Array, float, float]:
    """About `size` of the rows and their raised weights; then the weight and inertia of them all.

    Half are drawn by weight and half by `raw`, so that no outlier is missed.
    """
    given = np.empty(len(rows))
    mass = inertia = 0.0
    for i in range(len(rows)):
        given[i] = _weight(weights, rows[i])
        mass += given[i]
        inertia += given[i] * raw[i]
    per_raw = size / 2 / inertia if inertia else 0.0
    per_weight = size / 2 / mass
    chances = np.empty(len(rows))
    for i in range(len(rows)):
        chances[i] = given[i] * (raw[i] * per_raw + per_weight) if len(rows) > size else 1.0
    drawn, raised = draw_rows(chances, given, seed)
    for i in range(len(drawn)):
        drawn[i] = rows[drawn[i]]
    return drawn, raised, mass, inertia


@kernel
def lay_out(X: Rows, rows: Indices, weights: Vector) -> tuple[Array, Array]:
    """`X[rows]` in tiles, and the weights that they are given here."""
    d = X.shape[1]
    count = (len(rows) + DOUBLES - 1) // DOUBLES
    tiles = aligned(count * d, DOUBLES, np.float64)
    padded = np.empty(count * DOUBLES)
    for i in range(count * DOUBLES):
        _prefetch_later(X, rows, i)
        padded[i] = _weight(weights, i) if i < len(rows) else 0.0
        row = as_index(rows[as_index(min(i, len(rows) - 1))])
        for j in range(d):
            tiles[as_index(i // DOUBLES * d + j), as_index(i % DOUBLES)] = X[row, j]
    return tiles, padded


@inner
def _total(weights: Array) -> float:
    sums = filled(weights, 0)
    for first in range(0, len(weights), DOUBLES):
        sums = sums + load(weights, first)
    return float(quick_total(sums))


@inner
def _add(sums: Array, place: int, lanes: Any) -> None:
    store(sums, place, load(sums, place) + lanes)


@inner
def _add_sides(tiles: Array, weights: Array, centers: Array, reach: float, sums: Array) -> float:
    """Fill (2 x (d + 1), lanes) sums. Returns the weight of the rows whose two squared distances
    differ by under `reach`."""
    d = centers.shape[1]
    for i in range(len(sums)):
        store(sums, i * DOUBLES, filled(sums, 0))
    in_band = filled(tiles, 0)
    second = (d + 1) * DOUBLES
    for t in range(len(tiles) // d):
        lead = filled(tiles, 0)
        for j in range(d):
            column = load(tiles, (t * d + j) * DOUBLES)
            offsets = (column - centers[0, j]) + (column - centers[1, j])
            lead = multiply_add(offsets, centers[1, j] - centers[0, j], lead)
        in_band = in_band + if_less(absolute(lead), reach, load(weights, t * DOUBLES), 0)
        on_second = if_less(0, lead, load(weights, t * DOUBLES), 0)
        on_first = load(weights, t * DOUBLES) - on_second
        for j in range(d):
            column = load(tiles, (t * d + j) * DOUBLES)
            _add(sums, j * DOUBLES, (column - centers[0, j]) * on_first)
            _add(sums, second + j * DOUBLES, (column - centers[1, j]) * on_second)
        _add(sums, d * DOUBLES, on_first)
        _add(sums, second + d * DOUBLES, on_second)
    return float(quick_total(in_band))


@inner
def _find_means(
    sums: Array, held: Array, start: Array, centers: Array, means: Array
) -> tuple[float, float]:
    """Returns the sum over the sides of 1 / weight, and of the squared shift from the centre."""
    d = centers.shape[1]
    inverse_masses = shift = 0.0
    for side in range(len(centers)):
        first = side * (d + 1) * DOUBLES
        mass = held[side, MASS] + quick_total(load(sums, first + d * DOUBLES))
        inverse_masses += 1 / mass
        for j in range(d):
            offset = held[side, j] + held[side, MASS] * (start[side, j] - centers[side, j])
            offset += quick_total(load(sums, first + j * DOUBLES))
            means[side, j] = centers[side, j] + offset / mass
            shift += (means[side, j] - centers[side, j]) ** 2
    return inverse_masses, shift


@inner
def _draw_row(tiles: Array, chances: Array, draw: float, row: Array) -> None:
    """Copy the row that stands at this share of the summed chances."""
    rest = draw * _total(chances)
    i = as_int(0)
    while i < len(chances) - 1 and rest >= chances[i]:
        rest -= chances[i]
        i += 1
    for j in range(len(row)):
        row[j] = tiles[i // DOUBLES * len(row) + j, i % DOUBLES]


@kernel
def seed_pairs(
    tiles: Matrix, weights: Vector, center: Vector, draws: Matrix, by_distance: bool
) -> Array:
    """(starts, 2, d), from (starts, lanes) uniform draws.

    A pair is a row drawn by weight, and another by weight or as k-means++ draws it. But every
    second pair cuts through the centre, most likely across a long axis: on a lattice, two rows
    often cut off only a corner.
    """
    d = len(center)
    count = len(tiles) // d
    pairs = np.empty((len(draws), 2, d))
    chances = np.empty(len(weights))
    for p in range(0, len(draws), 2):
        _draw_row(tiles, weights, draws[p, 0], pairs[p, 0])
        for t in range(count):
            squares = filled(tiles, 0)
            for j in range(d):
                offsets = load(tiles, (t * d + j) * DOUBLES) - pairs[p, 0, j]
                squares = multiply_add(offsets, offsets, squares)
            pull = squares if by_distance else if_less(0, squares, 1, 0)
            store(chances, t * DOUBLES, pull * load(weights, t * DOUBLES))
        _draw_row(tiles, chances, draws[p, 1], pairs[p, 1])
    for p in range(1, len(draws), 2):
        for j in range(d):
            sums = filled(tiles, 0)
            for t in range(count):
                sums = sums + (load(tiles, (t * d + j) * DOUBLES) - center[j])
            direction = quick_total(sums * (load(draws, p * DOUBLES) - 0.5)) / len(weights)
            pairs[p, 0, j] = center[j] - direction
            pairs[p, 1, j] = center[j] + direction
    return pairs


@kernel
def settle(
    tiles: Matrix,
    weights: Vector,
    held: Matrix,
    starts: Tables,
    most_steps: int,
    least_shift: float,
    momentum: float,
) -> tuple[Array, float, float, int]:
    """Lloyd's steps from each of the starts, until they are short or would leave a side empty.

    `held` are the sums of other rows, which stay on their sides. Unless they are 0, there must be
    one start, about which they were taken. Returns, for the start of most merit: its two means, how
    much lower they make the inertia than one mean, that merit, and its steps above `least_shift`.
    """
    d = starts.shape[2]
    sums = aligned(2 * (d + 1), DOUBLES, np.float64)
    best = (np.empty((2, d)), -1.0, -1.0, as_int(0))
    mass = _total(weights)
    for s in range(len(starts)):
        centers = means = starts[s].copy()
        gain = in_band = apart = 0.0
        steps = as_int(0)
        while steps < most_steps:
            in_band = _add_sides(tiles, weights, centers, BAND * apart, sums)
            targets = np.empty((2, d))
            inverse_masses, shift = _find_means(sums, held, starts[s], centers, targets)
            if inverse_masses == np.inf:
                break
            last_means, means = means, targets
            apart = distance(means, 0, means, 1, False)
            gain = apart / inverse_masses
            if shift <= least_shift:
                break
            centers = with_momentum(centers, means, last_means, momentum if steps else 0.0, False)
            steps += 1
        merit = gain * (1 - min(CUT_COST * in_band / mass, MOST_CUT_COST))
        if not merit <= best[2]:
            best = (means, gain, merit, steps)
    return best
