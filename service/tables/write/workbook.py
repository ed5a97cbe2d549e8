"""Labelled rows as an Excel workbook."""

import io
import re
from functools import partial
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

import polars as pl
import polars.selectors as select

from service.errors import TooLarge
from service.phrases import quoted
from service.tables.allowance import Allowance
from service.tables.write.cells import Labelled, flattened, typed_frame
from service.tables.write.sheet_xml import (
    CELL_XML_BYTES,
    ESCAPE_BYTES,
    column_name,
    row_elements,
    rows_xml,
)
from service.tables.write.slices import Output, in_slices, row_bytes

# Excel's limits.
MOST_ROWS = 2**20 - 1  # below the header
MOST_COLUMNS = 2**14
LONGEST_CELL = 2**15 - 1  # characters

DATE_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss"}
COLUMN_WIDTH = 18  # characters. Excel shows #### for a date and time that does not fit
COMPRESSION_LEVEL = 1
ZIP64_LIMIT = 2**31 - 1  # bytes. Not every program reads the larger form, so it is used only above
_SHEET = "xl/worksheets/sheet1.xml"
_DIMENSION = re.compile(rb'(?<=<dimension ref=")[^"]*')
_OTHER_FORMS = "Accept CSV or Parquet instead."


def check_workbook_shape(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise TooLarge(
            f"The answer has {rows:,} rows of {columns:,} columns, but an xlsx sheet holds at most "
            f"{MOST_ROWS:,} rows of {MOST_COLUMNS:,}. {_OTHER_FORMS}"
        )


def write_workbook(labelled: Labelled, out: Output) -> None:
    """XlsxWriter makes the workbook and its header, and the rows' XML is put into its sheet."""
    names = labelled.names
    check_workbook_shape(labelled.table.n, len(names))
    frame = typed_frame(labelled, out.allowance)
    empty, styles = _without_rows(names, frame)
    with ZipFile(out, "w", ZIP_DEFLATED, compresslevel=COMPRESSION_LEVEL) as book:
        for part in empty.namelist():
            if part != _SHEET:
                book.writestr(part, empty.read(part))
        head, end_of_rows, tail = empty.read(_SHEET).partition(b"</sheetData>")
        extent = f"A1:{column_name(frame.width - 1)}{frame.height + 1}"
        is_huge = _most_bytes(frame, out.allowance) > ZIP64_LIMIT
        with book.open(_SHEET, "w", force_zip64=is_huge) as sheet:
            sheet.write(_DIMENSION.sub(extent.encode(), head, count=1))
            _write_rows(frame, names, styles, sheet, out)
            sheet.write(end_of_rows + tail)


def _write_rows(
    frame: pl.DataFrame, names: list[str], styles: dict[int, int], sheet: IO[bytes], out: Output
) -> None:
    """Each slice's XML is compressed while the next is made."""
    allowance = out.allowance
    elements = row_elements(_as_cells(frame.clear(), names).schema, styles)
    first_row = 2
    xml = memoryview(b"")
    for some in in_slices(frame, out):
        with allowance.holding(len(xml) + _most_bytes(some, allowance)):
            make = partial(rows_xml, _as_cells(some, names), first_row, elements)
            xml, _ = allowance.run.both(make, partial(sheet.write, xml))
        first_row += some.height
    sheet.write(xml)


def _without_rows(names: list[str], frame: pl.DataFrame) -> tuple[ZipFile, dict[int, int]]:
    """A workbook with only the header, and the number of each date column's style."""
    import xlsxwriter

    file = io.BytesIO()
    formats = {}
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet("clusters")
        bold = book.add_format({"bold": True})
        for position, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True)):
            sheet.write_string(0, position, name, bold)
            if code := DATE_FORMATS.get(type(dtype)):
                formats[position] = book.add_format({"num_format": code})
                sheet.set_column(position, position, COLUMN_WIDTH, formats[position])
        sheet.freeze_panes(1, 0)
    return ZipFile(file), {position: each.xf_index for position, each in formats.items()}


def _most_bytes(frame: pl.DataFrame, allowance: Allowance) -> int:
    """Of its XML."""
    text = int(row_bytes(frame, allowance).sum())
    return CELL_XML_BYTES * frame.height * frame.width + ESCAPE_BYTES * text


def _as_cells(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    """With only what Excel can hold. A time keeps its clock's reading, and loses its zone."""
    frame = flattened(frame).with_columns(
        select.datetime().dt.replace_time_zone(None), select.float().fill_nan(None)
    )
    # By way of text, since a float32's 0.1 would show as 0.10000000149.
    frame = frame.with_columns(pl.col(pl.Float32).cast(pl.String).cast(pl.Float64))
    for name, column in zip(names, frame, strict=True):
        if column.dtype == pl.String and (column.str.len_chars() > LONGEST_CELL).any():
            raise TooLarge(
                f"The column {quoted(name)} has a cell of more than {LONGEST_CELL:,} characters, "
                f"which an xlsx sheet cannot hold. {_OTHER_FORMS}"
            )
    return frame
