"""What a fit can drop of its table, as the matrix takes its place."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import polars as pl

from service.core.types import Floats
from service.tables.allowance import Allowance
from service.tables.recipe.encoding import take_numbers
from service.tables.recipe.kinds import Number
from service.tables.recipe.recipe import Recipe
from service.tables.table import LONG_ROWS, LazyColumns, Table


class _Feature(NamedTuple):
    """A column whose cells the matrix holds."""

    place: int
    dtype: pl.DataType


class _Columns(LazyColumns):
    """Those that the matrix holds are made again whenever they are asked for."""

    def __init__(
        self, columns: list[pl.Series | _Feature], encoded: Floats, allowance: Allowance
    ) -> None:
        self.n = len(encoded)
        self._columns = columns
        self._encoded = encoded
        self._allowance = allowance

    def __len__(self) -> int:
        return len(self._columns)

    def __getitem__(self, position: Any) -> Any:
        column = self._columns[position]
        if isinstance(column, _Feature):
            values = pl.Series(self._encoded[:, column.place], nan_to_null=True)
            return values.cast(column.dtype, strict=False)
        return column

    def numbers(self, positions: Sequence[int]) -> Floats | None:
        columns = (self._columns[position] for position in positions)
        places = [column.place for column in columns if isinstance(column, _Feature)]
        if len(places) < len(positions) or len(places) == 1:
            return None
        return take_numbers(self._encoded, places, (), self._allowance)

    def others(self) -> list[pl.Series]:
        return [column for column in self._columns if isinstance(column, pl.Series)]


def reads_spellings(table: Table, recipe: Recipe) -> bool:
    """Whether a column that was read as numbers is a category, in which 01 is not 1."""
    columns = (table.column(table.names.index(name)) for name in recipe.text_columns)
    return any(column.dtype.is_numeric() for column in columns)


def without_encoded(table: Table, recipe: Recipe, encoded: Floats, allowance: Allowance) -> Table:
    """Frees the long columns of numbers that are features, once the caller drops `table`.

    They can still be read, from the matrix, with null for whatever was taken to be missing.
    """
    is_in_place = table.matrix is not None or table.lies_in_body or len(recipe.columns) == 1
    if is_in_place or table.n < LONG_ROWS:
        return table
    columns: list[pl.Series | _Feature] = list(table.cells)
    places = zip(recipe.locate(table), recipe.kinds, recipe.first_features, strict=True)
    for position, kind, feature in places:
        column = table.column(position)
        if isinstance(kind, Number) and (column.dtype.is_float() or column.dtype.is_integer()):
            columns[position] = _Feature(int(feature), column.dtype)
            allowance.give_back(int(column.estimated_size()))
    return replace(table, cells=_Columns(columns, encoded, allowance))
