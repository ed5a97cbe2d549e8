"""Where a search starts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.core.kernels.moves import add_seeds
from service.core.kernels.tiles import padded, tiled
from service.core.rows import Points
from service.core.rows.blocks import EXACT_WORK, ROW_WORK
from service.core.types import LARGEST_VALUE, Floats, InitName, Ints

# Stands for each row's distance to the seeds until there is one. Unlike infinity, it can be summed.
FAR = (1e10 * LARGEST_VALUE) ** 2


class Seeds(NamedTuple):
    rows: Ints  # (k,) row numbers
    gains: Floats  # (k,) what each took off the cost; infinite for the first


def random_rows(points: Points, k: int) -> Ints:
    """Forgy's start: k rows, in proportion to weight. Lloyd separates any that are equal."""
    # The lowest of these keys are a weighted sample (Efraimidis and Spirakis 2006).
    shares = points.weights / points.weights.max()
    with np.errstate(over="ignore", divide="ignore"):  # a row of next to no weight comes last
        keys = points.run.rng.standard_exponential(points.n) / shares
    return np.resize(keys.argpartition(min(k, points.n) - 1)[:k], k)


def _trials(k: int) -> int:
    """Near the usual 2 + ln k, in fours, since a tile is measured against four rows at once."""
    return 4 if k < 16 else 8


def kmeans_pp(points: Points, k: int, form: int | None = None, trials: int | None = None) -> Seeds:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): the best of a few draws at each step.

    `form` is the distance to draw by, if not the metric's raw one.
    """
    form = points.metric.raw_form if form is None else form
    trials = trials or _trials(k)
    points.run.check()
    tiles = tiled(points.values)
    weights = padded(points.weights)
    closest = np.full(len(weights), FAR)
    draws = points.run.rng.random((k, trials))
    draws[0] = draws[0, 0]  # the best of several would always be near the middle
    step_work = points.n * (points.d + ROW_WORK) * trials
    steps = max(EXACT_WORK // step_work, 1)
    seeds = Seeds(np.empty(k, np.int32), np.empty(k))
    for start in range(0, k, steps):
        points.run.check()
        some = slice(start, start + steps)
        found = add_seeds(form, points.values, tiles, weights, draws[some], closest)
        seeds.rows[some], seeds.gains[some] = found
    seeds.gains[0] = np.inf
    return seeds


SEEDINGS: dict[InitName, Callable[[Points, int], Floats]] = {
    "kmeans_pp": lambda points, k: points.rows(kmeans_pp(points, k).rows),
    "random": lambda points, k: points.rows(random_rows(points, k)),
}
