import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.kernels.drafts import FewRows
from service.core.lloyd import Lloyd
from service.core.metrics import COSINE, EUCLIDEAN
from service.core.rows import Points
from service.core.search.searched import AnyRows, searched
from tests.data import noise, plain_distances
from tests.hard import HARD


def few_rows(points, least_shift=0):
    rows = searched(points, 6, Lloyd(30, least_shift))
    assert isinstance(rows, FewRows)
    return rows


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE])
@pytest.mark.parametrize(("steps", "momentum"), [(0, 0.0), (3, 0.0), (7, 0.85), (300, 0.85)])
@pytest.mark.parametrize("least_shift", [0, 1e-2])
def test_the_steps_are_those_of_lloyd(least_shift, steps, momentum, metric):
    points = Points(metric.embed(noise(301, 11) - 0.3), 1 + noise(301, 1).ravel() ** 2, metric)
    start = 0.9 * points.values[:6]
    found = few_rows(points, least_shift).settle(start, steps, momentum)
    plain = AnyRows(points, Lloyd(30, least_shift)).settle(start, steps, momentum)
    for ours, expected in zip(found[:-1], plain[:-1], strict=True):  # margins are only bounds
        assert_allclose(ours, expected, atol=1e-12)


@pytest.mark.parametrize("kind", HARD)
def test_a_draft_is_true_of_its_centres_and_refills_empty_clusters(kind):
    X, weights = HARD[kind](200, 4, 0), np.random.default_rng(0).uniform(1, 3, 200)
    draft = few_rows(Points(X, weights)).settle(X[[0, 0, 0, 1, 2, 3]], 300, 0.85)
    distances = plain_distances(X, draft.centers)
    assert_allclose(draft.raw, distances.min(1))
    assert_allclose(draft.raw, distances[np.arange(200), draft.labels])
    assert_allclose(draft.masses, np.bincount(draft.labels, weights))
    assert_allclose(draft.costs, np.bincount(draft.labels, weights * draft.raw))
    assert np.count_nonzero(draft.masses) == 6


def test_heavy_rows_that_leave_take_no_light_one_with_them():
    X, weights = np.array([[-9.0], [-8], [0], [8], [9]]), np.array([1e30, 1e20, 1, 1e20, 1e30])
    draft = few_rows(Points(X, weights)).settle(np.array([[-17.5], [0], [17.5]]), 1, 0.0)
    assert_array_equal(draft.labels, [0, 0, 1, 2, 2])
    assert draft.masses[1] == 1
