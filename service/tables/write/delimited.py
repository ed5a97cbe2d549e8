"""Labelled rows as CSV, in the dialect that they came in."""

import codecs
import io

import numpy as np
import polars as pl

from service.tables.table import Dialect, Table
from service.tables.write.cells import Labelled, flattened, frame_of, is_whole
from service.tables.write.slices import Output, in_slices

_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_HARMLESS = r"^\s*[-+]?[$€£]?[\d.,\s']*(\d[eE][-+]?\d+)?\s?[%€]?\s*$"  # a signed number


def write_csv(labelled: Labelled, out: Output) -> None:
    """Cells come back as they were sent. So does a footer, with nothing in the added columns."""
    table = labelled.table
    allowance = out.allowance
    dialect = table.dialect if table.dialect.separator else Dialect()
    if dialect.has_bom:
        out.write(codecs.BOM_UTF8)
    out.write(_lines(frame_of([pl.Series([name]) for name in labelled.names]), dialect, []))
    if table.matrix is not None:
        allowance.keep(table.matrix.nbytes)  # as columns
    added = labelled.added_columns
    numbers = _spelt_numbers(table)
    start = 0
    for sent in table.as_sent(range(table.width)):
        height = len(sent[0])
        parts = [column.slice(start, height) for column in added]
        frame = frame_of(sent + [part.extend_constant(None, height - len(part)) for part in parts])
        whole = [column.name for column in frame if is_whole(column, allowance)]
        harmless = numbers if start + height <= table.n else []  # a footer may hold anything
        for some in in_slices(frame, out):
            out.write(_lines(some.cast(dict.fromkeys(whole, pl.Int64)), dialect, harmless))
        start += height


def _spelt_numbers(table: Table) -> list[str]:
    """The positions of a sheet's columns in which every cell was read as a number."""
    if not table.is_sheet:
        return []
    columns = enumerate(map(table.column, range(table.width)))
    return [
        str(position)
        for position, column in columns
        if column.dtype.is_float() and np.isfinite(column.to_numpy()).all()
    ]


def _lines(frame: pl.DataFrame, dialect: Dialect, harmless: list[str]) -> memoryview:
    # An apostrophe keeps a spreadsheet from running text as a formula.
    text = pl.col(pl.String).exclude(harmless)
    is_risky = text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)
    inert = pl.when(is_risky).then("'" + text).otherwise(text).name.keep()
    lines = io.BytesIO()
    flattened(frame).with_columns(inert).write_csv(
        lines,
        include_header=False,
        separator=dialect.separator or ",",
        decimal_comma=dialect.decimal == ",",
        null_value='""' if dialect.separator == " " else "",  # a run of spaces is one separator
    )
    return lines.getbuffer()
