"""Ever larger samples, each of which brings the centres and the prices closer for the next. Few
rows then have to move once all take part."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.core.bounded.load import Bounds
from service.core.bounded.partition import Bounded
from service.core.rows import Points
from service.core.seeding import random_rows
from service.core.types import Floats

GROWTH = 6  # from one sample to the next
COLD_ROWS_A_CLUSTER = 16  # in the sample on which a start first settles
FEW_CENTERS = 16  # so many find their own way
OUTLIER_SHARE = 0.01  # of the whole cost. A row that costs more is in every sample that has room

Settle = Callable[[Bounded], object]


class Rung(NamedTuple):
    points: Points
    bounds: Bounds  # in proportion to their weight


def ladder_to(top: Rung, centers: Floats, least_rows: int) -> list[Rung]:
    """From about `least_rows` up to the top."""
    ladder = [top]
    while (n := ladder[0].points.n) > 2 * least_rows:
        below = _sample(ladder[0], centers, max(n // GROWTH, least_rows))
        if not least_rows // 2 <= below.points.n < n:  # a few rows have nearly all the weight
            break
        ladder.insert(0, below)
    return ladder


def _sample(rung: Rung, centers: Floats, size: int) -> Rung:
    """Drawn by weight. Its weights and bounds are whole numbers, so that flows split no rows. Only
    outliers, which may deserve clusters of their own, keep their exact weight."""
    points, (low, high) = rung
    mass = points.weights.sum()
    expected = points.weights * (size / mass)
    weights = np.floor(expected + points.run.rng.random(points.n))
    costs = points.nearest(centers).raw * points.weights
    outliers = np.flatnonzero(costs > max(OUTLIER_SHARE, GROWTH / size) * costs.sum())
    weights[outliers] = expected[outliers]
    rows = np.flatnonzero(weights)
    scale = weights.sum() / mass
    bounds = Bounds(math.floor(low * scale) or low * scale, math.ceil(high * scale))
    return Rung(points.like(points.take(rows).values, weights[rows]), bounds)


def from_cold(top: Rung, centers: Floats, settle: Settle) -> Bounded:
    """Centres that know nothing of the bounds have far to go, so they begin on few rows."""
    lowest, *higher = ladder_to(top, centers, COLD_ROWS_A_CLUSTER * len(centers))
    start = Bounded(lowest.points, _spread(lowest, centers), lowest.bounds)
    return climb(start, higher, settle)


def _spread(rung: Rung, centers: Floats) -> Floats:
    """If the bounds would draw many centres to the crowded places, put them there at once."""
    points, (low, high) = rung
    labels = points.nearest(centers).labels
    loads = np.bincount(labels, points.weights, len(centers))
    lacking = np.maximum(loads / high - 1, 0).sum()
    spare = np.maximum(1 - loads / low, 0).sum()
    count = int(max(lacking, spare))
    crowding = np.maximum(loads - loads.mean(), 0)[labels] / loads[labels]
    crowded = np.flatnonzero(crowding)
    if count <= FEW_CENTERS or not len(crowded):
        return centers
    places = points.like(points.values[crowded], (points.weights * crowding)[crowded])
    spread = centers.copy()
    spread[loads.argsort(kind="stable")[:count]] = places.rows(random_rows(places, count))
    return spread


def climb(partition: Bounded, rungs: list[Rung], settle: Settle) -> Bounded:
    """Carried up to the last rung, on which it has yet to settle."""
    for points, bounds in rungs:
        settle(partition)
        partition = Bounded(points, partition.centers, bounds, partition.prices)
    return partition
