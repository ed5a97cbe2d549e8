"""Rows that sum up the others, which must not be clustered as data."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from service.core.types import Floats
from service.errors import Notice
from service.tables.numbers import loosely
from service.tables.table import Table

_SUMS = r"total(s|e|es)?|sum(me)?|gesamt\w*|totaal|итого|合计|合計"
_TOTAL = rf"(?i)^\W*((grand|sub)[- ]?)?({_SUMS})\b[^\pL\d]*(\(.*\))?$"
_SUMMARY = rf"(?i)\b(sub)?totals?\b|^\W*({_SUMS}|average|avg|mean|all)\W*$"
_FOOT_ROWS, _MOST_CANDIDATES = 3, 1000


def find_totals(table: Table) -> list[int]:
    """A row counts if it is called a total and stands at the foot, if it is called a summary and
    its figures bear that out, or if it is last and its figures are the columns' sums."""
    if isinstance(table.cells, np.ndarray) or table.n < 3:
        return []
    texts = [column for column in table.cells if column.dtype == pl.String]
    called = sorted(
        {
            row
            for text in texts
            for row in text.str.contains(_SUMMARY).arg_true()[-_MOST_CANDIDATES:]
        }
    )
    found: list[int] = []
    if called:
        sums = [np.nan_to_num(values).cumsum() for values in _numbers(table)]
        for row in called:
            at_foot = row >= table.n - _FOOT_ROWS and any(
                _is_lone_total(text, row) for text in texts
            )
            if at_foot or _summarises(sums, row, found):
                found.append(row)
    return found or [table.n - 1] * _is_unlabelled_total(table)


def _numbers(table: Table) -> Iterator[Floats]:
    for position in range(table.width):
        if (column := loosely(table.column(position))) is not None and column.count():
            yield column.to_numpy()


def _is_lone_total(text: pl.Series, row: int) -> bool:
    return bool(text[row : row + 1].str.contains(_TOTAL).any() and (text == text[row]).sum() == 1)


def _summarises(sums: list[Floats], row: int, earlier: list[int]) -> bool:
    """Whether most of its figures are the sum or mean of all rows above, or of the last group."""
    since, matches = earlier[-1] if earlier else -1, list[bool]()
    for running in sums if row > 1 else ():
        values = running[[*earlier, row]] - running[[each - 1 for each in (*earlier, row)]]
        everything, group = (
            running[row - 1] - values[:-1].sum(),
            running[row - 1] - (running[since] if earlier else 0),
        )
        expected = [everything, everything / (row - len(earlier))] + [
            group,
            group / max(row - since - 1, 1),
        ] * (row - since > 2)
        if values[-1]:
            matches.append(bool(np.isclose(values[-1], expected, rtol=1e-3).any()))
    return 2 * sum(matches) > len(matches)


def _is_unlabelled_total(table: Table) -> bool:
    matches = misses = 0
    for position in range(table.width):
        column = table.column(position)
        if (last := loosely(column.tail(1))) is not None and last[0]:
            above = loosely(column.head(-1))
            assert above is not None
            is_sum = math.isclose(last[0], above.fill_nan(None).sum(), rel_tol=1e-6)
            is_sum = is_sum and (above != 0).sum() > 2
            matches, misses = matches + is_sum, misses + (not is_sum)
        if misses > matches + 2:
            return False
    return matches > misses and matches * table.n >= 10


def without_totals(table: Table, keep_place: bool) -> Table:
    """With `keep_place` a totals row is emptied, so that labels line up with the rows sent."""
    rows = find_totals(table)
    if not rows:
        return table
    assert isinstance(table.cells, list)
    message = (
        f"{len(rows)} totals rows were left out, the first at "
        f"{table.place(rows[0], '').split(',')[0]}."
    )
    numbers = pl.int_range(table.n, eager=True)
    picks = numbers.scatter(rows, None) if keep_place else numbers.filter(~numbers.is_in(rows))
    return replace(
        table,
        cells=[column.gather(picks) for column in table.cells],
        place=table.place if keep_place else lambda row, name: table.place(picks[row], name),
        notices=[*table.notices, Notice("totals_row", message)],
        sent=(table, picks),
    )
