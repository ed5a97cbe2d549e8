from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, ward

from service.core.kernels import moves, tiles
from tests.data import noise, plain_distances
from tests.hard import HARD


@pytest.mark.parametrize("kind", HARD)
def test_each_seed_is_the_best_of_its_draws(kind):
    X, rng = HARD[kind](300, 4, 0), np.random.default_rng(0)
    weights, draws = rng.uniform(1, 3, 300), rng.random((6, 4))
    closest = plain_distances(X, X[:1])[:, 0]
    left = tiles.padded(closest)
    found = moves.add_seeds(tiles.SQUARED, X, tiles.tiled(X), tiles.padded(weights), draws, left)
    for seed, gain, shares in zip(*found, draws, strict=True):
        running = (weights * closest).cumsum()
        drawn = running.searchsorted(shares * running[-1], "right")
        outcomes = np.minimum(plain_distances(X[drawn], X), closest)
        closest = outcomes[drawn.tolist().index(seed)]
        assert closest @ weights == pytest.approx((outcomes @ weights).min())
        assert closest @ weights + gain == pytest.approx(running[-1])
    assert_allclose(left[:300], closest)


def test_merging_is_wards_method():
    X = noise(60, 3)
    centers, labels = X.copy(), fcluster(ward(X), 7, "maxclust")
    moves.merge_centers(centers, np.ones(60), 7, False)
    assert_allclose(sorted(centers[:7, 0]), sorted(X[labels == c, 0].mean() for c in range(1, 8)))


def cheapest_merge(centers, masses, manhattan):
    apart = plain_distances(centers, centers, manhattan)
    joint = min if manhattan else lambda a, b: a * b / (a + b)
    pairs = combinations(range(len(centers)), 2)
    return min(joint(masses[a], masses[b]) * apart[a, b] for a, b in pairs)


@pytest.mark.parametrize("kind", HARD)
def test_every_merge_is_the_cheapest_although_costs_go_stale(kind):
    X, weights = HARD[kind](20, 3, 0), np.random.default_rng(0).uniform(1, 9, 20)
    first_cost = moves.merge_centers(X.copy(), weights.copy(), 19, True)
    assert first_cost == pytest.approx(cheapest_merge(X, weights, True))
    centers, masses = X, weights
    for k in range(19, 0, -1):
        expected = cheapest_merge(centers[: k + 1], masses, False)
        centers, masses = X.copy(), weights.copy()
        assert moves.merge_centers(centers, masses, k, False) == pytest.approx(expected)
        assert_allclose(masses[:k] @ centers[:k], weights @ X, atol=1e-9)


def test_merging_in_short_calls_changes_nothing(monkeypatch):
    whole, cut, check = noise(60, 3), noise(60, 3), Mock()
    cost = moves.merge_centers(whole, np.ones(60), 7, False)
    monkeypatch.setattr(moves, "MERGE_WORK", 1)
    assert moves.merge_centers(cut, np.ones(60), 7, False, check) == cost
    assert_array_equal(cut, whole)
    assert check.call_count > 60 + 53


def plain_means(X, weights, labels):
    return np.array([np.average(X[labels == c], 0, weights[labels == c]) for c in range(4)])


def plain_cost(X, weights, labels):
    return weights @ ((X - plain_means(X, weights, labels)[labels]) ** 2).sum(1)


@pytest.mark.parametrize("kind", HARD)
def test_single_rows_move_until_no_move_lowers_the_cost(kind):
    X, weights = HARD[kind](40, 3, 0), np.random.default_rng(0).uniform(1, 3, 40)
    labels = np.arange(40, dtype=np.int32) % 4
    means, masses = plain_means(X, weights, labels), np.bincount(labels, weights)
    for _ in range(50):
        before = plain_cost(X, weights, labels)
        moves.move_rows(X, weights, labels, np.zeros(40), means, masses, 0.0)
        assert plain_cost(X, weights, labels) <= before + 1e-12
    assert_allclose(means, plain_means(X, weights, labels), 1e-13, 1e-8)
    for row in np.flatnonzero(np.bincount(labels)[labels] > 1):
        for cluster in range(4):
            moved = np.where(np.arange(40) == row, cluster, labels)
            assert plain_cost(X, weights, moved) >= before * (1 - 1e-9) - 1e-12


@pytest.mark.parametrize("kind", HARD)
def test_fresh_margins_hide_no_move(kind):
    X, weights = HARD[kind](200, 3, 0), np.ones(200)
    centers = np.unique(X, axis=0)[::2][:4].copy()
    distances = np.sqrt(plain_distances(X, centers))
    nearest = distances.argmin(1).astype(np.int32)
    margins = np.diff(np.sort(distances)[:, :2])[:, 0]
    masses = np.bincount(nearest, weights)

    def label_after(row, margin, lightest):
        label, one = nearest[[row]], (X[[row]], weights[:1])
        moves.move_rows(*one, label, np.array([margin]), centers.copy(), masses.copy(), lightest)
        return label[0]

    for row in range(200):
        assert label_after(row, margins[row], masses.min()) == label_after(row, 0.0, 0.0)
