"""Splitting clusters in two by k-means, with no copy of their rows.

A split is tried on a sample, and finished on every row. There, only rows near the border between
the two sides are likely to cross it. So a pass over all rows is followed by steps on those alone,
until a pass finds that the centres have settled.
"""

from operator import itemgetter
from typing import NamedTuple

import numpy as np

from service.core.kernels.halves import divide, lay_out, sample, seed_pairs, settle, sift
from service.core.kernels.lanes import DOUBLES
from service.core.lloyd import Ending
from service.core.momentum import BISECTING_MOMENTUM
from service.core.rows import Points
from service.core.rows.blocks import EXACT_WORK, ROW_WORK, even_spans, one_or_even
from service.core.types import Floats, InitName, Ints
from service.errors import Invalid

TRIAL_ROWS = 1024  # a larger cluster's best split is looked for on a sample
# Beside a pass over many more rows a trial is short, so it gets more rows, and twice the starts.
ROWS_A_DRAW = 32
MOST_TRIAL_ROWS = 4096
TRIAL_STEPS = 30
BORDER = 0.3  # its width over the distance between the centres: a fifth of a Gaussian's rows
ROUNDING = 1e-24  # of the centres' squared distance. Steps may never reach exactly 0
PIECE_WORK = 2**19  # multiply-adds of a pass that a thread takes at a time: about 0.2 ms
LEAST_SHARED_WORK = 2**17  # in a pass. A smaller split is mostly Python, which threads cannot share


class Cluster(NamedTuple):
    span: slice  # of `Splitter.order`
    center: Floats
    inertia: float
    halves: Floats  # (2, d) the centres of its best split, as a trial found them
    gain: float  # how much lower they make the inertia

    @property
    def size(self) -> int:
        return int(self.span.stop - self.span.start)

    @property
    def is_large(self) -> bool:
        return self.size * (len(self.center) + ROW_WORK) >= LEAST_SHARED_WORK


class Split(NamedTuple):
    children: list[Cluster]
    ending: Ending


class Splitter:
    """Clusters that share no row may be split side by side, and in any order, to the same end."""

    def __init__(
        self, points: Points, init: InitName, starts: int, max_iter: int, least_shift: float
    ) -> None:
        self.points = points
        self.weights = np.empty(0) if points.given_weights is None else points.given_weights
        self.by_distance = init == "kmeans_pp"
        self.max_iter = max_iter
        self.least_shift = least_shift
        self.seed = int(points.run.rng.integers(2**53))
        self.draws = points.run.rng.random((2 * starts, DOUBLES))
        self.order = np.arange(points.n, dtype=np.int32)  # each cluster's rows lie together
        # In that order, as the last pass left them.
        self.sides = np.empty(points.n, np.uint8)
        self.raw = np.empty(points.n)

    def root(self) -> Cluster:
        span = slice(0, self.points.n)
        center = self.points.moments.means
        self._sift(span, np.array([center, center]))
        return self._cluster(span, center)

    def split(self, cluster: Cluster) -> Split:
        span = cluster.span
        centers, ending = self._finish(span, cluster.halves)
        middle = self._divide(span)
        if middle in (span.start, span.stop):  # rows that differ by rounding may have equal means
            centers = self._part_by_rows(span)
            middle = self._divide(span)
        if middle in (span.start, span.stop):
            raise Invalid("No cluster can be split again: its rows differ too little. Lower k.")
        spans = slice(span.start, middle), slice(middle, span.stop)
        children = self.points.run.both(
            lambda: self._cluster(spans[0], centers[0]),
            lambda: self._cluster(spans[1], centers[1]),
            in_turn=not cluster.is_large,
        )
        return Split(list(children), ending)

    def _cluster(self, span: slice, center: Floats) -> Cluster:
        """With the best split that is found for a sample of its rows."""
        size = max(TRIAL_ROWS, min((span.stop - span.start) // ROWS_A_DRAW, MOST_TRIAL_ROWS))
        rows, weights, mass, inertia = sample(
            self.weights, self.order[span], self.raw[span], size, self.seed + span.start
        )
        tiles, weights = lay_out(self.points.values, rows, weights)
        none_held = np.zeros((2, self.points.d + 1))
        # Steps under half the standard error of the sample's mean would only fit its noise.
        rule = TRIAL_STEPS, inertia / mass / len(rows) / 4, BISECTING_MOMENTUM
        draws = self.draws if size > TRIAL_ROWS else self.draws[: len(self.draws) // 2]
        at_once = 2 * max(EXACT_WORK // (2 * TRIAL_STEPS * tiles.size), 1)  # as many of each kind
        trials = []
        for first in range(0, len(draws), at_once):
            self.points.run.check()
            some = draws[first : first + at_once]
            starts = seed_pairs(tiles, weights, center, some, self.by_distance)
            trials.append(settle(tiles, weights, none_held, starts, *rule))
        halves, gain, _, _ = max(trials, key=itemgetter(2))  # by merit
        return Cluster(span, center, inertia, halves, gain)

    def _finish(self, span: slice, centers: Floats) -> tuple[Floats, Ending]:
        """Lloyd's algorithm on all these rows. `sides` and `raw` are true of what it returns."""
        least_shift = max(self.least_shift, ROUNDING * _apart(centers))
        n_iter = 0
        while True:
            border, held = self._sift(span, centers)
            given = self.weights[border] if len(self.weights) else self.weights
            tiles, weights = lay_out(self.points.values, border, given)
            most_steps = max(min(self.max_iter - n_iter, EXACT_WORK // max(tiles.size, 1)), 1)
            means, _, _, long_steps = settle(
                tiles, weights, held, centers[None], most_steps, least_shift, BISECTING_MOMENTUM
            )
            has_settled = n_iter > 0 and long_steps == 0
            if has_settled or n_iter == self.max_iter:
                return centers, Ending(n_iter, has_settled)
            centers = means
            n_iter += min(long_steps + 1, most_steps)

    def _sift(self, span: slice, centers: Floats) -> tuple[Ints, Floats]:
        """A pass over these rows. Returns those on the border, and the others' sums."""
        points = self.points
        weights = self.weights
        rows, sides, raw = self.order[span], self.sides[span], self.raw[span]
        reach = BORDER * _apart(centers)

        def sift_piece(some: slice) -> tuple[Ints, Floats]:
            return sift(points.values, weights, rows[some], centers, reach, sides[some], raw[some])

        count = len(rows) * (points.d + ROW_WORK) // PIECE_WORK
        if not count:
            points.run.check()
            return sift_piece(slice(None))
        pieces = even_spans(len(rows), one_or_even(count + 1))
        borders, sums = zip(*points.run.map(sift_piece, pieces), strict=True)
        return np.concatenate(borders), sum(sums[1:], sums[0])

    def _divide(self, span: slice) -> int:
        """Returns where the second side starts."""
        return int(span.start + divide(self.sides[span], self.order[span], self.raw[span]))

    def _part_by_rows(self, span: slice) -> Floats:
        """Take the first row and the one farthest from it for the centres."""
        rows = self.order[span]
        self._sift(span, self.points.rows([rows[0], rows[0]]))
        centers = self.points.rows([rows[0], rows[self.raw[span].argmax()]])
        self._sift(span, centers)
        return centers


def _apart(centers: Floats) -> float:
    step = centers[1] - centers[0]
    return float(step @ step)
