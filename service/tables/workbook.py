"""Excel workbooks."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import fastexcel
import polars as pl

from service.errors import Invalid, Malformed, Notice, TooLarge
from service.schemas.options import ReadOptions
from service.settings import Limits
from service.tables.layout import HEAD_ROWS, Row, find_layout, numeric_columns, table_from
from service.tables.table import Table, check_size, listed, quoted

_CELL = re.compile(rb"""\br=["']([A-Za-z]{1,9})(\d{1,10})["'][^>/]*>""")
_ERRORS = {"Div0": "#DIV/0!", "NA": "#N/A", "Name": "#NAME?"}
_SMALL_AREA, _LEAST_DENSITY = 2_000_000, 0.01


def read_workbook(body: bytes, options: ReadOptions, limits: Limits) -> Table:
    try:
        _check_sizes(body, limits)
        book = fastexcel.read_excel(body)
        sheets = _sheets(book, options.sheet)
        name, texts, head = first = next(sheets)
        if not _holds_numbers(head):
            name, texts, head = next((each for each in sheets if _holds_numbers(each[2])), first)
        floats = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except (
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        fastexcel.FastExcelError,
    ) as error:
        raise Malformed(f"The body is not a readable xlsx workbook: {str(error)[:80]}.") from None
    layout = find_layout(head, options)
    columns = [
        _typed(text[layout.start :], number[layout.start :])
        for text, number in zip(texts, floats, strict=True)
    ]
    table = table_from(columns, None, layout)
    if others := [] if options.sheet else [each for each in book.sheet_names if each != name]:
        message = f"The sheet {quoted(name)} was read. For {listed(others)}, set `sheet`."
        table.notices.append(Notice("sheet_chosen", message))
    return table


def _check_sizes(body: bytes, limits: Limits) -> None:
    """The reader lays out every cell up to the farthest, so that one is found first."""
    archive = zipfile.ZipFile(io.BytesIO(body))
    if (size := sum(part.file_size for part in archive.infolist())) > limits.max_body_bytes:
        raise TooLarge(
            f"The workbook unpacks to {size:,} bytes, past PARTITA_MAX_BODY_BYTES. Send Parquet."
        )
    for part in archive.infolist():
        rows = columns = filled = 0
        with archive.open(part) as xml:
            while chunk := xml.read(2**18) + xml.readline(200):
                if cells := _CELL.findall(chunk):
                    letters, numbers = zip(*cells, strict=True)
                    rows = max(rows, *map(int, set(numbers)))
                    columns = max(columns, *map(_column_number, set(letters)))
                    filled += len(cells)
        check_size(rows, columns, limits)
        if rows * columns > max(_SMALL_AREA, filled / _LEAST_DENSITY):
            raise TooLarge(
                f"A sheet spreads {filled:,} cells over {rows:,} rows and {columns:,} columns. "
                "Delete the cells that lie far from the table, or save it as CSV."
            )


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))


def _sheets(
    book: fastexcel.ExcelReader, wanted: str | None
) -> Iterator[tuple[str, list[pl.Series], list[Row]]]:
    """Each sheet's name, its cells as text, and its first rows."""
    names = [
        name
        for name in book.sheet_names
        if not wanted or name.casefold() == wanted.strip().casefold()
    ]
    if not names:
        raise Invalid(
            f"`sheet` is {quoted(wanted)}, but the sheets are {listed(book.sheet_names)}."
        )
    for name in names:
        sheet = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        cells, errors = sheet.to_arrow_with_errors()
        texts = [
            pl.Series(column, dtype=pl.String).str.strip_chars().replace("", None)
            for column in cells.columns
        ]
        spelt: dict[int, dict[int, str]] = {}
        for error in errors.errors if errors else ():
            kind = re.sub(r".*Error\((\w+)\).*", r"\1", error.detail)
            spelt.setdefault(error.position[1], {})[error.position[0]] = _ERRORS.get(
                kind, f"#{kind.upper()}!"
            )
        for column, by_row in spelt.items():
            texts[column].scatter(list(by_row), list(by_row.values()))
        first = min(
            (text.is_not_null().arg_max() or 0 for text in texts if text.count()), default=0
        )
        heads = (text.head(first + HEAD_ROWS).fill_null("") for text in texts)
        yield name, texts, [list(row) for row in zip(*heads, strict=True)]


def _holds_numbers(head: list[Row]) -> bool:
    return bool(numeric_columns(head)) and sum(map(any, head)) > 2


def _typed(text: pl.Series, numbers: pl.Series) -> pl.Series:
    """The reader rounds numbers when it writes them as text, and reads true as the number 1."""
    numbers = numbers.set(
        (
            text.is_in(["true", "false"]) | text.str.contains(r"[^-+0-9eE.]|^-?0\d|\.\d\d0$")
        ).fill_null(False),
        None,
    )
    if numbers.count() == text.count():
        return numbers
    return numbers.cast(pl.String).str.strip_suffix(".0").fill_null(text)
