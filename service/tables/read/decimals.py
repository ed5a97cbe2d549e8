"""The decimal mark: which one a file uses, and its text columns as numbers under it.

The option `decimal` holds for every column. Otherwise a column's own cells decide. Where they read
either way, as 1.234 does, the file's other columns decide, and failing those the model's own file.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from service.core.types import FLOAT_BYTES
from service.tables.allowance import TEXT_CELL_BYTES, Allowance, text_lengths
from service.tables.read.numbers import (
    CHOICES,
    MAYBE_GROUPED,
    Readings,
    as_text,
    looks_numeric,
    mark_shown,
    present_cells,
    readings_of,
    spread_sample,
)
from service.tables.read.reading import Reading
from service.tables.read.units import Unit
from service.tables.table import MOST_FAULTS, Table

SAMPLE_ROWS = 2000
FEW_ROWS = 16
TOP_ROWS = 5  # a bad cell this near the top of a sheet may be a header or a unit
_MARKED_DIGITS = re.compile(r"(?<![\d.,])\d*+[.,]\d[\d.,]*+")
_MAYBE_GROUPED = re.compile(MAYBE_GROUPED)
_CHOICES = re.compile(CHOICES)


def with_decimal_mark(table: Table, reading: Reading) -> Table:
    if table.matrix is not None:
        return table
    if mark := reading.options.decimal:
        given = table.dialect._replace(decimal=mark, is_decimal_fixed=True, is_decimal_given=True)
        return replace(table, dialect=given)
    if table.dialect.is_decimal_fixed:
        return table
    mark = _evident_mark(table, reading.allowance)
    if not mark and table.is_sheet:
        mark = reading.known.decimal
    if mark == table.dialect.decimal:
        return table
    return replace(table, dialect=table.dialect._replace(decimal=mark))


def _evident_mark(table: Table, allowance: Allowance) -> str | None:
    """The mark that the unambiguous columns agree on."""
    marks = {table.dialect.decimal}  # that of the columns which are numbers already, if known
    has_marks = False
    for text in table.text_columns():
        allowance.run.check()
        cells = _numeric_sample(text)
        has_marks = has_marks or "." in cells or "," in cells
        shown = (mark_shown(digits[0]) for digits in _MARKED_DIGITS.finditer(cells))
        marks.add(next(filter(None, shown), None))
    floats = (column for column in table.cells if column.dtype.is_float())
    if has_marks and not table.dialect.decimal and any(map(_has_fractions, floats)):
        marks.add(".")
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _numeric_sample(text: pl.Series) -> str:
    """Cells from all over a column, a line each, or none unless the first are mostly numbers.

    They are searched in Python, which spares a small predict the cost of many calls to Polars.
    """
    sample = spread_sample(text, SAMPLE_ROWS)
    firsts = list(islice(present_cells(sample), FEW_ROWS))
    if 2 * sum(map(looks_numeric, firsts)) < len(firsts):
        return ""
    lines = "\n".join(filter(None, sample.to_list()))
    return "" if _CHOICES.search(lines) else lines


def _has_fractions(numbers: pl.Series) -> bool:
    sample = numbers[:: len(numbers) // SAMPLE_ROWS + 1] if len(numbers) > SAMPLE_ROWS else numbers
    return any(number % 1 > 0 for number in sample.to_list() if number)


def parse_numbers(
    table: Table,
    position: int,
    na_values: Sequence[str],
    allowance: Allowance,
    unit: Unit | None = None,
) -> pl.Series:
    """A text column as numbers, or an error that gives the cells which are not."""
    fixed = table.dialect.decimal if table.dialect.is_decimal_fixed else None
    if unit and unit.groups_by_points and not table.dialect.is_decimal_given:
        fixed = ","
    mark = "." if position in table.point_columns else fixed
    column = table.column(position)
    if unit:
        allowance.keep(TEXT_CELL_BYTES * len(column) + int(text_lengths(column).sum()))
        column = allowance.map(lambda cells: unit.removed(as_text(cells, na_values)), column)
    plain = _plain_numbers(column, mark, na_values, allowance)
    if plain is not None:
        return plain
    with allowance.holding(3 * FLOAT_BYTES * len(column)):
        has_value = []
        parts = []
        for cells in allowance.slices(column):
            text = as_text(cells, na_values)
            has_value.append(text.is_not_null())
            parts.append(readings_of(text))
        readings = Readings(*(pl.concat(each) for each in zip(*parts, strict=True)))
        numbers = readings.under(mark or readings.best_mark() or _tie(table, position, readings))
        bad = (numbers.is_null() & pl.concat(has_value)).arg_true()
    if len(bad):
        advice = "Correct it, list it in `na_values`, or the column in `exclude` or `categorical`."
        if table.is_sheet and bad[0] < TOP_ROWS:
            advice += " If that row holds units, remove it."
            advice += " If it is the header, set `skip_rows` and `header=true`."
        problem = "{} is not a number, in a column of numbers"
        raise table.fault(position, bad[:MOST_FAULTS].to_list(), problem, advice)
    return numbers


def _plain_numbers(
    column: pl.Series, mark: str | None, na_values: Sequence[str], allowance: Allowance
) -> pl.Series | None:
    """The quick way, for digits and one decimal mark that cannot be a group mark."""
    mark = mark or _plain_mark(column, na_values)
    if not mark:
        return None
    parts = []
    for text in allowance.slices(column):
        numbers = None if na_values else cast_numbers(text, mark)
        if numbers is None:
            numbers = cast_numbers(as_text(text, na_values), mark)
        if numbers is None:
            return None
        parts.append(numbers)
    return pl.concat(parts)


def _plain_mark(column: pl.Series, na_values: Sequence[str]) -> str | None:
    """None if every sampled cell may have group marks, or if an unsampled one might."""
    sample = spread_sample(column, SAMPLE_ROWS)
    cells = list(present_cells(sample, na_values))
    digits = "".join(cells)
    if len(sample) == len(column) and digits.isdecimal():
        return "."
    if all(_MAYBE_GROUPED.match(cell.replace(",", ".", 1)) for cell in cells):
        return None
    return "," if "," in digits else "."


def cast_numbers(text: pl.Series, mark: str) -> pl.Series | None:
    """None unless each cell is null, or a number with no group marks."""
    if mark == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    numbers = text.cast(pl.Float64, strict=False)
    return numbers if numbers.count() == text.count() else None


def _tie(table: Table, position: int, readings: Readings) -> str:
    """The mark for a column in which as many cells are numbers under each."""
    differing = (readings.point != readings.comma).arg_true()
    if not len(differing):
        return "."
    if table.dialect.decimal:
        return table.dialect.decimal
    # Between semicolons, points are as likely to group thousands as to mark decimals.
    if table.dialect.separator != ";" and "," not in table.column(position)[differing[0]]:
        return "."
    problem = "{} could be a whole number with a group mark, or a decimal"
    rows = differing[:MOST_FAULTS].to_list()
    raise table.fault(position, rows, problem, "Set `decimal` to `.` or `,`.")
