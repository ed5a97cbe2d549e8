"""Loose columns: those with few values and, within a group, little to do with any other column.

Such a column cuts every group into cells, which are sharp and stable and mean nothing. The groups
are those that the measured columns show beyond doubt, or else all the rows are one.
"""

from collections.abc import Sequence

import numpy as np

from service.core.rows import Points
from service.core.selection.rule import FEW
from service.core.selection.sweep import compact_groups
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask

FEW_VALUES = 7  # in each feature of a column: a flag, a category or a rating scale
BINS = 6  # of equal size, for any other column
LEAST_TIE = 0.2  # for a flag, this share of its variance is explained by the other columns
ERRORS = 3.5  # the standard errors by which a tie must pass chance
DOMINANT_SHARE = 0.6  # of all variance. The clusters follow such a column, whatever their number
LEAST_ROWS = 30  # with fewer, no tie can be told from chance
MOST_ROWS = 1_000
MOST_FEATURES = 128  # among more, no one column cuts the groups
TABLE_COPIES = 3  # of the rows by levels, and of the levels by levels


def loose_features(points: Points, columns: Sequence[str]) -> Mask:
    """(d,), given each feature's column. All are loose only if no column is related to another."""
    none = np.zeros(points.d, bool)
    if not columns or points.metric.spherical or points.n < LEAST_ROWS or points.d > MOST_FEATURES:
        return none
    some = points.thin(MOST_ROWS)
    owners = np.unique_inverse(columns).inverse_indices
    value_counts = 1 + np.count_nonzero(np.diff(np.sort(some.values, axis=0), axis=0), axis=0)
    is_discrete = np.bincount(owners, value_counts > FEW_VALUES) == 0
    variances = np.bincount(owners, some.moments.variances)
    may_be_loose = is_discrete & (variances > 0) & (variances < DOMINANT_SHARE * variances.sum())
    if not may_be_loose.any():
        return none

    levels = [_levels(some.values[:, owners == j], each) for j, each in enumerate(is_discrete)]
    groups = _clear_groups(some, ~is_discrete[owners])
    ties, errors = _ties(some, levels, groups)
    is_unrelated = ties <= ERRORS * errors
    is_loose = may_be_loose & (is_unrelated | (ties < LEAST_TIE))
    if is_loose[variances > 0].all():  # weak ties are all that there is to go by
        is_loose = is_unrelated
    return np.asarray(is_loose[owners])


def _clear_groups(points: Points, is_measured: Mask) -> Ints:
    """(n,) labels of k-means on the measured features, at a sharp bend. All 0 if there is none."""
    one_group = np.zeros(points.n, np.int32)
    if not is_measured.any():
        return one_group
    measured = points.like(points.values.compress(is_measured, axis=1), points.given_weights)
    groups = compact_groups(measured, k_min=None, k_max=FEW)
    return groups.labels if groups else one_group


def _levels(features: Floats, is_discrete: bool) -> Ints:
    """(n,) numbers from 0, for the values or bins of a column with these (n, width) features."""
    values = features @ np.arange(1, features.shape[1] + 1)
    if not is_discrete:
        values = np.quantile(values, np.arange(1, BINS) / BINS).searchsorted(values)
    return np.unique_inverse(values).inverse_indices


def _ties(points: Points, levels: list[Ints], groups: Ints) -> tuple[Floats, Floats]:
    """For each column, its mean square contingency (Pearson's chi-squared over n) with the other
    columns within the groups, less what chance gives. And the standard error of that by chance."""
    counts = np.array([each.max() + 1 for each in levels])
    starts = counts.cumsum() - counts
    width = int(counts.sum())
    points.run.claim(TABLE_COPIES * FLOAT_BYTES * width * (points.n + width))
    weights = points.weights
    indicators = np.zeros((points.n, width))
    np.put_along_axis(indicators, np.transpose(levels) + starts, 1, axis=1)
    expected = Points(indicators, weights).cluster_means(groups)[groups]
    residuals = (indicators - expected) * np.sqrt(weights[:, None] / (weights @ indicators))
    covariances = residuals.T @ residuals
    contingencies = np.add.reduceat(np.add.reduceat(covariances**2, starts), starts, axis=1)
    np.fill_diagonal(contingencies, 0)

    n = weights.sum() / weights.min(initial=1)  # a weight counts as so many copies
    own_freedoms = np.add.reduceat(
        covariances.diagonal(), starts
    )  # in one group, its levels less 1
    freedoms = own_freedoms * (own_freedoms.sum() - own_freedoms)
    return contingencies.sum(axis=1) - freedoms / n, np.sqrt(2 * freedoms) / n
