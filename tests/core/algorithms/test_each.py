"""What is particular to each algorithm. The contract that all share is tested through HTTP."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, datasets
from sklearn.metrics import adjusted_rand_score, pairwise_distances

from service.core.algorithms import ALGORITHMS, kmedoids, spectral
from service.core.metrics import EARTH_KM
from service.core.rows import Points
from service.core.run import Run
from tests.core.fits import fit
from tests.data import blobs, groups, noise
from tests.peaks import traced_peak


def distances(X, metric, others=None):
    others = X if others is None else others
    if metric == "haversine":
        return EARTH_KM * pairwise_distances(np.radians(X), np.radians(others), metric=metric)
    from scipy.spatial.distance import cdist

    return cdist(X, others, "cityblock" if metric == "manhattan" else metric)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_threads_do_not_change_the_answer(algorithm, monkeypatch):
    X, found = blobs(4500 if algorithm == "kmedoids" else 40_000, 5, 6, spread=3)[0], []
    for threads in (1, 3):
        monkeypatch.setattr(Run, "threads", threads)
        found.append(fit(X, algorithm, k=5))
    assert_array_equal(found[0].labels, found[1].labels)
    assert_array_equal(found[0].centers, found[1].centers)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_rows_are_left_untouched(algorithm):
    X = blobs()[0]
    X.flags.writeable = False
    assert len(fit(X, algorithm, k=3).centers) >= 3


def test_spherical_centres_are_the_directions_of_their_rows():
    X = noise(400, 6) * np.arange(1, 401)[:, None]
    found, directions = (
        fit(X, "kmeans", k=4, metric="cosine", tol=0),
        X / np.hypot.reduce(X, 1)[:, None],
    )
    sums = np.array([directions[found.labels == c].sum(0) for c in range(4)])
    assert_allclose(found.centers, sums / np.hypot.reduce(sums, 1)[:, None])
    assert_allclose(found.distances, distances(X, "cosine", sums).min(1))
    assert found.objective == pytest.approx(found.distances.sum())


@pytest.mark.parametrize("n", [301, 60_000])
def test_kmedians_centres_are_medians(n):
    X = np.exp(noise(n, 3))
    found = fit(X, "kmedians", k=4, tol=0)
    medians = [np.median(X[found.labels == c], axis=0) for c in range(4)]
    assert_array_equal(found.centers, medians)
    assert found.objective == pytest.approx(distances(X, "manhattan", medians).min(1).sum())


@pytest.mark.parametrize("metric", ALGORITHMS["kmedoids"].metrics)
@pytest.mark.parametrize("init", ["kmeans_pp", "random"])
def test_no_swap_improves_the_medoids(metric, init):
    X, weights = 20 * noise(150, 2), np.random.default_rng(0).uniform(0.5, 3, 150)
    found, table = (
        fit(X, "kmedoids", weights, k=6, metric=metric, init=init, n_init=1),
        distances(X, metric),
    )
    assert found.objective == pytest.approx(weights @ table[found.details.medoid_rows].min(0))
    for leaving in range(6):
        others = table[np.delete(found.details.medoid_rows, leaving)].min(0)
        assert (np.minimum(table, others) @ weights).min() >= found.objective * (1 - 1e-9)


def test_kmedoids_says_when_it_samples(monkeypatch):
    monkeypatch.setitem(kmedoids.MOST_ROWS, "balanced", 200)
    X, truth = blobs(2000)
    found = fit(X, "kmedoids", k=3)
    assert [notice.code for notice in found.notices] == ["sampled"]
    assert groups(found.labels) == groups(truth)
    assert_array_equal(found.centers, X[found.details.medoid_rows])


def test_gross_outliers_move_means_but_not_medoids():
    X, truth = blobs(1500)
    true_centers = np.array([X[truth == c].mean(0) for c in range(3)])
    X[:15] += 150 * noise(15, 2)
    moved = {
        name: distances(true_centers, "euclidean", fit(X, name, k=3).centers).min(1).max()
        for name in ("kmeans", "kmedoids")
    }
    assert moved["kmedoids"] < 0.3 < 2 < moved["kmeans"]


@pytest.mark.parametrize("fuzziness", [1.3, 2, 3])
def test_fuzzy_centres_are_a_fixed_point(fuzziness):
    X, weights = blobs(spread=3)[0], np.random.default_rng(0).uniform(0.5, 3, 300)
    found = fit(X, "fuzzy_cmeans", weights, k=3, fuzziness=fuzziness, tol=0)
    squared = distances(X, "sqeuclidean", found.centers)
    shares = squared ** (-1 / (fuzziness - 1))
    shares /= shares.sum(1, keepdims=True)
    pulls = shares**fuzziness * weights[:, None]
    assert_allclose(found.clustering.memberships(found.rows.sample), shares)
    assert_allclose(found.centers, pulls.T @ X / pulls.sum(0)[:, None], atol=1e-7)
    assert found.objective == pytest.approx((pulls * squared).sum())
    assert found.details.partition_coefficient == pytest.approx(
        np.average((shares**2).sum(1), weights=weights)
    )


def test_merging_centres_lower_a_default_fuzziness_and_warn_of_a_given_one():
    X = datasets.load_digits().data.copy()
    lowered, given = fit(X, "fuzzy_cmeans", k=10), fit(X, "fuzzy_cmeans", k=10, fuzziness=2)
    assert lowered.params.fuzziness < 2
    assert lowered.details.partition_coefficient > 0.3
    assert [notice.code for notice in lowered.notices] == ["fuzziness_lowered"]
    assert "centers_merged" in [notice.code for notice in given.notices]


def test_bisecting_splits_where_inertia_falls_most_not_where_it_is_largest():
    round_cloud, pair = noise(400, 30), 0.1 * noise(100, 30, seed=1) + 100
    pair[:50, 0] += 6
    found = fit(np.vstack([round_cloud, pair]), "bisecting", k=3)
    assert groups(found.labels) == [0] * 400 + [1] * 50 + [2] * 50
    for node in found.details.tree:
        assert not node.children or node.size == sum(
            found.details.tree[i].size for i in node.children
        )


@pytest.mark.parametrize(
    ("metric", "d", "eps"),
    [
        ("euclidean", 2, 0.1),
        ("euclidean", 9, 1.9),
        ("manhattan", 3, 0.45),
        ("cosine", 3, 0.002),
        ("haversine", 2, 11),
    ],
)
def test_dbscan_has_scikit_learns_core_rows_and_noise(metric, d, eps):
    X, weights = (
        noise(2500, d).round(2) + 1e-7 * noise(2500, d, 1),
        np.random.default_rng(0).integers(1, 3, 2500),
    )
    X[:200] = X[200:400]
    peer = cluster.DBSCAN(eps, min_samples=7, metric="precomputed")
    peer.fit(np.abs(distances(X, metric)), sample_weight=weights)
    found = fit(X, "dbscan", weights.astype(float), eps=eps, min_samples=7, metric=metric)
    labels, core = found.labels, peer.core_sample_indices_
    assert_array_equal(labels < 0, peer.labels_ < 0)
    assert groups(labels[core]) == groups(peer.labels_[core])
    assert len(found.state.rows) == len(np.unique(X[core], axis=0))


def test_dbscan_decides_the_boundary_as_scikit_learn_does():
    X = datasets.load_iris().data
    for eps in (0.2, 0.3, 0.4, 0.5):
        noise_rows = cluster.DBSCAN(eps, algorithm="kd_tree").fit_predict(X) < 0
        assert_array_equal(fit(X, "dbscan", eps=eps).labels < 0, noise_rows)


def spirals(n):
    turn, arm = np.tile(np.linspace(1, 9, n), 3), np.repeat(range(3), n)
    angle = turn + arm * 2 * np.pi / 3
    return np.column_stack([turn * np.cos(angle), turn * np.sin(angle)]), arm


SHAPES = {
    "spirals": spirals(110),
    "moons": datasets.make_moons(600, noise=0.06, random_state=0),
    "many rings": datasets.make_circles(6000, noise=0.06, factor=0.5, random_state=0),
    "touching blobs": blobs(5000, 2, 9, spread=2),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_spectral_recovers_shapes_from_k_alone(shape):
    X, truth = SHAPES[shape]
    labels = fit(X, "spectral", k=len(set(truth))).labels
    assert adjusted_rand_score(truth, labels) > 0.97


@pytest.mark.parametrize("shape", ["moons", "many rings"])
def test_dbscan_finds_shapes_with_no_eps(shape):
    X, truth = SHAPES[shape]
    assert adjusted_rand_score(truth, fit(X, "dbscan").labels) > 0.9


def test_spare_components_join_the_nearest_cluster():
    X = np.vstack([noise(n, 2, n) + at for n, at in [(90, 0), (80, 1000), (30, 900)]])
    found = fit(X, "spectral", k=2)
    assert groups(found.labels) == [0] * 90 + [1] * 110
    assert [notice.code for notice in found.notices] == ["separate_parts"]


def test_spectral_fits_of_a_sweep_are_those_made_one_by_one():
    X = blobs(900, 2, 5, spread=3)[0]
    every_k = spectral.EveryK(Points(X, None), spectral.SpectralParams(k=12))
    for k in (1, 2, 3, 4, 5):
        alone = fit(X, "spectral", k=k).labels
        assert adjusted_rand_score(every_k(k).assignment.labels, alone) > 0.97


def test_spectral_sees_through_near_copies():
    X, truth = blobs(90)
    labels = fit(X.repeat(15, axis=0) + 1e-3 * noise(1350, 2), "spectral", k=3).labels
    assert groups(labels) == groups(truth.repeat(15))


def test_the_default_eps_keeps_groups_apart():
    piles = np.repeat([[0.0], [100], [200]], 50, axis=0)
    assert len(fit(piles, "dbscan").centers) == 3
    X, truth = blobs(5000, 2, 9, spread=1.8)
    labels = fit(X, "dbscan").labels
    largest = np.isin(labels, np.bincount(labels[labels >= 0]).argsort()[-9:])
    assert largest.mean() > 0.85
    assert adjusted_rand_score(truth[largest], labels[largest]) > 0.99


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("kmeans", (20_000, 2), {"k": 3}),
        ("kmeans", (10_000, 2), {"k": 3, "n_init": 40}),
        ("kmeans", (10_000, 2), {"k": 3, "effort": "thorough"}),
        ("kmeans", (60, 400), {"k": 20, "n_init": 40}),
        ("fuzzy_cmeans", (2000, 2), {"k": 1000, "effort": "fast", "max_iter": 1}),
        ("bisecting", (1000, 500), {"k": 3}),
    ],
)
def test_a_fit_takes_no_more_memory_than_it_claims(name, shape, options, monkeypatch):
    monkeypatch.setattr(Run, "threads", 2)
    algorithm = ALGORITHMS[name]
    points, params = Points(noise(*shape), None), algorithm.params(**options)
    peak = traced_peak(lambda: algorithm.fit(points, params), tries=2)
    assert peak < algorithm.cost(points, params).memory < 4 * peak
