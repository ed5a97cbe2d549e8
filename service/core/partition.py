"""Centres and the rows nearest to each, for rows in memory, in files or on other machines."""

from collections.abc import Callable
from functools import partial
from operator import add
from typing import cast

import numpy as np

from service.core import block_labels
from service.core.block_labels import NO_STEP, Change, Checkpoint, FarRows
from service.core.kernels import sums as kernels
from service.core.kernels.nearest import own_distances
from service.core.kernels.steps import HAS_SETTLED, N_ITER, Rule
from service.core.rows import Blocks, Nearest, Points, distinct_rows
from service.core.short_steps import shared_state, step_together
from service.core.types import Floats, Ints

# A cluster whose spread is under this share of its distance from zero is tight: the rounding of
# plain sums shows in its inertia, and may put its mean outside its rows.
TIGHT = 1e-10
# At worst, a row's margin shrinks by its own centre's move plus the longest other move. Among many
# features, a move is nearly at right angles to any row's offset. So few margins shrink by more than
# this share of their own centre's move plus a typical one.
LIKELY_DRIFT = 0.5


class Partition:
    """Centres, and the sums of the rows nearest to each. The blocks keep the labels."""

    sums: Floats  # (k, d + 2), as the kernels lay them out
    checkpoint: Checkpoint
    has_empty: bool
    is_rough = False  # a few rows may not have their nearest centre, until the next `move_to`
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
        self._owed_drift: Floats | float = 0.0
        self._changed = np.zeros(len(centers), np.int32)
        self.checkpoint = Checkpoint(centers, self.manhattan, NO_STEP)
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
        work: Callable[..., Floats] = block_labels.costs
        if isinstance(self.points, Points):
            self._rows = Nearest.empty(self.points.n)
            work = partial(block_labels.measure, whole=self._rows)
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
        return np.concatenate(self.points.map(block_labels.labels_of, self.checkpoint))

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
        if self.is_rough:
            self._drift += self._owed_drift
            self._owed_drift = 0.0
        if shift > 0 or self.is_rough:
            self.centers = centers
            self._relabel(self.checkpoint.step)
        return shift

    def move_roughly_to(self, centers: Floats, least_shift: float) -> bool:
        """Take off the margins only their likely drift. The next `move_to` takes the rest.

        Says whether it moved, which it does only if the summed squared shift is above the least.
        """
        if kernels.drifts(self.centers, centers, False, self._drift) <= least_shift:
            return False
        moves = own_distances(centers, np.arange(len(centers), dtype=np.int32), self.centers, False)
        likely = LIKELY_DRIFT * (np.sqrt(moves) + np.sqrt(moves.mean()))
        self._owed_drift += self._drift - likely
        self._drift = likely
        self.centers = centers
        self._relabel(self.checkpoint.step)
        self.is_rough = True
        return True

    def take_steps(self, rule: Rule, n_iter: int, until: int) -> tuple[int, bool]:
        """Lloyd's steps after the `n_iter`-th, as far as the kernel goes. See `has_short_steps`.

        Returns the last step's number, and whether the centres have settled.
        """
        points = cast(Points, self.points)
        points.room()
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
            self._recount()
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
            free = block_labels.largest(candidates.nearest(self.centers).raw, len(empty))
            if not len(free):
                return
            self._place_empty(empty[: len(free)], candidates.rows(free))

    def _place_empty(self, clusters: Ints, places: Floats) -> None:
        """However far these centres jump, only the rows near where they land are measured again."""
        self.centers = self.centers.copy()
        self.centers[clusters] = places
        self._drift.fill(0)
        changed_before = self._changed.copy()
        self._relabel(self.checkpoint.step, places)
        self._changed |= changed_before

    def _as_points(self, values: Floats) -> Points:
        return Points(values, None, self.points.metric, self.points.run)

    def _farthest_rows(self, targets: Floats, most: int) -> Floats:
        merge = partial(FarRows.merged, most=most)
        cells = most * self.points.d
        far: FarRows = self.points.reduce(
            merge, block_labels.farthest, self.checkpoint, targets, most, cells=cells
        )
        return far.values

    def _correct_tight(self, means: Floats) -> None:
        """Overwrite tight clusters' means with ones summed about their centres, in another pass."""
        moments = self.points.reduce(
            add, block_labels.moments, self.checkpoint, cells=2 * self.centers.size
        )
        offsets, squares = moments / np.where(self.masses > 0, self.masses, 1)[:, None]
        variances = (squares - offsets**2).sum(1)
        tight = variances < TIGHT**2 * (means**2).sum(1)
        means[tight] = self.centers[tight] + offsets[tight]

    def _start_step(self) -> None:
        self.checkpoint = Checkpoint.at(self.points, self.centers)
        self._cost = self._costs = self._rows = None
        self.is_rough = False
        self._changed.fill(0)

    def _clear_sums(self) -> None:
        k = len(self.centers)
        self.sums = np.zeros((k, self.points.d + 2))
        self._peaks = np.zeros((k, 2))

    def _relabel(self, last_step: int, newcomers: Floats | None = None) -> None:
        """Bring the labels and the sums up to date with the centres. See `block_labels.relabel`."""
        self._start_step()
        has_totals = has_updates = False
        for change in self.points.stream(
            Change.merged,
            block_labels.relabel,
            self.checkpoint,
            self._drift,
            last_step,
            newcomers,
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
            self._recount()

    def _recount(self) -> None:
        """Make the sums afresh from the labels."""
        self._clear_sums()
        for change in self.points.stream(
            Change.merged, block_labels.whole_sums, self.checkpoint, cells=self.centers.size
        ):
            kernels.add_sums(change.clusters, change.sums, self.sums, self._peaks, self._changed)
        self.has_empty = not self.masses.all()


class RoughPartition(Partition):
    """It starts from given labels and their sums. Its first move measures every row again."""

    def __init__(self, points: Points, centers: Floats, labels: Ints, sums: Floats) -> None:
        super().__init__(points, centers, is_lazy=True)
        self._start_step()
        self.sums = sums
        self._peaks = sums[:, kernels.MASS :].copy()
        self._changed.fill(1)
        self.has_empty = not self.masses.all()
        self.is_rough = True
        for block in points.blocks:
            block.forget_labels()
            block.labels[:] = labels[block.span]
            block.raw = None
            block.step = self.checkpoint.step
