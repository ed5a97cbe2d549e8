"""`Recipe.transform` for one row of a database's table."""

import math
from typing import NamedTuple

import numpy as np

from service.core.types import LARGEST_VALUE
from service.sql.engine import Engine, Expr, When
from service.sql.query import Query, Step
from service.tables.recipe.kinds.number import numeric_codes
from service.tables.recipe.kinds.sql_cell import SqlCell
from service.tables.recipe.recipe import Recipe

# A feature's size stays between these, so that its square is a float. A smaller one counts as 0.
NEGLIGIBLE = 1e-130
SQUARABLE = 1e140


class SqlRow(NamedTuple):
    features: list[Expr]  # null where predict would refuse the row
    nowhere: list[Expr]  # conditions, any of which puts the row in no cluster


def transform(recipe: Recipe, query: Query) -> SqlRow:
    sql = query.engine
    codes = list(filter(math.isfinite, numeric_codes(recipe.na_values)))
    encoded = []
    for place, (column, kind) in enumerate(zip(recipe.columns, recipe.kinds, strict=True)):
        encoded += kind.sql(SqlCell(query, column, place, recipe.na_values, codes, recipe.decimal))

    features = []
    gaps = []
    for feature, name in enumerate(recipe.features):
        value = query.let(Step.VALUES, f"value{feature}", encoded[feature], name)
        finished = _finished(value, feature, recipe, sql)
        features.append(query.let(Step.FEATURES, f"x{feature}", finished, name))
        gaps.append(sql.is_null(value))

    if recipe.missing == "error":
        return SqlRow(features, nowhere=[])
    is_blank = sql.any_of(gaps) if recipe.is_place else sql.all_of(gaps)
    return SqlRow(features, nowhere=[query.let(Step.FEATURES, "is_blank", is_blank)])


def _finished(value: Expr, feature: int, recipe: Recipe, sql: Engine) -> Expr:
    """The steps of the kernel `rescale`, in its order, so that both round alike."""
    shift, offset, divisor = (step[feature] for step in recipe.steps)
    fill, zero = recipe.scaled_feature(np.array([recipe.fills[feature], 0.0]), feature)
    size = sql.call("ABS", value)

    scaled = value
    if shift:
        log = sql.call("LN", sql.sum([sql.value(1), sql.over(size, shift)]))
        scaled = sql.times(sql.call("SIGN", value), log)
    scaled = sql.minus(scaled, offset)
    if divisor != 1:
        scaled = sql.over(scaled, divisor)

    whens: list[When] = []
    if recipe.missing != "error":
        whens.append((sql.is_null(value), fill))
    if recipe.kinds[recipe.owners[feature]].is_one_hot:
        return sql.case(whens, scaled)
    if sql.refuses_underflow:
        whens.append((size < sql.value(NEGLIGIBLE * divisor), zero))
    if divisor < LARGEST_VALUE / SQUARABLE and not shift:
        whens.append((size <= sql.value(LARGEST_VALUE * divisor), scaled))
        scaled = sql.times(sql.call("SIGN", value), LARGEST_VALUE)
    whens.append((size <= sql.value(LARGEST_VALUE), scaled))
    return sql.case(whens)
