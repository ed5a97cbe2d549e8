"""Whether an optimum is worth leaving, and ways out of it that take more than one draft."""

import math

import numpy as np

from service.core.kernels.descent import Searched, could_pay, merged
from service.core.kernels.drafts import Draft
from service.core.partition import Partition
from service.core.rows import Blocks, Points
from service.core.seeding import random_rows
from service.core.types import Floats

MOST_SWAPS = 3  # more would be a restart
SAME_COST = 1e-10  # costs that differ by a smaller share differ only by rounding


def could_improve(points: Blocks, found: Draft | Partition, by: float = 1) -> bool:
    """Whether a split could gain what some merge costs, or `by` times that."""
    fewer = len(found.centers) - 1
    _, cheapest = merged(points.run, found.centers, found.masses, fewer, points.metric.manhattan)
    return could_pay(by * cheapest, found.costs)


def are_alike(first: Draft | Partition, second: Draft | Partition) -> bool:
    return math.isclose(first.cost, second.cost, rel_tol=SAME_COST)


def crossover(points: Points, rows: Searched, first: Draft, second: Draft) -> Floats:
    """Pool two drafts' centres and merge them down to k (Fränti 2000).

    Merging favours the same few optima, so two that are alike give a random swap instead.
    """
    if are_alike(first, second):
        return _random_swap(points, first.centers)
    pooled = rows.settle(np.vstack([first.centers, second.centers]), steps=0, momentum=0.0)
    centers, _ = merged(rows, pooled.means, pooled.masses, len(first.centers), rows.manhattan)
    return centers


def _random_swap(points: Points, centers: Floats) -> Floats:
    """Move a few centres to random rows (Fränti 2018)."""
    k = len(centers)
    count = int(points.run.rng.integers(1, min(k, MOST_SWAPS) + 1))
    swapped = points.run.rng.choice(k, count, replace=False)
    centers = centers.copy()
    centers[swapped] = points.rows(random_rows(points, count))
    return centers
