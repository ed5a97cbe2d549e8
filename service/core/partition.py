"""Centres and the rows nearest to each, for rows in memory, in files or on other machines.

The functions that take a block run wherever that block is held. Only their results travel.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import count
from operator import add
from typing import NamedTuple, cast

import numpy as np

from service.core.kernels import sums as kernels
from service.core.kernels.nearest import own_distances
from service.core.kernels.steps import HAS_SETTLED, N_ITER, Rule
from service.core.rows import Block, Blocks, Nearest, Points, distinct_rows
from service.core.rows.blocks import SCREENING_WORK, spans_by_work
from service.core.rows.codebook import Codebook, codebook_for
from service.core.short_steps import shared_state, step_together
from service.core.types import Floats, Ints

# A cluster whose spread is under this share of its distance from zero is tight: the rounding of
# plain sums shows in its inertia, and may put its mean outside its rows.
TIGHT = 1e-10
NO_STEP = -1

_steps = count()


class Checkpoint(NamedTuple):
    """What a block needs in order to know its labels, or to find them again."""

    centers: Floats
    manhattan: bool
    step: int  # unique to these centres
    codebook: Codebook | None = None


class Change(NamedTuple):
    """What one step did to the sums of some blocks."""

    clusters: Ints  # (m,)
    sums: Floats  # (m, d + 2), to be added to those clusters' sums
    has_totals: bool  # a block had no labels, so it gave its whole sums
    has_updates: bool  # a block had labels, so it gave only the rows that moved

    def merged(self, other: "Change") -> "Change":
        clusters = np.union1d(self.clusters, other.clusters)
        sums = np.zeros((len(clusters), self.sums.shape[1]))
        for change in (self, other):
            sums[clusters.searchsorted(change.clusters)] += change.sums
        return Change(
            clusters,
            sums,
            has_totals=self.has_totals or other.has_totals,
            has_updates=self.has_updates or other.has_updates,
        )


class FarRows(NamedTuple):
    values: Floats  # (m, d), farthest first
    raw: Floats  # (m,) raw distances

    def merged(self, other: "FarRows", most: int) -> "FarRows":
        raw = np.concatenate([self.raw, other.raw])
        kept = _largest(raw, most)
        return FarRows(np.concatenate([self.values, other.values])[kept], raw[kept])


def _largest(values: Floats, most: int) -> Ints:
    """Where the largest values above 0 stand, largest first. Ties keep their order."""
    places = np.flatnonzero(values > 0)
    if len(places) > most:
        places = np.flatnonzero(values >= np.partition(values, -most)[-most])
    return places[np.argsort(-values[places], kind="stable")[:most]]


def _relabel(block: Block, checkpoint: Checkpoint, drift: Floats, last_step: int) -> Change:
    has_labels = block.step == last_step
    if not has_labels:
        block.forget_labels()
    block.step = block.raw = None  # a cancel below leaves no half-done labels in use
    spans = spans_by_work(block.n, checkpoint.centers, SCREENING_WORK)
    if len(spans) == 1:
        change = _relabel_rows(block, checkpoint, drift, has_labels)
    else:
        pieces = (_relabel_rows(piece, checkpoint, drift, has_labels) for piece in block.cut(spans))
        change = reduce(Change.merged, pieces)
    block.step = checkpoint.step
    return change


def _relabel_rows(block: Block, checkpoint: Checkpoint, drift: Floats, has_labels: bool) -> Change:
    centers, manhattan, _, codebook = checkpoint
    values, weights, labels, margins = block.values, block.weights, block.labels, block.margins
    if codebook:
        rows = kernels.doubtful_rows(drift, labels, margins)
        found = codebook.nearest(values, rows)
        clusters, sums = kernels.recount(
            values, weights, len(centers), rows, *found, labels, margins
        )
    else:
        clusters, sums = kernels.relabel(
            values, weights, centers, drift, manhattan, labels, margins
        )
    return Change(clusters, sums, not has_labels, has_labels)


def _labels(block: Block, checkpoint: Checkpoint) -> Ints:
    if block.step != checkpoint.step:
        _relabel(block, checkpoint, np.zeros(len(checkpoint.centers)), NO_STEP)
    return block.labels


def nearest(block: Block, checkpoint: Checkpoint) -> Nearest:
    labels = _labels(block, checkpoint)
    if block.raw is None:
        block.raw = own_distances(block.values, labels, checkpoint.centers, checkpoint.manhattan)
    return Nearest(labels, block.raw)


def _costs(block: Block, checkpoint: Checkpoint) -> Floats:
    labels, raw = nearest(block, checkpoint)
    return kernels.totals(labels, raw, block.weights, len(checkpoint.centers))


def _measure(block: Block, checkpoint: Checkpoint, whole: Nearest) -> Floats:
    """As `_costs`, and the block's rows are put in `whole`."""
    whole.put(block.span, nearest(block, checkpoint))
    block.raw = whole.raw[block.span]
    return _costs(block, checkpoint)


def _moments(block: Block, checkpoint: Checkpoint) -> Floats:
    return kernels.moments(
        block.values, block.weights, _labels(block, checkpoint), checkpoint.centers
    )


def _farthest(block: Block, checkpoint: Checkpoint, targets: Floats, most: int) -> FarRows:
    raw = own_distances(block.values, _labels(block, checkpoint), targets, checkpoint.manhattan)
    rows = _largest(raw, most)
    return FarRows(block.values[rows], raw[rows])


class Partition:
    """Centres, and the sums of the rows nearest to each. The blocks keep the labels."""

    sums: Floats  # (k, d + 2), as the kernels lay them out
    checkpoint: Checkpoint
    has_empty: bool
    _cost: float | None
    _costs: Floats | None
    _rows: Nearest | None

    def __init__(self, points: Blocks, centers: Floats, is_lazy: bool = False) -> None:
        """A lazy one has no labels or sums until its first `take_steps`."""
        self.points = points
        self.centers = centers
        self.manhattan = points.metric.manhattan
        self.middles = centers  # where Lloyd's last step found the clusters' middles
        self._drift = np.zeros(len(centers))
        self._changed = np.zeros(len(centers), np.int32)
        self.checkpoint = Checkpoint(centers, self.manhattan, NO_STEP)
        if isinstance(points, Points):
            points.room()
        if not is_lazy:
            self._relabel(NO_STEP)

    @property
    def masses(self) -> Floats:
        return self.sums[:, kernels.MASS]

    @property
    def costs(self) -> Floats:
        """(k,) each cluster's weighted raw distances."""
        if self._costs is not None:
            return self._costs
        work: Callable[..., Floats] = _costs
        if isinstance(self.points, Points):
            self._rows = Nearest.empty(self.points.n)
            work = partial(_measure, whole=self._rows)
        costs: Floats = self.points.reduce(add, work, self.checkpoint, cells=len(self.centers))
        self._costs = costs
        return costs

    @property
    def cost(self) -> float:
        if self._cost is None:
            self._cost = float(self.costs.sum())
        return self._cost

    @property
    def rows(self) -> Nearest:
        """Every row's label and raw distance, for rows in memory."""
        _ = self.costs  # its pass finds them
        assert self._rows is not None
        return self._rows

    @property
    def labels(self) -> Ints:
        return np.concatenate(self.points.map(_labels, self.checkpoint))

    @property
    def changed(self) -> Ints:
        """The clusters that gained or lost a row in the last step."""
        return np.flatnonzero(self._changed)

    def means(self) -> Floats:
        """(k, d). An empty cluster keeps its centre."""
        means = np.empty(self.centers.shape)
        is_doubtful = kernels.means(self.sums, self.centers, self.points.metric.spherical, means)
        if is_doubtful:
            self._correct_tight(means)
        return means

    def move_to(self, centers: Floats) -> float:
        """Returns the summed squared shift."""
        shift = kernels.drifts(self.centers, centers, self.manhattan, self._drift)
        if shift > 0:
            self.centers = centers
            self._relabel(self.checkpoint.step)
        return shift

    def take_steps(self, rule: Rule, n_iter: int, until: int) -> tuple[int, bool]:
        """Lloyd's steps after the `n_iter`-th, as far as the kernel goes. See `has_short_steps`.

        Returns the last step's number, and whether the centres have settled.
        """
        points = cast(Points, self.points)
        if any(block.step != self.checkpoint.step for block in points.blocks):
            self._clear_sums()
            for block in points.blocks:
                block.forget_labels()
        for block in points.blocks:
            block.step = block.raw = None  # a cancel below leaves no half-done labels in use
        shared = shared_state(points, self.centers, self.middles, self.sums, self._peaks)
        shared.counters[N_ITER] = n_iter
        step_together(points, rule, until, shared)

        self.centers = shared.centers
        self.middles = shared.middles
        self._start_step()
        for block in points.blocks:
            block.step = self.checkpoint.step
        self.has_empty, has_cancelled = kernels.review(self.sums, self._peaks)
        if has_cancelled:
            self._relabel(NO_STEP)
        has_settled = bool(shared.counters[HAS_SETTLED]) and not self.has_empty
        return int(shared.counters[N_ITER]), has_settled

    def refill(self, targets: Floats) -> bool:
        """Put empty clusters' targets on the rows farthest from theirs. Says whether any moved."""
        empty = np.flatnonzero(self.masses == 0)
        rows = self._farthest_rows(targets, len(empty))
        targets[empty[: len(rows)]] = rows
        return len(rows) > 0

    def fill_empty(self) -> None:
        """Move empty clusters' centres, and no others, until each has a row or no row is free.

        A centre that is put on a free row keeps it for good, so this ends within k rounds.
        """
        if not self.has_empty:
            return
        # The farthest rows may all be copies of one, so k distinct rows stand by.
        spare = distinct_rows(self.points, len(self.centers))
        while len(empty := np.flatnonzero(self.masses == 0)):
            offered = np.concatenate([self._farthest_rows(self.centers, len(empty)), spare])
            candidates = self._as_points(distinct_rows(self._as_points(offered), len(offered)))
            free = _largest(candidates.nearest(self.centers).raw, len(empty))
            centers = self.centers.copy()
            centers[empty[: len(free)]] = candidates.values[free]
            changed_before = self._changed.copy()
            if not self.move_to(centers):
                return
            self._changed |= changed_before

    def _as_points(self, values: Floats) -> Points:
        return Points(values, None, self.points.metric, self.points.run)

    def _farthest_rows(self, targets: Floats, most: int) -> Floats:
        merge = partial(FarRows.merged, most=most)
        cells = most * self.points.d
        far: FarRows = self.points.reduce(
            merge, _farthest, self.checkpoint, targets, most, cells=cells
        )
        return far.values

    def _correct_tight(self, means: Floats) -> None:
        """Overwrite tight clusters' means with ones summed about their centres, in another pass."""
        moments = self.points.reduce(add, _moments, self.checkpoint, cells=2 * self.centers.size)
        offsets, squares = moments / np.where(self.masses > 0, self.masses, 1)[:, None]
        variances = (squares - offsets**2).sum(1)
        tight = variances < TIGHT**2 * (means**2).sum(1)
        means[tight] = self.centers[tight] + offsets[tight]

    def _start_step(self) -> None:
        codebook = codebook_for(self.points.n, self.centers, self.manhattan)
        self.checkpoint = Checkpoint(self.centers, self.manhattan, next(_steps), codebook)
        self._cost = self._costs = self._rows = None
        self._changed.fill(0)

    def _clear_sums(self) -> None:
        k = len(self.centers)
        self.sums = np.zeros((k, self.points.d + 2))
        self._peaks = np.zeros((k, 2))

    def _relabel(self, last_step: int) -> None:
        """Bring the labels and the sums up to date with the centres."""
        self._start_step()
        has_totals = has_updates = False
        for change in self.points.stream(
            Change.merged,
            _relabel,
            self.checkpoint,
            self._drift,
            last_step,
            cells=self.centers.size,
        ):
            if change.has_totals and not has_totals:
                self._clear_sums()
            has_totals |= change.has_totals
            has_updates |= change.has_updates
            kernels.add_sums(change.clusters, change.sums, self.sums, self._peaks, self._changed)
        self.has_empty, has_cancelled = kernels.review(self.sums, self._peaks)
        # A block can lose its labels with the worker that held it. Then all are counted again.
        if (has_totals and has_updates) or has_cancelled:
            self._relabel(NO_STEP)
