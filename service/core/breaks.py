"""Where one cluster gives way to the next, along a model's only feature.

The breaks are searched by labelling values as predict does. So they hold to the last digit,
however a state labels and a recipe rounds.
"""

from collections.abc import Callable

import numpy as np

from service.core.metrics import Metric
from service.core.rows import Points
from service.core.states import State
from service.core.types import LARGEST_VALUE, Floats, Ints, Units

PROBES = 2**10  # values labelled in one round, over all the breaks
REACH = 2**10  # how far outside the centres a break may lie, in gaps between the outermost two


def find_breaks(state: State, metric: Metric, units: Units) -> Floats | None:
    """(k - 1,) the greatest value of each cluster but the last, rising, in input units.

    None unless there is one feature, and each cluster is one interval of it.
    """
    k, d = state.centers.shape
    if not k or d > 1 or not metric.keeps_features or not state.has_intervals:
        return None
    if k == 1:
        return np.empty(0)
    centers = state.centers[:, 0]
    ranks = centers.argsort().argsort()

    def rank(values: Floats) -> Ints:
        points = Points(units.scaled(values.reshape(-1, 1)), None, metric)
        return ranks[state.assign(points).labels].reshape(values.shape)

    marks = units.unscaled(_with_ends(np.sort(centers))[:, None])[:, 0]
    marks = marks.clip(-LARGEST_VALUE, LARGEST_VALUE)
    above = rank(marks).searchsorted(np.arange(1, k))
    if above[0] == 0 or above[-1] == len(marks):
        return None
    breaks = _last_of_each(rank, marks[above - 1], marks[above])
    return breaks if (np.diff(breaks) > 0).all() else None


def _with_ends(centers: Floats) -> Floats:
    """Where a state favours some clusters, a centre may lie beyond its own interval."""
    gaps = np.diff(centers)
    return np.hstack([centers[0] - REACH * gaps[0], centers, centers[-1] + REACH * gaps[-1]])


def _last_of_each(rank: Callable[[Floats], Ints], lows: Floats, highs: Floats) -> Floats:
    """The greatest float of each rank, from one that is at or below it and one that is above."""
    own = np.arange(len(lows))
    parts = max(PROBES // len(lows), 2)
    low = _in_order(lows.view(np.int64))
    high = _in_order(highs.view(np.int64))
    while (low + 1 < high).any():
        step = np.maximum(high // parts - low // parts, 1)
        probes = np.minimum(low[:, None] + step[:, None] * np.arange(parts + 1), high[:, None])
        probes[:, -1] = high
        is_within = rank(_in_order(probes[:, 1:-1]).view(np.float64)) <= own[:, None]
        last = is_within.sum(axis=1)
        low = probes[own, last]
        high = probes[own, last + 1]
    return _in_order(low).view(np.float64)


def _in_order(bits: Ints) -> Ints:
    """Floats' bits as integers that rise with them, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)
