"""The cells that were sent, in the types that an answer gives them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import polars as pl
from numpy.typing import NDArray

from service.core.types import EXACT_IN_FLOATS, FLOAT_BYTES
from service.errors import Invalid
from service.tables.added_columns import free_names
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.decimals import parse_numbers
from service.tables.read.numbers import as_text, numbers_if_most, spread_sample
from service.tables.table import Table

_SAMPLE_ROWS = 100  # that tell text from numbers before a whole column is parsed
_CODE = r"^\s*(0\d|\+\d{7}|-?\d{16,}\s*$)"  # as a number, it would lose a zero, a plus or digits
_DAY = r"^\d{4}-\d\d-\d\d$"
_MOMENT = r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d{1,6})?$"
# How flags and dates start. Trying these on one cell spares most columns several calls to Polars.
_FLAG = re.compile("true|false", re.IGNORECASE)
_YEAR = re.compile(r"\d{4}-")

Added = NDArray[Any] | pl.Series  # (n,), in which NaN is an empty cell


class Labelled(NamedTuple):
    """What an answer is written from."""

    table: Table
    added: Mapping[str, Added]  # by name
    na_values: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return self.table.names + free_names(self.table.names, list(self.added))

    @property
    def added_columns(self) -> list[pl.Series]:
        return list(map(as_series, self.added.values()))


def as_series(values: Added) -> pl.Series:
    return pl.Series(values, nan_to_null=True)


def frame_of(columns: list[pl.Series]) -> pl.DataFrame:
    """Named by position, since Polars would take some of the senders' names for patterns."""
    return pl.DataFrame({str(position): column for position, column in enumerate(columns)})


def typed_frame(labelled: Labelled, allowance: Allowance) -> pl.DataFrame:
    """For a format that has types. There is no footer, which is no row of the table."""
    table = labelled.table
    if table.matrix is not None or table.is_sheet:
        allowance.keep(FLOAT_BYTES * table.n * table.width)  # as columns of numbers
    positions = range(table.width)
    if table.is_sheet:
        columns = [_typed(labelled, position, allowance) for position in positions]
    else:
        [sent] = table.as_sent(positions)
        columns = list(map(_within_64_bits, sent))
    return frame_of(columns + labelled.added_columns)


def _typed(labelled: Labelled, position: int, allowance: Allowance) -> pl.Series:
    """A sheet's column as numbers, flags or dates, if all its cells are and nothing is lost."""
    table = labelled.table
    column = table.cells[position]
    assert isinstance(column, pl.Series)
    if column.dtype == pl.String:
        column = _parsed(labelled, position, allowance)
    elif column.dtype.is_float():
        column = column.fill_nan(None)
        if (column.abs() >= EXACT_IN_FLOATS).any():
            allowance.keep(2 * TEXT_CELL_BYTES * table.n)
            spelt = pl.concat(piece for [piece] in table.as_sent([position])).head(table.n)
            if spelt.dtype == pl.String and _has_codes(spelt, allowance):
                return spelt
    return column.cast(pl.Int64) if is_whole(column, allowance) else column


def _parsed(labelled: Labelled, position: int, allowance: Allowance) -> pl.Series:
    text = labelled.table.column(position)
    sample = as_text(
        spread_sample(text.drop_nulls(), _SAMPLE_ROWS), labelled.na_values
    ).drop_nulls()
    for start, parse in [(_FLAG, _flags), (_YEAR, _dates), (_YEAR, _moments)]:
        if len(sample) and start.match(sample[0]) and not parse(sample).has_nulls():
            values = allowance.map(parse, text)
            if values.count() == text.count():
                return values
    if numbers_if_most(sample) is not None and not _has_codes(text, allowance):
        with suppress(Invalid):
            return parse_numbers(labelled.table, position, labelled.na_values, allowance)
    return text


def _flags(text: pl.Series) -> pl.Series:
    truths = {"true": True, "false": False}
    return text.str.to_lowercase().replace_strict(truths, default=None, return_dtype=pl.Boolean)


def _dates(text: pl.Series) -> pl.Series:
    return text.str.extract(_DAY, 0).str.to_date("%Y-%m-%d", strict=False)


def _moments(text: pl.Series) -> pl.Series:
    """The reader of workbooks writes midnight as a plain date."""
    whole = text.str.replace(_DAY, "$0 00:00:00").str.extract(_MOMENT, 0)
    return whole.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False)


def _has_codes(text: pl.Series, allowance: Allowance) -> bool:
    return any(cells.str.contains(_CODE).any() for cells in allowance.slices(text))


def _within_64_bits(column: pl.Series) -> pl.Series:
    """JSON's integers are read into 128 bits, which neither Parquet nor a workbook has."""
    if column.dtype != pl.Int128:
        return column
    narrow = column.cast(pl.Int64, strict=False)
    return narrow if narrow.count() == column.count() else column.cast(pl.String)


def is_whole(column: pl.Series, allowance: Allowance) -> bool:
    """Whether a column of floats is better written as integers."""
    if not column.dtype.is_float() or (len(column) and (column[0] or 0) % 1):
        return False
    return all(
        ((cells.abs() < EXACT_IN_FLOATS) & (cells % 1 == 0)).all()
        for cells in allowance.slices(column)
    )


def flattened(frame: pl.DataFrame) -> pl.DataFrame:
    """With JSON text for the values that a spreadsheet's cell cannot hold."""
    if not any(map(_needs_json, set(frame.dtypes))):
        return frame
    return frame.with_columns(_as_json(column) for column in frame if _needs_json(column.dtype))


def _needs_json(dtype: pl.DataType) -> bool:
    return dtype.is_nested() or dtype in (pl.Binary, pl.Duration)


def _as_json(column: pl.Series) -> pl.Series:
    texts = [
        None
        if value is None
        else orjson.dumps(value, default=str, option=orjson.OPT_NON_STR_KEYS).decode()
        for value in column.to_list()
    ]
    return pl.Series(column.name, texts, pl.String)
