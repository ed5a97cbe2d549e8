"""Writing a few megabytes of rows at a time, so that memory is claimed and a cancel is heard."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from service.core.types import Ints
from service.errors import PartitaError
from service.tables.allowance import (
    SLICE_BYTES,
    SLICE_COPIES,
    TEXT_CELL_BYTES,
    Allowance,
    cut_by_size,
    text_lengths,
)

_LEAST_SLICE_ROWS = 256  # however wide the table: each slice has a cost for each column
_SIZING_ROW_BYTES = 24  # a row's size, with and without its handles, and the running total


class Output(io.BytesIO):
    """An answer's bytes, whose memory is claimed as they come."""

    def __init__(self, allowance: Allowance) -> None:
        super().__init__()
        self.allowance = allowance
        self._claimed = 0
        self._has_failed = False

    def expect(self, size: int) -> None:
        """Claims room for so many more bytes."""
        more = max(self.tell() + size - self._claimed, 0)
        self.allowance.keep(more)
        self._claimed += more

    def write(self, data: Any) -> int:
        """A refusal or a cancel is raised once: a library then still writes, to close its file."""
        if not self._has_failed:
            try:
                self.expect(len(data))
            except PartitaError:
                self._has_failed = True
                raise
        return super().write(data)


def in_slices(frame: pl.DataFrame, out: Output) -> Iterator[pl.DataFrame]:
    """The rows in order. Working memory for a slice is held until the next is asked for."""
    allowance = out.allowance
    handles = TEXT_CELL_BYTES * frame.width  # in a row
    allowance.keep(_SIZING_ROW_BYTES * frame.height)
    sizes = row_bytes(frame, allowance)
    # The text and a byte a cell are claimed at once, so that a refusal comes before any work.
    out.expect(int(sizes.sum()) + frame.height * frame.width)
    for rows, _ in cut_by_size(sizes + min(handles, SLICE_BYTES // _LEAST_SLICE_ROWS)):
        some = frame[rows]
        with allowance.holding(SLICE_COPIES * (int(sizes[rows].sum()) + handles * some.height)):
            yield some


def row_bytes(frame: pl.DataFrame, allowance: Allowance) -> Ints:
    """Of text and nested values in each row. Text that is stored once counts in every row."""
    sizes = np.zeros(frame.height, np.int64)
    if pl.String in frame.dtypes:
        lengths = pl.col(pl.String).str.len_bytes().cast(pl.Int64)
        sizes += frame.select(pl.sum_horizontal(lengths)).to_series().to_numpy()
    for name, dtype in frame.schema.items():
        if dtype.is_nested() or dtype == pl.Binary:
            allowance.run.check()
            sizes += _cell_bytes(frame[name])
    return sizes


def _cell_bytes(column: pl.Series) -> Ints:
    if isinstance(column.dtype, pl.Struct):
        return np.asarray(sum(map(_cell_bytes, column.struct.unnest())))
    if isinstance(column.dtype, pl.Array):
        column = column.arr.to_list()
    elif isinstance(column.dtype, pl.Map):
        column = column.to_physical()
    if not isinstance(column.dtype, pl.List):
        return text_lengths(column)
    lengths = column.list.len().fill_null(0).to_numpy().astype(np.int64)
    if column.dtype.inner.is_numeric():
        return TEXT_CELL_BYTES * lengths
    items = _cell_bytes(column.filter(lengths > 0).explode()) + TEXT_CELL_BYTES
    totals = np.append(0, items.cumsum())
    return np.asarray(np.diff(totals[lengths.cumsum()], prepend=0))
