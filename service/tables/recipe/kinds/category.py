"""A categorical column: one-hot, with a feature for each of its levels.

A level is text as it was sent, so long codes stay apart, and so do versions 1.1 and 1.10. A number
that is spelt as no level is matches the level of its value: 0.50 in a CSV file is JSON's 0.5.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from service.core.types import Floats, Ints
from service.errors import Fault, Invalid, Notice
from service.phrases import counted, listed, quoted
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.recipe.kinds.kind import Column, Kind
from service.tables.recipe.kinds.spellings import (
    NOT_AVAILABLE,
    by_value,
    first_spellings,
    lowered_spellings,
    missing_spellings,
    shortest_number,
    spellings_of,
)
from service.tables.table import Table

if TYPE_CHECKING:
    from service.sql.engine import Expr, When
    from service.tables.recipe.kinds.sql_cell import SqlCell

UNSEEN = -1
MISSING = -2
TRUTHS = (("true", "yes", "t", "y", "1"), ("false", "no", "f", "n", "0"))
_SHOWN = 8  # unseen values in a warning
_CODE = re.compile(r"-?\d+|0\d.*")  # whole, or with a zero in front: its digits matter


@dataclass(frozen=True)
class Category(Kind):
    levels: tuple[str, ...]

    name = "category"
    is_one_hot = True
    takes_any_word = True

    def faults(self) -> Iterator[Fault]:
        if not 0 < len(self.levels) == len(set(self.levels)):
            yield Fault("levels", "there must be at least one, and each only once")

    @classmethod
    def learn(cls, column: Column, is_categorical: bool) -> Self | None:
        if not is_categorical:
            return None
        most = column.allowance.limits.max_categories
        spellings = first_spellings(column, most)
        if not 0 < len(spellings) <= most:
            count = f"{len(spellings):,} or more" if len(spellings) else "no"
            raise Invalid(
                f"The categorical column {column.quoted_name} has {count} values, but needs from "
                f"1 to {most} (PARTITA_MAX_CATEGORIES). Group its rare values, or leave it out."
            )
        return cls.of(spellings)

    @classmethod
    def of(cls, spellings: list[str]) -> Self:
        """A fraction is named by its value, as in every other format, unless two would merge."""
        named = {text: text if _CODE.fullmatch(text) else by_value(text) for text in spellings}
        counts = Counter(named.values())
        levels = [name if counts[name] == 1 else text for text, name in named.items()]
        return cls(tuple(sorted(levels, key=str.lower)))

    def features(self, name: str) -> list[str]:
        return [f"{name}={level}" for level in self.levels]

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, column: Column, notices: list[Notice]) -> Floats:
        # A row for each level, and then those that MISSING and UNSEEN index.
        patterns = np.eye(self.width + 2, self.width, dtype=np.float32)
        patterns[MISSING] = np.nan
        return patterns.take(self.codes(column, notices), axis=0)

    def sql(self, cell: "SqlCell") -> list["Expr"]:
        level = cell.let_level(self._sql_place(cell))
        return [cell.sql.as_digit(level.eq(place)) for place in range(self.width)]

    def _sql_place(self, cell: "SqlCell") -> "Expr":
        """As `_place`, with null for missing."""
        sql = cell.sql
        text = cell.let_text(sql.call("LOWER", sql.normalized(cell.trimmed)))
        missing = sorted(missing_spellings(cell.na_values))
        whens: list[When] = [(sql.any_of([sql.is_null(text), sql.among(text, missing)]), None)]
        if NOT_AVAILABLE in self.levels:
            whens.insert(0, (cell.trimmed.eq(NOT_AVAILABLE), self.levels.index(NOT_AVAILABLE)))
        for place, level in enumerate(self.levels):
            whens.append((sql.among(text, lowered_spellings(level)), place))

        by_number: dict[float, int | None] = dict.fromkeys(cell.codes)
        for place, level in enumerate(self.levels):
            if (value := shortest_number(level)) is not None:
                by_number[value] = place
        if by_number:
            is_code = sql.all_of([text.like("0_%"), text.like("0.%").not_()])
            number = cell.let_number(sql.case([(is_code.not_(), sql.parsed(text))]))
            whens += [(number.eq(sql.value(value)), place) for value, place in by_number.items()]

        # A loader may have made booleans of yes and no, and SQLite keeps those as 1 and 0.
        for words in TRUTHS:
            if places := [self._places[word] for word in words if word in self._places]:
                is_boolean = sql.all_of([sql.is_text(cell.raw).not_(), sql.among(text, words)])
                whens.append((is_boolean, places[0]))
        return sql.case(whens, UNSEEN)

    def codes(self, column: Column, notices: list[Notice]) -> Ints:
        """Each cell's place among the levels, or UNSEEN or MISSING."""
        parts = []
        unseen: dict[str, None] = {}
        for texts, places in spellings_of(column, keeps_na=NOT_AVAILABLE in self.levels):
            found = [MISSING if text is None else self._place(text) for text in texts]
            parts.append(np.array(found, np.int32).take(places))
            for text, place in zip(texts, found, strict=True):
                if text and place == UNSEEN and len(unseen) < _SHOWN:
                    unseen[text] = None
        codes = np.concatenate(parts)
        if unseen:
            rows = counted(int(np.count_nonzero(codes == UNSEEN)), "row")
            message = (
                f"{rows} had a value of {column.quoted_name} that the model has not seen, such as "
                f"{listed(list(unseen))}."
            )
            notices.append(Notice("unseen_category", message))
        return codes

    @cached_property
    def _places(self) -> dict[str, int]:
        return {level.lower(): place for place, level in enumerate(self.levels)}

    def _place(self, text: str) -> int:
        place = self._places.get(text.lower())
        return self._places.get(by_value(text), UNSEEN) if place is None else place


def read_classes(table: Table, name: str, allowance: Allowance) -> Ints:
    """A column of known classes, as a number from 1 for each row. 0 is no class."""
    column = Column(table, table.require(name, "label_column"), (), allowance)
    parts = []
    for texts, places in spellings_of(column):
        distinct = pl.Series(texts, dtype=pl.String).str.to_lowercase()
        allowance.keep(int(distinct.estimated_size()) + 3 * TEXT_CELL_BYTES * len(places))
        parts.append(distinct.gather(places))
    classes = pl.concat(parts)
    if not classes.count():
        raise Invalid(f"The `label_column` {quoted(name)} is empty.")
    return classes.rank("dense").fill_null(0).to_numpy()
