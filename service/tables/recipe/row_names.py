"""The names or ids of the clusters' typical rows, from a column that was not a feature."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np
import polars as pl

from service.core.types import EXACT_IN_FLOATS, Ints
from service.errors import Invalid, TooLarge
from service.phrases import SHOWN_CHARACTERS, shortened
from service.tables.allowance import Allowance
from service.tables.recipe.choice.names import ID, UNNAMED, words
from service.tables.recipe.choice.verdicts import judge
from service.tables.recipe.kinds import Column
from service.tables.recipe.learning import Learnt
from service.tables.recipe.topics import holds_text
from service.tables.table import Table

NAMING_REASONS = ("identifier", "index", "text")
MOST_COLUMNS = 8  # that are looked at
JUDGED_ROWS = 128  # at random: evenly spaced rows of a sorted category all differ
LEAST_DISTINCT_SHARE = 0.8  # of those rows: two people or towns may share a name
MOST_WORDS = 4  # of a name, on average. More are free text
READ_CHARACTERS = 2 * SHOWN_CHARACTERS


def typical_names(
    table: Table, learnt: Learnt, typical_rows: Ints, allowance: Allowance
) -> list[list[str]] | None:
    """By position, one for each typical row. None if no column names the rows."""
    columns = sorted(_left_out(table, learnt, allowance), key=_rank)[:MOST_COLUMNS]
    column = next((each for each in columns if _names_rows(each, learnt)), None)
    if column is None:
        return None
    names = iter(_cells(column, typical_rows[typical_rows >= 0]))
    counts = np.count_nonzero(typical_rows >= 0, axis=1).tolist()
    return [[shortened(next(names)) for _ in range(count)] for count in counts]


def _left_out(table: Table, learnt: Learnt, allowance: Allowance) -> Iterator[Column]:
    """Numbers that an option set aside are taken for measurements, unless they are called ids."""
    for name, reason in learnt.ignored.items():
        column = Column(table, table.require(name, "exclude"), learnt.recipe.na_values, allowance)
        if reason not in (*NAMING_REASONS, "excluded") or column.position in table.unreadable:
            continue
        is_number = table.matrix is not None or column.cells.dtype.is_numeric()
        may_be_id = reason != "excluded" or ID.fullmatch(words(name))
        if holds_text(column) or (is_number and may_be_id):
            yield column


def _rank(column: Column) -> int:
    """A column that is called a name comes first, and one that only counts the rows last."""
    name = words(column.table.names[column.position])
    if holds_text(column):
        return 0 if "name" in name.split() else 1
    return 2 if UNNAMED.fullmatch(name) or column.position in column.table.set_aside else 1


def _names_rows(column: Column, learnt: Learnt) -> bool:
    n = column.table.n
    cells = _cells(column, np.random.default_rng(0).choice(n, min(n, JUDGED_ROWS), replace=False))
    is_distinct = len(set(cells) - {""}) >= LEAST_DISTINCT_SHARE * len(cells)
    is_short = len(" ".join(cells).split()) <= MOST_WORDS * len(cells)
    if not (is_distinct and is_short):
        return False
    if learnt.ignored[column.table.names[column.position]] != "excluded":
        return True
    with suppress(Invalid, TooLarge):  # a column that is not used refuses nothing
        return judge(column).reason in NAMING_REASONS
    return False


def _cells(column: Column, rows: Ints) -> list[str]:
    """The start of each, on one line. Empty where one is missing, or has lost digits."""
    cells = column.cells.gather(rows)
    if cells.dtype.is_float():
        cells = cells.set(cells.abs() >= EXACT_IN_FLOATS, None)
    if cells.dtype.is_numeric():
        return ["" if cell is None else str(cell).removesuffix(".0") for cell in cells.to_list()]
    starts = cells.cast(pl.String).str.head(READ_CHARACTERS).to_list()
    return [" ".join((start or "").split()) for start in starts]
