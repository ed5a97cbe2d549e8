"""Lloyd's algorithm (1982): move each centre to the middle of its rows, and assign them again."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.core.kernels.steps import Rule, aim
from service.core.partition import Partition
from service.core.rows import Blocks, Points
from service.core.short_steps import has_short_steps, steps_between_checks
from service.core.types import Floats

HISTORY_CELLS = 2**21  # of the recent steps that are kept to notice a cycle: 16 MB
LEAST_HISTORY = 4  # steps, however large they are
NOISY_BITS = 29  # of a float64's 52, which leaves the precision of a float32
LEAST_ROUGH_FEATURES = 64  # with fewer, the extra steps cost as much as rough ones save


class Ending(NamedTuple):
    n_iter: int
    converged: bool


class History:
    """The centres' recent steps. A cycle too long for it just runs on to `max_iter`."""

    def __init__(self, start: Floats) -> None:
        self.start = start
        length = max(HISTORY_CELLS // (2 * start.size), LEAST_HISTORY)
        self.steps: deque[bytes] = deque(maxlen=length)

    def repeats(self, before: Floats, after: Floats) -> bool:
        """Record a step, and say whether the same one led to the same place before."""
        bits = np.array([after - self.start, after - before]).view(np.int64)
        # Rounded, since running sums do not come back to the last bit.
        step = ((bits + 2 ** (NOISY_BITS - 1)) >> NOISY_BITS).tobytes()
        is_known = step in self.steps
        self.steps.append(step)
        return is_known


@dataclass(frozen=True)
class Lloyd:
    max_iter: int
    least_shift: float  # a summed squared shift of the centres, at or below which they have settled
    recenter: Callable[[Partition], Floats] = Partition.means
    momentum: float = 0.0  # 0 is the textbook algorithm
    watch: Callable[[Floats], None] | None = None  # sees the centres after each iteration
    may_leave_empty: bool = False  # for a search's drafts, which a later run finishes

    @property
    def takes_means(self) -> bool:
        return self.recenter is Partition.means

    def __call__(self, points: Blocks, centers: Floats) -> Partition:
        partition = Partition(points, centers, is_lazy=self._is_plain(points, len(centers)))
        self.settle(partition)
        return partition

    def settle(self, partition: Partition) -> Ending:
        """Iterate until the centres stop, go round in a cycle, or have had `max_iter` steps.

        However it ends, no cluster is empty if there are k rows at a distance from one another.
        """
        # Only means with Manhattan distance can cycle: every other step lowers the cost.
        history = History(partition.centers) if partition.manhattan else None
        rule = Rule(
            max_iter=self.max_iter,
            least_shift=float(self.least_shift),
            momentum=float(self.momentum),
            spherical=partition.points.metric.spherical,
        )
        n_iter = 0
        while n_iter < self.max_iter:
            before = partition.centers
            n_iter, converged = self._advance(partition, n_iter, rule)
            is_last = converged or n_iter == self.max_iter
            if history and not is_last:
                is_last = history.repeats(before, partition.centers)
            if is_last and not self.may_leave_empty:
                partition.fill_empty()
            if self.watch:
                self.watch(partition.centers)
            if is_last:
                return Ending(n_iter, converged)
        return Ending(0, False)

    def _is_plain(self, points: Blocks, k: int) -> bool:
        """Whether one kernel can take many steps."""
        is_usual = self.takes_means and not self.watch and self.max_iter > 0
        return is_usual and has_short_steps(points, k)

    def _has_rough_steps(self, partition: Partition) -> bool:
        """With momentum only the end matters, so a row may change its cluster a few steps late."""
        points = partition.points
        is_wide = isinstance(points, Points) and points.d >= LEAST_ROUGH_FEATURES
        is_usual = self.takes_means and self.momentum > 0 and not partition.manhattan
        return is_wide and is_usual and not self._is_plain(points, len(partition.centers))

    def _advance(self, partition: Partition, n_iter: int, rule: Rule) -> tuple[int, bool]:
        """One step or more after the `n_iter`-th."""
        points = partition.points
        k = len(partition.centers)
        if self._is_plain(points, k):
            until = min(n_iter + steps_between_checks(points, k), self.max_iter)
            reached, converged = partition.take_steps(rule, n_iter, until)
            if reached > n_iter:
                return reached, converged
        return n_iter + 1, self._step(partition, n_iter + 1, rule)

    def _step(self, partition: Partition, n_iter: int, rule: Rule) -> bool:
        """One iteration. Says whether the centres have settled."""
        last_middles = partition.middles
        targets = partition.middles = self.recenter(partition)
        refilled = partition.has_empty and partition.refill(targets)
        if not refilled:  # a jump is no course to follow
            targets = aim(partition.centers, targets, last_middles, n_iter, rule)
            may_be_rough = n_iter < self.max_iter and self._has_rough_steps(partition)
            if may_be_rough and partition.move_roughly_to(targets, self.least_shift):
                return False
        was_rough = partition.is_rough
        shift = partition.move_to(targets)
        if shift == 0:
            return not (was_rough and len(partition.changed))
        return bool(shift <= self.least_shift) and not refilled and not partition.has_empty
