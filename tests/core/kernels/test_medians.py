from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from service.core.kernels import medians
from tests.data import noise
from tests.hard import HARD


@pytest.mark.parametrize("cells", [medians.CELLS, 5], ids=["at once", "in pieces"])
@pytest.mark.parametrize("kind", HARD)
def test_weighted_median_is_the_median_of_repeated_rows(kind, cells, monkeypatch):
    monkeypatch.setattr(medians, "CELLS", cells)
    monkeypatch.setattr(medians, "PIECE", 400)
    for n in (1, 2, 5, 6, 300, 1001):
        X = HARD[kind](2 * n, 12, n)
        rows = np.arange(0, 2 * n, 2, dtype=np.int32)
        for counts in (np.ones(2 * n, int), np.random.default_rng(n).integers(1, 5, 2 * n)):
            expected = np.median(X[rows].repeat(counts[rows], axis=0), axis=0)
            for guess in (expected, np.median(X, axis=0), X[0], np.zeros(12), X.max(0) + 1e9):
                center = guess.astype(float)
                medians.median_of_rows(X, counts.astype(float), rows, center)
                assert_array_equal(center, expected)


def test_a_large_cluster_is_taken_a_few_columns_at_a_time(monkeypatch):
    monkeypatch.setattr(medians, "CELLS", 300)
    X, center, check = noise(100, 20), np.zeros(20), Mock()
    medians.median_of_rows(X, np.ones(100), np.arange(100, dtype=np.int32), center, check)
    assert_array_equal(center, np.median(X, axis=0))
    assert check.call_count == 7


@pytest.mark.parametrize("d", [1, 3, 9])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_last_rows_of_a_narrow_table_count(d, dtype):
    for n in (1, 2, 7):
        X = noise(n, d).astype(dtype)
        center = np.zeros(d)
        medians.median_of_rows(X, np.ones(n), np.arange(n, dtype=np.int32), center)
        assert_array_equal(center, np.median(X.astype(float), axis=0))
