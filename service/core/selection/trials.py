"""One fit of a sweep, and every measure of it that a method reads."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from service.core.algorithms.contract import Fit
from service.core.explain.scores import Clusters, Scores, score_clusters
from service.core.kernels.digest import cluster_totals
from service.core.rows import Points
from service.core.selection.gap import Reference, gap_of
from service.core.selection.types import Candidate, Question, for_width
from service.core.types import Ints

ECONOMY = 16  # a trial gets this much less effort than a fit
SCORED_ROWS = 2_000  # behind each silhouette
UNSCORED = Scores(None, None, None, None)
PRIOR_ROWS = 2  # so many rows' worth of the pooled variance keep a tiny cluster's BIC finite
CUT_GAIN = 1 / 3  # of a feature's variance, which a cut gains at least: 2 / pi for a Gaussian


class Trial(NamedTuple):
    candidate: Candidate
    cost: float  # summed raw distances
    cut_gain: float  # the share of the cost that is saved by cutting the widest cluster in two
    effective_k: float  # so many equal clusters have the entropy of these
    gap_error: float
    labels: Ints
    in_range: bool  # false past the range, where a trial only shows how the curve goes on


Trials = dict[int, Trial]  # by rising k


def try_k(
    points: Points,
    question: Question,
    k: int,
    references: list[Reference],
    in_range: bool,
    cut: Callable[[int], Fit] | None,
) -> Trial:
    """`cut` gives the fit, if the algorithm has a hierarchy."""
    # Each k draws its own random numbers, so its fit does not depend on the range.
    own = points.under(points.run.aside(points.run.seed + k))
    algorithm = question.algorithm
    fit = cut(k) if cut else question.fit(own, k, ECONOMY)
    labels, raw = fit.nearest(own)
    totals = cluster_totals(labels, own.metric.from_raw(raw), own.weights, k)
    clusters = Clusters.of(own, labels, totals.sizes, totals.weights, fit.state.centers)
    scores = UNSCORED
    if question.wants_scores and (in_range or question.k_max):  # a given range may be too short
        scores = score_clusters(own, labels, clusters, for_width(SCORED_ROWS, own)).scores
    cost = float(raw @ own.weights)

    gap, gap_error = None, 0.0
    if in_range and references and cost > 0 and k < references[0].points.n:
        mean_cost = cost / totals.weights.sum()
        gap, gap_error = gap_of(mean_cost, k, references)
    candidate = Candidate(
        k=k,
        inertia=float(totals.inertia.sum()),
        silhouette=scores.silhouette,
        calinski_harabasz=scores.calinski_harabasz,
        davies_bouldin=scores.davies_bouldin,
        gap=gap,
        bic=algorithm.bic(fit) if algorithm.bic else _bic(clusters),
        eigengap=None,
    )
    widest = (clusters.masses * clusters.variances.max(axis=1)).max()
    cut_gain = float(CUT_GAIN * widest / (clusters.within or 1))
    shares = totals.weights[totals.weights > 0] / totals.weights.sum()
    effective_k = float(np.exp(-shares @ np.log(shares)))
    return Trial(candidate, cost, cut_gain, effective_k, gap_error, labels, in_range)


def _bic(clusters: Clusters) -> float | None:
    """Of a mixture of round Gaussians, each with its own variance. Lower is better."""
    d = clusters.means.shape[1]
    used = clusters.masses > 0
    counts = clusters.masses[used] / clusters.masses.sum() * clusters.sizes.sum()
    n = counts.sum()
    pooled = clusters.within / clusters.masses.sum()
    if pooled == 0:
        return None
    squares = counts * clusters.variances[used].sum(axis=1) + PRIOR_ROWS * pooled
    variances = squares / (counts + PRIOR_ROWS) / d
    log_likelihood = counts @ (np.log(counts / n) - d / 2 * (np.log(2 * np.pi * variances) + 1))
    parameters = len(counts) * (d + 2)  # a mean, a variance and a share
    return float(parameters * np.log(n) - 2 * log_likelihood)
