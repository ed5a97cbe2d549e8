"""Columns of a CSV file that hold plain numbers, which are read far faster than any others."""

import re
from dataclasses import replace

import polars as pl

from service.core.types import FLOAT_BYTES
from service.tables.allowance import Allowance
from service.tables.read.layout import Row
from service.tables.read.numbers import MAYBE_GROUPED, MISSING, is_missing, looks_numeric
from service.tables.table import Table

NumberType = type[pl.Float64 | pl.Int64]

_PLAIN_NUMBER = re.compile(r"(?!0\d)[-+]?(\d++\.?\d*+|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_COMMA_NUMBER = re.compile(r"-?(0|[1-9]\d*+)(,\d++([eE][-+]?\d+)?)?", re.ASCII)
_DOUBTFUL_COMMA = re.compile(r"-?\d+|-?[1-9]\d{0,2},\d{3}|[1-9],[1-9]", re.ASCII)
_LONG_CODE = re.compile(r"\d{16,}", re.ASCII)  # a float may change its last digits
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*", re.ASCII)


def cells_of(sample: list[Row], column: int) -> list[str]:
    return [row[column] for row in sample if column < len(row) and row[column]]


def _may_be_numbers(cells: list[str]) -> bool:
    return bool(cells) and not any(map(_LONG_CODE.fullmatch, cells))


def plain_type(cells: list[str], decimal: str | None) -> NumberType | None:
    """The type as which a column that starts with these cells cannot be misread.

    Where the decimal mark is in doubt, a later 1.234 is refused as a whole number.
    """
    if not _may_be_numbers(cells):
        return None
    is_float = decimal != "," and all(map(_PLAIN_NUMBER.fullmatch, cells))
    if is_float and (decimal == "." or not all(re.match(MAYBE_GROUPED, cell) for cell in cells)):
        return pl.Float64
    return pl.Int64 if all(map(_WHOLE_NUMBER.fullmatch, cells)) else None


def comma_columns(sample: list[Row], width: int, decimal: str | None) -> list[bool]:
    """Those that start with plain numbers, in a file whose cells show a decimal comma and no point.

    1,234 might be a thousand, and 1,3 two choices, so neither shows the mark.
    """
    columns = [cells_of(sample, column) for column in range(width)]
    are_plain = [
        _may_be_numbers(cells) and all(map(_COMMA_NUMBER.fullmatch, cells)) for cells in columns
    ]
    has_commas = False
    for position, cells in enumerate(columns):
        if not are_plain[position]:
            if any("." in cell and looks_numeric(cell) for cell in cells):
                return [False] * width
        elif any("," in cell for cell in cells):
            are_plain[position] = not all(map(_DOUBTFUL_COMMA.fullmatch, cells))
            has_commas = has_commas or are_plain[position]
    return are_plain if has_commas and decimal != "." else [False] * width


def with_plain_numbers(
    table: Table, sample: list[Row], decimal: str | None, allowance: Allowance
) -> Table:
    """Converts the text columns in which every cell is a plain number or missing."""
    columns = list(table.cells)
    for position, column in enumerate(columns):
        if column.dtype == pl.String:
            cells = [cell for cell in cells_of(sample, position) if not is_missing(cell)]
            if dtype := plain_type(cells, decimal):
                columns[position] = _converted(column, dtype, allowance)
    return replace(table, cells=columns)


def _converted(text: pl.Series, dtype: NumberType, allowance: Allowance) -> pl.Series:
    """As it was, if a cell is neither."""
    allowance.keep(FLOAT_BYTES * len(text))
    parts = []
    for cells in allowance.slices(text):
        numbers = cells.cast(dtype, strict=False)
        if numbers.count() < cells.count():
            odd = cells.filter(numbers.is_null()).drop_nulls().unique()
            if len(odd) > len(MISSING) or not all(map(is_missing, odd)):
                allowance.give_back(FLOAT_BYTES * len(text))
                return text
        parts.append(numbers.cast(pl.Float64))
    return pl.concat(parts)
