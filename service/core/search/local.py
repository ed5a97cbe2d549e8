"""The search on rows in memory: restarts and crossover. `kernels/descent.py` improves each."""

from operator import attrgetter

import numpy as np

from service.core.kernels.descent import Descent, descend, descend_in_kernel
from service.core.kernels.drafts import Draft, FewRows
from service.core.lloyd import Lloyd
from service.core.rows import Points
from service.core.rows.blocks import ROW_WORK
from service.core.search import moves
from service.core.search.budgets import Effort
from service.core.search.searched import searched
from service.core.seeding import SEEDINGS
from service.core.types import Floats, InitName

PASS_OVERHEAD = 2**20  # added to any pass, so that few rows do not get endless relocations
LEAST_SEEDING_ROWS = 8  # for each cluster
CROSSOVER_PROGRESS = 0.7  # the share of a fit's progress that is reported by the last crossover
SIDE_BY_SIDE = 2  # starts. Were it the number of threads, the answer would depend on that

by_cost = attrgetter("cost")
_NO_ROWS = np.empty(0)


def affordable_relocations(effort: Effort, n: int, d: int, k: int) -> int:
    one_pass = n * k * (d + ROW_WORK) + PASS_OVERHEAD
    return max(effort.least_relocations, int(effort.work // one_pass))


class LocalSearch:
    def __init__(
        self, points: Points, k: int, lloyd: Lloyd, effort: Effort, init: InitName
    ) -> None:
        self.points = points
        self.rows = searched(points, k, lloyd)
        self.k = k
        self.effort = effort
        self.momentum = float(lloyd.momentum)
        self.seeding = SEEDINGS[init]
        self.relocations_left = affordable_relocations(effort, points.n, points.d, k)
        self.champion: Draft | None = None  # the best so far, and the only one to keep its rows

    def best(self, starts: int | None = None, first: Floats | None = None) -> Draft:
        """The best draft found. `first`, if given, holds the centres of the first start."""
        population = self._restarts(starts, first)
        if len(population) > 1:
            self._crossovers(population)
        assert self.champion
        return self.champion

    def seeds(self) -> Floats:
        """Seeding passes over its rows k times, so it gets only as many as the effort affords."""
        affordable = int(self.effort.work // (self.k * self.points.d))
        rows = max(LEAST_SEEDING_ROWS * self.k, affordable)
        return self.seeding(self.points.thin(rows), self.k)

    def _restarts(self, starts: int | None, first: Floats | None) -> list[Draft]:
        """Unless `starts` insists, later starts are made only while they could pay.

        No more are kept than the effort itself would make: the best.
        """
        population: list[Draft] = []
        wanted = starts or self.effort.starts
        while wanted:
            if population and not starts and not self._could_gain(population[0]):
                break
            some = [] if population or first is None else [first]
            some += [self.seeds() for _ in range(min(wanted, self._at_once()) - len(some))]
            population += self._improve(some, self.effort.patience)
            wanted -= len(some)
            if len(population) > self.effort.starts:
                population = sorted(population, key=by_cost)[: self.effort.starts]
        return population

    def _could_gain(self, draft: Draft) -> bool:
        return self.relocations_left > 0 and moves.could_improve(self.points, draft)

    def _at_once(self) -> int:
        """Starts go side by side where they hold no GIL, and each has relocations enough."""
        is_ample = self.relocations_left >= SIDE_BY_SIDE * (self.effort.patience + self.k)
        return SIDE_BY_SIDE if is_ample and isinstance(self.rows, FewRows) else 1

    def _crossovers(self, population: list[Draft]) -> None:
        """A genetic search: a child of two members replaces the worst, if it is new and better."""
        run = self.points.run
        for generation in range(self.effort.crossovers):
            run.progress(CROSSOVER_PROGRESS * generation / self.effort.crossovers)
            first, second = run.rng.choice(len(population), 2, replace=False)
            centers = moves.crossover(self.points, self.rows, population[first], population[second])
            [child] = self._improve([centers], patience=1)
            if not any(moves.are_alike(child, other) for other in population):
                population = sorted([*population, child], key=by_cost)[:-1]
            if not self.relocations_left:
                break

    def _improve(self, starts: list[Floats], patience: int) -> list[Draft]:
        """The starts share the relocations that are left. Their drafts come without rows."""
        run, metric = self.points.run, self.points.metric
        is_plain = not (metric.manhattan or metric.spherical)
        descent = Descent(
            steps=self.effort.steps,
            momentum=self.momentum,
            relocations=self.relocations_left // len(starts),
            patience=patience,
            least_gain=self.effort.least_gain,
            single_row_moves=self.effort.single_row_moves and is_plain,
        )
        work = descend_in_kernel if isinstance(self.rows, FewRows) else descend
        seeded = [(centers, int(run.rng.random() * 2**53)) for centers in starts]
        outcomes = run.map(lambda start: work(self.rows, descent, *start), seeded)
        self.relocations_left -= sum(relocations for _, relocations in outcomes)
        drafts = [draft for draft, _ in outcomes]
        self.champion = min(self.champion or drafts[0], *drafts, key=by_cost)
        return [each._replace(labels=_NO_ROWS, raw=_NO_ROWS, margins=_NO_ROWS) for each in drafts]
