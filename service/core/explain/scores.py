"""How good a labelling is: by its own geometry, and against known classes."""

from dataclasses import dataclass
from itertools import pairwise, starmap
from typing import Annotated, NamedTuple

import numpy as np

from service.core.kernels.digest import pick_by_cluster
from service.core.kernels.lanes import DOUBLES
from service.core.kernels.pairs import cluster_distances
from service.core.kernels.tiles import EUCLIDEAN, padded, tiled
from service.core.rows import Points, distance_table, group
from service.core.rows.blocks import ROW_WORK
from service.core.run import Run
from service.core.types import Floats, Ints, about

LEAST_QUOTA = 4  # sampled rows of a small cluster, so that it has distances of its own
OVERSHOOT = 2  # how far small clusters' quotas may swell a sample before it is thinned
TASK_WORK = 2**24  # multiply-adds between two checks for cancellation
MOST_SYMMETRIC_WORK = 2**33  # for measuring each pair once, when one cluster may be one task
LEAST_SPREAD = 1e-200  # within clusters, as a share of that between them: less counts as none


@dataclass(frozen=True)
class Scores:
    """A score that is undefined is null."""

    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    sample_size: Annotated[
        int | None, about("The rows behind the scores, when those were a sample.")
    ]


@dataclass(frozen=True)
class Agreement:
    adjusted_rand_index: float
    normalized_mutual_information: float


class Clusters(NamedTuple):
    """A labelling's sums."""

    sizes: Ints  # (k,) rows
    masses: Floats  # (k,) their total weight
    means: Floats  # (k, d)
    variances: Floats  # (k, d)
    unit: float  # the weight that counts as one row: 1, or the least weight if that is below 1

    @staticmethod
    def of(points: Points, labels: Ints, sizes: Ints, masses: Floats, near: Floats) -> "Clusters":
        """`near` holds a point near each cluster, about which its sums stay precise."""
        divisors = np.where(masses > 0, masses, 1)[:, None]
        shifts, squares = points.moments_about(labels, near) / divisors
        variances = np.maximum(squares - shifts * shifts, 0)
        return Clusters(sizes, masses, near + shifts, variances, unit_weight(points))

    @property
    def within(self) -> float:
        """The weighted sum of squared distances from rows to their cluster's mean."""
        return float(self.masses @ self.variances.sum(1))

    @property
    def offsets(self) -> Floats:
        """Of each mean from the mean of all."""
        about_heaviest = self.means - self.means[self.masses.argmax()]
        return np.asarray(about_heaviest - self.masses @ about_heaviest / self.masses.sum())

    @property
    def row_count(self) -> float:
        """The number of rows that the weights stand for: infinite if they span too much."""
        return float(self.masses.sum()) / self.unit


def unit_weight(points: Points) -> float:
    weights = points.given_weights
    return 1.0 if weights is None else float(weights.min(where=weights > 0, initial=1))


class Scored(NamedTuple):
    scores: Scores
    rows: Ints  # those whose silhouettes were measured, in rising order
    silhouettes: Floats


class _Sample(NamedTuple):
    """Rows of every cluster, which together stand for all of it."""

    points: Points  # with their own weights
    labels: Ints
    weights: Floats  # scaled up to add up to their cluster's


def score_clusters(points: Points, labels: Ints, clusters: Clusters, most_rows: int) -> Scored:
    """Up to `most_rows`, exactly. Past it, from about that many rows, drawn cluster by cluster.

    With very many clusters, a few rows of each are too many to compare in pairs. `most_rows` of
    them are then compared with all of them, so that the time is linear in the clusters.
    """
    if points.given_weights is not None and not points.weights.all():
        # Rows of weight 0 are left out, or they might fill a cluster's quota.
        labels = np.where(points.weights > 0, labels, -1)
        sizes = np.bincount(labels[labels >= 0], minlength=len(clusters.sizes))
        clusters = clusters._replace(sizes=sizes)
    rows = _rows_of_each_cluster(labels, clusters.sizes, most_rows)
    if not 1 < np.count_nonzero(clusters.masses) < clusters.row_count:
        return Scored(Scores(None, None, None, None), rows, np.full(len(rows), np.nan))
    sample = _weighted_sample(points.take(rows), labels[rows], clusters)
    measured, shares = _thinned(sample.weights, most_rows)
    silhouettes = _silhouettes(sample, measured, clusters)
    scores = Scores(
        silhouette=float(np.average(silhouettes, weights=shares)),
        calinski_harabasz=_calinski_harabasz(clusters),
        davies_bouldin=_davies_bouldin(sample, clusters, most_rows),
        sample_size=len(measured) if len(measured) < clusters.sizes.sum() else None,
    )
    return Scored(scores, rows[measured], silhouettes)


def _rows_of_each_cluster(labels: Ints, sizes: Ints, most_rows: int) -> Ints:
    rate = most_rows / max(sizes.sum(), 1)
    quotas = np.minimum(np.maximum(np.ceil(sizes * rate), LEAST_QUOTA), sizes)
    return pick_by_cluster(labels, quotas)


def _weighted_sample(points: Points, labels: Ints, clusters: Clusters) -> _Sample:
    k = len(clusters.sizes)
    drawn = np.bincount(labels, points.weights, k)
    is_partial = np.bincount(labels, minlength=k) < clusters.sizes
    scales = np.divide(clusters.masses, drawn, out=np.ones(k), where=is_partial)
    return _Sample(points, labels, points.weights * scales[labels])


def _thinned(weights: Floats, most: int) -> tuple[Ints, Floats]:
    """Which items to measure, and the weight of each in a mean that stands for them all.

    Too many are cut into `most` runs of equal weight, and one is drawn by weight from each run.
    """
    if len(weights) <= OVERSHOOT * most:
        return np.arange(len(weights)), weights
    ends = weights.cumsum()
    places = (np.arange(most) + np.random.default_rng(0).random(most)) / most * ends[-1]
    items, draws = np.unique(ends.searchsorted(places), return_counts=True)
    return items, draws.astype(np.float64)


def _tasks(count: int, others: Floats) -> list[slice]:
    """Runs of `count` rows, each quick to measure against all the (rows, d) others."""
    work_a_tile = DOUBLES * len(others) * (others.shape[1] + ROW_WORK)
    step = DOUBLES * max(TASK_WORK // work_a_tile, 1)
    return [slice(first, first + step) for first in range(0, count, step)]


def _mean_distances(sample: _Sample, measured: Ints, k: int) -> Floats:
    """(2, measured): to the row's own cluster, and to the nearest other."""
    points = sample.points
    order, starts = group(sample.labels, k)
    others = points.rows(order)
    weights = sample.weights[order]
    masses = np.bincount(sample.labels, sample.weights, k)
    tasks = _tasks(len(measured), others)

    def measure(rows: Ints, first: int, shared: int) -> tuple[Floats, Floats]:
        asked = tiled(points.values[rows]), padded(sample.labels[rows], -1)
        later = others[first:], padded(weights[first:]), np.maximum(starts - first, 0)
        means, to_these = cluster_distances(points.metric.form, *asked, *later, masses, shared)
        return means[:, : len(rows)], to_these

    if len(measured) < points.n or points.n * others.size > MOST_SYMMETRIC_WORK:
        return np.hstack(points.run.map(lambda some: measure(measured[some], 0, 0)[0], tasks))

    # Each run of whole clusters is measured against itself and those after it.
    firsts = starts[starts.searchsorted([task.start for task in tasks])]
    runs = list(starmap(slice, pairwise(sorted({*firsts.tolist(), points.n}))))
    found = points.run.map(lambda run: measure(order[run], run.start, run.stop - run.start), runs)
    means = np.empty((2, points.n))
    for run, (own, to_run) in reversed(list(zip(runs, found, strict=True))):
        means[:, order[run]] = own
        np.minimum.at(means[1], order[run.stop :], to_run)
    return means


def _silhouettes(sample: _Sample, measured: Ints, clusters: Clusters) -> Floats:
    """Rousseeuw (1987), for the measured rows of the sample. One alone in its cluster scores 0."""
    points = sample.points
    own, nearest = _mean_distances(sample, measured, len(clusters.masses))

    # `own` counts a row's distance of 0 to itself, as often as the sample's weights repeat it.
    masses = clusters.masses[sample.labels[measured]]
    rest = masses - points.weights[measured]
    sampled_rest = masses - sample.weights[measured]
    own *= np.divide(rest, sampled_rest, out=np.ones(len(own)), where=sampled_rest > 0)
    has_company = masses > clusters.unit * (1 + 1e-9)
    own *= masses / np.where(has_company, masses - clusters.unit, 1)

    widest = np.maximum(own, nearest)
    return np.where(has_company, (nearest - own) / np.where(widest > 0, widest, 1), 0)


def _calinski_harabasz(clusters: Clusters) -> float | None:
    """Calinski and Harabasz (1974): the variance between clusters over that within. Exact."""
    k = np.count_nonzero(clusters.masses)
    between = clusters.masses @ (clusters.offsets**2).sum(1)
    within = clusters.within
    if within <= between * LEAST_SPREAD:
        return None
    return float(between / (k - 1) / within * (clusters.row_count - k))


def _davies_bouldin(sample: _Sample, clusters: Clusters, most_clusters: int) -> float:
    """Davies and Bouldin (1979): the mean, over clusters, of the worst overlap with another."""
    offsets = clusters.means[sample.labels]
    offsets -= sample.points.values
    lengths = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
    totals = np.bincount(sample.labels, lengths * sample.weights, len(clusters.masses))
    used = np.flatnonzero(clusters.masses)
    scatters = totals[used] / clusters.masses[used]
    measured, shares = _thinned(np.ones(len(used)), most_clusters)
    overlaps = _worst_overlaps(clusters.means[used], scatters, measured, sample.points.run)
    return float(np.average(overlaps, weights=shares))


def _worst_overlaps(means: Floats, scatters: Floats, measured: Ints, run: Run) -> Floats:
    tiles = tiled(means)

    def worst(some: slice) -> Floats:
        ours = measured[some]
        apart = distance_table(EUCLIDEAN, tiles, means[ours], len(means))
        apart[apart == 0] = np.inf  # a cluster does not overlap itself
        return np.asarray(((scatters + scatters[ours, None]) / apart).max(1))

    return np.concatenate(run.map(worst, _tasks(len(measured), means)))


def agreement(labels: Ints, truth: Ints) -> Agreement:
    """Hubert and Arabie's (1985) index, and mutual information over the mean of the entropies."""
    _, ours, our_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    _, theirs, their_sizes = np.unique(truth, return_inverse=True, return_counts=True)
    _, shared_sizes = np.unique(ours * len(their_sizes) + theirs, return_counts=True)
    if len(shared_sizes) == len(our_sizes) == len(their_sizes):
        return Agreement(1.0, 1.0)

    our_pairs = _pairs(our_sizes)
    their_pairs = _pairs(their_sizes)
    by_chance = our_pairs * their_pairs / _pairs(np.array([len(labels)]))
    at_best = (our_pairs + their_pairs) / 2
    adjusted_rand = (_pairs(shared_sizes) - by_chance) / (at_best - by_chance)

    entropies = _entropy(our_sizes) + _entropy(their_sizes)
    mutual_information = max(entropies - _entropy(shared_sizes), 0)
    return Agreement(adjusted_rand, mutual_information / (entropies / 2))


def _pairs(sizes: Ints) -> float:
    """The pairs of rows that share a group."""
    return float(sizes @ (sizes - 1.0) / 2)


def _entropy(sizes: Ints) -> float:
    shares = sizes / sizes.sum()
    return float(-shares @ np.log(shares))
