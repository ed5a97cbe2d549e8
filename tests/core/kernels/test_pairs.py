import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from service.core.kernels import tiles
from service.core.kernels.pairs import cluster_distances, swap_costs
from tests.hard import HARD

FORMS = {"euclidean": tiles.EUCLIDEAN, "sqeuclidean": tiles.SQUARED, "cityblock": tiles.MANHATTAN}
pytestmark = [pytest.mark.parametrize("name", HARD), pytest.mark.parametrize("metric", FORMS)]
N = 203
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, N)


def by_cluster(X, labels, k):
    order = labels.argsort(kind="stable")
    starts = np.searchsorted(labels[order], np.arange(k + 1)).astype(np.int32)
    return order, (X[order], WEIGHTS[order], starts)


@pytest.mark.parametrize("shared_clusters", [0, 1, 9, 12])
def test_cluster_distances_are_weighted_means_of_all_pairs(name, metric, shared_clusters):
    sizes = np.array([96, 3, 0, 1, 2, 40, 5, 5, 9, 37, 1, 4])
    labels = np.arange(12).repeat(sizes)
    X, _, starts = by_cluster(HARD[name](N, 3, 0), labels, 12)[1]
    masses = np.bincount(labels, WEIGHTS)
    shared = starts[shared_clusters]
    rows = shared or N
    asked = tiles.tiled(X[:rows]), tiles.padded(labels[:rows], -1)
    others = X, tiles.padded(WEIGHTS), starts, masses
    (own, nearest), to_shared = cluster_distances(FORMS[metric], *asked, *others, shared)

    is_in = labels[:, None] == np.flatnonzero(sizes)
    means = cdist(X, X, metric) @ (is_in * WEIGHTS[:, None]) / masses[sizes > 0]
    assert_allclose(own[:rows], means[is_in][:rows])
    assert_allclose(nearest[:rows], means.min(1, where=~is_in, initial=np.inf)[:rows])
    assert_allclose(to_shared, means.min(1, where=is_in[:shared].any(0), initial=np.inf)[shared:])


def test_swap_costs_are_those_of_trying_every_swap(name, metric):
    X = HARD[name](N, 3, 0)
    distances = cdist(X, X, metric)
    to_medoids = distances[:4]
    order, others = by_cluster(X, to_medoids.argmin(0), 4)
    first, second = np.sort(to_medoids, axis=0)[:2]
    changes, medoids = swap_costs(
        FORMS[metric], tiles.tiled(X), *others, first[order], second[order]
    )[:, :N]
    without = [np.delete(to_medoids, medoid, 0).min(0) for medoid in range(4)]
    expected = np.array([(np.minimum(distances, rest) - first) @ WEIGHTS for rest in without])
    rounding = 1e-15 * N * distances.max()
    assert_allclose(changes, expected.min(0), atol=rounding)
    assert_allclose(changes, expected[medoids.astype(int), np.arange(N)], atol=rounding)
