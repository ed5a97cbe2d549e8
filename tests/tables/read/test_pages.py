"""Memory is given back only once nothing reads it."""

import polars as pl

from service.tables.read.pages import empty_columns
from service.tables.table import LONG_ROWS


def test_a_column_is_freed_with_its_last_view_and_alone():
    n = LONG_ROWS + 7
    table, columns = empty_columns(3, n)
    table[:] = 1
    kept = [pl.Series(columns[0][:n]).head(n), pl.Series(columns[1][:n]), columns[2][:]]
    del columns
    assert table[:, :n].all()
    del kept[1]
    assert (kept[0].sum(), table[1].mean() < 0.05, kept[1].sum()) == (n, True, n)
