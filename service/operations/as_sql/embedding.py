"""`Metric.embed` in SQL."""

import math
from collections.abc import Callable

from service.core.metrics import Cosine, Haversine, Metric
from service.sql.engine import Expr
from service.sql.query import Query, Step
from service.tables.recipe.as_sql import SqlRow


def embedded(row: SqlRow, metric: Metric, query: Query) -> SqlRow:
    return row if metric.keeps_features else _EMBEDDINGS[type(metric)](row, query)


def _as_direction(row: SqlRow, query: Query) -> SqlRow:
    sql = query.engine
    squares = sql.sum([sql.times(feature, feature) for feature in row.features])
    length = query.let(Step.LENGTH, "length", sql.call("SQRT", squares))
    divisor = sql.call("NULLIF", length, 0)
    point = [sql.over(feature, divisor) for feature in row.features]
    return SqlRow(_named(point, query), [*row.nowhere, length.eq(0)])


def _on_the_globe(row: SqlRow, query: Query) -> SqlRow:
    sql = query.engine
    angles = []
    for degrees, (name, low, high) in zip(row.features, Haversine.BOUNDS, strict=True):
        radians = sql.case([(degrees.between(low, high), sql.times(degrees, math.pi / 180))])
        angles.append(query.let(Step.ANGLES, name, radians))
    latitude, longitude = angles
    from_axis = sql.call("COS", latitude)
    x = sql.times(from_axis, sql.call("COS", longitude))
    y = sql.times(from_axis, sql.call("SIN", longitude))
    return SqlRow(_named([x, y, sql.call("SIN", latitude)], query), row.nowhere)


def _named(point: list[Expr], query: Query) -> list[Expr]:
    return [query.let(Step.POINT, f"u{axis}", each) for axis, each in enumerate(point)]


_EMBEDDINGS: dict[type[Metric], Callable[[SqlRow, Query], SqlRow]] = {
    Cosine: _as_direction,
    Haversine: _on_the_globe,
}
