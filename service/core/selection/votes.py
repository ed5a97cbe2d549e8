"""Each classic method's reading of the curves."""

import numpy as np

from service.core.selection.trials import Trials
from service.core.selection.types import TINY

LEAST_BEND = 1.3  # for an elbow. Without clusters the bend is 1, give or take the luck of a fit
SHARP_BEND = 2.5  # noise stays below it, unless the rows are very few
WIDE_EIGENGAP = 25.0  # a narrow neck in a thin shape seldom gives so much
LEAST_ELBOW_RANGE = 3  # values of k
WINDOW = 1.2  # slopes are also read over this ratio of k ...
LEAST_WINDOW = 2  # ... or over so many steps
GAP_MARGIN = 0.1  # in favour of k=1: a box around even rows is about so much looser than they are
_BEST = {
    "silhouette": max,
    "calinski_harabasz": max,
    "davies_bouldin": min,
    "bic": min,
    "eigengap": max,
}

Votes = dict[str, int]
Curve = dict[int, float]  # by k


def window(k: int) -> tuple[int, int]:
    """The lowest and the highest k that the bend at k is read from."""
    return max(min(int(k / WINDOW), k - LEAST_WINDOW), 1), max(round(k * WINDOW), k + LEAST_WINDOW)


def bends_of(trials: Trials) -> Curve:
    """How many times faster the cost falls before each k than after it, on log-log axes.

    Without clusters the cost is a power of k, so this is 1. A poor fit makes no elbow: no cost
    counts as higher than one at a lower k; each slope is read over one step and over the window,
    and the less favourable counts; and the cost is taken to fall after k at least as far as one
    plain cut would take it.
    """
    ks = np.array([k for k, trial in trials.items() if trial.cost > 0])
    log_ks = np.log(ks)
    log_costs = np.minimum.accumulate(np.log([trials[k].cost for k in ks]))

    def fall(start: int, end: int) -> float:
        return float((log_costs[start] - log_costs[end]) / (log_ks[end] - log_ks[start]))

    bends = {}
    for i, k in enumerate(ks.tolist()[1:-1], 1):
        lowest, highest = window(k)
        left = max(int(ks.searchsorted(lowest, "right")) - 1, 0)
        right = min(int(ks.searchsorted(highest)), len(ks) - 1)
        before = min(fall(i - 1, i), fall(left, i))
        after = max(fall(i, i + 1), fall(i, right), k * trials[k].cut_gain, TINY)
        bends[k] = max(before, 0) / after
    return {k: bend for k, bend in bends.items() if trials[k].in_range}


def curve_of(trials: Trials, name: str) -> Curve:
    values = {k: getattr(trial.candidate, name) for k, trial in trials.items() if trial.in_range}
    return {k: value for k, value in values.items() if value is not None}


def votes_of(trials: Trials) -> Votes:
    """A method with no answer casts no vote."""
    votes = {}
    bends = bends_of(trials)
    is_wide = len(curve_of(trials, "inertia")) >= LEAST_ELBOW_RANGE
    if is_wide and max(bends.values(), default=0) >= LEAST_BEND:
        votes["elbow"] = max(bends, key=bends.__getitem__)
    for name, best_of in _BEST.items():
        if curve := curve_of(trials, name):
            votes[name] = best_of(curve, key=curve.__getitem__)
    if gaps := curve_of(trials, "gap"):
        enough = max(gap - trials[k].gap_error for k, gap in gaps.items())
        if 1 in gaps:
            gaps[1] += GAP_MARGIN
        votes["gap"] = min(k for k, gap in gaps.items() if gap >= enough)
    return votes
