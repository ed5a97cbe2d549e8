"""Weighted medians by selection, in time linear in rows."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    OutVector,
    Rows,
    Vector,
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
    lanes_within,
    load,
    load_eight,
    lowest_bit,
    multiply_add,
    prefetch,
    store,
    total,
)

STRIPE = 8  # columns that are worked on together, in one vector
AHEAD = 32  # rows that are asked of the memory before they are copied
GUESS, BELOW, ABOVE, DEVIATIONS, LOW, HIGH = range(6)  # the rows of a stripe's table
ROUNDING = 1e-9  # of a sum of weights, as a share
# To pass a share of a Gaussian's weight, its middle moves by pi mean deviations times that share.
WINDOW = 1.5 * np.pi
SPARE_ROWS = 4  # on each side of a window
PROBES = 15  # values that a pivot is chosen from
FEW = 256  # values, among which a better pivot saves less than its probes cost
CELLS = 2**24  # in one call of the kernel: about a fifth of a second
PIECE = 2**18  # rows of a longer column that are worked on together, in cache
SAMPLE = 1000  # values that a long column's pivot is chosen from


@inner
def _pivot(values: Array, n: int, share: float, probes: Array) -> float:
    """The value at this share of a few evenly spaced ones."""
    count = PROBES if n > FEW else 1
    for probe in range(count):
        value = values[(2 * probe + 1) * n // (2 * count)]
        place = probe
        while place and probes[place - 1] > value:  # an insertion sort
            probes[place] = probes[place - 1]
            place -= 1
        probes[place] = value
    return float(probes[min(int(share * count), count - 1)])


@inner
def _select(
    values: Array, weights: Array, n: int, mass: float, wanted: float, probes: Array
) -> float:
    """The value with `wanted` of the weight below it. Overwrites both arrays.

    Between two values it lies midway, as `np.median` does. Quickselect (Hoare 1961): each round
    keeps only the side of a pivot that holds it.
    """
    next_up = np.inf  # the lowest value that was dropped from above
    while True:
        pivot = _pivot(values, n, wanted / mass, probes)
        for i in range(n, n + DOUBLES):
            weights[i] = 0
        lower = higher = filled(values, 0)
        for i in range(0, n, DOUBLES):
            lower = lower + if_less(load(values, i), pivot, load(weights, i), 0)
            higher = higher + if_less(pivot, load(values, i), load(weights, i), 0)
        below, above = total(lower), total(higher)
        if below > 0 and below >= wanted:
            side = -1.0
            mass = below
            next_up = pivot
        elif above > 0 and mass - above < wanted:
            side = 1.0
            wanted -= mass - above
            mass = above
        elif mass - above != wanted:
            return pivot
        else:  # exactly the wanted weight lies up to the pivot
            for i in range(n):
                next_up = values[i] if pivot < values[i] < next_up else next_up
            return (pivot + next_up) / 2 if next_up < np.inf else pivot
        count = as_index(0)
        for i in range(n):
            value = values[i]
            values[count] = value  # kept only if the count moves on, which spares a branch
            weights[count] = weights[i]
            count += as_index(1 if (value - pivot) * side > 0 else 0)
        n = as_int(count)


@inner
def _gather(X: Array, rows: Array, first: int, stripe: Array) -> None:
    """Copy the rows' eight values from column `first` on. Any past a row's end are never used."""
    d = X.shape[1]
    for i, row in enumerate(rows):
        later = rows[min(i + AHEAD, len(rows) - 1)] * d + first
        prefetch(X, later)
        prefetch(X, later + STRIPE - 1)
        place = row * d + first
        if place + STRIPE <= X.size:
            store(stripe, i * STRIPE, load_eight(X, place))
        else:
            for j in range(STRIPE):
                stripe[i, j] = X[row, min(first + j, d - 1)]


@inner
def _balance(stripe: Array, weights: Array, table: Array) -> None:
    """Add up, by column, the weight below its guess, that above it, and the deviations from it."""
    guesses = load_eight(table, GUESS * STRIPE)
    below = above = deviations = load_eight(table, BELOW * STRIPE)
    for i, weight in enumerate(weights):
        values = load_eight(stripe, i * STRIPE)
        below = below + if_less(values, guesses, weight, 0)
        above = above + if_less(guesses, values, weight, 0)
        deviations = multiply_add(absolute(values - guesses), weight, deviations)
    store(table, BELOW * STRIPE, below)
    store(table, ABOVE * STRIPE, above)
    store(table, DEVIATIONS * STRIPE, deviations)


@inner
def _find_near(stripe: Array, table: Array, columns: int, near: Array, counts: Array) -> None:
    """List the rows in each column's window. `columns` has a bit for each that is wanted."""
    lows = load_eight(table, LOW * STRIPE)
    highs = load_eight(table, HIGH * STRIPE)
    for i in range(len(stripe)):
        values = load_eight(stripe, i * STRIPE)
        hits = lanes_within(lows, values) & lanes_within(values, highs) & columns
        while hits:
            j = as_index(lowest_bit(hits))
            near[j, as_index(counts[j])] = i
            counts[j] += 1
            hits &= hits - 1


@inner
def _set_window(table: Array, j: int, mass: float, n: int) -> bool:
    """Says whether the column's median may differ from its guess."""
    excess_below = table[BELOW, j] - mass / 2
    excess_above = table[ABOVE, j] - mass / 2
    reach = WINDOW * table[DEVIATIONS, j] / mass / mass  # for each unit of weight to be passed
    spare = SPARE_ROWS * mass / n
    table[LOW, j] = table[GUESS, j] - reach * (max(excess_below, 0) + spare)
    table[HIGH, j] = table[GUESS, j] + reach * (max(excess_above, 0) + spare)
    return bool(max(excess_below, excess_above) > -ROUNDING * mass)


@kernel
def _median_of_columns(
    X: Rows, weights: Vector, rows: Indices, start: int, stop: int, center: OutVector
) -> None:
    """A median is seldom far from the last one, which `center` holds. So the selection is made
    among the values near that (Floyd and Rivest 1975), and among all only if those miss it."""
    n = len(rows)
    given = np.empty(n)
    mass = 0.0
    for i in range(n):
        given[i] = weights[as_index(rows[i])]
        mass += given[i]
    stripe = np.empty((n, STRIPE))
    near = np.empty((STRIPE, n), np.int32)
    values = np.empty(n + DOUBLES)
    masses = np.empty(n + DOUBLES)
    probes = np.empty(PROBES)
    for first in range(start, stop, STRIPE):
        width = min(STRIPE, stop - first)
        table = np.zeros((HIGH + 1, STRIPE))
        for j in range(width):
            table[GUESS, j] = center[first + j]
        _gather(X, rows, first, stripe)
        _balance(stripe, given, table)
        moved = 0  # a bit for each column
        for j in range(width):
            moved |= _set_window(table, j, mass, n) << j
        counts = np.zeros(STRIPE, np.int32)
        _find_near(stripe, table, moved, near, counts)

        for j in range(width):
            if not moved >> j & 1:
                continue
            count = as_int(counts[j])
            within = 0.0
            wanted = mass / 2 - table[BELOW, j]
            for i in range(count):
                values[i] = stripe[as_index(near[j, i]), j]
                masses[i] = given[as_index(near[j, i])]
                within += masses[i]
                wanted += masses[i] * (values[i] < table[GUESS, j])
            if not 0 < wanted < within:
                for i in range(n):
                    values[i] = stripe[i, j]
                    masses[i] = given[i]
                count = n
                within = mass
                wanted = mass / 2
            center[first + j] = _select(values, masses, count, within, wanted, probes)


def _median_of_long(column: Array, weights: Array, rows: Array, check: Callable[[], None]) -> float:
    """The first rounds of quickselect, a piece at a time, until the kernel can do the rest at once.

    The side that is dropped stays as one value at the pivot, which leaves the median where it is.
    """

    def checked(items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            check()
            yield item

    spans = (rows[start : start + PIECE] for start in range(0, len(rows), PIECE))
    pieces = [(column[some], weights[some]) for some in checked(spans)]
    mass = sum(masses.sum() for _, masses in checked(pieces))
    while (n := sum(len(values) for values, _ in pieces)) > CELLS:
        sample = np.concatenate([values[:: max(n // SAMPLE, 1)] for values, _ in pieces])
        pivot = np.sort(sample)[len(sample) // 2]
        for side in (np.less, np.greater):
            kept_mass = sum(masses @ side(values, pivot) for values, masses in checked(pieces))
            if kept_mass >= mass / 2:
                break
        else:
            return float(pivot)
        for i, (values, masses) in enumerate(checked(pieces)):
            kept = np.flatnonzero(side(values, pivot))
            pieces[i] = (values[kept], masses[kept])
        pieces.append((np.array([pivot]), np.array([mass - kept_mass])))
    check()
    values, masses = map(np.concatenate, zip(*pieces, strict=True))
    median = values[:1].astype(np.float64)
    _median_of_columns(values.reshape(n, 1), masses, np.arange(n, dtype=np.int32), 0, 1, median)
    return float(median[0])


def median_of_rows(
    X: Array, weights: Array, rows: Array, center: Array, check: Callable[[], None] = lambda: None
) -> None:
    """Move `center`, (d,), from any finite values to the weighted median of `X[rows]`.

    `check` may cancel it.
    """
    d = len(center)
    if len(rows) > CELLS:
        for j in range(d):
            center[j] = _median_of_long(X[:, j], weights, rows, check)
        return
    width = CELLS // len(rows)
    for start in range(0, d, width):
        check()
        _median_of_columns(X, weights, rows, start, min(start + width, d), center)
