"""Long columns of numbers are copied by blocks of rows, and give what each gives alone."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

from service.tables.recipe.encoding import NUMPY_NUMBERS, encode_columns
from service.tables.recipe.kinds import Column, Number
from service.tables.recipe.kinds.number import CONVERTED_ROWS
from service.tables.table import Table
from tests.tables.direct import allowance


def long_column(name, dtype, last):
    """In two chunks, with a value that any narrower type would round."""
    edge = pl.select(dtype.max() - 1).item() if dtype.is_integer() else 0.1
    head = pl.Series(name, np.arange(CONVERTED_ROWS) % 100).cast(dtype)
    return pl.concat([head, pl.Series(name, [edge, last], dtype)], rechunk=False)


@pytest.mark.parametrize("first", NUMPY_NUMBERS)
@pytest.mark.parametrize(("last", "na_values"), [(1, []), (None, []), (1, ["7"])])
def test_any_mix_of_types_is_encoded_as_its_columns_are(first, last, na_values):
    for second in NUMPY_NUMBERS:
        table = Table([long_column("a", first, last), long_column("b", second, 2)], ["a", "b"])
        columns = [Column(table, position, na_values, allowance()) for position in range(2)]
        plain = np.hstack([Number().encode(column, []) for column in columns])
        assert_array_equal(encode_columns(columns, [Number()] * 2, [], allowance()), plain)
