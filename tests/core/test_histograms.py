import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core import histograms
from service.core.algorithms import kmedians
from service.core.histograms import Histograms, histograms_of
from service.core.metrics import METRICS
from service.core.partition import Partition
from service.core.rows import Points
from service.core.run import Run
from tests.core.fits import fit
from tests.data import noise
from tests.hard import HARD


@pytest.mark.parametrize(("d", "dtype"), [(3, np.float64), (11, np.float32)])
def test_estimates_follow_the_rows_that_move(d, dtype, monkeypatch):
    monkeypatch.setattr(histograms, "CELLS_A_PART", 2**13)
    X = noise(9000, d).astype(dtype)
    X[::100] *= 1e6
    points = Points(X, np.random.default_rng(0).uniform(1, 3, len(X)), METRICS["manhattan"])
    partition = Partition(points, noise(3, d, seed=1) / 2)
    estimates = histograms_of(partition)
    for _ in range(4):
        exact = kmedians.all_medians(partition)
        assert_allclose(estimates.medians(partition), exact, atol=0.02)
        partition.move_to(exact)


def test_a_median_among_many_equal_values_is_not_guessed():
    X = np.column_stack([noise(1000, 1), np.arange(1000) % 3])
    partition = Partition(Points(X, None, METRICS["manhattan"]), np.zeros((1, 2)))
    assert histograms_of(partition) is None
    estimates = Histograms(partition.points, partition.centers, np.ones(2))
    assert np.isnan(estimates.medians(partition)).tolist() == [[False, True]]


@pytest.mark.parametrize("kind", HARD)
def test_a_fit_ends_on_exact_medians_and_is_as_good_as_with_no_estimates(kind, monkeypatch):
    X = HARD[kind](2000, 3, 0)

    def fits():
        return [fit(X, "kmedians", k=4, tol=0, run=Run(seed)) for seed in range(2)]

    estimated = fits()
    for found in estimated:
        assert_array_equal(found.centers, [np.median(X[found.labels == c], 0) for c in range(4)])
    monkeypatch.setattr(histograms, "LEAST_CLUSTER_ROWS", np.inf)
    assert sum(each.objective for each in estimated) <= 1.01 * sum(
        each.objective for each in fits()
    )


def test_clear_groups_of_many_rows_end_on_their_own_medians():
    X = noise(40_000, 4) + 30 * np.eye(4)[np.arange(40_000) % 4]
    found = fit(X, "kmedians", k=4)
    assert_array_equal(found.centers, [np.median(X[found.labels == c], 0) for c in range(4)])
