"""The words that queries are made of, as sqlglot's expressions. No SQL is ever pasted as text."""

import csv
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import ClassVar, TypeVar

from sqlglot import Dialect, exp

from service.errors import Invalid
from service.phrases import quoted

Expr = exp.Expr
Value = Expr | str | int | float | None  # a plain one stands for its literal
When = tuple[Value, Value]
T = TypeVar("T")

MOST_ARGUMENTS = 100  # SQLite takes 127, and PostgreSQL 100
MOST_IN_A_ROW = 50  # operands. A chain of them is as deep as it is long, and depth is limited
MOST_TABLE_PARTS = 3  # database, schema and table
LINE_WIDTH = 130  # a longer list takes a line for each item
PADDING = " \t\r\n\N{NO-BREAK SPACE}"
SMALLER = "Fit fewer clusters or features, or send the rows to predict."


class Engine(ABC):
    """One database's SQL. A subclass holds what sqlglot does not translate, and the limits."""

    dialect: ClassVar[str]  # sqlglot's name, and the API's
    title: ClassVar[str]
    advice: ClassVar[str] = ""  # for the comment above a query
    most_characters: ClassVar[int | None] = None  # of a query
    refuses_underflow: ClassVar[bool] = False  # a product that rounds to 0 is an error
    divides_by_type: ClassVar[bool] = False
    least_function: ClassVar[str] = "LEAST"  # sqlglot's own takes k x k text to treat nulls alike

    # Literals and operators.

    def value(self, value: Value) -> Expr:
        if isinstance(value, float):
            return self.number(float(value))
        if isinstance(value, str):
            return exp.Literal.string(self._without_nul(value))
        return value if isinstance(value, Expr) else exp.convert(value)

    def number(self, value: float) -> Expr:
        return exp.Literal(this=repr(value), is_string=False)

    def call(self, function: str, *arguments: Value) -> Expr:
        return exp.Anonymous(this=function, expressions=list(map(self.value, arguments)))

    def case(self, whens: Iterable[When], default: Value = None, of: Expr | None = None) -> Expr:
        """The result of the first condition that holds or, with `of`, of the first equal value."""
        ifs = [exp.If(this=self.value(when), true=self.value(then)) for when, then in whens]
        if not ifs:
            return self.value(default)
        return exp.Case(this=of, ifs=ifs, default=None if default is None else self.value(default))

    def among(self, operand: Expr, values: Iterable[Value]) -> Expr:
        return exp.In(this=operand, expressions=list(map(self.value, values)))

    def is_null(self, operand: Expr) -> Expr:
        return exp.Is(this=operand, expression=exp.Null())

    def is_not_null(self, operand: Expr) -> Expr:
        return exp.Is(this=operand, expression=exp.Null(), negate=True)

    def all_of(self, conditions: Sequence[Expr]) -> Expr:
        return self._chained(exp.And, conditions)

    def any_of(self, conditions: Sequence[Expr]) -> Expr:
        return self._chained(exp.Or, conditions)

    def _chained(self, operator: type[exp.Binary], operands: Sequence[Expr]) -> Expr:
        if len(operands) > MOST_IN_A_ROW:
            runs = _runs(operands, MOST_IN_A_ROW)
            return self._chained(operator, [_closed(self._chained(operator, run)) for run in runs])
        return reduce(lambda left, right: operator(this=left, expression=right), operands)

    # Arithmetic. Unlike sqlglot's operators, these copy nothing, which matters for k x d terms.

    def sum(self, terms: Sequence[Expr]) -> Expr:
        """Added from left to right, as long as they are few."""
        first, *rest = terms
        closed = (_closed(term) if isinstance(term, exp.Add | exp.Sub) else term for term in rest)
        return self._chained(exp.Add, [first, *closed])

    def minus(self, operand: Expr, constant: float) -> Expr:
        if not constant:
            return operand
        operator = exp.Sub if constant > 0 else exp.Add
        return operator(this=operand, expression=self.value(abs(constant)))

    def times(self, left: Expr, right: Value) -> Expr:
        return exp.Mul(this=_closed(left), expression=_closed(self.value(right)))

    def over(self, left: Expr, right: Value) -> Expr:
        """`left` is a float already, so sqlglot is told to add no cast."""
        divisor = _closed(self.value(right))
        return exp.Div(this=_closed(left), expression=divisor, typed=self.divides_by_type)

    def squared_step(self, operand: Expr, constant: float) -> Expr:
        """(operand - constant) squared. A product is much faster than POWER."""
        step = self.minus(operand, constant)
        return self.times(step, step)

    def least(self, operands: Sequence[Expr]) -> Expr:
        if len(operands) == 1:
            return operands[0]
        if len(operands) > MOST_ARGUMENTS:
            return self.least([self.least(run) for run in _runs(operands, MOST_ARGUMENTS)])
        return self.call(self.least_function, *operands)

    # Types. A model does not know which one a column has, so each of these must suit any.

    def as_float(self, operand: Value) -> Expr:
        return exp.Cast(this=self.value(operand), to=exp.DataType(this=exp.DType.DOUBLE))

    def as_text(self, operand: Expr) -> Expr:
        return exp.Cast(this=operand, to=exp.DataType(this=exp.DType.TEXT))

    def as_digit(self, condition: Expr) -> Expr:
        """1.0, 0.0 or null."""
        return self.as_float(exp.Cast(this=condition, to=exp.DataType(this=exp.DType.INT)))

    @abstractmethod
    def is_text(self, cell: Expr) -> Expr: ...

    def is_nan(self, number: Expr) -> Expr | None:
        """None if the database has no NaN."""
        return number.eq(self.as_float("NaN"))

    # Text.

    def parsed(self, text: Expr) -> Expr:
        """A float, or null for text that is no plain number."""
        return exp.TryCast(this=text, to=exp.DataType(this=exp.DType.DOUBLE), requires_string=True)

    def trimmed(self, text: Expr) -> Expr:
        return exp.Trim(this=text, expression=self.padding())

    def padding(self) -> Expr:
        """With escapes, since an editor may change a line break."""
        return self.value(PADDING)

    def translated(self, text: Expr, replacements: dict[str, str]) -> Expr:
        """Each key is a character, and its value another or none."""
        olds = sorted(replacements, key=lambda old: not replacements[old])
        return self.call("TRANSLATE", text, "".join(olds), "".join(replacements.values()))

    def normalized(self, text: Expr) -> Expr:
        """In Unicode's form NFKC, if the database has it."""
        return text

    # Lists.

    def as_list(self, cell: Expr, is_missing_word: Expr) -> Expr:
        """Null if it is missing. The condition is for a database that keeps lists as text."""
        return cell

    def length(self, cell: Expr) -> Expr:
        return exp.ArraySize(this=cell)

    def item(self, cell: Expr, place: int) -> Expr:
        return exp.Bracket(this=cell, expressions=[self.value(place)], offset=0, safe=True)

    # Names. Each is quoted, and so is taken as it is written.

    def identifier(self, name: str) -> exp.Identifier:
        return exp.Identifier(this=self._without_nul(name), quoted=True)

    def column_name(self, name: str) -> str:
        """What a file's column is called once it is loaded."""
        return name

    def column_key(self, name: str) -> str | bytes:
        """The same for names that the database cannot tell apart."""
        return name.encode().lower()  # of ASCII letters only

    def table(self, name: str) -> exp.Table:
        """From `schema.table`. A part that holds a dot stands in double quotes."""
        try:
            parts = next(csv.reader([name], delimiter=".", strict=True))
        except csv.Error:
            parts = []
        if not (0 < len(parts) <= MOST_TABLE_PARTS and all(parts) and name.isprintable()):
            raise Invalid(
                f"`table` is {quoted(name)}, but must be a name such as `customers` or "
                '`shop.customers`. Put a part that holds a dot in double quotes: `shop."v1.2"`.'
            )
        identifiers = map(self.identifier, reversed(parts))
        return exp.Table(**dict(zip(("this", "db", "catalog"), identifiers, strict=False)))

    def _without_nul(self, text: str) -> str:
        if "\0" in text:
            shown = quoted(text.replace("\0", "\\0"))
            raise Invalid(f"{shown} holds a NUL character, which SQL cannot. Remove it.")
        return text

    # Statements.

    def written(self, select: exp.Select, comment: str) -> str:
        generator = Dialect.get_or_raise(self.dialect).generator(
            pretty=True, max_text_width=LINE_WIDTH
        )
        heading = generator.maybe_comment("", comments=[comment]).strip()
        text = f"{heading}\n{generator.generate(select, copy=False)}\n"
        if self.most_characters and len(text) > self.most_characters:
            raise Invalid(
                f"The query would have {len(text):,} characters, and {self.title} takes "
                f"{self.most_characters:,}. {SMALLER}"
            )
        return text


class RowEngine(Engine):
    """It works a row at a time, and divides integers as integers."""

    divides_by_type = True

    @abstractmethod
    def lateral(self, select: exp.Select, alias: str) -> Expr:
        """A table that holds, for each row to its left, this query's one `value`."""


def _closed(operand: Expr) -> Expr:
    """As a tuple of one, since sqlglot would give a `Paren` three lines."""
    return exp.Tuple(expressions=[operand]) if isinstance(operand, exp.Binary) else operand


def _runs(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
