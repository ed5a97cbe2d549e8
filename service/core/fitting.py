"""Running any algorithm: choosing the rows that it learns from, and labelling them all."""

from dataclasses import dataclass, replace
from operator import add
from typing import NamedTuple, cast

import numpy as np

from service.core.algorithms.contract import AnyAlgorithm, Fit
from service.core.algorithms.params import Params
from service.core.kernels.digest import ClusterTotals, cluster_totals, joined_totals
from service.core.metrics import Metric
from service.core.placing import Assignment, Placed
from service.core.rows import (
    Block,
    Blocks,
    Nearest,
    Points,
    count_distinct,
    merge_equal,
    require_distinct,
)
from service.core.run import Run
from service.core.states import State
from service.core.trace import Step, steps_along
from service.core.types import Floats, Ints
from service.errors import Invalid, Notice

LEAST_VARIANCE = 1e-250  # below this, squared differences underflow


@dataclass(frozen=True)
class Rows:
    """The rows of a fit. Those of a request are all in `sample`. Those in files are not."""

    sample: Placed
    in_files: Blocks | None = None
    sample_numbers: Ints | None = None  # of the sample's rows, among those in the files

    @property
    def n(self) -> int:
        return (self.in_files or self.sample.points).n

    def under(self, run: Run) -> "Rows":
        """The same rows for another stage of the work."""
        in_files = self.in_files and self.in_files.under(run)
        return replace(self, sample=self.sample.under(run), in_files=in_files)

    def numbered(self, sample_rows: Ints) -> Ints:
        """Rows of the sample, by their numbers among all. -1 stays -1."""
        if self.sample_numbers is None:
            return sample_rows
        return np.append(self.sample_numbers, -1)[sample_rows]


class Training(NamedTuple):
    """The rows in memory, as an algorithm is given them."""

    points: Points
    row_numbers: Ints | range  # of each point, in the sample
    point_of_row: Ints | slice | None  # for each row of the sample; None if some are left out


class Labelling(NamedTuple):
    """Rows, as a state labels them."""

    assignment: Assignment  # of the sample
    sample_totals: ClusterTotals
    totals: ClusterTotals  # of all rows

    @property
    def inertia(self) -> float:
        return float(self.totals.inertia.sum())


def training_rows(sample: Placed, algorithm: AnyAlgorithm) -> Training:
    points = sample.require_counted()
    counting = sample.counting_rows()
    numbers = range(points.n) if counting is None else counting
    places: Ints | slice = slice(None)
    if algorithm.merges_copies:
        points, places, first_rows = merge_equal(points)
        numbers = first_rows if counting is None else counting[first_rows]
    return Training(points, numbers, places if counting is None else None)


def require_separable(rows: Rows, training: Training, k: int) -> None:
    everything = rows.in_files or training.points
    if count_distinct(training.points, k) < k:
        require_distinct(everything, k)
    if k > 1 and everything.moments.variances.sum() < LEAST_VARIANCE:
        raise Invalid("The rows differ too little to square in float64. Send them in larger units.")


def fit(
    rows: Rows,
    training: Training,
    algorithm: AnyAlgorithm,
    params: Params,
    ready: Fit | None = None,
) -> tuple[Fit, Labelling]:
    """`ready` is the algorithm's fit of the training rows, if that is at hand."""
    points = rows.in_files or training.points
    fitted = ready or algorithm.fit(cast(Points, points), params)
    if points is training.points and training.point_of_row is not None:
        labels, raw = fitted.nearest(training.points)
        assignment = rows.sample.assignment(
            Nearest(labels[training.point_of_row], raw[training.point_of_row])
        )
    else:
        assignment = rows.sample.assign(fitted.state, fitted.assignment if params.sizes else None)
    labelling = label(rows, fitted.state, assignment)
    _require_no_empty_cluster(fitted, labelling.totals)
    if len(fitted.state.centers) == 1 and params.clusters != 1:
        fitted = replace(fitted, notices=[*fitted.notices, _about_one_cluster(algorithm)])
    return fitted, labelling


def label(rows: Rows, state: State, assignment: Assignment | None = None) -> Labelling:
    """`assignment` is the sample's, if it is at hand."""
    sample = rows.sample
    assignment = assignment or sample.assign(state)
    totals = _totals(sample.points, assignment, len(state.centers))
    if not rows.in_files:
        return Labelling(assignment, totals, totals)
    metric = sample.points.metric
    sizes, weights, distances, inertia = rows.in_files.reduce(add, _block_totals, state, metric)
    of_all = ClusterTotals(sizes.astype(np.int64), weights, distances, inertia, totals.typical_rows)
    return Labelling(assignment, totals, of_all)


def trace(fitted: Fit, rows: Rows, most_rows: int) -> list[Step] | None:
    """With over `most_rows` rows, or rows in files, it holds only centres."""
    if not fitted.path:
        return None
    return steps_along(fitted.path, rows.sample, 0 if rows.in_files else most_rows)


def _totals(points: Points, assignment: Assignment, k: int) -> ClusterTotals:
    labels, distances = assignment

    def totals_of(rows: slice, weights: Floats) -> ClusterTotals:
        return cluster_totals(labels[rows], distances[rows], weights, k)

    parts = list(points.by_parts(k, totals_of, cells=k))
    if len(parts) == 1:
        return parts[0]
    return joined_totals(parts, np.array([rows.start for rows in points.parts(k)]), distances)


def _block_totals(block: Block, state: State, metric: Metric) -> Floats:
    labels, raw = state.assign(Points(block.values, None, metric, block.run))
    totals = cluster_totals(labels, metric.from_raw(raw), block.weights, len(state.centers))
    return np.array([totals.sizes, totals.weights, totals.distances, totals.inertia])


def _about_one_cluster(algorithm: AnyAlgorithm) -> Notice:
    message = (
        f"{algorithm.name} found only one cluster. To split the rows, change its options, or give "
        "`k` to an algorithm that takes it."
    )
    return Notice("one_cluster", message)


def _require_no_empty_cluster(fitted: Fit, totals: ClusterTotals) -> None:
    k = len(totals.weights)
    filled = np.count_nonzero(totals.weights)
    if filled < k:
        causes = " ".join(notice.message for notice in fitted.notices)
        raise Invalid(
            f"Only {filled} of the {k} clusters got any rows. "
            + (causes or f"The rows may differ only by rounding. Use k <= {filled}.")
        )
