"""Columns from what the kernels of `core/kernels/cells.py` find: numbers, and spans of text."""

import numpy as np
import polars as pl

from service.core.kernels.cells import GAP_BITS, copy_cells
from service.core.types import Floats, Ints, Mask
from service.tables.read.sheet import Irregular

SPAN_BYTES = 8  # a cell's start and end


def empty_spans(rows: int, width: int) -> Ints:
    return np.empty((rows * width, 2), np.int32)


def text_column(text: Ints, spans: Ints, is_present: Mask) -> pl.Series:
    """The cells at `spans` (rows, 2) in the bytes `text`, without their quotes."""
    import pyarrow as pa

    spans = np.ascontiguousarray(spans)
    characters = np.empty(np.sum(spans[:, 1] - spans[:, 0]), np.uint8)
    offsets = np.empty(len(spans) + 1, np.int32)
    copy_cells(text, spans, characters, offsets)
    buffers = [np.packbits(is_present, bitorder="little"), offsets, characters]
    cells = pa.Array.from_buffers(pa.string(), len(spans), list(map(pa.py_buffer, buffers)))
    try:
        cells.validate(full=True)
    except pa.ArrowInvalid:  # it is not UTF-8
        raise Irregular from None
    return pl.Series(cells)


def number_column(numbers: Floats, has_gaps: bool) -> pl.Series:
    """In place, with null for `GAP`."""
    if not has_gaps:
        return pl.Series(numbers)
    import pyarrow as pa

    return pl.Series(pa.array(numbers, mask=numbers.view(np.int64) == GAP_BITS))
