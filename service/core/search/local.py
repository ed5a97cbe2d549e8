"""The search on rows in memory: restarts, relocation, single-row moves and crossover."""

from dataclasses import replace
from operator import attrgetter

from service.core.lloyd import Lloyd
from service.core.partition import Partition
from service.core.rows import Points
from service.core.rows.blocks import ROW_WORK
from service.core.search import moves
from service.core.search.budgets import Effort
from service.core.seeding import SEEDINGS
from service.core.types import Floats, InitName

PASS_OVERHEAD = 2**20  # what Python adds to any pass, in multiply-adds
SPLIT_STEPS = 3  # of Lloyd within a relocation, to see what each new centre attracts
LEAST_SEEDING_ROWS = 8  # for each cluster
CROSSOVER_PROGRESS = 0.7  # the share of a fit's progress that is reported by the last crossover

by_cost = attrgetter("cost")


def affordable_relocations(effort: Effort, n: int, d: int, k: int) -> float:
    one_pass = n * k * (d + ROW_WORK) + PASS_OVERHEAD
    return max(effort.least_relocations, effort.work // one_pass)


class LocalSearch:
    def __init__(
        self, points: Points, k: int, lloyd: Lloyd, effort: Effort, init: InitName
    ) -> None:
        self.points = points
        self.k = k
        self.effort = effort
        self.lloyd = replace(lloyd, max_iter=effort.steps, may_leave_empty=True)
        self.briefly = replace(self.lloyd, max_iter=SPLIT_STEPS, momentum=0)
        self.seeding = SEEDINGS[init]
        self.relocations_left = affordable_relocations(effort, points.n, points.d, k)

    def best(self, starts: int | None = None, first: Floats | None = None) -> Partition:
        """The best partition found. `first`, if given, holds the centres of the first start."""
        population = self._restarts(starts, first)
        if len(population) > 1:
            population = self._crossovers(population)
        return min(population, key=by_cost)

    def seeds(self) -> Floats:
        """Seeding passes over its rows k times, so it gets only as many as the effort affords."""
        affordable = int(self.effort.work // (self.k * self.points.d))
        rows = max(LEAST_SEEDING_ROWS * self.k, affordable)
        return self.seeding(self.points.thin(rows), self.k)

    def _restarts(self, starts: int | None, first: Floats | None) -> list[Partition]:
        """Unless `starts` insists, later starts are made only while they could pay."""
        patience = self.effort.patience
        population = [self._improve(self.seeds() if first is None else first, patience)]
        while len(population) < (starts or self.effort.starts):
            if not starts and not (self.relocations_left and moves.could_improve(population[0])):
                break
            population.append(self._improve(self.seeds(), patience))
        return population

    def _crossovers(self, population: list[Partition]) -> list[Partition]:
        """A genetic search: a child of two members replaces the worst, if it is new and better."""
        run = self.points.run
        for generation in range(self.effort.crossovers):
            run.progress(CROSSOVER_PROGRESS * generation / self.effort.crossovers)
            first, second = run.rng.choice(len(population), 2, replace=False)
            centers = moves.crossover(self.points, population[first], population[second])
            child = self._improve(centers, patience=1)
            if not any(moves.are_alike(child, other) for other in population):
                population = sorted([*population, child], key=by_cost)[:-1]
            if not self.relocations_left:
                break
        return population

    def _improve(self, centers: Floats, patience: int) -> Partition:
        best = self._relocations(self.lloyd(self.points, centers), patience)
        metric = self.points.metric
        if self.effort.single_row_moves and not (metric.manhattan or metric.spherical):
            trial = self.lloyd(self.points, moves.move_single_rows(self.points, best.centers))
            return min(best, trial, key=by_cost)
        return best

    def _relocations(self, best: Partition, patience: int) -> Partition:
        """Relocate centres until that fails `patience` times in a row."""
        failures = 0
        while self.relocations_left and failures < patience:
            if failures == 0 and not moves.could_improve(best):
                break
            self.relocations_left -= 1
            trial = self.lloyd(self.points, moves.relocate(self.points, best, self.briefly))
            has_gained = trial.cost < best.cost * (1 - self.effort.least_gain)
            failures = 0 if has_gained else failures + 1
            best = min(best, trial, key=by_cost)
        return best
