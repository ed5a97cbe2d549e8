"""A query that adds columns to a table, working towards them in named steps.

Each step is a CTE. Its results are computed once and then used by name, so the text grows with the
work, and not with the number of times that a result is needed.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import NamedTuple

from sqlglot import exp

from service.errors import Invalid
from service.phrases import fold, quoted
from service.sql.engine import SMALLER, Engine, Expr, RowEngine

MOST_RESULTS = 1600  # of a step. PostgreSQL selects at most 1,664, and SQLite 2,000
HINT_CHARACTERS = 16  # of a column's name, in the names of what is made from it
SOURCE = "source"  # the table's alias
FOUND = "found"  # that of one row's result

Outputs = Callable[[Expr], Mapping[str, Expr]]  # the columns to add, given the query's result


class Step(Enum):
    """In order, each with its comment. A step may use the results of any before it.

    No comment has an apostrophe: DuckDB would lose track of literals, and change spaces in them.
    """

    LISTS = "Vectors, with NULL for missing."
    TEXTS = "Cells that are text, tidied."
    DIGITS = "Numbers that are text, without group marks and with a decimal point."
    NUMBERS = "Cells as numbers. 1e+300 stands for one that cannot be read."
    LEVELS = "The place of each category in its list, or -1 for one that the model has not seen."
    VALUES = "In the units of the table, with NULL for missing."
    FEATURES = "Filled and scaled, with NULL for a value that predict refuses."
    LENGTH = "The length of the row."
    ANGLES = "In radians, with NULL for degrees that are out of range."
    POINT = "The row as a unit vector."
    DISTANCES = "How far the row is from each cluster, by label."
    NEAREST = "The least of those. The first cluster that has it wins."
    SPLITS = "The side that the row takes at each split of the tree."
    LABEL = "-1 for a row that belongs nowhere, and NULL for one that predict refuses."


class Stage(NamedTuple):
    """A step, ready to be written."""

    name: str
    comment: str
    kept: list[str]  # earlier results that a later step needs
    spent: list[str]  # and those that none does
    results: list[Expr]

    def cte(self, select: exp.Select) -> exp.CTE:
        select.add_comments([self.comment])
        return exp.CTE(this=select, alias=exp.TableAlias(this=exp.to_identifier(self.name)))


class Query:
    def __init__(
        self, engine: Engine, table: str, known_columns: Iterable[str], check: Callable[[], None]
    ) -> None:
        """`check` raises once nobody waits for the query."""
        self.engine = engine
        self._check = check
        self._table = engine.table(table)
        self._steps: dict[Step, dict[str, Expr]] = {step: {} for step in Step}
        self._cells: dict[str | bytes, str] = {}

        # Our names begin with more underscores than any of the table's.
        names = map(fold, [self._table.name, *known_columns])
        longest = max(len(name) - len(name.lstrip("_")) for name in names)
        self._prefix = "_" * max(longest + 1, 2)

    def cell(self, column: str) -> Expr:
        """A column of the table, by the name that it had in the fit."""
        name = self.engine.column_name(column)
        first = self._cells.setdefault(self.engine.column_key(name), column)
        if first != column:
            raise Invalid(
                f"{self.engine.title} cannot tell the columns {quoted(first)} and {quoted(column)} "
                "apart. Rename one, and fit again."
            )
        return exp.Column(this=self.engine.identifier(name), table=exp.to_identifier(SOURCE))

    def let(self, step: Step, name: str, expression: Expr, hint: str = "") -> Expr:
        """Names a result for later steps. `name` is ours and unique, and `hint` may be any text."""
        self._check()
        words = re.findall("[a-z0-9]+", hint.lower())
        alias = self._prefix + "_".join([name, *words])[: len(name) + 1 + HINT_CHARACTERS]
        self._steps[step][alias] = expression
        return exp.column(alias)

    def written(self, result: Expr, outputs: Outputs, comment: str) -> str:
        """The table's rows, with the outputs added."""
        label = self.let(Step.LABEL, "label", result)
        layout = self._by_row if isinstance(self.engine, RowEngine) else self._by_column
        return self.engine.written(layout(label, outputs), comment)

    def _by_column(self, label: Expr, outputs: Outputs) -> exp.Select:
        """Each step passes the table's columns on, and drops those of ours that are spent."""
        ctes = []
        source = self._table
        for stage in self._stages():
            select = exp.Select(expressions=[_all_but(stage.spent), *stage.results])
            ctes.append(stage.cte(select.from_(_as_source(source), copy=False)))
            source = exp.table_(stage.name)
        columns = [_all_but([label.name]), *self._added(outputs(label))]
        select = exp.Select(expressions=columns, with_=exp.With(expressions=ctes))
        return select.from_(_as_source(source), copy=False)

    def _by_row(self, label: Expr, outputs: Outputs) -> exp.Select:
        """The steps run once for each row, beside the table, as `*` cannot leave columns out."""
        assert isinstance(self.engine, RowEngine)
        ctes = []
        source = None
        for stage in self._stages():
            select = exp.Select(expressions=[*map(exp.column, stage.kept), *stage.results])
            if source:
                select.from_(source, copy=False)
            # Without an offset, the planner would put each result's formula wherever it is used.
            ctes.append(stage.cte(select.offset(0, copy=False)))
            source = stage.name
        row = exp.Select(expressions=[label.as_("value")], with_=exp.With(expressions=ctes))
        lateral = self.engine.lateral(row.from_(str(source), copy=False), FOUND)
        added = self._added(outputs(exp.column("value", FOUND)))
        select = exp.Select(expressions=[exp.column(exp.Star(), SOURCE), *added])
        select.from_(_as_source(self._table), copy=False)
        return select.join(lateral, join_type="cross", copy=False)

    def _added(self, outputs: Mapping[str, Expr]) -> list[Expr]:
        names = (self.engine.identifier(self.engine.column_name(name)) for name in outputs)
        named = zip(names, outputs.values(), strict=True)
        return [exp.Alias(this=output, alias=name) for name, output in named]

    def _stages(self) -> Iterator[Stage]:
        steps = [(step, results) for step, results in self._steps.items() if results]
        last_uses = {
            column.name: place
            for place, (_, results) in enumerate(steps)
            for result in results.values()
            for column in result.find_all(exp.Column)
            if not column.table
        }
        held: list[str] = []
        for place, (step, results) in enumerate(steps):
            kept = [name for name in held if last_uses.get(name, 0) > place]
            spent = [name for name in held if last_uses.get(name, 0) <= place]
            held = [*kept, *results]
            if len(held) > MOST_RESULTS:
                raise Invalid(
                    f"The query would need {len(held):,} columns at once, and may have "
                    f"{MOST_RESULTS:,}. {SMALLER}"
                )
            named: list[Expr] = [exp.alias_(results[name], name, copy=False) for name in results]
            yield Stage(self._prefix + step.name.lower(), step.value, kept, spent, named)


def _all_but(names: list[str]) -> Expr:
    return exp.Star(except_=list(map(exp.column, names)))


def _as_source(table: exp.Table) -> Expr:
    """Also for a step: BigQuery would take its name for the whole row, and not for a result."""
    return exp.alias_(table, SOURCE, table=True)
