"""A column of numbers that are all written with one unit, such as "5 kg": one feature."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Self

import polars as pl
from pydantic import Field

from service.core.types import Floats
from service.errors import Notice
from service.tables.read.decimals import parse_numbers
from service.tables.read.numbers import LONGEST_NUMBER, present_cells, spread_sample
from service.tables.read.units import Unit, shared_unit
from service.tables.recipe.kinds.kind import Column, Kind
from service.tables.recipe.kinds.number import as_numbers, without_codes

if TYPE_CHECKING:
    from service.sql.engine import Expr
    from service.tables.recipe.kinds.sql_cell import SqlCell

SAMPLE_ROWS = 200

Affix = Annotated[str, Field(max_length=LONGEST_NUMBER)]


@dataclass(frozen=True)
class Quantity(Kind):
    """The unit is stored, so that predict refuses pounds where the fit had kilograms."""

    prefix: Affix
    suffix: Affix
    groups_by_points: bool

    name = "quantity"
    is_measured = True
    is_amount = True
    keeps_numbers = True

    @classmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self | None:
        if column.table.matrix is not None or column.cells.dtype != pl.String:
            return None
        sample = spread_sample(column.cells, SAMPLE_ROWS)
        unit = shared_unit(present_cells(sample, column.na_values))
        if unit and column.table.dialect.is_decimal_given:
            unit = unit._replace(groups_by_points=False)
        return cls(*unit) if unit else None

    @property
    def unit(self) -> Unit:
        return Unit(self.prefix, self.suffix, self.groups_by_points)

    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        if column.cells.dtype == pl.String:
            values = parse_numbers(*column, self.unit).to_numpy()
        else:
            values = as_numbers(column)
        return without_codes(values, column.na_values, column.allowance)[:, None]

    def sql(self, cell: "SqlCell") -> list["Expr"]:
        return [cell.number(self.unit)]
