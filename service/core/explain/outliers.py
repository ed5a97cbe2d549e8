"""How strange a row is: its distance to a cluster's centre, over how far that cluster reaches.

A few strange rows can take a cluster of their own, and lie at its very centre. So a tiny cluster
has no reach, and its rows are measured against the nearest cluster that has one (He, Xu and Deng
2003). The distance is Mahalanobis': a step counts for more where ordinary rows vary little.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from service.core.declarations import reals
from service.core.fitting import Labelling
from service.core.kernels.digest import ClusterTotals
from service.core.kernels.features import whitened_lengths
from service.core.metrics import Metric
from service.core.placing import Assignment, Placed
from service.core.rows import Block, Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask
from service.errors import Fault

SAMPLE_ROWS = 2048  # that the norm is learnt from
LEAST_ORDINARY_SHARE = 0.5  # of that sample. With fewer, every row is searched for ordinary ones
USUAL_SHARE = 0.9  # of the rows, the nearest to their centres. Outliers among the rest do no harm
# The fence stands this many times as far past the usual rows as those reach past the median. About
# 3 in 10,000 Gaussian rows lie beyond it.
FENCE = 2
LEAST_FENCE = 1.3  # times the usual rows' reach, where all are about as far from their centres

MOST_WHITENED = 64  # features. With more, learning their covariance would slow a small fit
# Added to the covariance, in mean variances, so that no direction counts for too much. The second
# is times features over rows, since a covariance of few rows fits them far better than new ones.
RIDGE = 0.2
RIDGE_OF_FEW_ROWS = 10

ROUNDING = 1e-9  # a row that lies at its cluster's reach is within it
LARGEST_SCORE = 1e9  # of a row that differs from a cluster of equal rows
ROW_BYTES = 16  # a row's score and flag
BLOCK_ROW_BYTES = 56  # while it is scored: its cluster, distance and reach, with their copies


@dataclass(frozen=True)
class Norm:
    """Where ordinary rows lie."""

    # A row farther from its centre is an outlier. NaN for a tiny cluster.
    reaches: Annotated[Floats, reals("k", least=0, or_nan=True)]
    # For offsets from centres. None: the metric's own distance.
    whitening: Annotated[Floats, reals("d d", -1 / RIDGE, 1 / RIDGE)] | None

    def faults(self) -> Iterator[Fault]:
        if len(self.reaches) and np.isnan(self.reaches).all():
            yield Fault("reaches", "at least one cluster needs a reach")


def learn_norm(points: Points, centers: Floats, labelling: Labelling) -> Norm:
    """`points` are those of the labelling's sample."""
    if not len(centers):
        return Norm(np.empty(0), None)
    is_tiny = are_tiny(labelling.totals)
    rows = _ordinary_sample(labelling.assignment.labels, points.given_weights, is_tiny)
    labels, distances = (each[rows] for each in labelling.assignment)

    whitening = None
    if points.d <= MOST_WHITENED and distances.any():
        offsets = points.values.take(rows, axis=0) - centers.take(labels, axis=0)
        whitening = _whitening(offsets[distances <= _median_and_edge(distances)[1]])
        whitened = offsets @ whitening
        distances = np.sqrt(np.einsum("ij,ij->i", whitened, whitened))
    if not distances.any():
        return Norm(np.where(is_tiny, np.nan, 0), None)

    # Halfway to the overall mean, since a few rows, or equal ones, say little about their spread.
    sizes = np.bincount(labels, minlength=len(centers))
    sums = np.bincount(labels, distances, len(centers))
    widths = (sums + (sizes + 1) * distances.mean()) / (2 * sizes + 1)
    median, edge = _median_and_edge(distances / widths[labels])
    fence = max(edge + FENCE * (edge - median), LEAST_FENCE * edge)
    return Norm(np.where(is_tiny, np.nan, fence * widths), whitening)


def _ordinary_sample(labels: Ints, weights: Floats | None, is_tiny: Mask) -> Ints:
    """Evenly spaced rows that have weight, in clusters that are not tiny."""
    is_counted = np.append(~is_tiny, False)  # the last is for -1

    def are_ordinary(step: int) -> Mask:
        counts = is_counted[labels[::step]]
        return counts if weights is None else counts & (weights[::step] > 0)

    step = len(labels) // SAMPLE_ROWS + 1
    is_ordinary = are_ordinary(step)
    if is_ordinary.mean() >= LEAST_ORDINARY_SHARE:
        return step * np.flatnonzero(is_ordinary)
    rows = np.flatnonzero(are_ordinary(1))
    return rows[:: len(rows) // SAMPLE_ROWS + 1]


def are_tiny(totals: ClusterTotals) -> Mask:
    """Below the root of the mean size, both by rows and by weight. The largest never is."""
    sizes_by_weight = totals.sizes.sum() * totals.weights / totals.weights.sum()
    return np.asarray(np.maximum(totals.sizes, sizes_by_weight) < np.sqrt(totals.sizes.mean()))


def _median_and_edge(distances: Floats) -> Floats:
    """Of those that are not 0: the median, and the greatest of the `USUAL_SHARE`."""
    rising = np.sort(distances[distances > 0])
    return rising[[(len(rising) - 1) // 2, int(USUAL_SHARE * (len(rising) - 1))]]


def _whitening(offsets: Floats) -> Floats:
    """It keeps lengths about as they are, so that their squares cannot overflow."""
    n, d = offsets.shape
    offsets = offsets / (max(offsets.max(), -offsets.min()) or 1)
    variances, axes = np.linalg.eigh(offsets.T @ offsets)
    ridge = RIDGE + RIDGE_OF_FEW_ROWS * d / n
    return np.ascontiguousarray(axes / np.sqrt(variances / (variances.mean() or 1) + ridge))


def outlier_scores(rows: Placed, assignment: Assignment, centers: Floats, norm: Norm) -> Floats:
    """(n,) above 1 for an outlier, which noise always is. NaN for an empty row."""
    points = rows.points
    at_once = sum(block.n for block in points.blocks[: points.run.threads])
    points.run.claim(ROW_BYTES * points.n + (BLOCK_ROW_BYTES + FLOAT_BYTES * points.d) * at_once)
    scores = np.empty(points.n)

    def score(block: Block) -> None:
        own = Assignment(*(each[block.span] for each in assignment))
        scores[block.span] = _over_reach(block, points.metric, own, centers, norm)
        scores[block.span][own.labels < 0] += 1 + ROUNDING

    points.map(score)
    if rows.dataset.blank is not None:
        scores[rows.dataset.blank] = np.nan
    return scores


def are_outliers(scores: Floats) -> Mask:
    return scores > 1


def _over_reach(
    block: Block, metric: Metric, assignment: Assignment, centers: Floats, norm: Norm
) -> Floats:
    if not len(centers):
        return np.ones(block.n)
    anchors, distances = _anchored(block, metric, assignment, centers, norm.reaches)
    if norm.whitening is not None:
        distances = whitened_lengths(block.values, anchors, centers, norm.whitening)
    limits = np.maximum((norm.reaches * (1 + ROUNDING)).take(anchors), distances / LARGEST_SCORE)
    return np.asarray(distances / np.where(limits > 0, limits, 1))


def _anchored(
    block: Block, metric: Metric, assignment: Assignment, centers: Floats, reaches: Floats
) -> Assignment:
    """With noise, and the rows of tiny clusters, in the nearest cluster that has a reach."""
    has_reach = ~np.isnan(reaches)
    strays = np.flatnonzero(~np.append(has_reach, False).take(assignment.labels))
    if not len(strays):
        return assignment
    nearest, raw = Points(block.values[strays], None, metric, block.run).nearest(centers[has_reach])
    labels, distances = (each.copy() for each in assignment)
    labels[strays] = np.flatnonzero(has_reach)[nearest]
    distances[strays] = metric.from_raw(raw)
    return Assignment(labels, distances)
