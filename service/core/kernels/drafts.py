"""A search's drafts on few rows: a whole run of Lloyd in one call, on rows that are tiled once.

Every step measures every row. With few rows and centres, that is quicker than keeping margins and
packing the rows in doubt.
"""

from typing import Annotated, NamedTuple

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Matrix,
    Tiles,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
    record_type,
)
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    if_less,
    lanes_within,
    load,
    lowest_bit,
    minimum,
    store,
)
from service.core.kernels.steps import Rule, aim
from service.core.kernels.sums import MAGNITUDE, MASS, UNCOUNTED, add_row, means, review
from service.core.kernels.tiles import SPARE_ROWS, SQUARED, aligned, distance, sum_terms


class Draft(NamedTuple):
    """Centres, and the rows nearest to each. A cluster may be empty."""

    cost: float
    centers: Array  # (k, d)
    means: Array  # (k, d)
    masses: Array  # (k,)
    costs: Array  # (k,)
    labels: Array  # (n,)
    raw: Array  # (n,)
    margins: Array  # (n,) lower bounds


class FewRows(NamedTuple):
    """Rows that a kernel can search by itself, by squared distance."""

    values: Matrix
    weights: Vector
    tiles: Tiles
    least_shift: float
    spherical: bool
    manhattan: bool = False

    def settle(self, centers: Array, steps: int, momentum: float) -> Draft:
        return settle_few(self, centers, steps, momentum)

    def rivals(self, means: Array) -> Array:
        return any_rival(self, means)

    def check(self) -> None:
        """Work on so few rows is over before it need be cancelled."""


FewRowsType = Annotated[FewRows, record_type(FewRows)]


@kernel
def any_rival(rows: FewRowsType, means: Matrix) -> Array:
    """No lists: each of a few rows is tried against every cluster."""
    return np.empty((len(rows.values), 0), np.int32)


class _Tally(NamedTuple):
    """What a run keeps between steps. Labels and distances are padded to the tiles."""

    labels: Array  # as floats
    raw: Array
    sums: Array  # as `add_sums` keeps them
    peaks: Array


@inner
def _forget(tally: _Tally) -> None:
    for i in range(len(tally.labels)):
        tally.labels[i] = UNCOUNTED
    for c in range(len(tally.sums)):
        tally.peaks[c, MASS] = tally.peaks[c, MAGNITUDE] = 0
        for j in range(tally.sums.shape[1]):
            tally.sums[c, j] = 0


@inner
def _assign(rows: FewRows, centers: Array, tally: _Tally, out: Array) -> None:
    """Give each row its nearest centre, the lowest of a tie, and move it to that one's sums."""
    for t in range(len(rows.tiles)):
        start = t * DOUBLES
        sum_terms(SQUARED, rows.tiles[t], centers, 0, len(centers), out)
        label = filled(out, 0)
        best = load(out, 0)
        for c in range(1, len(centers)):
            squared = load(out, c * DOUBLES)
            label = if_less(squared, best, c, label)
            best = minimum(squared, best)
        store(tally.raw, start, best)
        store(out, 0, label)
        moved = lanes_within(1.0 - absolute(label - load(tally.labels, start)), 0.0)
        while moved:
            lane = lowest_bit(moved)
            moved &= moved - 1
            if start + lane < len(rows.values):
                _move(rows, start + lane, as_int(out[0, lane]), tally)
        store(tally.labels, start, label)


@inner
def _move(rows: FewRows, i: int, new: int, tally: _Tally) -> None:
    old = as_int(tally.labels[as_index(i)])
    if old != UNCOUNTED:
        for column in (MASS, MAGNITUDE):
            tally.peaks[old, column] = max(tally.peaks[old, column], tally.sums[old, column])
        add_row(rows.values, i, -rows.weights[as_index(i)], tally.sums, old)
    add_row(rows.values, i, rows.weights[as_index(i)], tally.sums, new)


@inner
def _refill(X: Array, tally: _Tally, targets: Array) -> bool:
    """Put empty clusters' targets on the farthest rows. Says whether any moved."""
    has_moved = False
    for c in range(len(targets)):
        if tally.sums[c, MASS] > 0:
            continue
        farthest = as_int(0)
        for i in range(len(X)):
            farthest = i if tally.raw[i] > tally.raw[farthest] else farthest
        if tally.raw[farthest] > 0:
            has_moved = True
            tally.raw[farthest] = 0
            for j in range(X.shape[1]):
                targets[c, j] = X[farthest, j]
    return has_moved


@inner
def _normalise(centers: Array) -> None:
    for c in range(len(centers)):
        squares = 0.0
        for j in range(centers.shape[1]):
            squares += centers[c, j] ** 2
        for j in range(centers.shape[1]):
            centers[c, j] /= np.sqrt(squares) if squares > 0 else 1.0


@kernel
def settle_few(rows: FewRowsType, start: Matrix, steps: int, momentum: float) -> Draft:
    """The steps of `Lloyd`, without its care for clusters that are within rounding of a point."""
    k, d = start.shape
    n = len(rows.values)
    lanes = len(rows.tiles) * DOUBLES
    rule = Rule(steps, rows.least_shift, momentum, rows.spherical)
    tally = _Tally(np.empty(lanes), np.empty(lanes), np.empty((k, d + 2)), np.empty((k, 2)))
    out = aligned(k + SPARE_ROWS, DOUBLES, np.float64)
    centers = last_middles = start.copy()
    if rows.spherical:
        _normalise(centers)
    _forget(tally)
    n_iter = 0
    has_settled = False
    while True:
        _assign(rows, centers, tally, out)
        has_empty, has_cancelled = review(tally.sums, tally.peaks)
        if has_cancelled:
            _forget(tally)
            continue
        middles = np.empty((k, d))
        means(tally.sums, centers, rows.spherical, middles)
        if n_iter == steps or (has_settled and not has_empty):
            break
        n_iter += 1
        is_refilled = has_empty and _refill(rows.values, tally, middles)
        targets = middles if is_refilled else aim(centers, middles, last_middles, n_iter, rule)
        shift = 0.0
        for c in range(k):
            shift += distance(centers, c, targets, c, False)
        if shift == 0 and not is_refilled:
            break
        has_settled = shift <= rows.least_shift and not is_refilled
        centers, last_middles = targets, middles

    labels = np.empty(n, np.int32)
    masses = np.empty(k)
    costs = np.zeros(k)
    cost = 0.0
    for c in range(k):
        masses[c] = tally.sums[c, MASS]
    for i in range(n):
        labels[i] = tally.labels[i]
        costs[as_index(labels[i])] += tally.raw[i] * rows.weights[i]
        cost += tally.raw[i] * rows.weights[i]
    return Draft(cost, centers, middles, masses, costs, labels, tally.raw[:n], np.zeros(n))
