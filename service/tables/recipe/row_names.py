"""The names or ids of the clusters' typical rows, from a column that was not a feature."""

import math
from collections.abc import Iterator

import numpy as np
import polars as pl

from service.core.types import Ints
from service.phrases import SHOWN_CHARACTERS, shortened
from service.tables.allowance import Allowance
from service.tables.recipe.choice.names import UNNAMED, words
from service.tables.recipe.choice.verdicts import judge
from service.tables.recipe.kinds import Column
from service.tables.recipe.learning import Learnt
from service.tables.table import Table

MOST_COLUMNS = 8  # that are looked at
JUDGED_ROWS = 50
LEAST_DISTINCT_SHARE = 0.8  # of those rows: two people or towns may share a name
MOST_WORDS = 4  # of a name, on average. More are free text
READ_CHARACTERS = 2 * SHOWN_CHARACTERS


def typical_names(
    table: Table, learnt: Learnt, typical_rows: Ints, allowance: Allowance
) -> list[list[str]] | None:
    """By position, one for each typical row. None if no column names the rows."""
    columns = sorted(_left_out(table, learnt, allowance), key=_rank)
    column = next(filter(_names_rows, columns[:MOST_COLUMNS]), None)
    if column is None:
        return None
    names = iter(_cells(column, typical_rows[typical_rows >= 0]))
    counts = np.count_nonzero(typical_rows >= 0, axis=1).tolist()
    return [[shortened(next(names)) for _ in range(count)] for count in counts]


def _left_out(table: Table, learnt: Learnt, allowance: Allowance) -> Iterator[Column]:
    for name, reason in learnt.ignored.items():
        position = table.require(name, "exclude")
        is_read = position not in table.unreadable
        if is_read and reason in ("identifier", "index", "text", "excluded"):
            yield Column(table, position, learnt.recipe.na_values, allowance)


def _rank(column: Column) -> int:
    """A column that is called a name comes first, and one that only counts the rows last."""
    name = words(column.table.names[column.position])
    is_text = column.table.matrix is None and not column.cells.dtype.is_numeric()
    if is_text:
        return 0 if "name" in name.split() else 1
    if UNNAMED.fullmatch(name) or column.position in column.table.set_aside:
        return 3
    return 1 if "id" in name.split() else 2


def _names_rows(column: Column) -> bool:
    dtype = column.cells.dtype
    if not (dtype.is_numeric() or dtype in (pl.String, pl.Categorical, pl.Enum)):
        return False
    n = column.table.n
    cells = _cells(column, np.arange(0, n, math.ceil(n / JUDGED_ROWS)))
    is_distinct = len(set(cells) - {""}) >= LEAST_DISTINCT_SHARE * len(cells)
    is_short = len(" ".join(cells).split()) <= MOST_WORDS * len(cells)
    return is_distinct and is_short and judge(column).reason in ("identifier", "index", "text")


def _cells(column: Column, rows: Ints) -> list[str]:
    """The start of each, on one line. Empty where one is missing."""
    cells = column.cells.gather(rows)
    if cells.dtype.is_numeric():
        return ["" if cell is None else str(cell).removesuffix(".0") for cell in cells.to_list()]
    starts = cells.cast(pl.String).str.head(READ_CHARACTERS).to_list()
    return [" ".join((start or "").split()) for start in starts]
