"""Columns of a CSV file that hold plain numbers, which are read far faster than any others."""

import re
from dataclasses import replace
from itertools import filterfalse, islice, zip_longest

import polars as pl

from service.core.types import FLOAT_BYTES
from service.tables.allowance import Allowance
from service.tables.read.layout import Row
from service.tables.read.numbers import MAYBE_GROUPED, MISSING, is_missing, looks_numeric
from service.tables.table import Table

NumberType = type[pl.Float64 | pl.Int64]


def _lines_of(pattern: str) -> re.Pattern[str]:
    """A column's first cells are matched in one call, a line each."""
    return re.compile(rf"(?:(?:{pattern})\n)++", re.ASCII)


_NO_CODE = r"(?![0-9]{16,}+\n)"  # a float may change the last digits of a long one
_PLAIN_NUMBERS = _lines_of(
    _NO_CODE + r"(?!0[0-9])[-+]?+(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][-+]?[0-9]++)?+"
)
_COMMA_NUMBERS = _lines_of(_NO_CODE + r"-?(?:0|[1-9]\d*+)(?:,\d++(?:[eE][-+]?\d++)?)?")
_WHOLE_NUMBERS = _lines_of(_NO_CODE + r"(?:0|-?[1-9]\d*+)")
_DOUBTFUL_COMMAS = _lines_of(r"-?\d+|-?[1-9]\d{0,2},\d{3}|[1-9],[1-9]")


def columns_of(sample: list[Row], width: int) -> list[list[str]]:
    """Each column's cells that are not empty."""
    columns = zip_longest(*sample, [""] * width)
    return [list(filter(None, cells)) for cells in islice(columns, width)]


def _all_are(numbers: re.Pattern[str], cells: list[str]) -> bool:
    return bool(numbers.fullmatch("\n".join(cells) + "\n"))


def plain_type(cells: list[str], decimal: str | None) -> NumberType | None:
    """The type as which a column that starts with these cells cannot be misread.

    Where the decimal mark is in doubt, a later 1.234 is refused as a whole number.
    """
    return _type_of(cells, decimal) or _type_of(list(filterfalse(is_missing, cells)), decimal)


def _type_of(cells: list[str], decimal: str | None) -> NumberType | None:
    is_float = decimal != "," and _all_are(_PLAIN_NUMBERS, cells)
    if is_float and (decimal == "." or not all(re.match(MAYBE_GROUPED, cell) for cell in cells)):
        return pl.Float64
    return pl.Int64 if _all_are(_WHOLE_NUMBERS, cells) else None


def comma_columns(firsts: list[list[str]], decimal: str | None) -> list[bool]:
    """Those that start with plain numbers, in a file whose cells show a decimal comma and no point.

    1,234 might be a thousand, and 1,3 two choices, so neither shows the mark.
    """
    are_plain = [_all_are(_COMMA_NUMBERS, cells) for cells in firsts]
    has_commas = False
    for position, cells in enumerate(firsts):
        if not are_plain[position]:
            if any("." in cell and looks_numeric(cell) for cell in cells):
                return []
        elif any("," in cell for cell in cells):
            are_plain[position] = not _all_are(_DOUBTFUL_COMMAS, cells)
            has_commas = has_commas or are_plain[position]
    return are_plain if has_commas and decimal != "." else []


def with_plain_numbers(table: Table, types: list[NumberType | None], allowance: Allowance) -> Table:
    """Converts the text columns in which every cell is a plain number or missing."""
    columns = [
        _converted(column, dtype, allowance) if dtype and column.dtype == pl.String else column
        for column, dtype in zip(table.cells, types, strict=False)
    ]
    return replace(table, cells=columns)


def _converted(text: pl.Series, dtype: NumberType, allowance: Allowance) -> pl.Series:
    """As it was, if a cell is neither."""
    allowance.keep(FLOAT_BYTES * len(text))
    parts = []
    for cells in allowance.slices(text):
        numbers = numbers_or_missing(cells, dtype)
        if numbers is None:
            allowance.give_back(FLOAT_BYTES * len(text))
            return text
        parts.append(numbers)
    return pl.concat(parts)


def numbers_or_missing(cells: pl.Series, dtype: NumberType) -> pl.Series | None:
    """As floats, with null for a word such as NA. None if a cell is neither."""
    numbers = cells.cast(dtype, strict=False)
    if numbers.count() < cells.count():
        odd = cells.filter(numbers.is_null()).drop_nulls().unique()
        if len(odd) > len(MISSING) or not all(map(is_missing, odd)):
            return None
    return numbers.cast(pl.Float64)
