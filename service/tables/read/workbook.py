"""Excel workbooks. A long, regular sheet is loaded once, and any other three times."""

import logging
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import fastexcel
import polars as pl
from isal import isal_zlib

from service.errors import Invalid, Malformed, Notice
from service.phrases import fold, listed, quoted
from service.tables.read.layout import (
    HEAD_ROWS,
    LONGEST_HEAD_CELL,
    Layout,
    Row,
    find_layout,
    numeric_columns,
)
from service.tables.read.reading import Body, Reading
from service.tables.read.sheet import Grid, Irregular, sheet_table
from service.tables.read.workbook_copies import errors_as_text, first_rows
from service.tables.read.workbook_size import workbook_bytes
from service.tables.table import Table

_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_UNREADABLE = (
    zipfile.BadZipFile,
    isal_zlib.IsalError,
    EOFError,
    RuntimeError,
    fastexcel.FastExcelError,
)
_LEAST_TABLE_ROWS = 3  # a header and two rows; fewer may be a note
TOP_ROWS = 4 * HEAD_ROWS  # of the copy in which the header is found
_IRREGULAR = (
    Irregular,
    Invalid,
    fastexcel.UnsupportedColumnTypeCombinationError,
    fastexcel.CalamineCellError,
)

logging.getLogger("fastexcel").setLevel(logging.ERROR)  # it warns of each empty column


class Sheet(NamedTuple):
    name: str
    texts: list[pl.Series]
    head: list[Row]  # from the sheet's first row
    height: int
    places: list[int]  # of `texts`, among the sheet's columns


class Cells(NamedTuple):
    """A sheet's table."""

    sheet: str
    layout: Layout
    columns: list[pl.Series]  # below the header: numbers where all cells are, and otherwise text
    point_columns: frozenset[int] = frozenset()  # text with true fractions in it


def read_workbook(body: Body, reading: Reading) -> Table:
    body = bytes(body)
    try:
        reading.allowance.keep(workbook_bytes(body, reading.allowance))
        try:
            return _read(body, reading)
        except fastexcel.CalamineError:  # it knows none of Excel's newer errors, such as #SPILL!
            return _read(errors_as_text(body, reading.allowance), reading)
    except _UNREADABLE as error:
        raise Malformed(f"The body is not a readable xlsx workbook: {str(error)[:80]}.") from None


def _read(body: bytes, reading: Reading) -> Table:
    book = fastexcel.read_excel(body)
    cells = None
    if top := first_rows(body, TOP_ROWS, reading.allowance):
        with suppress(*_IRREGULAR):
            cells = _regular_cells(top, book, reading)
    cells = cells or _any_cells(book, reading)
    table = sheet_table(Grid(cells.columns), cells.layout, reading)
    notices = list(table.notices)
    others = [name for name in book.sheet_names if name != cells.sheet]
    if others and not reading.options.sheet:
        message = f"The sheet {quoted(cells.sheet)} was read. For {listed(others)}, set `sheet`."
        notices.append(Notice("sheet_chosen", message))
    return replace(table, notices=tuple(notices), point_columns=cells.point_columns)


def _any_cells(book: fastexcel.ExcelReader, reading: Reading) -> Cells:
    """In three loads of the sheet."""
    sheet = _choose(_sheets(book, reading))
    # The reader rounds numbers that it writes as text, and parses text that it reads as floats.
    # Only its booleans tell the two apart: there, text is null.
    floats = _load(book, sheet.name, reading, dtypes="float").to_polars()
    truths = _load(book, sheet.name, reading, dtypes="boolean").to_polars()
    layout = find_layout(sheet.head, reading)
    columns = []
    point_columns = set()
    for position, cells in enumerate(zip(sheet.texts, floats, truths, strict=True)):
        reading.allowance.run.check()
        text, numbers, truth = (each[layout.start :] for each in cells)
        is_other = truth.is_null() | text.is_in(["true", "false"]).fill_null(True)
        numbers = numbers.set(is_other, None)
        if numbers.count() == text.count():
            columns.append(numbers)
            continue
        columns.append(numbers.cast(pl.String).str.strip_suffix(".0").fill_null(text))
        if (numbers % 1 != 0).any():
            point_columns.add(position)
    return Cells(sheet.name, layout, columns, frozenset(point_columns))


def _regular_cells(top: bytes, book: fastexcel.ExcelReader, reading: Reading) -> Cells:
    """The quick way, where each column holds one type below its header.

    The header is found in `top`, a copy of the first rows. Numbers and text then take one load,
    and dates or truth values another.
    """
    sheet = _choose(map(_with_whole_head, _sheets(fastexcel.read_excel(top), reading)))
    if len(sheet.head) >= sheet.height:  # another part is the long one
        raise Irregular
    layout = find_layout(sheet.head, reading)
    load = partial(_load, book, sheet.name, reading, layout.start)
    typed = load(schema_sample_rows=None, dtype_coercion="strict")
    cells, errors = typed.to_arrow_with_errors()
    columns = list(map(pl.Series, cells.columns))
    # An error, or a word such as "n/a" or "nan", goes unnoticed in a column's type.
    has_words = errors or any(each.is_nan().any() for each in columns if each.dtype.is_float())
    if has_words or _places(typed) != sheet.places:
        raise Irregular
    others = [j for j, column in enumerate(columns) if column.dtype not in (pl.Float64, pl.String)]
    if others:
        spelt = load(dtypes="string", use_columns=[cells.column_names[j] for j in others])
        for position, text in zip(others, spelt.to_polars(), strict=True):
            columns[position] = text
    for position, column in enumerate(columns):
        if column.dtype == pl.String:
            text = _tidied(column)
            columns[position] = text if text.count() else text.cast(pl.Float64)
    return Cells(sheet.name, layout, columns)


def _with_whole_head(sheet: Sheet) -> Sheet:
    """Of the first rows. If its cells start too far down, they may go on below those."""
    if not any(map(any, sheet.head[: TOP_ROWS - HEAD_ROWS])):
        raise Irregular
    return sheet


def _load(
    book: fastexcel.ExcelReader, name: str, reading: Reading, start: int = 0, **options: Any
) -> fastexcel.ExcelSheet:
    reading.allowance.run.check()
    return book.load_sheet(name, header_row=None, skip_rows=start, eager=False, **options)


def _places(sheet: fastexcel.ExcelSheet) -> list[int]:
    """Of its columns. The reader leaves out empty ones on either side."""
    return [column.absolute_index for column in sheet.selected_columns]


def _sheets(book: fastexcel.ExcelReader, reading: Reading) -> Iterator[Sheet]:
    """The one that the options name, or else those that are visible."""
    wanted = reading.options.sheet
    names = [name for name in book.sheet_names if not wanted or fold(name) == fold(wanted)]
    if not names:
        raise Invalid(
            f"`sheet` is {quoted(wanted)}, but the sheets are {listed(book.sheet_names)}."
        )
    for name in names:
        sheet = _load(book, name, reading, dtypes="string")
        if wanted or sheet.visible == "visible":
            texts = _texts(sheet)
            yield Sheet(name, texts, _head(texts), sheet.height, _places(sheet))


def _head(texts: list[pl.Series]) -> list[Row]:
    firsts = (text.is_not_null().arg_max() or 0 for text in texts if text.count())
    first = min(firsts, default=0)
    columns = (text.slice(first, HEAD_ROWS).str.head(LONGEST_HEAD_CELL) for text in texts)
    rows = zip(*(column.fill_null("") for column in columns), strict=True)
    return [[] for _ in range(first)] + [list(row) for row in rows]


def _texts(sheet: fastexcel.ExcelSheet) -> list[pl.Series]:
    """With error cells spelt out, which the reader would leave empty."""
    cells, errors = sheet.to_arrow_with_errors()
    texts = [_tidied(pl.Series(column, dtype=pl.String)) for column in cells.columns]
    spelt: dict[int, dict[int, str]] = defaultdict(dict)
    for error in errors.errors if errors else ():
        row, column = error.position
        kind = re.sub(r".*Error\((\w+)\).*", r"\1", error.detail)
        spelt[column][row] = _ERRORS.get(kind, f"#{kind.upper()}!")
    for column, by_row in spelt.items():
        texts[column].scatter(list(by_row), list(by_row.values()))
    return texts


def _tidied(text: pl.Series) -> pl.Series:
    """A time of day comes with Excel's day zero, and a date with midnight."""
    return text.str.strip_chars().str.replace("^1899-12-31 | 00:00:00$", "").replace("", None)


def _choose(sheets: Iterator[Sheet]) -> Sheet:
    """The first with a table of numbers, or else the first."""
    first = None
    for sheet in sheets:
        if numeric_columns(sheet.head) and len(list(filter(any, sheet.head))) >= _LEAST_TABLE_ROWS:
            return sheet
        first = first or sheet
    if not first:
        raise Invalid("The workbook has no visible sheet. Name one in `sheet`.")
    return first
