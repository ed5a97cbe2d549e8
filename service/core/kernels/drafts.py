"""A search's drafts on few rows: a whole run of Lloyd in one call, on rows that are packed once.

Every step screens every row. With few rows and centres, that is quicker than keeping margins and
packing the rows in doubt.
"""

from typing import Annotated, NamedTuple

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    SingleTiles,
    Vector,
    allocating,
    as_index,
    as_int,
    inner,
    kernel,
    record_type,
)
from service.core.kernels.lanes import SINGLES, absolute, lanes_within, load, lowest_bit
from service.core.kernels.nearest import (
    CEILING,
    LABEL,
    MARGIN,
    decide,
    frame,
    lay_out,
    own_distances,
    pack,
    screen,
)
from service.core.kernels.steps import Rule, aim
from service.core.kernels.sums import MAGNITUDE, MASS, UNCOUNTED, add_row, means, review
from service.core.kernels.tiles import SPARE_ROWS, aligned, distance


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
    tiles: SingleTiles
    origin: Matrix
    scale: float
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
def packed(X: Matrix, rows: Indices) -> tuple[Array, Array, float]:
    """The tiles, origin and scale of `FewRows`. `rows` numbers them all."""
    n, d = X.shape
    count = -(-n // SINGLES)
    origin, scale = frame(X, rows, X)
    tiles = aligned(count * d, SINGLES, np.float32).reshape(count, d, SINGLES)
    for t in range(count):
        pack(X, rows, t * SINGLES, origin, scale, tiles[t])
    return tiles, origin, scale


@kernel
def any_rival(rows: FewRowsType, means: Matrix) -> Array:
    """No lists: each of a few rows is tried against every cluster."""
    return np.empty((len(rows.values), 0), np.int32)


class _Tally(NamedTuple):
    """What a run keeps between steps."""

    labels: Array  # as floats, padded to the tiles
    sums: Array  # as `add_sums` keeps them
    peaks: Array


class _Room(NamedTuple):
    """For the screen."""

    screened: Array
    norms: Array
    scores: Array
    report: Array


@inner
def _forget(tally: _Tally) -> None:
    for i in range(len(tally.labels)):
        tally.labels[i] = UNCOUNTED
    for c in range(len(tally.sums)):
        tally.peaks[c, MASS] = tally.peaks[c, MAGNITUDE] = 0
        for j in range(tally.sums.shape[1]):
            tally.sums[c, j] = 0


@inner
def _assign(rows: FewRows, centers: Array, tally: _Tally, room: _Room) -> None:
    """Give each row its nearest centre, the lowest of a tie, and move it to that one's sums."""
    screened, norms, scores, report = room
    lay_out(centers, rows.origin, rows.scale, False, screened, norms)
    for t in range(len(rows.tiles)):
        start = t * SINGLES
        screen(rows.tiles[t], screened, norms, False, scores, report)
        change = absolute(load(report, LABEL * SINGLES) - load(tally.labels, start))
        in_doubt = lanes_within(load(report, MARGIN * SINGLES), 0.0)
        unsettled = in_doubt | lanes_within(1.0 - change, 0.0)
        while unsettled and start + lowest_bit(unsettled) < len(rows.values):
            lane = lowest_bit(unsettled)
            unsettled &= unsettled - 1
            i = start + lane
            label = as_int(report[LABEL, lane])
            if in_doubt >> lane & 1:
                ceiling = report[CEILING, lane]
                label = decide(rows.values, i, centers, False, scores[:, lane], norms, ceiling)
            _move(rows, i, label, tally)


@inner
def _move(rows: FewRows, i: int, new: int, tally: _Tally) -> None:
    old = as_int(tally.labels[as_index(i)])
    if old == new:
        return
    tally.labels[as_index(i)] = new
    if old != UNCOUNTED:
        for column in (MASS, MAGNITUDE):
            tally.peaks[old, column] = max(tally.peaks[old, column], tally.sums[old, column])
        add_row(rows.values, i, -rows.weights[as_index(i)], tally.sums, old)
    add_row(rows.values, i, rows.weights[as_index(i)], tally.sums, new)


@allocating
def _measured(X: Array, centers: Array, tally: _Tally) -> tuple[Array, Array]:
    """Each row's label, and its squared distance to that centre."""
    labels = np.empty(len(X), np.int32)
    for i in range(len(X)):
        labels[i] = tally.labels[i]
    return labels, own_distances(X, labels, centers, False)


@allocating
def _refill(X: Array, centers: Array, tally: _Tally, targets: Array) -> bool:
    """Put empty clusters' targets on the farthest rows. Says whether any moved."""
    _, raw = _measured(X, centers, tally)
    has_moved = False
    for c in range(len(targets)):
        if tally.sums[c, MASS] > 0:
            continue
        farthest = as_int(0)
        for i in range(len(X)):
            farthest = i if raw[i] > raw[farthest] else farthest
        if raw[farthest] > 0:
            has_moved = True
            raw[farthest] = 0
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
    rule = Rule(steps, rows.least_shift, momentum, rows.spherical)
    lanes = len(rows.tiles) * SINGLES
    tally = _Tally(np.empty(lanes, np.float32), np.empty((k, d + 2)), np.empty((k, 2)))
    room = _Room(
        np.empty((k, d), np.float32),
        np.empty(k, np.float32),
        aligned(k + SPARE_ROWS, SINGLES, np.float32),
        aligned(3, SINGLES, np.float32),
    )
    centers = last_middles = start.copy()
    if rows.spherical:
        _normalise(centers)
    _forget(tally)
    n_iter = 0
    has_settled = False
    while True:
        _assign(rows, centers, tally, room)
        has_empty, has_cancelled = review(tally.sums, tally.peaks)
        if has_cancelled:
            _forget(tally)
            continue
        middles = np.empty((k, d))
        means(tally.sums, centers, rows.spherical, middles)
        if n_iter == steps or (has_settled and not has_empty):
            break
        n_iter += 1
        is_refilled = has_empty and _refill(rows.values, centers, tally, middles)
        targets = middles if is_refilled else aim(centers, middles, last_middles, n_iter, rule)
        shift = 0.0
        for c in range(k):
            shift += distance(centers, c, targets, c, False)
        if shift == 0 and not is_refilled:
            break
        has_settled = shift <= rows.least_shift and not is_refilled
        centers, last_middles = targets, middles

    labels, raw = _measured(rows.values, centers, tally)
    masses = np.empty(k)
    costs = np.zeros(k)
    cost = 0.0
    for c in range(k):
        masses[c] = tally.sums[c, MASS]
    for i in range(n):
        costs[as_index(labels[i])] += raw[i] * rows.weights[i]
        cost += raw[i] * rows.weights[i]
    return Draft(cost, centers, middles, masses, costs, labels, raw, np.zeros(n))
