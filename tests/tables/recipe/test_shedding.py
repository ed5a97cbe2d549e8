"""A fit that frees its body and its columns gives the model of one that keeps them."""

import gzip
import sys

import numpy as np
import polars as pl
import pytest

from service.budget import Claim, Memory
from service.operations.context import Context
from service.operations.inputs import prepared_rows
from service.operations.upload import Upload, read_upload
from service.schemas.options import FitOptions
from service.tables.table import LONG_ROWS
from tests.server import npy, written
from tests.tables.direct import SETTINGS, workbook

SMALL = pl.DataFrame({"a": [1.5, 2.5, 9.0], "b": [4.0, 1.0, 7.5]})
BODIES = {
    "csv": lambda: written(SMALL.write_csv),
    "json": lambda: written(SMALL.write_json),
    "ndjson": lambda: gzip.compress(written(SMALL.write_ndjson)),
    "parquet": lambda: written(SMALL.write_parquet),
    "xlsx": lambda: workbook([SMALL.columns, *SMALL.rows()]),
    "npy": lambda: npy(SMALL.to_numpy(order="c")),
    "arrow": lambda: written(SMALL.write_ipc),
}


def prepared(body, format, wanted="json", fields=()):
    """The request as a fit leaves it, the fit's rows, and the bytes that are still claimed."""
    context = Context(SETTINGS, None, Claim(Memory(SETTINGS)))
    context.claim.grow(len(body))
    request = read_upload(Upload(body, format, list(fields), wanted), FitOptions, context)
    with prepared_rows(request, request.options, context) as (_, rows):
        return request, rows.sample.dataset, context.claim.size


@pytest.mark.parametrize("format", BODIES)
def test_a_body_is_given_back_just_when_nothing_holds_it(format):
    body = BODIES[format]()
    _, _, kept = prepared(body, format, "csv")
    holders = sys.getrefcount(body)
    request, _, claimed = prepared(body, format)
    is_freed = format not in ("npy", "arrow")
    assert (sys.getrefcount(body) <= holders, request.table.n) == (is_freed, 3)
    assert kept - claimed == (len(body) if is_freed else 0)


@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_freed_columns_can_still_be_read(format):
    rng = np.random.default_rng(0)
    n = LONG_ROWS + 9
    frame = pl.DataFrame(
        {
            "id": np.arange(n),
            "grade": pl.Series(rng.integers(1, 4, n)),
            "height": pl.Series(rng.normal(size=n)).scatter(5, None),
            "count": pl.Series(rng.integers(900, size=n)).scatter(7, None),
        }
    )
    if format == "csv":  # a code, too far down to keep the column from being read as numbers
        frame = frame.with_columns(frame["grade"].cast(pl.String).scatter(9000, "01"))
    body = written(getattr(frame, f"write_{format}"))
    fields = [("categorical", "grade")]
    whole, expected, kept = prepared(body, format, "csv", fields)
    lean, dataset, claimed = prepared(body, format, "json", fields)
    assert np.array_equal(dataset.values, expected.values)
    for column, twin in zip(lean.table.cells, whole.table.cells, strict=True):
        assert column.equals(twin, check_dtypes=True)
    numbers = frame.select("count", "height").to_numpy()
    assert np.array_equal(lean.table.numbers([3, 2]), numbers, equal_nan=True)
    assert np.array_equal(dataset.in_input_units[:, :-3:-1], numbers, equal_nan=True)
    assert kept - claimed == pytest.approx(len(body) + 2 * 8 * n, rel=0.02)
