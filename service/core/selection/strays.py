"""Strays: outliers so far out that they would take a cluster of their own."""

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.params import LloydParams
from service.core.rows import Points, count_distinct, merge_equal
from service.core.selection.types import Question
from service.core.types import Mask

PROBE = LloydParams(max_iter=3)  # a rough k-means, in which strays stand out as tiny clusters
PROBE_ECONOMY = 16
PROBE_K = 16
PROBE_ROWS_A_CLUSTER = 5
MOST_PROBES = 8
MOST_ROWS = 3  # in a cluster of strays
MOST_SHARE = 0.05  # past this, far rows are the data's nature
LEAST_RADII = 4  # from the nearest group, which is beyond a Gaussian's tail
COUNTING_ECONOMY = 4


def without_strays(points: Points, least_distinct: int) -> tuple[Points, Points | None]:
    """The other rows, and the strays if there are any and enough distinct rows remain."""
    is_stray = np.zeros(points.n, bool)
    rest = points
    for _ in range(MOST_PROBES):  # many strays share a probe's few clusters, so it is repeated
        found = _probe(Points(rest.values, rest.given_weights, run=points.run))
        if not found.any() or is_stray.sum() + found.sum() > MOST_SHARE * points.n:
            break
        is_stray[np.flatnonzero(~is_stray)[found]] = True
        rest = points.take(np.flatnonzero(~is_stray))
    if not is_stray.any() or count_distinct(rest, least_distinct) < least_distinct:
        return points, None
    return rest, points.take(np.flatnonzero(is_stray))


def _probe(points: Points) -> Mask:
    k = count_distinct(points, max(min(PROBE_K, points.n // PROBE_ROWS_A_CLUSTER), 1))
    partition = kmeans.solve(points, PROBE.for_trial(k, PROBE_ECONOMY)).partition
    labels = partition.labels
    centers = partition.centers
    is_group = np.bincount(labels, minlength=k) > MOST_ROWS
    if is_group.all() or not is_group.any():
        return np.zeros(points.n, bool)
    # The probe cuts groups into pieces. Scaled up by their number, a radius is a group's again.
    weights = partition.masses[is_group]
    radii = np.sqrt(partition.costs[is_group] / weights) * is_group.sum() ** (1 / points.d)
    median = np.quantile(radii, 0.5, weights=weights, method="inverted_cdf")
    usual_radius = median or np.ptp(centers[is_group], axis=0).max()
    to_groups = np.sqrt(Points(centers, None, run=points.run).nearest(centers[is_group]).raw)
    return np.asarray((~is_group & (to_groups > LEAST_RADII * usual_radius))[labels])


def clusters_taken(
    sample: Points, weight: float, strays: Points, question: Question, k: int
) -> int:
    """How many clusters the strays take before the sample, which stands for `weight`, gets k."""
    weights = np.concatenate([sample.weights * (weight / sample.weights.sum()), strays.weights])
    points = Points(np.vstack([sample.values, strays.values]), weights, sample.metric, sample.run)
    places = np.arange(points.n)
    if question.algorithm.merges_copies:
        points, places, _ = merge_equal(points)
    most = count_distinct(points, k + strays.n) - k
    taken = 0
    while taken < most:
        fit = question.fit(points, k + taken, COUNTING_ECONOMY)
        lacking = k - len(np.unique(fit.nearest(points).labels[places[: sample.n]]))
        if lacking <= 0:
            break
        taken = min(taken + lacking, most)
    return taken
