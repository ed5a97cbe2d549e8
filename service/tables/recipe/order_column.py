"""The column that `order_by` names, as numbers."""

import numpy as np
import polars as pl

from service.core.types import FLOAT_BYTES, LARGEST_VALUE, Floats, Mask
from service.errors import Invalid
from service.tables.read.numbers import as_text
from service.tables.recipe.choice.verdicts import judge
from service.tables.recipe.kinds import Column, learn_kind
from service.tables.table import MOST_FAULTS

ROW_COPIES = 3  # as read, in float64, and while it is checked
_ISO_DATE = r"^(\d{4}-\d\d-\d\d.*)"  # other spellings leave the day and the month in doubt
_DIGITS = r"^\s*\d+\s*$"


def read_order(column: Column) -> Floats:
    """(n,), with NaN for missing. Flags and amounts are read as features are."""
    column.allowance.keep(ROW_COPIES * FLOAT_BYTES * column.table.n)
    try:
        values = np.ascontiguousarray(_values_of(column), np.float64)
        is_huge = np.abs(values) > LARGEST_VALUE
        _refuse(column, is_huge, "{} is too large", "Keep values within 1e100.")
        if np.isnan(values).all():
            raise Invalid("It is empty.")
    except Invalid as error:
        message = f"`order_by` needs numbers, flags or dates in {column.quoted_name}. {error}"
        raise Invalid(message, error.faults) from None
    return values


def _values_of(column: Column) -> Floats:
    cells = column.cells
    if cells.dtype in (pl.Date, pl.Datetime, pl.Time):
        return cells.to_physical().cast(pl.Float64).to_numpy()
    is_date = cells.dtype == pl.String and judge(column).reason == "date"
    if is_date and not cells.str.contains(_DIGITS).any():
        return _from_dates(column)
    kind = learn_kind(column, is_categorical=False)
    if kind.width > 1:
        raise Invalid("It holds lists.")
    try:
        return kind.encode(column, [])[:, 0]
    except Invalid as error:  # whose advice is about features
        if not error.faults:
            raise
        place, problem = error.faults[0]
        advice = "Correct it, list it in `na_values`, or name another column."
        raise Invalid(f"At {place}: {problem}. {advice}", error.faults) from None


def _from_dates(column: Column) -> Floats:
    """In microseconds."""

    def parse(cells: pl.Series) -> pl.Series:
        text = as_text(cells, column.na_values)
        moments = text.str.extract(_ISO_DATE).str.to_datetime(time_zone="UTC", strict=False)
        numbers = moments.dt.epoch("us").cast(pl.Float64)
        return pl.select(pl.when(text.is_not_null()).then(numbers.fill_null(np.inf))).to_series()

    values = column.allowance.map(parse, column.cells).to_numpy()
    advice = "Write dates as 2024-12-31 or 2024-12-31T23:59:00, all with a time zone or none."
    _refuse(column, np.isinf(values), "{} is not read as a date", advice)
    return values


def _refuse(column: Column, is_bad: Mask, problem: str, advice: str) -> None:
    if is_bad.any():
        rows = np.flatnonzero(is_bad)[:MOST_FAULTS].tolist()
        raise column.table.fault(column.position, rows, problem, advice)
