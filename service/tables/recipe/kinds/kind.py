"""What every kind of column must say about itself."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from service.core.types import Floats
from service.errors import Notice
from service.phrases import quoted
from service.tables.allowance import Allowance
from service.tables.table import Table

if TYPE_CHECKING:
    from service.sql.engine import Expr
    from service.tables.recipe.kinds.sql_cell import SqlCell


class Column(NamedTuple):
    """One column of a table, with what it takes to read it."""

    table: Table
    position: int
    na_values: Sequence[str]
    allowance: Allowance

    @property
    def cells(self) -> pl.Series:
        return self.table.column(self.position)

    @property
    def quoted_name(self) -> str:
        return quoted(self.table.names[self.position])


@dataclass(frozen=True)
class Kind(ABC):
    """How a column becomes features. Its fields are what it learnt in the fit."""

    name: ClassVar[str]  # in a stored model
    is_measured: ClassVar[bool] = False  # whether it holds quantities, as opposed to answers
    is_amount: ClassVar[bool] = False  # whether it is one quantity, which may go on a log scale
    is_one_hot: ClassVar[bool] = False  # whether its features mark its levels
    keeps_numbers: ClassVar[bool] = False  # whether a matrix's column is its feature already
    takes_any_word: ClassVar[bool] = False  # whether even "total" in it is data

    @classmethod
    @abstractmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self | None:
        """None if the column is not of this kind."""

    @classmethod
    def volunteers(cls, column: Column) -> bool:
        """Whether such a column is a feature unasked, with no need to judge its name or values."""
        return False

    @abstractmethod
    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        """(n, width), with NaN for missing. A row's features depend on its own cell alone."""

    @abstractmethod
    def sql(self, cell: "SqlCell") -> list["Expr"]:
        """What `encode` gives for one row, in SQL: a float for each feature, null for missing."""

    def features(self, name: str) -> list[str]:
        """Their names, given the column's."""
        return [name]

    @property
    def width(self) -> int:
        return 1

    @property
    def signature(self) -> Hashable:
        """What two models must share for their clusters to be compared on this column."""
        return None

    def dtype(self, column: Column) -> np.dtype[Any]:
        """Of the matrix, if this is its only column."""
        return np.dtype(np.float64)

    def to_plain(self) -> dict[str, Any]:
        plain: dict[str, Any] = {"kind": self.name}
        for field in fields(self):
            value = getattr(self, field.name)
            plain[field.name] = list(value) if isinstance(value, tuple) else value
        return plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        values = (plain[field.name] for field in fields(cls))
        return cls(*(tuple(value) if isinstance(value, list) else value for value in values))
