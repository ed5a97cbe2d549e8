from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, ward

from service.core.kernels import descent
from service.core.kernels.descent import Descent, descend, descend_in_kernel, merged
from service.core.lloyd import Lloyd
from service.core.metrics import COSINE, EUCLIDEAN
from service.core.rows import Points
from service.core.run import Run
from service.core.search.searched import AnyRows, searched
from tests.data import noise, plain_distances
from tests.hard import HARD

DESCENT = Descent(
    steps=30, momentum=0.85, relocations=20, patience=4, least_gain=1e-4, single_row_moves=True
)


def test_merging_is_wards_method():
    X = noise(60, 3)
    labels = fcluster(ward(X), 7, "maxclust")
    centers, _ = merged(Run(), X, np.ones(60), 7, False)
    assert_allclose(sorted(centers[:, 0]), sorted(X[labels == c, 0].mean() for c in range(1, 8)))


def plain_merges(X, weights, manhattan):
    """The cost of each pair's merge, by the pair."""
    apart = plain_distances(X, X, manhattan)
    joint = min if manhattan else lambda a, b: a * b / (a + b)
    pairs = combinations(range(len(X)), 2)
    return {(a, b): joint(weights[a], weights[b]) * apart[a, b] for a, b in pairs}


@pytest.mark.parametrize("kind", HARD)
def test_every_merge_is_the_cheapest_although_costs_go_stale(kind):
    X, weights = HARD[kind](20, 3, 0), np.random.default_rng(0).uniform(1, 9, 20)
    _, first_cost = merged(Run(), X, weights, 19, True)
    assert first_cost == pytest.approx(min(plain_merges(X, weights, True).values()))
    centers, masses = X, weights
    for k in range(19, 0, -1):
        costs = plain_merges(centers, masses, False)
        pair = list(min(costs, key=costs.get))
        joint = np.average(centers[pair], 0, masses[pair])
        centers = np.vstack([np.delete(centers, pair, 0), joint])
        masses = np.append(np.delete(masses, pair), masses[pair].sum())
        found, cost = merged(Run(), X, weights, k, False)
        assert cost == pytest.approx(min(costs.values()), rel=1e-5)
        assert_allclose(plain_distances(found, centers).min(1), 0, atol=1e-9)


def test_merging_in_short_calls_changes_nothing(monkeypatch):
    X, run = noise(60, 3), Mock()
    whole, cost = merged(Run(), X, np.ones(60), 7, False)
    monkeypatch.setattr(descent, "WORK_BETWEEN_CHECKS", 1)
    cut, cut_cost = merged(run, X, np.ones(60), 7, False)
    assert cut_cost == cost
    assert_array_equal(cut, whole)
    assert run.check.call_count > 60 + 53


@pytest.mark.parametrize("kind", HARD)
def test_compiled_it_gives_the_same_bits_as_in_python(kind):
    X = HARD[kind](150, 3, 0)
    rows = searched(Points(X, None), 7, Lloyd(30, 1e-4))
    compiled, relocations = descend_in_kernel(rows, DESCENT, X[:7], 1)
    plain, plain_relocations = descend(rows, DESCENT, X[:7], 1)
    assert relocations == plain_relocations
    assert_array_equal(compiled.centers, plain.centers)
    assert compiled.cost <= rows.settle(X[:7], 30, 0.85).cost


@pytest.mark.parametrize("metric", [EUCLIDEAN, COSINE])
def test_few_rows_are_searched_as_any_rows_are(metric):
    points = Points(metric.embed(noise(400, 3)), 1 + noise(400, 1).ravel() ** 2, metric)
    lloyd, start = Lloyd(30, 1e-4), points.values[:9]
    steps = DESCENT._replace(single_row_moves=not metric.spherical)
    found, relocations = descend_in_kernel(searched(points, 9, lloyd), steps, start, 1)
    plain, plain_relocations = descend(AnyRows(points, lloyd), steps, start, 1)
    assert relocations == plain_relocations > steps.patience
    assert_allclose(found.centers, plain.centers, atol=1e-12)
