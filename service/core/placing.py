"""A dataset in a metric's space, where some rows may have no place."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from service.core.metrics import Metric
from service.core.rows import Nearest, Points
from service.core.run import Run
from service.core.states import State
from service.core.types import FLOAT_BYTES, Dataset, Floats, Ints, Mask
from service.errors import Invalid

ROW_BYTES = 32  # a row's weight, label and distance, in blocks and joined
COPIED_ROW_BYTES = 24  # beside its values: its weight, and its number here and in the fit


class Assignment(NamedTuple):
    labels: Ints  # (n,) int32 positions from 0 to k-1, or -1 for no cluster
    distances: Floats  # (n,) to the row's centre, in the metric; NaN where the label is -1


@dataclass(frozen=True)
class Placed:
    dataset: Dataset
    points: Points  # every row of the dataset, embedded
    nowhere: Mask | None  # rows that belong in no cluster: empty, or undefined in the metric

    def under(self, run: Run) -> "Placed":
        return replace(self, points=self.points.under(run))

    def counting_rows(self) -> Ints | None:
        """The numbers of the rows that a fit may learn from, or None if that is all of them."""
        weights = self.points.given_weights
        if self.nowhere is None and (weights is None or weights.all()):
            return None
        counts = self.points.weights > 0
        if self.nowhere is not None:
            counts &= ~self.nowhere
        return np.flatnonzero(counts)

    def counted(self) -> Points:
        """The rows that a fit may learn from. There may be none."""
        rows = self.counting_rows()
        points = self.points
        if rows is not None:
            points.run.claim(len(rows) * (points.values[0].nbytes + COPIED_ROW_BYTES))
            points = points.take(rows)
        if not points.metric.spherical:  # so embedding has left the values as they were
            points.known_moments = self.dataset.moments
        return points

    def require_counted(self) -> Points:
        points = self.counted()
        if not points.n:
            raise Invalid(
                "No row counts: each is empty, has weight 0, or is all zeros under cosine."
            )
        return points

    def assign(self, state: State, counted: Nearest | None = None) -> Assignment:
        """`counted` overrules the state on the rows that count, as a fit's size bounds may."""
        nearest = state.assign(self.points)
        if counted:
            rows = self.counting_rows()
            for of_all, of_counted in zip(nearest, counted, strict=True):
                of_all[slice(None) if rows is None else rows] = of_counted
        return self.assignment(nearest)

    def assignment(self, nearest: Nearest) -> Assignment:
        distances = self.points.metric.from_raw(nearest.raw)
        return Assignment(self.blanked(nearest.labels, -1), self.blanked(distances, np.nan))

    def distances_to(self, centers: Floats) -> Floats:
        """(n, k)."""
        return self.by_row(self.points.metric.from_raw(self.points.raw_distances(centers)))

    def by_row(self, by_cluster: Floats) -> Floats:
        """A (k, n) table as (n, k)."""
        return self.blanked(np.ascontiguousarray(by_cluster.T), np.nan)

    def blanked(self, values: Floats, blank: float) -> Floats:
        """Overwrites the values of the rows that belong nowhere."""
        if self.nowhere is not None:
            values[self.nowhere] = blank
        return values


def place(dataset: Dataset, metric: Metric, run: Run) -> Placed:
    n, width = dataset.values.shape
    run.claim(n * (ROW_BYTES + FLOAT_BYTES * metric.embedding_width(width)))
    embedded = metric.embed(dataset.values)
    nowhere = metric.undefined_rows(embedded)
    if dataset.blank is not None:
        nowhere = dataset.blank if nowhere is None else nowhere | dataset.blank
    return Placed(dataset, Points(embedded, dataset.weights, metric, run), nowhere)
