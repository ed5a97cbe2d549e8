"""The search for good centres under bounds: restarts, relocations and swaps of rows.

Many rows are searched on a sample. Ever larger samples then refine the centres and the prices, so
that few rows have to move once all take part.
"""

from dataclasses import dataclass, replace

import numpy as np

from service.core.bounded.bounds import Bounds
from service.core.bounded.partition import Bounded
from service.core.bounded.swaps import after_swaps
from service.core.lloyd import Lloyd
from service.core.rows import Block, Points, draw
from service.core.rows.blocks import ROW_WORK
from service.core.search import by_cost
from service.core.search.moves import are_alike
from service.core.seeding import SEEDINGS, random_rows
from service.core.types import EffortName, Floats, InitName, Ints

GROWTH = 6  # from one sample to the next
COLD_ROWS_A_CLUSTER = 16  # in the sample that gives the first prices
STEPS_AT_ONCE = 4  # of Lloyd, before a trial's prospects are judged
HOPE = 3  # a trial goes on while so many times its last gain would make it the best
RESTART_SHARE = 0.2  # of the trials. The others relocate a centre of the best
STEP_OVERHEAD = 2**21  # what Python adds to a step, in multiply-adds
PATH_WORK = 32  # a step's paths cost about so many multiply-adds for each k^2.5 ...
MOVE_WORK = 256  # ... and so many for each row
SEARCH_PROGRESS = 0.7


@dataclass(frozen=True, kw_only=True)
class Effort:
    rows: int  # in the sample that is searched, at least
    rows_a_cluster: int  # in that sample, at least
    work: float  # in multiply-adds
    patience: int  # trials in a row that may gain nothing

    def least_rows(self, k: int) -> int:
        return max(self.rows, self.rows_a_cluster * k)


EFFORTS: dict[EffortName, Effort] = {
    "fast": Effort(rows=2**11, rows_a_cluster=16, work=2**27, patience=4),
    "balanced": Effort(rows=2**12, rows_a_cluster=48, work=2**31, patience=60),
    "thorough": Effort(rows=2**14, rows_a_cluster=128, work=2**36, patience=600),
}


def step_work(n: int, d: int, k: int) -> float:
    """Of one step of Lloyd under bounds."""
    return float(n * (k * (d + ROW_WORK) + MOVE_WORK) + PATH_WORK * k**2.5 + STEP_OVERHEAD)


def samples(points: Points, centers: Floats, least_rows: int) -> list[Points]:
    """From all the rows down to about `least_rows`. Each sample has the whole weight."""
    ladder = [points]
    while (rows := ladder[-1]).n > 2 * least_rows:
        sample = _sample(rows, centers, max(rows.n // GROWTH, least_rows))
        if sample.n < least_rows // 2:  # a few rows have nearly all the weight
            break
        ladder.append(sample)
    return ladder


def _sample(points: Points, centers: Floats, size: int) -> Points:
    """By weight, but with the outliers, which may deserve clusters of their own."""
    raw = points.nearest(centers).raw
    mass = points.weights.sum()
    shares = np.maximum(1 / mass, raw / (GROWTH * (raw @ points.weights) or 1))
    sample = points.gather(_by_chance, size * points.weights * shares, points.run.rng.random())
    weights = sample.weights * (mass / (sample.weights.sum() or 1))
    return Points(sample.values, weights, points.metric, points.run)


def _by_chance(block: Block, chances: Floats, seed: float) -> tuple[Ints, Floats]:
    return draw(block, chances[block.span], seed)


def from_cold(points: Points, centers: Floats, bounds: Bounds, lloyd: Lloyd | None) -> Bounded:
    """With no prices to start from. `lloyd`, if given, moves the centres on each sample."""
    smallest, *larger = reversed(samples(points, centers, COLD_ROWS_A_CLUSTER * len(centers)))
    return refined(Bounded(smallest, centers, bounds, np.zeros(len(centers))), larger, lloyd)


def refined(partition: Bounded, larger: list[Points], lloyd: Lloyd | None) -> Bounded:
    """Carried through each of the samples to the last, on which `lloyd` has yet to run."""
    for points in larger:
        if lloyd:
            lloyd.settle(partition)
        partition = Bounded(points, partition.centers, partition.bounds, partition.prices)
    return partition


class Search:
    """Iterated local search. `has_rows` if the weights count rows, which can then be swapped."""

    def __init__(
        self, points: Points, bounds: Bounds, lloyd: Lloyd, effort: Effort, has_rows: bool
    ) -> None:
        self.points = points
        self.bounds = bounds
        self.lloyd = replace(lloyd, max_iter=STEPS_AT_ONCE)
        self.effort = effort
        self.has_rows = has_rows
        self.work = 0.0

    def best(self, first: Floats, init: InitName, starts: int | None) -> Bounded:
        """`first` holds the centres of the first start. `starts` insists on that many."""
        run = self.points.run
        k = len(first)
        best = self._settled(self._started(first), np.inf)
        for _ in range(1, starts or 1):
            trial = self._settled(self._started(SEEDINGS[init](self.points, k)), best.cost)
            best = min(best, trial, key=by_cost)
        failures = 0
        while self.work < self.effort.work and failures < self.effort.patience:
            run.progress(SEARCH_PROGRESS * self.work / self.effort.work)
            if not starts and run.rng.random() < RESTART_SHARE:
                trial = self._started(SEEDINGS[init](self.points, k))
            else:
                trial = self._relocated(best)
            trial = self._settled(trial, best.cost)
            has_gained = trial.cost < best.cost and not are_alike(trial, best)
            failures = 0 if has_gained else failures + 1
            best = trial if has_gained else best
        return best

    def _started(self, centers: Floats) -> Bounded:
        self._charge(2 * STEPS_AT_ONCE, len(centers))
        return from_cold(self.points, centers, self.bounds, self.lloyd)

    def _relocated(self, partition: Bounded) -> Bounded:
        """Move a centre to a random row (Fränti 2018). Prices tell where centres are too many and
        too few, so the cheaper of two clusters goes to the dearer of two rows."""
        rng = self.points.run.rng
        prices = partition.prices.copy()
        centers = partition.centers.copy()
        leaving = min(rng.integers(len(centers), size=2), key=lambda cluster: prices[cluster])
        owners = partition.flow.clusters
        row = max(random_rows(self.points, 2), key=lambda row: prices[owners[row]])
        centers[leaving] = self.points.values[row]
        prices[leaving] = prices[owners[row]]
        self._charge(STEPS_AT_ONCE, len(centers))
        return Bounded(self.points, centers, self.bounds, prices)

    def _settled(self, partition: Bounded, to_beat: float) -> Bounded:
        """Lloyd's steps and then swaps, until neither gains or there is no hope."""
        k = len(partition.centers)
        while True:
            before = partition.cost
            ending = self.lloyd.settle(partition)
            self._charge(ending.n_iter, k)
            gain = before - partition.cost
            if not ending.converged and gain > 0:
                if partition.cost - HOPE * gain > to_beat:
                    return partition
                continue
            centers = after_swaps(partition) if self.has_rows else None
            if centers is None:
                return partition
            self._charge(2, k)
            swapped = Bounded(self.points, centers, self.bounds, partition.prices)
            if swapped.cost >= partition.cost or are_alike(swapped, partition):
                return partition
            partition = swapped

    def _charge(self, steps: int, k: int) -> None:
        self.work += steps * step_work(self.points.n, self.points.d, k)
