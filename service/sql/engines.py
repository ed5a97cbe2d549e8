"""Where the databases differ."""

import re

from sqlglot import exp

from service.errors import Invalid
from service.phrases import quoted
from service.sql.engine import PADDING, Engine, Expr, RowEngine


class Postgres(RowEngine):
    dialect = "postgres"
    title = "PostgreSQL"
    advice = "SET jit = off first: compiling this can take longer than running it."
    refuses_underflow = True

    NAME_BYTES = 63  # the rest of a name is dropped
    # Few enough digits that no cast is out of range, which would be an error.
    NUMBER = "^[-+]?([0-9]{1,99}([.][0-9]{0,99})?|[.][0-9]{1,99})([eE][-+]?[01]?[0-9]{1,2})?$"

    def is_text(self, cell: Expr) -> Expr:
        regtype = exp.ObjectIdentifier(this="REGTYPE")
        types = (
            exp.Cast(this=self.value(name), to=regtype) for name in ("text", "varchar", "char")
        )
        return self.among(self.call("PG_TYPEOF", cell), types)

    def parsed(self, text: Expr) -> Expr:
        is_number = exp.RegexpLike(this=text, expression=self.value(self.NUMBER))
        return self.case([(is_number, self.as_float(text))])

    def padding(self) -> Expr:
        return exp.ByteString(this=PADDING)  # as e'...'

    def normalized(self, text: Expr) -> Expr:
        return self.call("NORMALIZE", text, exp.var("NFKC"))

    def column_key(self, name: str) -> str:
        return name.encode()[: self.NAME_BYTES].decode(errors="ignore")

    def lateral(self, select: exp.Select, alias: str) -> Expr:
        return exp.Lateral(this=select.subquery(alias, copy=False))


class SQLite(RowEngine):
    dialect = "sqlite"
    title = "SQLite"
    least_function = "MIN"

    def is_text(self, cell: Expr) -> Expr:
        return self.call("TYPEOF", cell).eq("text")

    def is_nan(self, number: Expr) -> None:
        return None

    def parsed(self, text: Expr) -> Expr:
        """A cast makes 0 of any word, but a comparison converts only text that is a number."""
        return self.case([(self.as_float(text).eq(text), self.as_float(text))])

    def padding(self) -> Expr:
        return self.call("CHAR", *map(ord, PADDING))

    def translated(self, text: Expr, replacements: dict[str, str]) -> Expr:
        for old, new in replacements.items():
            text = self.call("REPLACE", text, old, new)
        return text

    def as_list(self, cell: Expr, is_missing_word: Expr) -> Expr:
        """Empty unless it is JSON without text. One malformed cell would stop the whole query."""
        is_missing = self.any_of([self.is_null(cell), is_missing_word])
        is_readable = self.all_of([self.call("JSON_VALID", cell), cell.like('%"%').not_()])
        return self.case([(is_missing, None), (is_readable, cell)], "[]")

    def length(self, cell: Expr) -> Expr:
        return self.call("JSON_ARRAY_LENGTH", cell)

    def item(self, cell: Expr, place: int) -> Expr:
        return self.call("JSON_EXTRACT", cell, f"$[{place}]")

    def lateral(self, select: exp.Select, alias: str) -> Expr:
        """Only a table-valued function may refer to the tables before it."""
        each = self.call("JSON_EACH", self.call("JSON_ARRAY", select.subquery(copy=False)))
        return exp.Table(this=each, alias=exp.TableAlias(this=exp.to_identifier(alias)))


class DuckDB(Engine):
    dialect = "duckdb"
    title = "DuckDB"

    def number(self, value: float) -> Expr:
        """Without an exponent it would be a decimal, which may round to another float."""
        text = repr(value)
        return exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)

    def is_text(self, cell: Expr) -> Expr:
        return self.call("TYPEOF", cell).eq("VARCHAR")

    def squared_step(self, operand: Expr, constant: float) -> Expr:
        """(x - c) * (x + -c): the planner takes quadratic time over products of equal factors."""
        step = exp.Sub(this=operand, expression=self.value(constant))
        return self.times(step, exp.Add(this=operand, expression=self.value(-constant)))

    def padding(self) -> Expr:
        return exp.ByteString(this=PADDING)  # as e'...'


class Warehouse(Engine):
    """It takes a query of limited length."""

    most_characters = 10**6

    def squared_step(self, operand: Expr, constant: float) -> Expr:
        return self.call("POWER", self.minus(operand, constant), 2)


class BigQuery(Warehouse):
    dialect = "bigquery"
    title = "BigQuery"

    UNSUPPORTED = re.compile(r'[!"$()*,./;?@\[\\\]^`{}~]')  # in a column's name

    def is_text(self, cell: Expr) -> Expr:
        return self.call("TYPEOF", cell).eq("STRING")

    def is_nan(self, number: Expr) -> Expr:
        return self.call("IS_NAN", number)

    def normalized(self, text: Expr) -> Expr:
        return self.call("NORMALIZE", text, exp.var("NFKC"))

    def as_list(self, cell: Expr, is_missing_word: Expr) -> Expr:
        """A table keeps a null array as an empty one."""
        return self.case([(self.length(cell) > 0, cell)])

    def column_name(self, name: str) -> str:
        """As a load job with the character map V2 renames it."""
        return self.UNSUPPORTED.sub("_", name)

    def table(self, name: str) -> exp.Table:
        if "`" in name:
            raise Invalid(f"`table` is {quoted(name)}. Write it without backticks.")
        return super().table(name)


class Snowflake(Warehouse):
    dialect = "snowflake"
    title = "Snowflake"

    def number(self, value: float) -> Expr:
        """A literal is a decimal of at most 38 digits."""
        return self.as_float(repr(value)) if "e" in repr(value) else super().number(value)

    def is_text(self, cell: Expr) -> Expr:
        return self.call("IS_VARCHAR", self.call("TO_VARIANT", cell))

    def as_list(self, cell: Expr, is_missing_word: Expr) -> Expr:
        """A VECTOR has no length or items until it is cast."""
        return exp.Cast(this=cell, to=exp.DataType(this=exp.DType.ARRAY))

    def column_key(self, name: str) -> str:
        return name


ENGINES = {each.dialect: each() for each in (Postgres, SQLite, DuckDB, BigQuery, Snowflake)}
