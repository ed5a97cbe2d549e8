"""A column of lists of numbers, such as embeddings: one feature for each place in the list."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import polars as pl

from service.core.declarations import integers
from service.core.types import FLOAT_BYTES, Floats
from service.errors import Invalid, Notice
from service.tables.allowance import SLICE_BYTES
from service.tables.recipe.kinds.kind import Column, Kind
from service.tables.recipe.kinds.number import without_codes

if TYPE_CHECKING:
    from service.sql.engine import Expr
    from service.tables.recipe.kinds.sql_cell import SqlCell


@dataclass(frozen=True)
class Vector(Kind):
    length: Annotated[int, integers(least=1)]

    name = "vector"
    is_measured = True

    @classmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self | None:
        if column.table.matrix is not None or column.cells.dtype not in (pl.List, pl.Array):
            return None
        lengths = _lengths(column.cells).drop_nulls()
        length = int(lengths[0]) if len(lengths) else 0
        column.allowance.check_features(length)
        return cls(max(length, 1))

    @classmethod
    def volunteers(cls, column: Column) -> bool:
        dtype = column.cells.dtype
        return isinstance(dtype, pl.List | pl.Array) and dtype.inner.is_numeric()

    def features(self, name: str) -> list[str]:
        return [f"{name}[{place}]" for place in range(self.length)]

    @property
    def width(self) -> int:
        return self.length

    @property
    def signature(self) -> int:
        return self.length

    def dtype(self, column: Column) -> np.dtype[Any]:
        is_single = getattr(column.cells.dtype, "inner", None) == pl.Float32
        return np.dtype(np.float32 if is_single else np.float64)

    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        cells = column.cells
        if cells.dtype == pl.Null:
            return np.full((len(cells), self.length), np.nan)
        self._check(column)
        dtype = self.dtype(column)
        if cells.n_chunks() == 1 and not cells.has_nulls():
            values = self._matrix(cells, dtype)  # floats are used where they lie
        else:
            values = np.empty((len(cells), self.length), dtype)
            step = SLICE_BYTES // (FLOAT_BYTES * self.length) + 1
            for start in range(0, len(cells), step):
                column.allowance.run.check()
                self._fill(values[start : start + step], cells.slice(start, step))
        return without_codes(values, column.na_values, column.allowance)

    def sql(self, cell: "SqlCell") -> list["Expr"]:
        sql = cell.sql
        vector = cell.vector()
        is_misshapen = sql.length(vector).neq(self.length)
        values = []
        for place in range(self.length):
            item = sql.as_float(sql.item(vector, place))
            number = sql.case([(is_misshapen, cell.UNREADABLE)], item)
            values.append(cell.without_codes(cell.let_number(number, f"item{place}_of")))
        return values

    def _check(self, column: Column) -> None:
        inner = getattr(column.cells.dtype, "inner", pl.String)
        if not (inner.is_numeric() or inner == pl.Null):
            raise Invalid(
                f"The column {column.quoted_name} must hold lists of {self.length} numbers."
            )
        lengths = _lengths(column.cells)
        if len(wrong := (lengths != self.length).arg_true()):
            place = column.table.place(wrong[0], column.table.names[column.position])
            raise Invalid(
                f"At {place}: the list has {lengths[wrong[0]]} values, not {self.length}. Send "
                "lists of one length, or set the column aside with `exclude`."
            )

    def _fill(self, values: Floats, cells: pl.Series) -> None:
        if not cells.has_nulls():
            values[:] = self._matrix(cells, values.dtype)
            return
        values[:] = np.nan
        if cells.count():
            values[cells.is_not_null().to_numpy()] = self._matrix(cells.drop_nulls(), values.dtype)

    def _matrix(self, cells: pl.Series, dtype: np.dtype[Any]) -> Floats:
        flat = cells.explode().cast(pl.Float32 if dtype == np.float32 else pl.Float64)
        return flat.to_numpy().reshape(-1, self.length)


def _lengths(cells: pl.Series) -> pl.Series:
    return cells.list.len() if cells.dtype == pl.List else cells.arr.len()
