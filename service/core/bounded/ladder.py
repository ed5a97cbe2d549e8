"""Ever larger samples, each of which brings the centres and the prices closer for the next. Few
rows then have to move once all take part."""

from collections.abc import Callable

import numpy as np

from service.core.bounded.bounds import Bounds
from service.core.bounded.partition import Bounded
from service.core.rows import Block, Points, draw
from service.core.types import Floats, Ints

GROWTH = 6  # from one sample to the next
COLD_ROWS_A_CLUSTER = 16  # in the sample on which a start first settles

Settle = Callable[[Bounded], object]


def samples(points: Points, centers: Floats, least_rows: int) -> list[Points]:
    """From about `least_rows` up to all the rows. Each sample has the whole weight."""
    ladder = [points]
    while (rows := ladder[0]).n > 2 * least_rows:
        sample = _sample(rows, centers, max(rows.n // GROWTH, least_rows))
        if sample.n < least_rows // 2:  # a few rows have nearly all the weight
            break
        ladder.insert(0, sample)
    return ladder


def _sample(points: Points, centers: Floats, size: int) -> Points:
    """By weight, but with the outliers, which may deserve clusters of their own."""
    raw = points.nearest(centers).raw
    mass = points.weights.sum()
    shares = np.maximum(1 / mass, raw / (GROWTH * (raw @ points.weights) or 1))
    sample = points.gather(_by_chance, size * points.weights * shares, points.run.rng.random())
    return points.like(sample.values, sample.weights * (mass / (sample.weights.sum() or 1)))


def _by_chance(block: Block, chances: Floats, seed: float) -> tuple[Ints, Floats]:
    return draw(block, chances[block.span], seed)


def from_cold(points: Points, centers: Floats, bounds: Bounds, settle: Settle) -> Bounded:
    """Centres that know nothing of the bounds have far to go, so they begin on few rows."""
    smallest, *larger = samples(points, centers, COLD_ROWS_A_CLUSTER * len(centers))
    return climb(Bounded(smallest, centers, bounds), larger, settle)


def climb(partition: Bounded, larger: list[Points], settle: Settle) -> Bounded:
    """Carried through each of the samples to the last, on which it has yet to settle."""
    for points in larger:
        settle(partition)
        partition = Bounded(points, partition.centers, partition.bounds, partition.prices)
    return partition
