"""What one batch of rows tells about its features, in a form that adds up over batches."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.core.observed import Observed, extremes, observe, outermost
from service.core.rows import Points
from service.core.types import LARGEST_VALUE, Floats, Ints, Mask, Moments
from service.schemas.options import SelectOptions
from service.tables.allowance import Allowance
from service.tables.recipe.gaps import GapCounts, blank_rows
from service.tables.recipe.recipe import Recipe
from service.tables.recipe.row_weights import read_weights
from service.tables.table import Table

ROW_BYTES = 24  # a row's weight and label, while the moments of rows with gaps are found
_EVERY_ROW = np.array([True])


class Survey(NamedTuple):
    """In input units. A row counts unless it is blank or weighs nothing."""

    observed: Observed
    mass: float  # of the rows that count
    extremes: Floats | None  # (2, features) of the rows that count; only for `scale=minmax`
    gaps: GapCounts | None
    sample: Floats  # encoded rows, with NaN for missing
    sample_weights: Floats | None

    @staticmethod
    def joined(parts: Sequence["Survey"]) -> "Survey":
        """The survey of all their rows."""
        if len(parts) == 1:
            return parts[0]
        ends = [each.extremes for each in parts if each.extremes is not None]
        gaps = [each.gaps for each in parts if each.gaps]
        weights = [each.sample_weights for each in parts if each.sample_weights is not None]
        return Survey(
            observed=Observed.pooled([each.observed for each in parts]),
            mass=sum(each.mass for each in parts),
            extremes=outermost(np.vstack(ends)) if ends else None,
            gaps=GapCounts.total(gaps) if gaps else None,
            sample=np.concatenate([each.sample for each in parts]),
            sample_weights=np.concatenate(weights) if weights else None,
        )


def survey(
    table: Table,
    recipe: Recipe,
    options: SelectOptions,
    allowance: Allowance,
    sample_rows: Ints | None = None,
) -> Survey:
    """Without `sample_rows`, the sample is every row."""
    values = recipe.encode(table, recipe.locate(table), [], allowance)
    return survey_encoded(values, table, recipe, options, allowance, sample_rows)


def survey_encoded(
    values: Floats,
    table: Table,
    recipe: Recipe,
    options: SelectOptions,
    allowance: Allowance,
    sample_rows: Ints | None = None,
) -> Survey:
    """`values` are the table's, as the recipe encodes them."""
    weights = read_weights(table, options, allowance)
    moments = _clean_moments(values, weights, allowance)
    gaps = None if moments else recipe.find_gaps(values, table, recipe.locate(table), allowance)
    counts = rows_that_count(blank_rows(values) if gaps else None, weights)
    if moments:
        observed = Observed.whole(moments)
        mass = moments.mass
    else:
        with allowance.holding(ROW_BYTES * table.n):
            observed = observe(Points(values, weights, run=allowance.run))
        each = np.broadcast_to(1.0 if weights is None else weights, table.n)
        mass = float(each.sum(where=counts))
    ends = None
    if options.scale == "minmax":
        with allowance.holding(ROW_BYTES * table.n):
            ends = extremes(Points(values, None, run=allowance.run), counts)
    sampled = slice(None) if sample_rows is None else sample_rows
    return Survey(
        observed=observed,
        mass=mass,
        extremes=ends,
        gaps=gaps,
        sample=values[sampled],
        sample_weights=None if weights is None else weights[sampled],
    )


def _clean_moments(values: Floats, weights: Floats | None, allowance: Allowance) -> Moments | None:
    """None if a cell is missing or huge, which shows in them. So clean rows take one pass."""
    if weights is not None and not weights.all():
        if not weights.any() or not float(np.vdot(values, values)) < LARGEST_VALUE**2:
            return None
        with allowance.holding(values.nbytes + 2 * weights.nbytes):
            points = Points(values, weights, run=allowance.run)
            return points.take(np.flatnonzero(weights)).moments
    moments = Points(values, weights, run=allowance.run).moments
    least_weight = 1 if weights is None else weights.min()
    with np.errstate(over="ignore", invalid="ignore"):
        farthest = np.sqrt(moments.mass / least_weight * moments.variances.sum())
    return moments if np.hypot.reduce(moments.means) + farthest < LARGEST_VALUE else None


def rows_that_count(blank: Mask | None, weights: Floats | None) -> Mask:
    """(n,), or one True that stands for every row."""
    counts = _EVERY_ROW if weights is None else weights > 0
    return counts if blank is None else counts & ~blank
