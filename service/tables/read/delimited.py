"""CSV and TSV. A kernel reads a regular file; the standard library reads, or faults, any other."""

import csv
import io
import re
import string
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice, takewhile

import polars as pl

from service.errors import Fault, Invalid, Malformed, TooLarge
from service.phrases import counted, quoted
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.layout import (
    HEAD_ROWS,
    LONGEST_HEAD_CELL,
    TYPICAL_ROWS,
    Layout,
    Row,
    find_layout,
)
from service.tables.read.numbers import looks_numeric
from service.tables.read.plain_numbers import (
    NumberType,
    columns_of,
    comma_columns,
    plain_type,
    with_plain_numbers,
)
from service.tables.read.reading import Body, Reading, Text
from service.tables.read.regular import RegularFile
from service.tables.read.separator import find_separator
from service.tables.read.sheet import Grid, Irregular, sheet_table
from service.tables.read.unpacking import (
    as_file,
    as_utf8,
    count_bytes,
    has_byte_order_mark,
    text_start,
)
from service.tables.table import Dialect, Table, default_names

HEAD_CELLS = 20_000  # a wide table's layout is judged on fewer rows
MOST_LEADING_ROWS = 100 * HEAD_ROWS  # empty ones too
BATCH_CHARACTERS = 2**19  # of rows held as Python's lists
BYTES_PER_CHARACTER = 50  # what such rows take at most, with cells of a letter or two
# A row is split in one call that nothing can interrupt.
LONGEST_ROW = 2**24
MOST_ROW_SEPARATORS = 2**20
_REGULAR_SEPARATORS = set(string.punctuation + "\t") - set("+-.")  # no part of a number
_GROUPING_POINTS = re.compile(r"\.\d{3}\.\d{3}")

csv.field_size_limit(LONGEST_ROW)


def read_csv(body: Body, reading: Reading) -> Table:
    with as_utf8(body, reading) as text:
        table = _read_aligned(text, find_separator(text, reading.options), reading)
    return replace(table, dialect=table.dialect._replace(has_bom=has_byte_order_mark(body)))


def read_tsv(body: Body, reading: Reading) -> Table:
    options = reading.options.model_copy(update={"delimiter": reading.options.delimiter or "tab"})
    return read_csv(body, reading._replace(options=options))


def _read_aligned(body: Text, separator: str, reading: Reading) -> Table:
    """A file with tabs that fails is read again, in case runs of them align its cells."""
    try:
        return _read(body, separator, reading, is_aligned=False)
    except Invalid:
        if separator == "\t":
            with suppress(Invalid):
                return _read(body, separator, reading, is_aligned=True)
        raise


def _read(body: Text, separator: str, reading: Reading, is_aligned: bool) -> Table:
    allowance = reading.allowance
    head, starts = _head(Rows(body, separator, allowance, is_aligned))
    if separator == " ":
        _uncomment(head)
    is_quoted = all(body[start : start + 1] == b'"' for start in starts[:2])
    if is_quoted or separator in " \t":
        _pad_header_of_r(head, is_quoted)
    layout = find_layout(head, reading)
    sample = head[layout.start :]
    firsts = columns_of(sample, layout.width)
    decimal = reading.options.decimal or _certain_mark(sample, separator)
    dialect = Dialect(separator, decimal, is_decimal_fixed=bool(decimal))

    types = [plain_type(cells, decimal) for cells in firsts]

    grid = None
    if separator in _REGULAR_SEPARATORS and not is_aligned:
        with suppress(Irregular):
            file = RegularFile(body, starts[layout.start], separator, layout.width, allowance)
            grid, dialect = _read_regular(file, firsts, types, dialect)
    grid = grid or _read_any(Rows(body, separator, allowance, is_aligned), layout)
    table = replace(sheet_table(grid, layout, reading), dialect=dialect)
    return with_plain_numbers(table, types, allowance)


def _read_regular(
    file: RegularFile, firsts: list[list[str]], types: list[NumberType | None], dialect: Dialect
) -> tuple[Grid | None, Dialect]:
    """Plain columns as numbers if all their cells are, and others as text."""
    with_commas = comma_columns(firsts, dialect.decimal) if file.separator != "," else []
    comma_types = [pl.Float64 if is_number else None for is_number in with_commas]
    if any(comma_types) and (grid := file.read(comma_types, mark=",")):
        return grid, dialect._replace(decimal=",")
    return file.read(types) or file.read([None] * file.width), dialect


def _certain_mark(sample: list[Row], separator: str) -> str | None:
    """Commas that separate cells, and stand in none, leave no doubt about the decimal mark."""
    cells = " ".join(chain.from_iterable(sample))
    has_points = separator == "," and "," not in cells and not _GROUPING_POINTS.search(cells)
    return "." if has_points else None


class Rows:
    """A file's rows as lists of trimmed cells. If they are aligned, a run of separators is one."""

    def __init__(self, body: Text, separator: str, allowance: Allowance, is_aligned: bool) -> None:
        self.body = body
        self.separator = separator
        self.allowance = allowance
        self.is_aligned = is_aligned
        # The bytes that the rows so far take up.
        self.offset = text_start(body)
        self._row_length = 0
        self._row_separators = 0

    def __iter__(self) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(), delimiter=self.separator, skipinitialspace=True, strict=True
        )
        try:
            for row in reader:
                self._row_length = self._row_separators = 0
                cells = list(map(str.strip, row))
                yield list(filter(None, cells)) if self.is_aligned else cells
        except csv.Error as error:
            message = f"At or above line {reader.line_num}, a cell's quotes are wrong: {error}."
            raise Malformed(message) from None

    def _lines(self) -> Iterator[str]:
        text = io.TextIOWrapper(as_file(self.body, self.allowance), "utf-8-sig", newline="")
        while line := text.readline(LONGEST_ROW + 1):
            self.offset += len(line) if line.isascii() else len(line.encode())
            self._row_length += len(line)
            self._row_separators += line.count(self.separator)
            if self._row_length > LONGEST_ROW or self._row_separators > MOST_ROW_SEPARATORS:
                raise TooLarge(
                    f"The row at byte {self.offset:,} is past the limit of {LONGEST_ROW:,} "
                    f"characters or {MOST_ROW_SEPARATORS:,} separators. Close any open quote, and "
                    "put each row on a line of its own."
                )
            yield line.replace("\t", " ").strip() + "\n" if self.separator == " " else line


def _head(rows: Rows) -> tuple[list[Row], list[int]]:
    """The first rows, and the byte at which each row starts, up to the one after them."""
    head: list[Row] = []
    starts = [rows.offset]
    for row in islice(rows, MOST_LEADING_ROWS):
        rows.allowance.run.check()
        rows.allowance.check_shape(1, len(row))
        if max(map(len, row), default=0) > LONGEST_HEAD_CELL:
            row = [cell[:LONGEST_HEAD_CELL] for cell in row]
        head.append(row if any(row) else [])
        starts.append(rows.offset)
        if any(row) and len(head) >= max(min(HEAD_ROWS, HEAD_CELLS // len(row)), TYPICAL_ROWS):
            break
    return head, starts


def _uncomment(head: list[Row]) -> None:
    """Empties the leading comments. The last is a header, as NumPy's is, if it fits the rows."""
    comments = list(takewhile(lambda row: not row or row[0].startswith("#"), head))
    if not comments or len(comments) == len(head):
        return
    names = " ".join(comments[-1]).lstrip("#").split()
    head[: len(comments)] = [[] for _ in comments]
    if len(names) == len(head[len(comments)]):
        head[len(comments) - 1] = names


def _pad_header_of_r(head: list[Row], is_quoted: bool) -> None:
    """R's `write.table` starts each row with its name, for which the header has no cell."""
    if len(head) < 2 or not head[0] or not head[1]:
        return
    header, *rows = filter(None, head)
    if any(len(row) != len(header) + 1 for row in rows) or not any(row[-1] for row in rows):
        return
    names = [row[0] for row in rows]
    if len(set(names)) < len(names) or not any(map(looks_numeric, rows[0])):
        return
    are_counted = names == [str(number + 1) for number in range(len(names))]
    are_names = are_counted or not any(map(looks_numeric, names))
    if is_quoted or (are_names and not any(map(looks_numeric, header))):
        head[0] = ["", *header]


def _read_any(rows: Rows, layout: Layout) -> Grid:
    """Every column as text."""
    allowance = rows.allowance
    line_ends = max(count_bytes(rows.body, ending, allowance) for ending in "\n\r")
    most_rows = line_ends + 1 - layout.start
    allowance.check_shape(most_rows - 1, layout.width)
    allowance.keep(TEXT_CELL_BYTES * most_rows * layout.width + len(rows.body))
    columns = [pl.Series(dtype=pl.String) for _ in range(layout.width)]
    with allowance.holding(BYTES_PER_CHARACTER * min(len(rows.body), BATCH_CHARACTERS)):
        for batch in _batches(rows, layout):
            for column, cells in zip(columns, zip(*batch, strict=True), strict=False):
                column.append(pl.Series([cell or None for cell in cells], dtype=pl.String))
    return Grid(columns)


def _batches(rows: Rows, layout: Layout) -> Iterator[list[Row]]:
    """The rows below the header, each padded or cut to the table's width."""
    names = layout.header or default_names(layout.width)
    needed = 1 + max(position for position, name in enumerate(names) if name)
    batch: list[Row] = []
    batch_start = 0
    for number, row in enumerate(islice(rows, layout.start, None), layout.start + 1):
        if len(row) != layout.width:
            if any(row) and (len(row) < needed or any(row[layout.width :])):
                raise _ragged(number, row, names[:needed])
            row = row[: layout.width] + [""] * (layout.width - len(row))
        batch.append(row)
        if max(rows.offset - batch_start, len(batch) * (layout.width + 1)) > BATCH_CHARACTERS:
            rows.allowance.run.check()
            yield batch
            batch = []
            batch_start = rows.offset
    yield batch


def _ragged(number: int, row: Row, names: Row) -> Invalid:
    message = f"the row has {counted(len(row), 'cell')}, but the table has {len(names)}"
    if len(row) < len(names):
        place = f"row {number}, column {quoted(names[len(row)])}"
        advice = "Add the missing cells, or remove the row."
    else:
        place = f"row {number}, column {len(names) + 1}"
        advice = "Name every column, quote cells that hold the separator, or set `delimiter`."
    return Invalid(f"At {place}: {message}. {advice}", [Fault(place, message)])
