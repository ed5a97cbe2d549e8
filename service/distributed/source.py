"""A fit on Parquet files: a pass for the recipe, a search on a sample, Lloyd on every row."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from service.core import pipeline
from service.core.describe import describe
from service.core.run import Run
from service.core.types import Dataset, Description, Fit, Floats, Ints, Plan
from service.distributed.cluster import Cluster, OnDask
from service.distributed.files import Part, batches, list_files, list_parts
from service.distributed.streamed import Reader, Streamed, wanted_columns
from service.errors import Invalid, Notice
from service.schemas.options import SelectOptions
from service.settings import Settings
from service.tables import advice
from service.tables.encoding import encode
from service.tables.learning import Learnt, complete, draft
from service.tables.missing import Observed, filled_moments, observe
from service.tables.recipe import Recipe, read_weights

SAMPLE_ROWS, SAMPLE_CELLS = 50_000, 2**22


class Survey(NamedTuple):
    """One batch's share of what a recipe needs."""

    observed: Observed
    mass: float  # of the rows that count
    extremes: Floats  # (2, d)
    gaps: int
    rows: Ints
    values: Floats
    weights: Floats


def _survey(
    parts: list[Part], recipe: Recipe, options: SelectOptions, chosen: Ints
) -> list[Survey]:
    surveys = []
    for start, _, table in (
        batch for part in parts for batch in batches(part, wanted_columns(recipe, options))
    ):
        positions, weights = recipe.locate(table, ()), read_weights(table, options)
        values = encode(table, positions, recipe.wides, recipe.na_values, [])
        gaps, weights = (
            recipe.gaps(values, table, positions),
            np.ones(table.n) if weights is None else weights,
        )
        rows = chosen[slice(*chosen.searchsorted([start, start + table.n]))]
        sample = values[rows - start], weights[rows - start]
        counts = (weights > 0) & (True if gaps is None else ~gaps.all(1))
        if not counts.all():
            values, weights = values[counts], weights[counts]
        extremes = np.empty((0, values.shape[1]))
        if options.scale == "minmax":
            extremes = np.array(
                [each.reduce(values, initial=np.nan) for each in (np.fmin, np.fmax)]
            )
        missing = 0 if gaps is None else int(gaps[counts].sum())
        surveys.append(
            Survey(
                observe(values, weights, bool(missing)),
                weights.sum(),
                extremes,
                missing,
                rows,
                *sample,
            )
        )
    return surveys


@dataclass
class Source:
    learnt: Learnt
    sample: Dataset
    sample_rows: Ints
    parts: list[Part]
    options: SelectOptions
    cluster: Cluster | None

    @property
    def n_rows(self) -> int:
        return sum(part.rows for part in self.parts)

    def fit(self, plan: Plan, run: Run) -> tuple[Fit, Description]:
        """Centres, sizes and inertia are of every row; scores and profiles are of the sample."""
        reader = Reader(self.learnt.recipe, self.options, pipeline.metric_of(plan).name)
        points = (
            OnDask(self.parts, reader, run, self.cluster)
            if self.cluster
            else Streamed(self.parts, reader, run)
        )
        fit, sizes = pipeline.fit_blocks(points, self.sample, plan)
        scores, profiles, sketch, _ = describe(fit.clustering, self.sample, fit.assignment, run)
        if len(self.sample_rows) < self.n_rows:
            scores = scores._replace(sample_size=scores.sample_size or len(self.sample_rows))
        unseen = (profiles.sizes == 0)[:, None]
        profiles = profiles._replace(
            sizes=sizes,
            means=np.where(unseen, points.metric.restore(fit.clustering.centers), profiles.means),
            typical_rows=np.append(self.sample_rows, -1)[profiles.typical_rows],
        )
        return fit, Description(
            scores, profiles, sketch._replace(rows=self.sample_rows[sketch.rows]), []
        )


@contextmanager
def open_source(options: SelectOptions, settings: Settings, run: Run) -> Iterator[Source]:
    assert options.source
    if unusable := options.given("categorical", "weights"):
        raise Invalid(
            f"A `source` cannot use `{next(iter(unusable))}`. Put numbers or a `weight_column` in "
            "its files."
        )
    parts = list_parts(list_files(options.source, settings))
    started = draft(next(batches(parts[0]))[2], options, settings)
    n, d = sum(part.rows for part in parts), len(started.recipe.features)
    chosen = np.sort(
        run.rng.choice(n, min(n, SAMPLE_ROWS, max(SAMPLE_CELLS // d, 2000)), replace=False)
    )
    cluster = Cluster(settings.dask_scheduler) if settings.dask_scheduler else None
    try:
        if cluster:
            found = cluster.map(
                _survey, cluster.shares(parts, d), run, started.recipe, options, chosen
            )
        else:
            found = run.map(lambda part: _survey([part], started.recipe, options, chosen), parts)
        surveys = [survey for some in found for survey in some]
        moments = filled_moments(
            [each.observed for each in surveys],
            sum(each.mass for each in surveys),
            started.recipe.features,
        )
        values, weights = (
            np.concatenate([getattr(each, name) for each in surveys])
            for name in ("values", "weights")
        )
        started.notices.extend(advice.missing_codes(values, started.recipe.features))
        if gaps := sum(each.gaps for each in surveys):
            message = (
                f"{gaps:,} missing cells were filled with the column's mean. To refuse them, set "
                "`missing=error`."
            )
            started.notices.append(Notice("missing_filled", message))
        values, blank = replace(started.recipe, fills=moments.means).filled(
            values, np.isnan(values), []
        )
        spread = (
            np.vstack([each.extremes for each in surveys]) if options.scale == "minmax" else values
        )
        learnt = complete(
            started, options, moments, np.where(np.isnan(spread), moments.means, spread)
        )
        sample = Dataset(
            learnt.recipe.scaled(values),
            weights if options.weight_column else None,
            blank,
            learnt.moments,
        )
        yield Source(learnt, sample, chosen, parts, options, cluster)
    finally:
        if cluster:
            cluster.client.close()
