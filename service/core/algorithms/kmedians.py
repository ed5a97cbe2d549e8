"""k-medians (Bradley, Mangasarian and Street 1997): Manhattan distance, and the weighted median."""

from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Fit
from service.core.algorithms.params import LloydParams
from service.core.histograms import Histograms, histograms_memory, histograms_of
from service.core.kernels.medians import median_of_rows
from service.core.lloyd import Ending, Lloyd
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Points, group
from service.core.search import BUDGETS
from service.core.states import State
from service.core.types import Cost, Floats, Ints

CELLS_A_TASK = 2**18
ROW_BYTES = 40  # a row's place in the order by cluster, and its weight and value while selecting
STRIPE_BYTES = 64  # a row's copied columns
TRIALS_HELD = 2  # partitions that a search keeps beside its starts
SLOWDOWN = 2  # against k-means: no matrix product gives Manhattan distances


def fit(points: Points, params: LloydParams) -> Fit:
    if params.start is not None or params.trace:  # these ask for Lloyd's own steps
        return kmeans.solve(points, params, recenter=changed_medians).as_fit(State)
    estimates = Estimates()
    solution = kmeans.solve(points, params, recenter=estimates)
    if estimates.histograms.get(solution.partition):
        solution = _finish(solution)
    return solution.as_fit(State)


def _finish(draft: kmeans.Solution) -> kmeans.Solution:
    """Exact steps after estimated ones. The first takes the place of the draft's last."""
    taken = draft.ending.n_iter - 1
    least_shift = draft.params.least_shift(draft.partition.points)
    lloyd = Lloyd(draft.params.most_iterations - taken, least_shift, all_medians, KMEANS_MOMENTUM)
    n_iter, converged = lloyd.settle(draft.partition)
    return draft._replace(ending=Ending(taken + n_iter, converged))


def changed_medians(partition: Partition) -> Floats:
    """Each cluster's median. Only clusters whose rows changed in the last step are measured."""
    return _measured(partition, partition.changed, partition.middles.copy())


def all_medians(partition: Partition) -> Floats:
    return _measured(partition, np.arange(len(partition.centers)), partition.middles.copy())


def _measured(partition: Partition, clusters: Ints, centers: Floats) -> Floats:
    """Moves these clusters' centres to their medians. An empty cluster's stays."""
    points = cast(Points, partition.points)
    clusters = clusters[partition.masses[clusters] > 0]
    if not len(clusters):
        return centers
    order, starts = group(partition.labels, len(centers))

    def recenter(some: Ints) -> None:
        for cluster in some:
            rows = order[starts[cluster] : starts[cluster + 1]]
            median_of_rows(points.values, points.weights, rows, centers[cluster], points.run.check)

    tasks = min(1 + points.values.size // CELLS_A_TASK, len(clusters))
    points.run.map(recenter, np.array_split(clusters, tasks))
    return centers


class Estimates:
    """Medians for the search and a draft. Once most clusters of a partition have changed in a
    step, as overlapping ones do, its medians are read from histograms."""

    def __init__(self) -> None:
        self.histograms: WeakKeyDictionary[Partition, Histograms | None] = WeakKeyDictionary()

    def __call__(self, partition: Partition) -> Floats:
        is_first_step = partition.middles is partition.centers
        is_unsettled = not is_first_step and 2 * len(partition.changed) > len(partition.centers)
        if is_unsettled and partition not in self.histograms:
            self.histograms[partition] = histograms_of(partition)
        histograms = self.histograms.get(partition)
        if not histograms:
            return changed_medians(partition)
        estimates = histograms.medians(partition)
        is_unknown = np.isnan(estimates)
        if not is_unknown.any():
            return estimates
        guesses = np.where(is_unknown, partition.middles, estimates)
        return _measured(partition, np.flatnonzero(is_unknown.any(axis=1)), guesses)


def cost(points: Points, params: LloydParams) -> Cost:
    """As k-means, and what the medians take."""
    memory, work = kmeans.search_cost(points, params)
    memory += (ROW_BYTES + STRIPE_BYTES) * points.n
    searched = BUDGETS[params.effort].on_all.starts + TRIALS_HELD
    memory += histograms_memory(points, params.k, max(searched, params.n_init or 0))
    return Cost(memory, SLOWDOWN * work)


ALGORITHM = Algorithm(
    name="kmedians",
    params=LloydParams,
    fit=fit,
    metrics=("manhattan",),
    cost=cost,
    cheaper_choice="algorithm=kmeans",
    sweep_rows=6_000,
)
