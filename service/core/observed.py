"""Means, variances and extremes of rows that may have gaps, over the cells that have a value."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.core.kernels.features import observed_sums, widen_extremes
from service.core.rows import Points
from service.core.rows.blocks import even_spans
from service.core.types import Floats, Ints, Mask, Moments


class Observed(NamedTuple):
    """(d,) each, or (k, d) by cluster."""

    masses: Floats
    means: Floats
    variances: Floats

    @staticmethod
    def whole(moments: Moments) -> "Observed":
        """Of rows with no gaps."""
        return Observed(np.full(len(moments.means), moments.mass), moments.means, moments.variances)

    @staticmethod
    def pooled(parts: Sequence["Observed"]) -> "Observed":
        """Of all the parts' rows together, from (d,) arrays."""
        masses, means, variances = map(np.array, zip(*parts, strict=True))
        totals = masses.sum(0)
        shares = masses / np.where(totals > 0, totals, 1)
        # About the heaviest part's mean, so that a constant stays exact.
        [origins] = np.take_along_axis(means, masses.argmax(0)[None], axis=0)
        mean = origins + (shares * (means - origins)).sum(0)
        return Observed(totals, mean, (shares * (variances + (means - mean) ** 2)).sum(0))


def observe_clusters(points: Points, labels: Ints, near: Floats) -> Observed:
    """`near` is (k, d): a point near each cluster, about which its sums stay precise. It is also
    the mean where a cluster has no value."""
    masses, firsts, seconds = points.sums_about(observed_sums, labels, near, tables=3)
    divisors = np.where(masses > 0, masses, 1)
    shifts = firsts / divisors
    return Observed(masses, near + shifts, np.maximum(seconds / divisors - shifts * shifts, 0))


def observe(points: Points) -> Observed:
    """In two passes, the second about the means of the first."""
    as_one = np.zeros(points.n, np.int32)
    rough = observe_clusters(points, as_one, np.zeros((1, points.d)))
    masses, means, variances = observe_clusters(points, as_one, rough.means)
    return Observed(masses[0], means[0], variances[0])


def cluster_extremes(points: Points, labels: Ints, k: int) -> Floats:
    """(2, k + 1, d) the least and the greatest values by label, with -1 last. NaN for none."""

    def of_span(rows: slice) -> Floats:
        ends = np.full((2, k + 1, points.d), np.inf)
        ends[1] = -np.inf
        widen_extremes(points.values[rows], labels[rows], *ends)
        return np.where(np.isinf(ends), np.nan, ends)

    parts = even_spans(points.n, min(len(points.blocks), points.run.threads))
    return outermost(np.concatenate(points.run.map(of_span, parts)))


def extremes(points: Points, counts: Mask | bool = True) -> Floats:
    """(2, d) of the rows that count."""
    labels = np.zeros(points.n, np.int32) - np.logical_not(counts)
    return cluster_extremes(points, labels, 1)[:, 0]


def outermost(values: Floats) -> Floats:
    """(2, ...) the least and the greatest along the first axis, NaN aside."""
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
