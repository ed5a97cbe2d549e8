"""What a fit leaves behind in order to label new rows. All of it is in the metric's space."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Annotated, ClassVar, Self

import numpy as np

from service.core.declarations import LARGEST_INERTIA, reals
from service.core.matching import Matching, match_centers
from service.core.metrics import Metric
from service.core.rows import Nearest, Points, priced
from service.core.run import Run
from service.core.types import Floats
from service.errors import Invalid

Move = Callable[[Floats], Floats]  # takes rows from one model's space to another's


@dataclass(frozen=True)
class State:
    """Centres, of which a row belongs to the nearest. Other states add fields and label otherwise.

    A state is stored field by field, so each must be a declared array or a plain value.
    """

    centers: Annotated[Floats, reals("k d")]

    # Whether assigning a row costs no more than measuring it against every centre.
    is_quick: ClassVar[bool] = True

    @property
    def nbytes(self) -> int:
        return sum(np.asarray(getattr(self, field.name)).nbytes for field in fields(self))

    @property
    def has_intervals(self) -> bool:
        """Whether one feature is cut into an interval for each cluster, in the centres' order."""
        return True

    def assign(self, points: Points) -> Nearest:
        """Each row's cluster, or -1, and its raw distance to that cluster's centre."""
        return points.nearest(self.centers)

    def match(self, old: "State", move: Move, metric: Metric, run: Run) -> Matching:
        """Pair these clusters with an older model's. `move` brings its rows into this space."""
        old_centers = Points(self.comparable(move(old.centers)), None, metric, run)
        return match_centers(old_centers, Points(self.centers, None, metric, run))

    def comparable(self, old_centers: Floats) -> Floats:
        """A feature that has become constant, such as the year, tells no clusters apart."""
        if len(self.centers) < 2:
            return old_centers
        is_constant = np.ptp(self.centers, axis=0) == 0
        return np.where(is_constant, self.centers[0], old_centers)


@dataclass(frozen=True)
class Means(State):
    """Centres that are their rows' means, and so can follow new rows.

    A fit with size bounds also has prices. A row then belongs to the cluster for which its raw
    distance plus the price is least, and to the first of a tie.
    """

    prices: Annotated[Floats, reals("k", -LARGEST_INERTIA, LARGEST_INERTIA)] | None = None

    def assign(self, points: Points) -> Nearest:
        if self.prices is None or not self.prices.any():
            return points.nearest(self.centers)
        labels, _ = priced(points, self.centers, self.prices)
        return Nearest(labels, points.raw_to_own(labels, self.centers))

    def updated(self, points: Points, past_weights: Floats) -> tuple[Self, Floats]:
        """MacQueen's (1967) running mean, a batch at a time. Also gives the clusters' weights."""
        if self.prices is not None:
            raise Invalid(
                "An update cannot keep `size_min`, `size_max` or `balance`, since the model's rows "
                "are not kept. Fit all the rows again with `based_on`."
            )
        labels = self.assign(points).labels
        weights = past_weights + np.bincount(labels, points.given_weights, len(self.centers))
        pulls, _ = points.moments_about(labels, self.centers)
        steps = pulls / np.where(weights > 0, weights, 1)[:, None]
        return replace(self, centers=points.metric.project(self.centers + steps)), weights


@dataclass(frozen=True)
class Soft(State, ABC):
    """Clusters to which a row belongs by degrees."""

    @abstractmethod
    def memberships(self, points: Points) -> Floats:
        """(k, n). Each column sums to 1."""
