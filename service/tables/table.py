"""What every format is read into."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from service.core.types import Floats
from service.errors import Fault, Invalid, Notice
from service.phrases import fold, listed, quoted
from service.schemas.answers import Reason

MOST_FAULTS = 20  # bad cells that one error lists
LONG_ROWS = 2**17  # from here on, a column of numbers is worth freeing as soon as it can be

Pieces = Iterable[list[pl.Series]]  # columns, a run of rows at a time


def unique_names(cells: Iterable[str]) -> list[str]:
    """Empty and repeated names are filled in as pandas does."""
    names = list(map(str.strip, cells))
    if all(names) and len(set(names)) == len(names):
        return names
    seen = Counter[str]()
    for position, given in enumerate(names):
        stem = given or f"Unnamed: {position}"
        name = stem
        while seen[name]:
            seen[stem] += 1
            name = f"{stem}_{seen[stem]}"
        seen[name] += 1
        names[position] = name
    return names


def default_names(width: int) -> list[str]:
    return [f"x{position}" for position in range(width)]


def numbered(row: int, column: str) -> str:
    return f"row {row + 1}, column {quoted(column)}"


class NameIndex:
    """Finds the names that a user gives among those of columns or features."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._exact = {name: position for position, name in enumerate(names)}

    @cached_property
    def _folded(self) -> dict[str, int]:
        folded = [fold(name) for name in self._names]
        counts = Counter(folded)
        loose = {name: position for position, name in enumerate(folded) if counts[name] == 1}
        return loose | self._exact

    def find(self, name: str) -> int | None:
        """That name's position, or else that of the only one differing just in case or padding."""
        return self._exact[name] if name in self._exact else self._folded.get(fold(name))


class Dialect(NamedTuple):
    """How a file writes its cells."""

    separator: str | None = None  # None unless the file is delimited text
    decimal: str | None = None  # the mark of a column such as 1.234, which reads either way
    is_decimal_fixed: bool = False  # whether that mark holds for every column, whatever it shows
    has_bom: bool = False
    is_decimal_given: bool = False  # by the option, and not by the file's separator


class LazyColumns(Sequence[pl.Series]):
    """Columns that can give their plain numbers without the cost of making a series."""

    n: int  # rows

    @abstractmethod
    def numbers(self, positions: Sequence[int]) -> Floats | None:
        """As `Table.numbers`."""

    @abstractmethod
    def others(self) -> list[pl.Series]:
        """The columns that hold anything but plain numbers."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows as a matrix of floats, with NaN for missing, or as columns of any type."""

    cells: Floats | Sequence[pl.Series]
    header: list[str] | None
    # A cell's place in the words of its format, given its row and its column's name.
    place: Callable[[int, str], str] = numbered
    dialect: Dialect = field(default=Dialect())
    notices: tuple[Notice, ...] = ()
    # Text columns into which true numbers were written, so that their decimal mark is a point.
    point_columns: frozenset[int] = frozenset()
    # By name: the first record that lacks the key.
    absent: Mapping[str, int] = field(default_factory=dict)
    # By position: columns that the file itself shows to be no measurements, as pandas' index.
    set_aside: Mapping[int, Reason] = field(default_factory=dict)
    # By position: the types of columns that could not be read. Their cells are null here.
    unreadable: Mapping[int, str] = field(default_factory=dict)
    is_sheet: bool = False  # a CSV file or a workbook, as opposed to a program's typed rows
    original: Callable[[Sequence[int]], Pieces] | None = None  # `as_sent`, of a sheet
    lies_in_body: bool = False  # its cells may be the very bytes that were sent
    has_more: bool = False  # these are only some of the file's rows

    @property
    def n(self) -> int:
        if isinstance(self.cells, np.ndarray):
            return len(self.cells)
        return self.cells.n if isinstance(self.cells, LazyColumns) else len(self.cells[0])

    @property
    def width(self) -> int:
        return self.cells.shape[1] if isinstance(self.cells, np.ndarray) else len(self.cells)

    @property
    def matrix(self) -> Floats | None:
        return self.cells if isinstance(self.cells, np.ndarray) else None

    @property
    def is_bare_matrix(self) -> bool:
        return self.header is None and self.matrix is not None

    @cached_property
    def names(self) -> list[str]:
        return self.header or default_names(self.width)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.names)

    def find(self, name: str) -> int | None:
        return self._index.find(name)

    def require(self, name: str, option: str) -> int:
        position = self.find(name)
        if position is None:
            raise Invalid(
                f"`{option}` names {quoted(name)}, but the columns are {listed(self.names)}."
            )
        return position

    def column(self, position: int) -> pl.Series:
        if position in self.unreadable:
            raise Invalid(
                f"The column {quoted(self.names[position])} has the type "
                f"{quoted(self.unreadable[position])}, which is not read. Cast it to numbers or "
                "text, or leave it out."
            )
        return self._column(position)

    def numbers(self, positions: Sequence[int]) -> Floats | None:
        """(n, positions) with NaN for missing, if that is to be had sooner than the columns are."""
        return self.cells.numbers(positions) if isinstance(self.cells, LazyColumns) else None

    def text_columns(self) -> list[pl.Series]:
        assert not isinstance(self.cells, np.ndarray)
        columns = self.cells.others() if isinstance(self.cells, LazyColumns) else self.cells
        return [column for column in columns if isinstance(column.dtype, pl.String)]

    def _column(self, position: int) -> pl.Series:
        if isinstance(self.cells, np.ndarray):
            return pl.Series(self.cells[:, position], nan_to_null=True)
        return self.cells[position]

    def as_sent(self, positions: Sequence[int]) -> Pieces:
        """Columns as the sender spelt them. Any rows past `n` are the footer."""
        if self.original:
            return self.original(positions)
        return [[self._column(position) for position in positions]]

    def fault(self, position: int, rows: Sequence[int], problem: str, advice: str) -> Invalid:
        """An error about some of a column's cells. `problem` has a `{}` for the cell."""
        column = self.column(position)
        faults = []
        for row in map(int, rows[:MOST_FAULTS]):
            shown = "null" if column[row] is None else quoted(column[row])
            faults.append(Fault(self.place(row, self.names[position]), problem.format(shown)))
        return Invalid(f"At {faults[0].place}: {faults[0].message}. {advice}", faults)
