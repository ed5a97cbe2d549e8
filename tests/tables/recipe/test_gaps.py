"""Missing cells are found a block at a time."""

import numpy as np
import pytest

from service.errors import Invalid
from service.schemas.options import SelectOptions
from service.tables.recipe import learn
from service.tables.recipe.gaps import GapCounts, blank_rows
from service.tables.table import Table
from tests.tables.direct import allowance


def gappy_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(150_000, 3))
    values[100_000:][rng.random((50_000, 3)) < 0.4] = np.nan
    return values


def test_blocks_find_what_one_mask_does():
    values = gappy_rows()
    table = Table(values, None)
    recipe = learn(table, SelectOptions(), allowance())[0].recipe
    found = recipe.find_gaps(values, table, range(3), allowance())
    np.testing.assert_equal(tuple(found), tuple(GapCounts.of(np.isnan(values))))
    assert np.array_equal(blank_rows(values), np.isnan(values).all(1))


def test_the_first_huge_cell_is_refused_with_the_others_of_its_column():
    values = gappy_rows()
    values[[90_000, 149_000], 2] = -np.inf
    values[140_000, 0] = 1e200
    with pytest.raises(Invalid) as refusal:
        learn(Table(values, None), SelectOptions(), allowance())
    places = [fault.place for fault in refusal.value.faults]
    assert places == ['row 90001, column "x2"', 'row 149001, column "x2"']
