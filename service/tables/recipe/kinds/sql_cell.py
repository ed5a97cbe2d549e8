"""A column of a database's table, and the ways of reading it in SQL that several kinds share.

A model does not know the column's type there: a loader makes text of any column that holds "NA".
So the query asks for each cell's type, and reads text as a file's cell is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from service.sql.engine import Engine, Expr, Value
from service.sql.query import Query, Step
from service.tables.read.numbers import CURRENCY_SIGNS, MISSING
from service.tables.read.units import Unit

_DECORATIONS = {"−": "-", "(": "-"} | dict.fromkeys(f") \N{NO-BREAK SPACE}'{CURRENCY_SIGNS}", "")


@dataclass(frozen=True)
class SqlCell:
    query: Query
    column: str
    place: int  # among the model's columns
    na_values: Sequence[str]
    codes: Sequence[float]  # those of them that are numbers
    decimal: str | None

    UNREADABLE = 1e300  # past the largest value, so that its row is refused

    @property
    def sql(self) -> Engine:
        return self.query.engine

    @cached_property
    def raw(self) -> Expr:
        return self.query.cell(self.column)

    @property
    def trimmed(self) -> Expr:
        """As text, whatever its type."""
        return self.sql.trimmed(self.sql.as_text(self.raw))

    @property
    def lowered(self) -> Expr:
        return self.sql.call("LOWER", self.trimmed)

    @property
    def missing_words(self) -> list[str]:
        return [*MISSING, *(code.strip().lower() for code in self.na_values)]

    def let(self, step: Step, word: str, expression: Expr) -> Expr:
        return self.query.let(step, f"{word}{self.place}", expression, self.column)

    def let_text(self, text: Expr) -> Expr:
        return self.let(Step.TEXTS, "text", text)

    def let_number(self, number: Expr, word: str = "number") -> Expr:
        return self.let(Step.NUMBERS, word, number)

    def let_level(self, level: Expr) -> Expr:
        return self.let(Step.LEVELS, "level", level)

    def number(self, unit: Unit | None = None) -> Expr:
        """Null if it is missing."""
        sql = self.sql
        is_text = sql.is_text(self.raw)
        is_written = sql.all_of([is_text, sql.among(self.lowered, self.missing_words).not_()])
        text = self.let_text(sql.case([(is_written, self._undecorated(unit))]))
        mark = "," if unit and unit.groups_by_points else self.decimal or "."
        digits = self.let(Step.DIGITS, "digits", self._pointed(text, mark))
        whens = [
            (is_text.not_(), sql.as_float(self.raw)),
            (sql.is_not_null(digits), self._parsed(digits)),
        ]
        return self.without_codes(self.let_number(sql.case(whens)))

    def number_or_word(self, words: Mapping[str, float]) -> Expr:
        """Null if it is missing. A boolean is read as its word, or as SQLite's 1 or 0."""
        sql = self.sql
        text = self.let_text(self.lowered)
        is_missing = sql.any_of([sql.is_null(text), sql.among(text, self.missing_words)])
        whens: list[tuple[Value, Value]] = [(is_missing, None)]
        for number in dict.fromkeys(words.values()):
            whens.append((sql.among(text, (w for w in words if words[w] == number)), number))
        return self.without_codes(self.let_number(sql.case(whens, self._parsed(text))))

    def vector(self) -> Expr:
        """Null if it is missing."""
        is_missing_word = self.sql.among(self.lowered, self.missing_words)
        return self.let(Step.LISTS, "list", self.sql.as_list(self.raw, is_missing_word))

    def without_codes(self, number: Expr) -> Expr:
        """With null for NaN, and for those of `na_values` that are numbers."""
        sql = self.sql
        tests = [] if (is_nan := sql.is_nan(number)) is None else [is_nan]
        if self.codes:
            tests.append(sql.among(number, self.codes))
        return sql.case([(test, None) for test in tests], number)

    def _undecorated(self, unit: Unit | None) -> Expr:
        text = self.trimmed
        for affix in filter(None, (unit.prefix, unit.suffix) if unit else ()):
            text = self.sql.call("REPLACE", text, affix, "")
        return self.sql.call("REPLACE", self.sql.translated(text, _DECORATIONS), "%", "e-2")

    def _pointed(self, text: Expr, mark: str) -> Expr:
        """Without group marks, and with a decimal point. `mark` settles a cell such as 1,234."""
        sql = self.sql
        group = "," if mark == "." else "."
        whens = [
            (text.like("%,___.%"), sql.call("REPLACE", text, ",", "")),
            (text.like("%.___,%"), sql.call("REPLACE", text, ".", "")),
            (sql.call("LTRIM", text, "-+0").like(f"{group}%"), text),
            (text.like(f"%{group}___"), sql.call("REPLACE", text, group, "")),
        ]
        return sql.call("REPLACE", sql.case(whens, text), ",", ".")

    def _parsed(self, text: Expr) -> Expr:
        return self.sql.call("COALESCE", self.sql.parsed(text), self.UNREADABLE)
