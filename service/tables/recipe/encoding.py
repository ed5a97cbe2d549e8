"""Columns side by side as one matrix, each encoded by its kind."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from service.core.rows import spans
from service.core.types import FLOAT_BYTES, Floats
from service.errors import Notice
from service.tables.allowance import Allowance
from service.tables.recipe.kinds import Column, Kind
from service.tables.recipe.kinds.number import CONVERTED_ROWS, without_codes

# Columns are encoded a group at a time, so that few are held beside the matrix.
GROUP_CELLS = 2**22
LEAST_GROUP_FEATURES = 8  # a cache line of each row
# Polars converts any mix of these to NumPy with no more rounding than float64 has.
NUMPY_NUMBERS = (pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8)


def take_numbers(
    matrix: Floats, positions: Sequence[int], na_values: Sequence[str], allowance: Allowance
) -> Floats:
    """Columns of a matrix that are their own features. If that is all of them, it is not copied."""
    values = matrix
    if positions != range(matrix.shape[1]) and positions != list(range(matrix.shape[1])):
        allowance.keep(len(matrix) * len(positions) * matrix.itemsize)
        values = matrix.take(positions, axis=1)
    marked = without_codes(values, na_values, allowance)
    if marked is not values and values is matrix:
        allowance.keep(marked.nbytes)
    return marked


def encode_columns(
    columns: Sequence[Column], kinds: Sequence[Kind], notices: list[Notice], allowance: Allowance
) -> Floats:
    """(n, features), with NaN for missing."""
    n = columns[0].table.n
    width = sum(kind.width for kind in kinds)
    if len(columns) == 1:
        dtype = kinds[0].dtype(columns[0])
        allowance.keep(n * width * dtype.itemsize)
        with allowance.holding(n * width * dtype.itemsize // 2):  # for a narrower form of it
            return np.require(kinds[0].encode(columns[0], notices), dtype, ["C", "A"])
    allowance.keep(FLOAT_BYTES * n * width)
    values = np.empty((n, width))
    start = 0
    for group in _groups(kinds, max(GROUP_CELLS // max(n, 1), LEAST_GROUP_FEATURES)):
        end = start + sum(kinds[place].width for place in group)
        with allowance.holding(FLOAT_BYTES * n * (end - start)):
            if n > CONVERTED_ROWS and all(_is_as_read(columns[j], kinds[j]) for j in group):
                _copy_numbers(values[:, start:end], [columns[j].cells for j in group], allowance)
            else:
                parts = [kinds[j].encode(columns[j], notices) for j in group]
                _fill(values[:, start:end], parts, allowance)
                parts.clear()
        start = end
    return values


def _groups(kinds: Sequence[Kind], features: int) -> Iterator[range]:
    """Runs of columns that have about so many features."""
    first = width = 0
    for place, kind in enumerate(kinds):
        width += kind.width
        if width >= features or place == len(kinds) - 1:
            yield range(first, place + 1)
            first = place + 1
            width = 0


def _is_as_read(column: Column, kind: Kind) -> bool:
    """Whether its feature is just its cells."""
    dtype = column.cells.dtype
    return kind.keeps_numbers and not column.na_values and dtype in NUMPY_NUMBERS


def _copy_numbers(target: Floats, cells: list[pl.Series], allowance: Allowance) -> None:
    """Straight from Polars' chunks, which spares a whole copy of each column."""
    frame = pl.DataFrame({str(place): column for place, column in enumerate(cells)})

    def copy(rows: slice) -> None:
        target[rows] = frame[rows].to_numpy()

    allowance.run.map(copy, spans(*target.shape))


def _fill(target: Floats, parts: list[Floats], allowance: Allowance) -> None:
    """A few rows at a time, so that the scattered writes stay in cache."""

    def fill(rows: slice) -> None:
        target[rows] = np.concatenate([part[rows].T for part in parts]).T

    allowance.run.map(fill, spans(*target.shape))
