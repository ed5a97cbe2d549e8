"""Learning a recipe: `draft` its columns, `survey` each batch of rows, and `conclude`.

A source has many batches, and keeps a sample of each. A request is one batch, and keeps it all.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from service.core.types import Dataset, Floats
from service.errors import Invalid, Notice
from service.phrases import COMPARED_CHARACTERS, listed
from service.schemas.answers import Reason
from service.schemas.options import ScaleName, SelectOptions
from service.tables.allowance import Allowance
from service.tables.recipe import advice
from service.tables.recipe.choice.categories import with_categories
from service.tables.recipe.choice.columns import Choice, choose_columns
from service.tables.recipe.gaps import blank_rows, filled_moments
from service.tables.recipe.kinds import Column, Kind, learn_kind
from service.tables.recipe.recipe import Recipe
from service.tables.recipe.survey import Survey, rows_that_count, survey
from service.tables.recipe.weighing import Evidence, weigh
from service.tables.table import Table


class Draft(NamedTuple):
    """A recipe that knows its columns and their kinds, but not yet their fills and scales."""

    recipe: Recipe
    ignored: dict[str, Reason]
    notices: list[Notice]


class Learnt(NamedTuple):
    recipe: Recipe
    scale: ScaleName  # never auto
    ignored: dict[str, Reason]
    notices: list[Notice]
    means: Floats  # (features,) of all rows, in input units

    def as_options(self) -> dict[str, Any]:
        """The choices that were made, as the options that would make them again."""
        recipe = self.recipe
        logged = [name[:COMPARED_CHARACTERS] for name in recipe.log_columns]
        categorical = [name[:COMPARED_CHARACTERS] for name in recipe.text_columns]
        chosen = {"scale": self.scale, "missing": recipe.missing, "log_columns": logged}
        return chosen | ({"categorical": categorical} if categorical else {})


def learn(table: Table, options: SelectOptions, allowance: Allowance) -> tuple[Learnt, Dataset]:
    """The recipe of a table that is all there is, and its rows ready to cluster."""
    drafted = draft(table, options, allowance)
    whole = survey(table, drafted.recipe, options, allowance)
    return conclude(drafted, whole, options, allowance)


def draft(table: Table, options: SelectOptions, allowance: Allowance) -> Draft:
    """From the first batch."""
    choice = with_categories(choose_columns(table, options, allowance), table, options, allowance)
    choice = _without_weightless(choice, table, options)
    if not choice.features:
        found = listed([f"{name}: {reason}" for name, reason in choice.ignored.items()])
        raise Invalid(
            f"No column holds numbers to cluster ({found}). Name the features in `columns` or "
            "`categorical`, or set `delimiter` if the cells were not split."
        )
    na_values = options.na_values or []
    kinds = _learn_kinds(table, choice, na_values, allowance)
    width = sum(kind.width for kind in kinds)
    allowance.check_features(width)
    allowance.check_shape(table.n, width)
    # A point is the usual mark, so it says little about the next file unless it was asked for.
    has_commas = table.dialect.decimal == ","
    recipe = Recipe(
        columns=[table.names[position] for position in choice.features],
        kinds=kinds,
        unnamed_width=None if table.header else table.width,
        na_values=na_values,
        missing=options.missing or "mean",
        fills=np.empty(0),
        decimal=options.decimal or ("," if has_commas else None),
        is_place=options.the_metric.takes_coordinates,
    )
    return Draft(recipe, choice.ignored, [*table.notices, *choice.notices])


def _without_weightless(choice: Choice, table: Table, options: SelectOptions) -> Choice:
    weights = options.column_weights or {}
    weightless = {table.require(name, "column_weights") for name in weights if not weights[name]}
    excluded: dict[str, Reason] = {table.names[j]: "excluded" for j in sorted(weightless)}
    features = [position for position in choice.features if position not in weightless]
    return choice._replace(features=features, ignored=choice.ignored | excluded)


def _learn_kinds(
    table: Table, choice: Choice, na_values: list[str], allowance: Allowance
) -> list[Kind]:
    def kind_of(position: int) -> Kind:
        column = Column(table, position, na_values, allowance)
        return learn_kind(column, position in choice.categorical)

    if table.matrix is not None and not choice.categorical:  # its columns are all alike
        return [kind_of(choice.features[0])] * len(choice.features)
    return list(map(kind_of, choice.features))


def conclude(
    drafted: Draft, whole: Survey, options: SelectOptions, allowance: Allowance
) -> tuple[Learnt, Dataset]:
    """From the survey of all the rows: their recipe, and their sample ready to cluster."""
    if not whole.mass and not whole.gaps:
        raise Invalid("No row counts: each has weight 0. Give some rows a weight above 0.")
    moments = filled_moments(whole.observed, whole.mass, drafted.recipe.features)
    plain = replace(drafted.recipe, fills=moments.means)
    blank = blank_rows(whole.sample) if whole.gaps else None

    notices = drafted.notices + advice.missing_codes(whole.sample, plain.features)
    notices += advice.about_places(whole.sample, plain)
    if whole.gaps:
        notices += whole.gaps.notices(plain.columns)

    evidence = Evidence(whole, moments, rows_that_count(blank, whole.sample_weights))
    weighed = weigh(plain, evidence, options, allowance)
    notices += weighed.notices
    learnt = Learnt(weighed.recipe, weighed.scale, drafted.ignored, notices, moments.means)
    dataset = weighed.recipe.finish(whole.sample, blank, allowance)
    columns = tuple(plain.columns[place] for place in plain.owners)
    dataset = dataset._replace(weights=whole.sample_weights, moments=weighed.moments)
    return learnt, dataset._replace(columns=columns)
