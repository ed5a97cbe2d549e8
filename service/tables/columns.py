"""Which columns are features."""

import re
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from service.errors import Invalid
from service.schemas.answers import Reason
from service.schemas.options import SelectOptions
from service.tables import numbers
from service.tables.table import Table, listed, quoted

_OWNERS = (
    "customer|cust|user|client|order|product|item|account|employee|patient|passenger|row|record"
    "|session|transaction|store|member|person|student|sample"
)
_ID_NAME = re.compile(
    rf"(^|.* )(id|uuid|guid)( \d+)?|id .*|({_OWNERS}) ?(id|no|nr|num|number|key|code)"
    r"|index|idx|row|row ?names?|level 0|no|nr|s(r|l)? ?no|serial( no| number)?|#"
)
_UNNAMED = re.compile(r"Unnamed: \d+(\.\d+)?|__index_level_\d+__")
_DATE_NAME = re.compile(
    r"(^|.* )(date|datetime|timestamp|dob)( .*|$)|.* (at|on)|dt .*"
    r"|joined|created|updated|modified|born|birthday|hired|registered"
)
_DATE = (
    r"^\d{1,4}([-/.: ]\d\d?){2}|^\d\d?:\d\d|^\d\d?[-/.]\d\d?[-/.]\d{2,4}"
    r"|^\d\d?[- ]\pL{3,9}\.?[- ]\d{2,4}|^\pL{3,9}\.? \d\d?,? \d{4}"
)
_LATITUDE = re.compile(r"(^|.* )(lat|latitude)( .*|$)")
_LONGITUDE = re.compile(r"(^|.* )(lon|lng|long|longitude)( .*|$)")


class Choice(NamedTuple):
    features: list[int]  # positions in the table
    categorical: set[int]
    ignored: dict[str, Reason]


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W_]+|#", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).lower()


def coordinates(names: list[str]) -> tuple[int, int] | None:
    """Where latitude and longitude stand, if the names tell."""
    words = [_words(name) for name in names]
    found = [
        [j for j, each in enumerate(words) if pattern.fullmatch(each)]
        for pattern in (_LATITUDE, _LONGITUDE)
    ]
    return (
        (found[0][0], found[1][0])
        if all(len(each) == 1 for each in found) and found[0] != found[1]
        else None
    )


def _is_counter(values: pl.Series) -> bool:
    """Rows numbered one by one. A few such values might be data, unless they start at 0 or 1."""
    if len(values) < 5 or values.has_nulls() or values[-1] - values[0] != len(values) - 1:
        return False
    return (
        values[0] % 1 == 0
        and (values[0] in (0, 1) or len(values) >= 20)
        and bool((values.diff() == 1).all())
    )


def _reason(
    table: Table, position: int, na_values: list[str]
) -> Reason | Literal["counter"] | None:
    """Why a column is no feature."""
    name, column = table.names[position], table.column(position)
    words = _words(name) if table.header else "feature"
    if name in table.hidden:
        return "index"
    if column.dtype.is_float() and not column.drop_nulls().head(1).is_not_nan().any():
        column = column.fill_nan(None)
    textual = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    sample = (
        numbers.as_text(column.drop_nulls().head(1000), na_values).drop_nulls()
        if textual
        else column
    )
    if not sample.count() and not (textual and numbers.as_text(column, na_values).count()):
        return None if table.has_more and column.dtype.is_numeric() else "empty"
    if _UNNAMED.fullmatch(name):
        return "identifier"
    values = numbers.loosely(sample if textual else column.head(1000))
    whole = values is None or bool((values.drop_nans() % 1 == 0).all())
    if _ID_NAME.fullmatch(words) and whole and not column.dtype.is_nested():
        return "identifier"
    if column.dtype.is_temporal() or (
        textual
        and 2 * sample.str.contains(_DATE).sum() > len(sample)
        and not numbers.is_mostly_numbers(column, na_values)
    ):
        return "date"
    if isinstance(column.dtype, pl.List | pl.Array):
        return None if column.dtype.inner.is_numeric() else "text"
    if not column.dtype.is_numeric() and not (
        textual and numbers.is_mostly_numbers(column, na_values)
    ):
        return "text"
    assert values is not None
    if _DATE_NAME.fullmatch(words) and (values >= 10_000).all():  # serial days, 20240131, epochs
        return "date"
    ends = numbers.loosely(column.gather([0, -1]))
    if whole and ends is not None and ends.diff()[1] == table.n - 1:
        everything = numbers.loosely(column)
        return "counter" if everything is not None and _is_counter(everything) else None
    return None


def choose_columns(table: Table, options: SelectOptions) -> Choice:
    def positions(option: str) -> list[int]:
        return list(
            dict.fromkeys(table.require(name, option) for name in getattr(options, option) or ())
        )

    given, categorical = positions("columns"), positions("categorical")
    reasons: dict[int, Reason | Literal["counter"] | None] = dict.fromkeys(
        positions("exclude"), "excluded"
    )
    if options.weight_column:
        reasons[table.require(options.weight_column, "weight_column")] = "weight"
    if clash := [table.names[j] for j in given + categorical if j in reasons]:
        raise Invalid(f"{quoted(clash[0])} cannot be both a feature and excluded or the weight.")
    is_bare = table.header is None and isinstance(table.cells, np.ndarray)
    for position in range(table.width):
        if position not in reasons and position not in given and position not in categorical:
            reasons[position] = (
                "excluded"
                if given
                else None
                if is_bare
                else _reason(table, position, options.na_values or [])
            )
    if None not in reasons.values() and not given and not categorical:  # a counter is all there is
        reasons = {j: None if reason == "counter" else reason for j, reason in reasons.items()}
    features = (
        list(dict.fromkeys(given + categorical))
        if given
        else [j for j in range(table.width) if not reasons.get(j)]
    )
    ignored: dict[str, Reason] = {
        table.names[j]: "identifier" if reason == "counter" else reason
        for j, reason in sorted(reasons.items())
        if reason
    }
    if not features:
        found = listed([f"{name}: {reason}" for name, reason in ignored.items()])
        raise Invalid(
            f"No column holds numbers to cluster ({found}). Name the features in `columns` or "
            "`categorical`, or set `delimiter` if the cells were not split."
        )
    if options.metric == "haversine" and (
        found_at := coordinates([table.names[j] for j in features])
    ):
        pair = [features[j] for j in found_at]
        if not given or len(features) == 2:
            ignored |= {table.names[j]: "excluded" for j in features if j not in pair}
            features = pair
    return Choice(features, set(categorical), ignored)
