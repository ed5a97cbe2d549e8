"""Columns from what the kernels of `core/kernels/cells.py` find: numbers, and spans of text."""

from typing import NamedTuple

import numpy as np
import polars as pl

from service.core.kernels.cells import GAP_BITS, copy_cells
from service.core.types import Floats, Ints, Mask
from service.tables.read.sheet import Irregular

SPAN_BYTES = 8  # a cell's start and end


class Cells(NamedTuple):
    """Where the cells of a piece of text lie, and what each column was seen to hold."""

    text: Ints  # its bytes
    spans: Ints  # (rows, 2 * width): each cell's start and end
    kinds: Ints  # (width,)

    def texts(self, column: int, is_present: Mask) -> pl.Series:
        """A column's cells, without their quotes."""
        characters, offsets, _ = self._copied(column)
        return _series("string", is_present, offsets, characters)

    def trimmed(self, column: int) -> pl.Series:
        """Without quotes or padding, and with null for an empty cell."""
        characters, offsets, may_be_padded = self._copied(column)
        texts = _series("string", offsets[1:] > offsets[:-1], offsets, characters)
        return texts.str.strip_chars().replace("", None) if may_be_padded else texts

    def picked(self, rows: Ints, columns: Ints) -> "Cells":
        """Those cells, as one column."""
        spans = self.spans.reshape(len(self.spans), -1, 2)[rows, columns]
        return self._replace(spans=spans)

    def edges(self, column: int) -> tuple[Ints, Ints]:
        return self.spans[:, 2 * column], self.spans[:, 2 * column + 1]

    def _copied(self, column: int) -> tuple[Ints, Ints, bool]:
        starts, ends = self.edges(column)
        characters = np.empty(np.sum(ends - starts), np.uint8)
        offsets = np.empty(len(starts) + 1, np.int32)
        return characters, offsets, copy_cells(self.text, self.spans, column, characters, offsets)


def empty_spans(rows: int, width: int) -> Ints:
    return np.empty((rows, 2 * width), np.int32)


def number_column(numbers: Floats, has_gaps: bool) -> pl.Series:
    """With no copy of the numbers, and with null for `GAP`."""
    if not has_gaps:
        return pl.Series(numbers)
    return _series("float64", numbers.view(np.int64) != GAP_BITS, numbers)


def _series(arrow_type: str, is_present: Mask, *arrays: Floats) -> pl.Series:
    """From arrays in Arrow's layout."""
    import pyarrow as pa

    buffers = list(map(pa.py_buffer, [np.packbits(is_present, bitorder="little"), *arrays]))
    cells = pa.Array.from_buffers(pa.type_for_alias(arrow_type), len(is_present), buffers)
    try:
        cells.validate(full=True)
    except pa.ArrowInvalid:  # text that is not UTF-8
        raise Irregular from None
    return pl.Series(cells)
