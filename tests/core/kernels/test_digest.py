import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.kernels.digest import TYPICAL, cluster_totals, joined_totals, pick_by_cluster
from tests.hard import HARD


def totals_in_parts(labels, distances, weights, k):
    starts = np.array([0, 2, 100])
    parts = zip(*(np.split(each, starts[1:]) for each in (labels, distances, weights)), strict=True)
    return joined_totals([cluster_totals(*part, k) for part in parts], starts, distances)


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("total", [cluster_totals, totals_in_parts])
def test_cluster_totals_are_plain_sums_and_sorts(name, total):
    rng = np.random.default_rng(0)
    distances, weights = np.abs(HARD[name](300, 1, 0)[:, 0]), rng.random(300)
    labels = rng.integers(-1, 3, 300).astype(np.int32)
    labels[7] = 3  # alone, and cluster 4 is empty
    totals = total(labels, distances, weights, 5)
    for cluster in range(5):
        rows = np.flatnonzero(labels == cluster)
        assert totals.sizes[cluster] == len(rows)
        assert_allclose(totals.weights[cluster], weights[rows].sum())
        assert_allclose(totals.distances[cluster], weights[rows] @ distances[rows])
        assert_allclose(totals.inertia[cluster], weights[rows] @ distances[rows] ** 2)
        nearest_first = [*rows[distances[rows].argsort(kind="stable")], *[-1] * TYPICAL]
        assert_array_equal(totals.typical_rows[cluster], nearest_first[:TYPICAL])


def test_each_cluster_gives_its_quota_from_all_over():
    labels = (np.arange(50_000) % 5 - 1).astype(np.int32)
    quotas = np.array([0, 1, 2000, 10_000], np.int32)
    rows = pick_by_cluster(labels, quotas)
    assert (np.diff(rows) > 0).all()
    assert_array_equal(np.bincount(labels[rows]), quotas)
    drawn = rows[labels[rows] == 2]
    assert_allclose(np.bincount(drawn // 12_500), 500, rtol=0.15)
    assert_allclose(np.bincount(drawn % 4), 500, rtol=0.15)


def test_every_row_can_be_picked_whatever_their_number():
    for n in range(200):
        assert pick_by_cluster(np.zeros(n, np.int32), np.array([n])).tolist() == list(range(n))


@pytest.mark.parametrize("n", [46_368, 50_000, 65_536, 84_000])
@pytest.mark.parametrize("period", [2, 3, 7, 12])
def test_picked_rows_keep_step_with_no_cycle(n, period):
    rows = pick_by_cluster(np.zeros(n, np.int32), np.array([1000]))
    assert_allclose(np.bincount(rows % period), 1000 / period, rtol=0.25)
