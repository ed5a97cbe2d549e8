"""Which columns of new rows differ from those of the fit.

A column's values fall into bins: a category's levels, or the stretches between a number's
quantiles, and one for missing. Its *shift* is the share of rows that would have to change bin to
match the fit (the total variation distance). Its score is the shift over the larger of
`LEAST_SHIFT` and what chance could give so few rows, so a score above 1 is drift.
"""

from dataclasses import dataclass
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from service.core.declarations import reals, shares
from service.core.explain.profiles import Profiles, in_input_units
from service.core.kernels.features import columns_of, weigh_bins
from service.core.observed import present_counts
from service.core.placing import Placed
from service.core.rows import Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask, about

QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
BINS = 2 * len(QUANTILES) + 2
AT_LEVEL = len(QUANTILES)  # the bin of the rows that have a category's level
LEAST_SHIFT = 0.1  # that matters. A bell curve has it when it moves by a quarter of its deviation
CHANCE_DEVIATIONS = 4  # above the mean shift between two samples of the same data
NORMAL_PEAK = (2 * np.pi) ** -0.5  # also half the mean size of a standard normal error
# Of a bell curve: its shift for each unit of the log of its deviation.
SHIFT_BY_SPREAD = 2 * NORMAL_PEAK * np.exp(-0.5)

LEARNT_ROWS = 2048  # with which chance stays under `LEAST_SHIFT`
LEARNT_CELLS = 2**16
CHECKED_CELLS = 2**19
LEAST_SAMPLE_ROWS = 256
MOST_SAMPLE_ROWS = 2**15  # with these, chance shifts a column by under a tenth of `LEAST_SHIFT`
SAMPLE_COPIES = 4


class Layout(Protocol):
    """How features belong to the file's columns."""

    @property
    def columns(self) -> list[str]: ...

    @property
    def owners(self) -> Ints: ...

    @property
    def is_one_hot(self) -> Mask: ...


@dataclass(frozen=True)
class ColumnDrift:
    name: str
    score: Annotated[float, about("Above 1, its values differ from the fit's beyond chance.")]


@dataclass(frozen=True)
class Baseline:
    """How each feature's values were spread in a sample of the fit's rows."""

    # In input units. All are 1 for a category's level.
    cuts: Annotated[Floats, reals(f"features {len(QUANTILES)}")]
    # Below a cut, at it (as many rows may be), and so on; then above the last; then missing.
    shares: Annotated[Floats, shares(f"features {BINS}")]
    rows: Annotated[float, reals(least=0.5)]  # that the sample is worth, given its weights


class _Sample(NamedTuple):
    columns: Floats  # (features, rows) in input units, with NaN for missing
    weights: Floats  # (rows,) which add up to 1

    @property
    def rows(self) -> float:
        """Kish's effective sample size."""
        return float(1 / (self.weights @ self.weights))


def learn_baseline(rows: Placed, layout: Layout) -> Baseline:
    cells = min(LEARNT_CELLS, LEARNT_ROWS * len(layout.owners))
    sample = _sample(in_input_units(rows), cells)
    counts = present_counts(sample.columns)
    cuts = np.take_along_axis(np.sort(sample.columns), (counts * QUANTILES).astype(int), axis=1)
    cuts[layout.is_one_hot | (counts[:, 0] == 0)] = 1
    return Baseline(cuts, weigh_bins(*sample, cuts), sample.rows)


def column_drifts(baseline: Baseline, rows: Placed, layout: Layout) -> list[ColumnDrift]:
    """Worst first."""
    sample = _sample(in_input_units(rows), CHECKED_CELLS)
    if not len(sample.weights):
        return []
    old = _with_unseen(baseline.shares, layout)
    new = _with_unseen(weigh_bins(*sample, baseline.cuts), layout)
    pooled = (baseline.rows * old + sample.rows * new) / (baseline.rows + sample.rows)
    shifts = _over_bins(np.abs(new - old), layout) / 2
    noise = np.sqrt(1 / baseline.rows + 1 / sample.rows)
    usual = NORMAL_PEAK * _over_bins(np.sqrt(pooled * np.abs(1 - pooled)), layout)
    deviation = np.sqrt(1 / 4 - NORMAL_PEAK**2)  # of half a standard normal error's size
    chance = noise * (usual + CHANCE_DEVIATIONS * deviation)
    return _by_column(shifts / np.maximum(chance, LEAST_SHIFT), layout)


def rough_column_drifts(
    profiles: Profiles, weights: Floats, rows: Placed, layout: Layout
) -> list[ColumnDrift]:
    """For a model with no baseline, by the shift between two bell curves.

    It sees a new mean, a wider spread and a blank column. A narrower spread may only be a long tail
    that the new rows happen to lack. `weights` are the clusters'.
    """
    sample = _sample(in_input_units(rows), CHECKED_CELLS)
    has_every_feature = profiles.features.shape[1] == len(layout.owners)
    if not (has_every_feature and weights.any() and len(sample.weights)):
        return []
    means = np.average(profiles.means, axis=0, weights=weights)
    squares = profiles.deviations**2 + (profiles.means - means) ** 2
    deviations = np.sqrt(np.average(squares, axis=0, weights=weights))
    is_missing = np.isnan(sample.columns)
    offsets = np.where(is_missing, 0, sample.columns - means[:, None])
    z = np.divide(offsets.T, deviations, out=np.zeros(offsets.T.shape), where=deviations > 0).T
    z = z.clip(-CHANCE_DEVIATIONS, CHANCE_DEVIATIONS)  # so that no outlier is drift by itself

    chance = CHANCE_DEVIATIONS * np.sqrt(1 / max(profiles.sizes.sum(), 1) + 1 / sample.rows)
    level = np.abs(z @ sample.weights) / max(chance, LEAST_SHIFT / NORMAL_PEAK)
    least_growth = np.expm1(2 * LEAST_SHIFT / SHIFT_BY_SPREAD)  # of the variance
    spread = (z**2 @ sample.weights - 1) / max(CHANCE_DEVIATIONS * chance, least_growth)
    blank = is_missing.all(axis=1) / max(chance, LEAST_SHIFT)
    scores = np.max([level, spread, blank], axis=0)
    return _by_column(_with_worst_level(scores, layout), layout)


def _sample(points: Points, cells: int) -> _Sample:
    """Of the rows that have weight. Evenly spaced ones might keep step with a cycle in the data."""
    size = min(max(cells // points.d, LEAST_SAMPLE_ROWS), MOST_SAMPLE_ROWS)
    given = points.given_weights
    counted = None if given is None else np.flatnonzero(given)
    n = points.n if counted is None else len(counted)
    points.run.claim(SAMPLE_COPIES * FLOAT_BYTES * min(size, n) * points.d)
    rows = np.arange(n) if n <= size else np.random.default_rng(0).choice(n, size, replace=False)
    if counted is not None:
        rows = counted[rows]
    weights = np.ones(len(rows)) if given is None else given[rows]
    columns = columns_of(points.values, rows.astype(np.int32), np.arange(points.d, dtype=np.int32))
    return _Sample(columns, weights / weights.sum())


def _with_unseen(shares: Floats, layout: Layout) -> Floats:
    """Each of a category's features gets, in its first bin, the share of rows with a new level."""
    seen = np.bincount(layout.owners, shares[:, AT_LEVEL])[layout.owners]
    firsts = np.where(layout.is_one_hot, np.abs(1 - seen - shares[:, -1]), shares[:, 0])
    return np.column_stack([firsts, shares[:, 1:]])


def _over_bins(figures: Floats, layout: Layout) -> Floats:
    """(features,) sums. Each of a category's features gets that of all its levels."""
    of_levels = np.bincount(layout.owners, figures[:, AT_LEVEL])[layout.owners]
    of_category = figures[:, 0] + of_levels + figures[:, -1]
    return np.where(layout.is_one_hot, of_category, figures.sum(axis=1))


def _with_worst_level(scores: Floats, layout: Layout) -> Floats:
    worst = np.zeros(len(layout.columns))
    np.maximum.at(worst, layout.owners, scores)
    return np.where(layout.is_one_hot, worst[layout.owners], scores)


def _by_column(scores: Floats, layout: Layout) -> list[ColumnDrift]:
    """A vector has the mean of its features' scores."""
    means = np.bincount(layout.owners, scores) / np.bincount(layout.owners)
    worst_first = np.argsort(-means, kind="stable")
    return [ColumnDrift(layout.columns[place], float(means[place])) for place in worst_first]
