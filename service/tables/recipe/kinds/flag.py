"""A column of true and false, of yes and no, or of ticks and blanks: one feature, 1 or 0."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from service.core.types import Floats
from service.errors import Notice
from service.tables.read.numbers import is_missing, present_cells, spread_sample
from service.tables.recipe.kinds.kind import Column, Kind
from service.tables.recipe.kinds.number import as_numbers, without_codes
from service.tables.recipe.kinds.spellings import distinct_texts
from service.tables.table import MOST_FAULTS

if TYPE_CHECKING:
    from service.sql.engine import Expr
    from service.tables.recipe.kinds.sql_cell import SqlCell

SAMPLE_ROWS = 100
MOST_SPELLINGS = 100  # of true, false and missing, in letter case and padding
LEAST_ONES = 3  # fewer among blanks may be all that is known of a measurement
_DIGITS = {"true": "1", "yes": "1", "y": "1", "false": "0", "no": "0", "n": "0"}
_TICKS = {"true", "yes", "y", "1", "x", "✓", "✔"}


@dataclass(frozen=True)
class Flag(Kind):
    blank_is_false: bool  # in a column of ticks, which has no word for false

    name = "flag"

    @classmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self | None:
        if column.table.matrix is not None:
            return None
        cells = column.cells
        if cells.dtype != pl.String:
            is_ticks = _are_ones_among_blanks(cells)
            return cls(is_ticks) if is_ticks or cells.dtype == pl.Boolean else None
        firsts = present_cells(spread_sample(cells, SAMPLE_ROWS), column.na_values)
        if next(firsts, "x").lower() not in _TICKS.union(_DIGITS):  # most text stops here
            return None
        spellings = column.allowance.map(pl.Series.unique, cells).unique()
        if len(spellings) > MOST_SPELLINGS:
            return None
        present = [word.lower() for word in present_cells(spellings, column.na_values)]
        words = set(present)
        if len(words) == 1 and words <= _TICKS and len(present) < len(spellings):
            return cls(blank_is_false=True)
        is_telling = len("".join(words)) > 1  # one letter alone could be anything
        return cls(blank_is_false=False) if is_telling and words <= _DIGITS.keys() else None

    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        """A number stands for itself, whether or not other rows have words."""
        is_words = column.cells.dtype in (pl.Boolean, pl.String)
        values = _from_words(column, self._digits) if is_words else as_numbers(column)
        values = without_codes(values, column.na_values, column.allowance)
        return (np.where(np.isnan(values), 0, values) if self.blank_is_false else values)[:, None]

    def sql(self, cell: "SqlCell") -> list["Expr"]:
        value = cell.number_or_word({word: float(digit) for word, digit in self._digits.items()})
        return [cell.sql.call("COALESCE", value, 0.0) if self.blank_is_false else value]

    @property
    def _digits(self) -> dict[str, str]:
        return _DIGITS | dict.fromkeys(sorted(_TICKS), "1") if self.blank_is_false else _DIGITS


def _are_ones_among_blanks(cells: pl.Series) -> bool:
    if not (cells.has_nulls() and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean)):
        return False
    if cells.head(SAMPLE_ROWS).min() not in (None, 1):  # most columns stop here
        return False
    return cells.count() >= LEAST_ONES and cells.min() == cells.max() == 1


def _from_words(column: Column, digits: dict[str, str]) -> Floats:
    parts: list[Floats] = []
    for cells in column.allowance.slices(column.cells):
        distinct, places = distinct_texts(cells.cast(pl.String))
        numbers = [_number(cell or "", digits, column) for cell in distinct]
        if None in numbers:
            is_bad = np.array([number is None for number in numbers])[places]
            rows = sum(map(len, parts)) + np.flatnonzero(is_bad)[:MOST_FAULTS]
            problem = "{} is not true or false"
            raise column.table.fault(column.position, rows.tolist(), problem, "Correct it.")
        parts.append(np.array(numbers, np.float64)[places])
    return np.concatenate(parts)


def _number(cell: str, digits: dict[str, str], column: Column) -> float | None:
    """NaN for a missing cell, and None for one that is neither a flag nor a number."""
    word = cell.strip().lower()
    if is_missing(word) or word in (code.strip().lower() for code in column.na_values):
        return np.nan
    try:
        return float(digits.get(word, word))
    except ValueError:
        return None
