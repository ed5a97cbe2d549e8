"""Where a table stands in a CSV file or a sheet: under which titles, and with which header."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from service.errors import Invalid, Notice
from service.schemas.options import ReadOptions
from service.tables.numbers import is_missing, looks_numeric
from service.tables.table import Table, quoted, unique_names

HEAD_ROWS = 120
Row = list[str]


class Layout(NamedTuple):
    header: Row | None
    start: int  # the first row of data
    width: int
    notices: list[Notice]


def _filled(row: Row) -> int:
    return sum(map(bool, row))


def _cell(row: Row, column: int) -> str:
    return row[column] if column < len(row) else ""


def numeric_columns(rows: list[Row]) -> list[int]:
    """Judged on the last rows, which titles and headers do not reach."""
    rows = [row for row in rows if any(row)]
    rows = rows[max(len(rows) // 2, len(rows) - 12) :]
    columns = ([_cell(row, j) for row in rows] for j in range(max(map(len, rows), default=0)))
    counts = (
        Counter(looks_numeric(cell) for cell in cells if not is_missing(cell)) for cells in columns
    )
    return [j for j, count in enumerate(counts) if count[True] >= max(count[False], 1)]


def _numbers_are_names(row: Row, below: list[Row], numeric: list[int]) -> bool:
    """Years, or the 0, 1, 2 that pandas gives to unnamed columns."""

    def years(cells: Row) -> bool:
        rising = all(a < b for a, b in pairwise(cells))
        return (
            len(cells) > 1 and rising and all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
        )

    columns = [j for j in numeric if looks_numeric(_cell(row, j))]
    cells, others = (
        [row[j] for j in columns],
        [[_cell(other, j) for j in columns] for other in below],
    )
    if cells == [str(i) for i in range(len(cells))] and len(cells) > 1:
        decimals = any(re.search(r"\d[.,]\d", cell) for other in others for cell in other)
        return not row[0] or len(cells) >= 5 or (len(cells) >= 3 and decimals)
    return (
        years(cells)
        and bool(others)
        and not any(re.fullmatch(r"(19|20)\d\d", o[0]) for o in others)
    )


def find_layout(head: list[Row], options: ReadOptions) -> Layout:
    """The header is the fullest row of words above the first row of numbers."""
    rows = {i: row for i, row in enumerate(head) if any(row) and i >= (options.skip_rows or 0)}
    if not rows:
        raise Invalid("The file holds no rows.")
    numeric, last_rows = numeric_columns(list(rows.values())), list(rows.values())[-12:]
    used = max(map(_filled, last_rows))

    def numbers(row: Row) -> int:
        return sum(looks_numeric(_cell(row, j)) for j in numeric)

    def could_be_header(i: int) -> bool:
        below = [row for later, row in rows.items() if later > i][:12]
        if numbers(rows[i]):
            return _numbers_are_names(rows[i], below, numeric)
        words = [j for j in numeric if not is_missing(_cell(rows[i], j))]
        return not numeric or (
            bool(words) and (2 * _filled(rows[i]) > used or words == numeric[1:])
        )

    def is_data(row: Row) -> bool:
        return 2 * numbers(row) > len(numeric) and 2 * _filled(row) > used

    first = next(iter(rows))
    solid = next((i for i, row in rows.items() if is_data(row)), max(rows))
    headers = [i for i in rows if i <= solid and could_be_header(i)]
    if options.header is False:
        headers = []
    elif options.header and (not headers or options.skip_rows is not None):
        headers = [
            first
            if options.skip_rows is not None
            else next(i for i in rows if 2 * _filled(rows[i]) > used)
        ]
    if headers:
        # Of equally full rows the first is the header, unless an empty row sets it off as a title.
        top = max(headers, key=lambda i: (_filled(rows[i]), i + 1 in rows, -i))
        header, start = rows[top], top + 1
        start += start in rows and not "".join(rows[start]).strip("-=")  # a rule, or no units
    else:
        header = None
        top = start = next(
            (i for i, row in rows.items() if numbers(row) or all(map(is_missing, row))), first
        )
        if top > first and options.header is False:
            top = start = first
        elif top - 1 in rows and not rows[top - 1][0].startswith("#"):
            raise Invalid(
                f"Row {top}, {quoted(' '.join(rows[top - 1]))}, is narrower than the rows below "
                "it. If it "
                "is the header, set `delimiter` (to `;` for one column with decimal commas). "
                f"If it is a title, set `skip_rows={top}`."
            )
    skipped = sum(i < top for i in rows)
    notices = (
        [Notice("title_rows", f"{skipped} rows above the table were skipped.")] if skipped else []
    )
    return Layout(header, start, len(header or rows[start]), notices)


def table_from(columns: list[pl.Series], numbers: pl.Series | None, layout: Layout) -> Table:
    """Drop the empty rows. `numbers` are their places in the file, unless those just count on."""
    if all(column.has_nulls() for column in columns):
        kept = pl.select(
            pl.any_horizontal(*(column.is_not_null() for column in columns))
        ).to_series()
        numbers = (
            pl.int_range(len(kept), eager=True) + layout.start + 1 if numbers is None else numbers
        ).filter(kept)
        columns = [column.filter(kept) for column in columns]
    header = layout.header and [*layout.header, *[""] * len(columns)][: len(columns)]
    while (
        len(columns) > 1
        and columns[-1].null_count() == len(columns[-1])
        and not (header and header[len(columns) - 1])
    ):
        columns = columns[:-1]  # what a separator at the end of each row leaves
    header = header and unique_names(header[: len(columns)])
    return Table(columns, header, _placer(numbers, layout.start), notices=layout.notices)


def _placer(numbers: pl.Series | None, start: int) -> Callable[[int, str], str]:
    def place(row: int, column: str) -> str:
        return (
            f"row {start + row + 1 if numbers is None else numbers[row]}, column {quoted(column)}"
        )

    return place
