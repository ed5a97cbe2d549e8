"""Long columns of numbers, each in pages of its own.

Allocators hold on to what is freed, so Polars' columns would stay resident after a fit has
dropped them. Copied out a piece at a time, they also come in one chunk, which is read in place.
"""

import mmap
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from service.tables.table import LONG_ROWS

_NUMPY_TYPES: dict[pl.DataType, type[np.generic]] = {
    pl.Float64(): np.float64,
    pl.Float32(): np.float32,
    pl.Int64(): np.int64,
    pl.Int32(): np.int32,
}


def _in_own_pages(n: int, dtype: type[np.generic]) -> NDArray[Any]:
    """Zeros, whose memory goes back to the system as soon as they are dropped."""
    pages = mmap.mmap(-1, n * np.dtype(dtype).itemsize, flags=mmap.MAP_PRIVATE)
    if sys.platform == "linux":
        with suppress(OSError):  # a kernel may have no huge pages
            pages.madvise(mmap.MADV_HUGEPAGE)
    return np.frombuffer(pages, dtype)


class _Numbers:
    """A column that is filled from its pieces."""

    def __init__(self, dtype: pl.DataType, most_rows: int) -> None:
        self.values = _in_own_pages(most_rows, _NUMPY_TYPES[dtype])
        self.is_null: NDArray[Any] | None = None
        self.n = 0

    def append(self, piece: pl.Series) -> None:
        for chunk in piece.get_chunks():
            rows = slice(self.n, self.n + len(chunk))
            if chunk.has_nulls():
                if self.is_null is None:
                    self.is_null = _in_own_pages(len(self.values), np.bool_)
                self.is_null[rows] = chunk.is_null().to_numpy()
                chunk = chunk.fill_null(0)
            self.values[rows] = chunk.to_numpy()
            self.n = rows.stop

    def series(self) -> pl.Series:
        values = self.values[: self.n]
        if self.is_null is None:
            return pl.Series(values)
        import pyarrow as pa

        return pl.Series(pa.array(values, mask=self.is_null[: self.n]))


def moved_out(column: pl.Series) -> pl.Series:
    """The same cells. A column of another type stays where it is."""
    if column.dtype not in _NUMPY_TYPES:
        return column
    numbers = _Numbers(column.dtype, len(column))
    numbers.append(column)
    return numbers.series()


def joined(frames: Iterable[pl.DataFrame], most_rows: int) -> list[pl.Series]:
    """The frames' columns, end to end. There are none if there is no frame."""
    if most_rows < LONG_ROWS:
        pieces = list(frames)
        return pl.concat(pieces).get_columns() if pieces else []
    columns: list[_Numbers | pl.Series] = []
    for frame in frames:
        columns = columns or [_empty(dtype, most_rows) for dtype in frame.dtypes]
        for column, piece in zip(columns, frame, strict=True):
            column.append(piece)
    return [each.series() if isinstance(each, _Numbers) else each for each in columns]


def _empty(dtype: pl.DataType, most_rows: int) -> _Numbers | pl.Series:
    return _Numbers(dtype, most_rows) if dtype in _NUMPY_TYPES else pl.Series(dtype=dtype)
