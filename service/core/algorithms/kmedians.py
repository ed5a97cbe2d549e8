"""k-medians (Bradley, Mangasarian and Street 1997): Manhattan distance, and the weighted median."""

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Fit
from service.core.algorithms.params import LloydParams
from service.core.kernels.medians import median_of_rows
from service.core.partition import Partition
from service.core.rows import Points, group
from service.core.states import State
from service.core.types import Cost, Floats, Ints

CELLS_A_TASK = 2**18
ROW_BYTES = 40  # a row's place in the order by cluster, and its weight and value while selecting
STRIPE_BYTES = 64  # a row's copied columns
SLOWDOWN = 2  # against k-means: no matrix product gives Manhattan distances


def fit(points: Points, params: LloydParams) -> Fit:
    return kmeans.solve(points, params, recenter=medians).as_fit(State)


def medians(partition: Partition) -> Floats:
    """Each cluster's median. Only clusters whose rows changed in the last step are measured."""
    points = partition.points
    assert isinstance(points, Points)
    centers = partition.middles.copy()
    order, starts = group(partition.labels, len(centers))
    changed = partition.changed[partition.masses[partition.changed] > 0]

    def recenter(clusters: Ints) -> None:
        for cluster in clusters:
            rows = order[starts[cluster] : starts[cluster + 1]]
            median_of_rows(points.values, points.weights, rows, centers[cluster], points.run.check)

    tasks = min(1 + points.values.size // CELLS_A_TASK, max(len(changed), 1))
    points.run.map(recenter, np.array_split(changed, tasks))
    return centers


def cost(points: Points, params: LloydParams) -> Cost:
    """As k-means, and what the medians take."""
    memory, work = kmeans.search_cost(points, params)
    return Cost(memory + (ROW_BYTES + STRIPE_BYTES) * points.n, SLOWDOWN * work)


ALGORITHM = Algorithm(
    name="kmedians",
    params=LloydParams,
    fit=fit,
    metrics=("manhattan",),
    cost=cost,
    cheaper_choice="algorithm=kmeans",
    sweep_rows=6_000,
)
