"""`State.assign` in SQL."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.bisecting import SplitTree
from service.core.clustering import Clustering
from service.core.metrics import Metric
from service.core.mixture.gaussians import Gaussians
from service.core.states import Means, State
from service.core.types import Floats
from service.errors import Invalid
from service.sql.engine import Engine, Expr, When
from service.sql.query import Query, Step
from service.tables.recipe.as_sql import NEGLIGIBLE

LANES = 8  # in which the kernel `distance` adds
S = TypeVar("S", bound=State)


@dataclass(frozen=True)
class Rule(ABC, Generic[S]):
    state: S
    metric: Metric

    @property
    def terms(self) -> int:
        """How long its SQL is."""
        return self.state.centers.size

    @abstractmethod
    def whens(self, point: list[Expr], labels: list[int], query: Query) -> list[When]:
        """Conditions and their labels, of which the first that holds counts. A null meets none."""

    def distance(self, point: list[Expr], center: Floats, sql: Engine) -> Expr:
        """The raw one."""
        if self.metric.manhattan:
            terms = [sql.call("ABS", step) for step in _steps(point, center, sql)]
        else:
            terms = list(map(sql.squared_step, point, _flushed(center)))
        return _sum_in_lanes(terms, sql)


class NearestCenter(Rule[S]):
    def whens(self, point: list[Expr], labels: list[int], query: Query) -> list[When]:
        """By position, since the first of a tie wins."""
        sql = query.engine
        costs = [
            query.let(Step.DISTANCES, f"to{label}", self.cost(point, position, sql))
            for position, label in enumerate(labels)
        ]
        least = query.let(Step.NEAREST, "least", sql.least(costs))
        return [(cost.eq(least), label) for cost, label in zip(costs, labels, strict=True)]

    def cost(self, point: list[Expr], position: int, sql: Engine) -> Expr:
        return self.distance(point, self.state.centers[position], sql)


class CheapestCenter(NearestCenter[Means]):
    def cost(self, point: list[Expr], position: int, sql: Engine) -> Expr:
        prices = self.state.prices
        price = 0.0 if prices is None else prices[position]
        return sql.minus(super().cost(point, position, sql), -price)


class MostProbable(NearestCenter[Gaussians]):
    @property
    def terms(self) -> int:
        height = len(self.state.whiteners[0])
        return self.state.centers.size * (height + 1) // 2

    def cost(self, point: list[Expr], position: int, sql: Engine) -> Expr:
        """Minus the log of the cluster's density, times its share."""
        steps = _steps(point, self.state.centers[position], sql)
        whiteners = self.state.whiteners
        whitener = _flushed(whiteners[position if len(whiteners) > 1 else 0])
        if len(whitener) == 1:
            whites = list(map(sql.times, steps, whitener[0]))
        else:
            triangle = (row[: place + 1] for place, row in enumerate(whitener))
            whites = [sql.sum(list(map(sql.times, steps, row))) for row in triangle]
        squares = sql.sum([sql.call("POWER", white, 2) for white in whites])
        return sql.minus(sql.times(squares, 0.5), self.state.log_peaks[position])


class DownTheTree(Rule[SplitTree]):
    """A list of leaves, since nested cases could be deeper than a database allows.

    Each split's smaller side comes first. So a leaf need not test the splits where it takes the
    larger side, and has at most log2(k) tests.
    """

    @property
    def terms(self) -> int:
        return self.state.node_centers.size

    def whens(self, point: list[Expr], labels: list[int], query: Query) -> list[When]:
        sql = query.engine
        tree = self.state
        sizes = self._leaf_counts()
        is_readable = sql.is_not_null(self.distance(point, tree.node_centers[0], sql))
        whens: list[When] = [(query.let(Step.SPLITS, "is_readable", is_readable).not_(), None)]
        waiting: list[tuple[int, list[Expr]]] = [(0, [])]
        while waiting:
            node, tests = waiting.pop()
            first = int(tree.first_children[node])
            if not first:
                whens.append((sql.all_of(tests) if tests else True, labels[tree.clusters[node]]))
                continue
            to_first, to_second = self._to_children(point, first, sql)
            takes_first = query.let(Step.SPLITS, f"split{node}", to_first <= to_second)
            if sizes[first] <= sizes[first + 1]:
                waiting += [(first + 1, tests), (first, [*tests, takes_first])]
            else:
                waiting += [(first, tests), (first + 1, [*tests, takes_first.not_()])]
        return whens

    def _to_children(self, point: list[Expr], first: int, sql: Engine) -> Iterator[Expr]:
        centers = self.state.node_centers[first : first + 2]
        return (self.distance(point, center, sql) for center in centers)

    def _leaf_counts(self) -> list[int]:
        """Under each node. Children come after their parents."""
        counts = [1] * len(self.state.first_children)
        for node, first in reversed(list(enumerate(self.state.first_children))):
            if first:
                counts[node] = counts[first] + counts[first + 1]
        return counts


# By the method that each repeats, so that a state which labels in a new way has none.
_RULES: dict[Callable[..., Any], type[Rule[Any]]] = {
    State.assign: NearestCenter,
    Means.assign: CheapestCenter,
    Gaussians.assign: MostProbable,
    SplitTree.assign: DownTheTree,
}


def rule_of(clustering: Clustering) -> Rule[Any]:
    rule = _RULES.get(type(clustering.state).assign)
    if rule is None:
        able = [name for name, each in ALGORITHMS.items() if each.state.assign in _RULES]
        raise Invalid(
            f"With {clustering.algorithm.name}, a model labels a row by searching the rows that it "
            "kept, so it cannot be SQL. Send the rows to predict, or fit with one of these "
            f"algorithms: {', '.join(able)}."
        )
    return rule(clustering.state, clustering.metric)


def _steps(point: list[Expr], center: Floats, sql: Engine) -> list[Expr]:
    return list(map(sql.minus, point, _flushed(center)))


def _flushed(constants: Floats) -> Floats:
    return np.where(np.abs(constants) < NEGLIGIBLE, 0.0, constants)


def _sum_in_lanes(terms: list[Expr], sql: Engine) -> Expr:
    """In the order of the kernel `distance`. Under Manhattan many rows tie but for rounding."""
    whole = len(terms) - len(terms) % LANES
    sums = [sql.sum(terms[lane:whole:LANES]) for lane in range(LANES) if whole]
    while len(sums) > 1:
        sums = [sql.sum(sums[pair : pair + 2]) for pair in range(0, len(sums), 2)]
    return sql.sum([*sums, *terms[whole:]])
