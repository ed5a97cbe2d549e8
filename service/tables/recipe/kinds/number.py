"""A column of numbers: one feature, as it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from service.core.types import Floats
from service.errors import Invalid, Notice
from service.tables.allowance import Allowance
from service.tables.read.decimals import parse_numbers
from service.tables.recipe.kinds.kind import Column, Kind

if TYPE_CHECKING:
    from service.sql.engine import Expr
    from service.tables.recipe.kinds.sql_cell import SqlCell

# At a time. Polars' allocator keeps what it frees, so a copy made there would stay resident.
CONVERTED_ROWS = 2**16


@dataclass(frozen=True)
class Number(Kind):
    name = "number"
    is_measured = True
    is_amount = True
    keeps_numbers = True

    @classmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self:
        return cls()

    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        return without_codes(as_numbers(column), column.na_values, column.allowance)[:, None]

    def sql(self, cell: "SqlCell") -> list["Expr"]:
        return [cell.number()]


def as_numbers(column: Column) -> Floats:
    """(n,), with NaN for missing. A duration is in seconds."""
    if (plain := column.table.numbers([column.position])) is not None:
        return plain[:, 0]
    cells = column.cells
    if cells.dtype == pl.Float64 and len(cells) <= CONVERTED_ROWS:
        return cells.to_numpy()
    if cells.dtype == pl.String:
        cells = parse_numbers(*column)
    elif cells.dtype == pl.Duration:
        cells = cells.dt.total_seconds(fractional=True)
    elif not (cells.dtype.is_numeric() or cells.dtype == pl.Null):
        raise Invalid(f"The column {column.quoted_name} holds {cells.dtype}, not numbers.")
    is_in_place = cells.dtype == pl.Float64 and cells.n_chunks() == 1 and not cells.has_nulls()
    if is_in_place or len(cells) <= CONVERTED_ROWS:
        return cells.cast(pl.Float64).to_numpy()
    numbers = np.empty(len(cells))
    for start in range(0, len(cells), CONVERTED_ROWS):
        rows = slice(start, start + CONVERTED_ROWS)
        numbers[rows] = cells[rows].cast(pl.Float64).to_numpy()
    return numbers


def without_codes(values: Floats, na_values: Sequence[str], allowance: Allowance) -> Floats:
    """With NaN for those of `na_values` that are numbers, however the cell spelt them."""
    if not na_values:
        return values
    codes = numeric_codes(na_values)
    if not len(codes):
        return values
    with allowance.holding(values.nbytes + 2 * values.size):
        return np.where(np.isin(values, codes.astype(values.dtype)), np.nan, values)


def numeric_codes(na_values: Sequence[str]) -> Floats:
    pointed = pl.Series(na_values, dtype=pl.String).str.strip_chars().str.replace(",", ".")
    return pointed.cast(pl.Float64, strict=False).drop_nulls().to_numpy()
