"""The choice of k, with no server."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import make_circles

from service.core.algorithms import ALGORITHMS
from service.core.run import Run
from service.core.selection import Question, choose
from tests.core.fits import rows_of
from tests.data import blobs, noise


def chosen(X, algorithm=ALGORITHMS["kmeans"], run=None, **asked):
    return choose(rows_of(X, run=run), Question(algorithm, algorithm.params(), **asked))


def codes(selection):
    return [warning.code for warning in selection.warnings]


def customers(n=300):
    """Skewed and correlated, with no groups, like many real tables."""
    return np.exp(0.25 * (noise(n, 6) + noise(n, 1, seed=1)))


@pytest.mark.parametrize("copies", [1, 5])
def test_a_sample_chooses_the_k_of_all_rows(copies):
    X = -blobs(6000 // copies, 3, 7)[0].round(1).repeat(copies, axis=0)
    whole = chosen(X)
    sampled = chosen(X, replace(ALGORITHMS["kmeans"], sweep_rows=1000))
    assert (whole.k, whole.sample_size, sampled.k, sampled.sample_size) == (7, None, 7, 1000)
    assert sampled.candidates[6].inertia == pytest.approx(whole.candidates[6].inertia, rel=0.1)


def test_growing_steps_find_the_k_that_trying_each_does():
    X = blobs(1500, 2, 23)[0]
    each = chosen(X, k_max=30)
    assert len(each.candidates) == 30
    assert chosen(X).k == each.k == 23


def test_strays_get_clusters_beyond_k():
    selection = chosen(np.vstack([blobs()[0], 1e4 * noise(2, 2)]))
    assert (selection.k, selection.k_to_fit) == (3, 5)


def test_weak_evidence_gives_a_few_stable_clusters_and_says_so():
    selection = chosen(customers())
    assert 2 <= selection.k <= 4
    assert selection.candidates[selection.k - 1].stability > 0.75
    assert (selection.confidence, codes(selection)) == ("low", ["weak_structure"])


def test_the_seed_does_not_change_the_choice():
    assert chosen(customers(), run=Run(7)) == chosen(customers())


def test_the_order_of_the_rows_does_not_change_the_choice():
    assert chosen(customers()[::-1].copy()) == chosen(customers())


@pytest.mark.parametrize("method", ["elbow", "silhouette", "davies_bouldin", "gap", "bic"])
def test_a_vote_is_what_its_method_chooses(method):
    votes = chosen(blobs(200, 2, 5, spread=2)[0], k_max=20).votes
    assert chosen(blobs(200, 2, 5, spread=2)[0], k_max=20, method=method).k == votes[method]


@pytest.mark.parametrize("X", [customers(), blobs(600, 2, 14, spread=2.5)[0], noise(200, 3)])
def test_a_range_that_contains_the_answer_does_not_change_it(X):
    free = chosen(X)
    for k_max in (max(free.k, 2), free.k + 2, 20):
        bounded = chosen(X, k_max=k_max)
        assert (bounded.k, bounded.confidence) == (free.k, free.confidence)
        assert bounded.candidates[-1].k == k_max


def test_the_bend_is_seen_at_the_start_of_a_range():
    selection = chosen(blobs(k=5)[0], k_min=5, k_max=9)
    assert (selection.k, selection.confidence, selection.candidates[0].k) == (5, "high", 5)


def test_a_range_that_ends_before_the_groups_do_says_so():
    assert codes(chosen(blobs(1200, 2, 30)[0], k_min=15, k_max=26)) == ["k_at_limit"]


def test_confidence_falls_as_the_groups_overlap():
    corners = np.tile([[0, 0], [0, 12], [12, 0], [12, 12]], (200, 1))
    selections = [chosen(corners + spread * noise(800, 2)) for spread in (2.5, 3.5, 4.5)]
    assert [each.k for each in selections] == [4, 4, 4]
    assert [each.confidence for each in selections] == ["high", "medium", "low"]


@pytest.mark.parametrize("X", [noise(200, 2), np.ones((5, 2))])
def test_one_cluster_comes_with_its_warning(X):
    selection = chosen(X)
    assert (selection.k, codes(selection)) == (1, ["one_cluster"])


def test_k_min_divides_noise_with_a_warning():
    assert "weak_structure" in codes(chosen(noise(200, 5), k_min=2))


def test_a_mixture_answers_one_only_for_one_cloud():
    mixture = ALGORITHMS["gaussian_mixture"]
    assert chosen(noise(100, 3), mixture).k == 1
    few_and_correlated = chosen(noise(60, 3) + noise(60, 1, seed=1), mixture)
    assert (few_and_correlated.k, codes(few_and_correlated)) == (2, ["weak_structure"])


def grid_of_groups(side, apart):
    """Round groups that touch, and one more that no neighbour links to them."""
    centers = np.vstack([apart * np.indices((side, side)).reshape(2, -1).T, [-3 * apart, 0]])
    return centers.repeat(120, axis=0) + noise(120 * len(centers), 2)


@pytest.mark.parametrize("side", [2, 4])
def test_spectral_counts_compact_groups_that_its_graph_links(side):
    selection = chosen(grid_of_groups(side, apart=6), ALGORITHMS["spectral"])
    assert selection.votes["eigengap"] < side**2
    assert (selection.k, selection.confidence) == (side**2 + 1, "medium")
    assert all(each.eigengap for each in selection.candidates if each.k > 1)


def test_spectral_keeps_to_its_range_beside_compact_groups():
    assert chosen(grid_of_groups(4, apart=6), ALGORITHMS["spectral"], k_max=6).k <= 6


def test_spectral_counts_shapes_that_lie_within_compact_groups():
    rings, _ = make_circles(600, noise=0.03, factor=0.4, random_state=0)
    selection = chosen(np.vstack([rings, rings + 10]), ALGORITHMS["spectral"])
    assert (selection.k, selection.confidence) == (4, "high")


def test_spectral_counts_groups_that_a_thread_joins_beside_one_that_stands_apart():
    round_groups = np.repeat([[0, 0], [12, 0], [0, 30]], 200, axis=0) + noise(600, 2)
    thread = np.linspace([2, 0], [10, 0], 4)
    selection = chosen(np.vstack([round_groups, thread]), ALGORITHMS["spectral"])
    assert (selection.votes["eigengap"], selection.k, selection.confidence) == (2, 3, "high")
