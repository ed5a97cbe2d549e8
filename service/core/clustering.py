"""A fitted clustering, and what it can do with new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import AnyAlgorithm
from service.core.declarations import ABOUT_ONE, LARGEST_COUNT, reals
from service.core.metrics import Metric
from service.core.placing import Assignment, Placed, place
from service.core.run import Run
from service.core.states import Means, Soft, State
from service.core.types import LARGEST_WEIGHT, Dataset, Floats
from service.errors import Fault, Invalid


@dataclass(frozen=True)
class Clustering:
    algorithm: AnyAlgorithm
    metric: Metric
    state: State
    # Of the rows that each centre stands for.
    weights: Annotated[Floats, reals("k", 0, LARGEST_WEIGHT * LARGEST_COUNT)]

    def faults(self) -> Iterator[Fault]:
        if self.metric.name not in self.algorithm.metrics:
            yield Fault("metric", f"{self.algorithm.name} cannot use {self.metric.name}")
        if self.algorithm.takes_k and not self.k:
            yield Fault("state.centers", f"{self.algorithm.name} needs at least one")
        if self.metric.spherical and np.abs(self.centers).max(initial=0) > ABOUT_ONE:
            yield Fault("state.centers", f"under {self.metric.name} they must be unit vectors")

    @property
    def centers(self) -> Floats:
        """(k, d), in the metric's space."""
        return self.state.centers

    @property
    def k(self) -> int:
        return len(self.centers)

    def influences(self) -> Floats:
        """Each feature's share of the variance between the centres. All 0 if there is none."""
        centers = self.metric.restore(self.centers)
        if self.k < 2 or not self.weights.any():
            return np.zeros(centers.shape[1])
        shares = self.weights / self.weights.sum()
        offsets = self.metric.unwrap(centers, centers, np.zeros(self.k, int)) - centers[0]
        variances = shares @ (offsets - shares @ offsets) ** 2
        return np.asarray(variances / (variances.sum() or 1))

    def assign(self, dataset: Dataset, run: Run) -> Assignment:
        return place(dataset, self.metric, run).assign(self.state)

    def memberships(self, rows: Placed) -> Floats:
        """(n, k)."""
        if not isinstance(self.state, Soft):
            soft = (each.name for each in ALGORITHMS.values() if issubclass(each.state, Soft))
            raise Invalid(
                f"A {self.algorithm.name} model has no memberships. Fit with "
                f"algorithm={' or '.join(soft)}."
            )
        return rows.by_row(self.state.memberships(rows.points))

    def updated(self, rows: Placed, decay: float) -> Self:
        """Moved by new rows. `decay` is the share of its weight that the past keeps."""
        if not isinstance(self.state, Means):
            raise Invalid(
                f"The centres of a {self.algorithm.name} model are not running means. Fit again "
                "with `based_on` to keep its labels."
            )
        state, weights = self.state.updated(rows.require_counted(), decay * self.weights)
        return replace(self, state=state, weights=weights)
