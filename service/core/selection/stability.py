"""Whether each cluster comes back when the rows are resampled (Hennig 2007)."""

import numpy as np

from service.core.rows import Points, merge_equal
from service.core.selection.types import SEED, Question
from service.core.types import Cost, Floats, Ints

RESAMPLES = 8  # a cluster's mean is then good to about 0.05
MOST_ROWS = 2_000  # in a resample ...
ROWS_A_CLUSTER = 30  # ... unless that leaves fewer than these for each cluster
ECONOMY = 64
COPIES = 2  # of a resample: as drawn, and merged
ROW_BYTES = 24  # a weight, its share and their running sum


def stabilities(
    points: Points, labels: Ints, k: int, question: Question, resamples: int = RESAMPLES
) -> Floats:
    """(k,) each cluster's best Jaccard match in a fit of resampled rows, as a mean over such fits.

    A cluster scores 0 in a resample that has none of its rows. Rows labelled -1 are never drawn.
    """
    if k == 1:
        return np.ones(1)

    def matches(rows: Ints) -> Floats:
        run = points.run.aside(SEED)
        resample = merge_equal(Points(points.values[rows], None, points.metric, run))
        present = min(len(np.unique(labels[rows])), resample.points.n)
        fit = question.fit(resample.points, present, ECONOMY)
        return best_jaccards(labels[rows], fit.nearest(resample.points).labels[resample.places], k)

    draws = _draws(points.weights * (labels >= 0), resamples, _resample_size(k))
    return np.asarray(np.mean(points.fit_each(matches, list(draws)), axis=0))


def stability_cost(points: Points, k: int, question: Question) -> Cost:
    resample = Points(points.values[: _resample_size(k)], None, points.metric)
    one_fit = question.algorithm.cost(resample, question.params.for_trial(k, ECONOMY))
    each = one_fit.memory + COPIES * resample.values.nbytes
    at_once = min(points.run.threads, RESAMPLES)
    return Cost(at_once * each + ROW_BYTES * points.n, RESAMPLES * one_fit.work)


def _resample_size(k: int) -> int:
    return max(MOST_ROWS, ROWS_A_CLUSTER * k)


def _draws(weights: Floats, resamples: int, most: int) -> Ints:
    """(resamples, size) rows, drawn with replacement. A weight counts as so many copies."""
    total = weights.sum()
    copies = float(total) / float(weights.min(where=weights > 0, initial=1))  # may be infinite
    shape = resamples, round(min(copies, most))
    return np.random.default_rng(SEED).choice(len(weights), shape, p=weights / total)


def best_jaccards(labels: Ints, others: Ints, k: int) -> Floats:
    """(k,) for each cluster, the most that one of `others` shares with it, over their union."""
    pairs, shared = np.unique(labels.astype(np.int64) * k + others, return_counts=True)
    ours, theirs = np.divmod(pairs, k)
    unions = np.bincount(labels)[ours] + np.bincount(others)[theirs] - shared
    best = np.zeros(k)
    np.maximum.at(best, ours, shared / unions)
    return best
