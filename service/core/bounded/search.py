"""The search for good centres under bounds: restarts, relocations and swaps of rows."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from service.core.bounded.ladder import Rung, from_cold
from service.core.bounded.load import Bounds
from service.core.bounded.partition import Bounded
from service.core.bounded.swaps import after_swaps
from service.core.lloyd import Ending, Lloyd
from service.core.rows import Points
from service.core.rows.blocks import ROW_WORK
from service.core.search import by_cost
from service.core.search.moves import are_alike
from service.core.seeding import SEEDINGS, random_rows
from service.core.types import EffortName, Floats, InitName

TRIALS_AT_ONCE = 2  # whatever the threads, so that those cannot change the answer
RESTART_SHARE = 0.2  # of the trials. The others relocate a centre of the best
STEPS_AT_ONCE = 4  # of Lloyd, before a trial's prospects are judged
HOPE = 3  # a trial goes on while so many times its last gain would make it the best
LEAST_GAIN = 1e-4  # of the cost, for a trial to renew the search's patience
SEARCH_PROGRESS = 0.7  # the share of a fit's progress that is reported by its end

# What a step costs beside its distances, in multiply-adds, as measured.
STEP_OVERHEAD = 2**21
MOVE_WORK = 256  # for each row
PATH_WORK = 32  # for each k^2.5


@dataclass(frozen=True, kw_only=True)
class Effort:
    """A relocation mends one place, so more clusters get more steps, within a range of work."""

    rows: int  # in the sample that is searched, at least
    rows_a_cluster: int  # in that sample, at least
    steps_a_cluster: int
    least_work: float
    most_work: float
    patience: int  # trials in a row that may gain next to nothing

    def least_rows(self, k: int) -> int:
        return max(self.rows, self.rows_a_cluster * k)

    def work(self, n: int, d: int, k: int) -> float:
        work = self.steps_a_cluster * k * step_work(n, d, k)
        return min(max(work, self.least_work), self.most_work)


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort(
        rows=2**11,
        rows_a_cluster=16,
        steps_a_cluster=0,
        least_work=2**27,
        most_work=2**27,
        patience=4,
    ),
    "balanced": Effort(
        rows=6_000,
        rows_a_cluster=128,
        steps_a_cluster=10,
        least_work=2**31,
        most_work=2**34,
        patience=60,
    ),
    "thorough": Effort(
        rows=2**14,
        rows_a_cluster=512,
        steps_a_cluster=100,
        least_work=2**35,
        most_work=2**37,
        patience=600,
    ),
}


def step_work(n: int, d: int, k: int) -> float:
    """Of one step of Lloyd under bounds."""
    return float(n * (k * (d + ROW_WORK) + MOVE_WORK) + PATH_WORK * k**2.5 + STEP_OVERHEAD)


@dataclass
class Search:
    """Iterated local search. It counts the steps that it takes."""

    points: Points
    bounds: Bounds
    lloyd: Lloyd
    init: InitName
    has_rows: bool  # the weights count rows, which can then be swapped
    steps: int = 0

    def best(self, first: Floats, effort: Effort, starts: int | None) -> Bounded:
        """`first` holds the centres of the first start. `starts` insists on that many."""
        run = self.points.run
        shape = self.points.n, self.points.d, len(first)
        most_steps = effort.work(*shape) / step_work(*shape)
        best = self._settled(self._started(first), np.inf)
        for _ in range(1, starts or 1):
            best = min(best, self._settled(self._restarted(best), best.cost), key=by_cost)

        # Where a step is mostly Python, threads would only wait for each other.
        each = run.map if step_work(*shape) > 2 * STEP_OVERHEAD else map
        failures = 0
        while self.steps < most_steps and failures < effort.patience:
            run.progress(SEARCH_PROGRESS * self.steps / most_steps)
            forks = [self._fork() for _ in range(TRIALS_AT_ONCE)]
            trials = list(each(partial(Search._trial, best=best, may_restart=not starts), forks))
            self.steps += sum(fork.steps for fork in forks)
            has_gained = min(map(by_cost, trials)) < best.cost * (1 - LEAST_GAIN)
            failures = 0 if has_gained else failures + TRIALS_AT_ONCE
            best = min(best, *trials, key=by_cost)
        return best

    def _fork(self) -> "Search":
        """With random numbers of its own, for another thread."""
        run = self.points.run
        own_run = replace(run, seed=int(run.rng.integers(2**53)))
        return replace(self, points=self.points.under(own_run), steps=0)

    def _trial(self, best: Bounded, may_restart: bool) -> Bounded:
        restarts = may_restart and self.points.run.rng.random() < RESTART_SHARE
        return self._settled(
            self._restarted(best) if restarts else self._relocated(best), best.cost
        )

    def _restarted(self, partition: Bounded) -> Bounded:
        return self._started(SEEDINGS[self.init](self.points, len(partition.centers)))

    def _started(self, centers: Floats) -> Bounded:
        self.steps += STEPS_AT_ONCE
        return from_cold(Rung(self.points, self.bounds), centers, self._a_few_steps)

    def _relocated(self, partition: Bounded) -> Bounded:
        """Move a centre to a random row (Fränti 2018). Prices tell where centres are too many and
        too few, so the cheaper of two clusters goes to the dearer of two rows."""
        prices = partition.prices.copy()
        centers = partition.centers.copy()
        owners = partition.flow.clusters
        clusters = self.points.run.rng.integers(len(centers), size=2)
        leaving = clusters[prices[clusters].argmin()]
        rows = random_rows(self.points, 2)
        row = rows[prices[owners[rows]].argmax()]
        centers[leaving] = self.points.values[row]
        prices[leaving] = prices[owners[row]]
        self.steps += STEPS_AT_ONCE  # so many rows have to move
        return Bounded(self.points, centers, self.bounds, prices)

    def _settled(self, partition: Bounded, to_beat: float) -> Bounded:
        """Lloyd's steps and then swaps, until neither gains or there is no hope."""
        while True:
            before = partition.cost
            ending = self._a_few_steps(partition)
            gain = before - partition.cost
            if gain > LEAST_GAIN * before and not ending.converged:
                if partition.cost - HOPE * gain > to_beat:
                    return partition
                continue
            if not self.has_rows:
                return partition
            self.steps += self.lloyd.settle(partition).n_iter + 2
            centers = after_swaps(partition)
            if centers is None:
                return partition
            swapped = Bounded(self.points, centers, self.bounds, partition.prices)
            if swapped.cost >= partition.cost or are_alike(swapped, partition):
                return partition
            partition = swapped

    def _a_few_steps(self, partition: Bounded) -> Ending:
        ending = replace(self.lloyd, max_iter=STEPS_AT_ONCE).settle(partition)
        self.steps += ending.n_iter
        return ending
