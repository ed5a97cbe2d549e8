"""The last steps that CSV files and workbooks share: empty rows, empty columns and the footer."""

from bisect import bisect
from collections.abc import Callable, Sequence
from functools import reduce
from operator import or_
from typing import NamedTuple

import polars as pl

from service.errors import Notice
from service.phrases import counted, fold, quoted
from service.tables.allowance import TEXT_CELL_BYTES
from service.tables.read.footer import Footer, find_footer
from service.tables.read.layout import Layout
from service.tables.read.reading import Reading
from service.tables.table import Pieces, Table, default_names, unique_names


class Irregular(Exception):
    """A quick way cannot read the file, or would read it wrongly."""


class Grid(NamedTuple):
    """The cells below the header. An empty cell is null."""

    columns: list[pl.Series]
    # Where numbers were read from text: reads the columns at some positions again, as text.
    spell: Callable[[Sequence[int]], Pieces] | None = None


def sheet_table(grid: Grid, layout: Layout, reading: Reading) -> Table:
    kept = rows_with_cells(grid.columns)

    def row_number(row: int) -> int:
        return layout.start + 1 + (row if kept is None else int(kept[row]))

    width = _used_width(grid.columns, layout)
    columns = grid.columns[:width]
    if kept is not None:
        reading.allowance.keep(TEXT_CELL_BYTES * len(kept) * width)
        columns = [column.gather(kept) for column in columns]
    header = unique_names(layout.header[:width]) if layout.header else None
    footer = _footer(columns, header or default_names(width), row_number, reading)

    def original(positions: Sequence[int]) -> Pieces:
        if grid.spell and any(columns[position].dtype != pl.String for position in positions):
            return _only_rows(kept, grid.spell(positions))
        return [[columns[position] for position in positions]]

    return Table(
        [column.head(footer.start) for column in columns],
        header,
        place=lambda row, name: f"row {row_number(row)}, column {quoted(name)}",
        notices=(*layout.notices, *_about_empty_rows(footer.start, row_number), *footer.notices),
        is_sheet=True,
        original=original,
    )


def _about_empty_rows(n: int, row_number: Callable[[int], int]) -> list[Notice]:
    """Those among the `n` rows of data, after which the labels are out of step with the file."""

    def empty_above(row: int) -> int:
        return row_number(row) - row_number(0) - row

    if not n or not (count := empty_above(n - 1)):
        return []
    first = row_number(0) + bisect(range(n), 0, key=empty_above)
    message = (
        f"Skipped, and so given no label: {counted(count, 'empty row')}, from row {first}. To keep "
        "the labels in step with the file, write NA in such rows."
    )
    return [Notice("rows_skipped", message)]


def _only_rows(kept: pl.Series | None, pieces: Pieces) -> Pieces:
    """`kept` are rising positions among the rows of all the pieces, or None for every row."""
    start = 0
    for piece in pieces:
        end = start + len(piece[0])
        if kept is None:
            yield piece
        else:
            rows = kept[kept.search_sorted(start) : kept.search_sorted(end)] - start
            yield [column.gather(rows) for column in piece]
        start = end


def rows_with_cells(columns: list[pl.Series]) -> pl.Series | None:
    """Their positions, or None if no row is empty."""
    if not all(column.has_nulls() for column in columns):
        return None
    has_cells = reduce(or_, (column.is_not_null() for column in columns))
    return None if has_cells.all() else has_cells.arg_true()


def _used_width(columns: list[pl.Series], layout: Layout) -> int:
    """Without the nameless, empty columns that separators at the end of each row leave."""
    names = layout.header or [""] * len(columns)
    width = len(columns)
    while width > 1 and not names[width - 1] and not columns[width - 1].count():
        width -= 1
    return width


def _footer(
    columns: list[pl.Series], names: list[str], row_number: Callable[[int], int], reading: Reading
) -> Footer:
    if reading.options.keep_totals:
        return Footer(len(columns[0]), [])
    categories = set(map(fold, reading.known.categories))
    label_columns = [
        column
        for name, column in zip(names, columns, strict=True)
        if column.dtype == pl.String and fold(name) not in categories
    ]
    return find_footer(columns, label_columns, row_number, reading.allowance)
