"""The state of a model that labels new rows by the training rows that it keeps."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np

from service.core.declarations import places, reals
from service.core.kernels.lanes import SINGLES
from service.core.kernels.nearest import own_distances
from service.core.kernels.searches import NO_ROW
from service.core.matching import Matching
from service.core.metrics import Metric
from service.core.neighbors import Tree, search_memory, tree_cost
from service.core.rows import Nearest, Points
from service.core.run import Run
from service.core.states import Move, State
from service.core.types import Floats, Ints, Mask


@dataclass(frozen=True)
class Exemplars(State):
    """A row gets the label of the nearest exemplar, or -1 if none is within the radius."""

    rows: Annotated[Floats, reals("exemplars d", or_single=True)]
    labels: Annotated[Ints, places("exemplars", among="k", or_none=True)]  # -1 for noise
    radius: Annotated[float, reals(least=0, most=np.inf)]  # a raw distance
    is_scanned: bool = False  # each is measured, since among wide rows a k-d tree would skip none

    is_quick: ClassVar[bool] = False

    @property
    def has_intervals(self) -> bool:
        along = self.labels[self.rows[:, 0].argsort()]
        changes = np.count_nonzero(np.diff(along))
        return bool(self.radius == np.inf and changes == len(self.centers) - 1)

    def assign(self, points: Points) -> Nearest:
        labels = self._label(points)
        return Nearest(labels, points.raw_to_own(labels, self.centers))

    def _label(self, points: Points) -> Ints:
        if not len(self.rows) or not points.n:
            return np.full(points.n, -1, np.int32)
        if self.is_scanned:
            nearest, raw = self._scan(points)
            return np.where(raw <= self.radius, self.labels[nearest], np.int32(-1))
        points.run.claim(tree_cost(points.n, points.d).memory + search_memory(points.n, 1))
        if not self._trees:
            self._trees.append(Tree(Points(self.rows, None, points.metric, points.run)))
        return label_by_nearest(self._trees[0], self.labels, points, self.radius)

    def _scan(self, points: Points) -> Nearest:
        if points.n > 1:
            points.run.claim(scan_memory(*self.rows.shape))
            return points.nearest(self.rows.astype(np.float64, copy=False))
        # One row is measured sooner than the exemplars are laid out for the screen.
        to_it = np.zeros(len(self.rows), np.int32)
        raw = own_distances(self.rows, to_it, points.rows([0]), points.metric.manhattan)
        nearest = np.array([raw.argmin()], np.int32)
        return Nearest(nearest, raw[nearest])

    @cached_property
    def _trees(self) -> list[Tree]:
        """Holds the tree once built. Built here, it would hold `cached_property`'s shared lock."""
        return []

    def match(self, old: State, move: Move, metric: Metric, run: Run) -> Matching:
        """Means say little here: two rings share theirs. So two clusters match if most rows of
        each fall in the other."""
        if not isinstance(old, Exemplars):
            return super().match(old, move, metric, run)
        old = replace(old, rows=move(old.rows), radius=self.radius)
        forward = old._majorities(self, metric, run)
        backward = self._majorities(old, metric, run)
        matched = np.flatnonzero(forward >= 0)
        matched = matched[backward[forward[matched]] == matched]
        return Matching(old=matched, new=forward[matched])

    def _majorities(self, other: "Exemplars", metric: Metric, run: Run) -> Ints:
        """For each of these clusters, the other's cluster that most of its rows fall in, or -1."""
        theirs = other._label(Points(self.rows, None, metric, run))
        shared = (self.labels >= 0) & (theirs >= 0)
        width = len(other.centers)
        codes = self.labels[shared].astype(np.int64) * width + theirs[shared]
        pairs, counts = np.unique(codes, return_counts=True)
        ours, theirs = np.divmod(pairs[counts.argsort(kind="stable")], max(width, 1))
        majorities = np.full(len(self.centers), -1, np.int32)
        majorities[ours] = theirs  # the most frequent pair comes last, and so stays
        return majorities


def label_by_nearest(
    tree: Tree, labels: Ints, points: Points, radius: float, among: Mask | None = None
) -> Ints:
    """For each of `points`, the label of the tree's nearest row within the radius, or -1."""
    nearest = tree.nearest(Tree(points), 1, points.run, radius, among).rows[:, 0]
    return np.where(nearest == NO_ROW, np.int32(-1), labels.take(nearest, mode="clip"))


def scan_memory(exemplars: int, d: int) -> int:
    """The exemplars in float64, and for each thread in float32 with a tile's scores."""
    return exemplars * (8 * d + Run.threads * 4 * (d + SINGLES))
