"""Long columns have the cells that Polars reads, in one chunk that can be freed."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal

from service.tables.table import LONG_ROWS
from tests.server import written
from tests.tables.direct import read


def long_frame(largest=2**62):
    rng = np.random.default_rng(0)
    n = LONG_ROWS + 7
    gaps = [3, n - 1]
    return pl.DataFrame(
        {
            "plain": rng.normal(size=n),
            "gappy": pl.Series(rng.normal(size=n)).scatter(gaps, None).scatter(9000, np.nan),
            "whole": pl.Series(rng.integers(largest, size=n)).scatter(gaps, None),
            "single": rng.random(n, np.float32),
            "word": rng.choice(["red", "green"], n),
        }
    )


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_they_are_what_polars_reads(format):
    if format == "csv":
        body = written(long_frame(10**15).write_csv)  # longer ones stay text
        expected = pl.read_csv(body, schema_overrides={"whole": pl.Float64})
    else:
        body = written(long_frame().write_parquet, row_group_size=50_000)
        expected = pl.read_parquet(body)
    for column, twin in zip(read(body, format).cells, expected, strict=True):
        assert_series_equal(column, twin, check_names=False, check_exact=True)
        assert column.dtype == pl.String or column.n_chunks() == 1
