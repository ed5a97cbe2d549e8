import numpy as np
import pytest
from numpy.testing import assert_allclose

from service.core.kernels import moves, tiles
from tests.data import plain_distances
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


def test_splits_go_towards_rows_that_are_drawn_by_their_cost():
    X, centers = np.array([[1.0, 0], [0, 1], [10, 9], [9, 9]]), np.array([[0.0, 0], [9, 9]])
    labels, raw, weights = (
        np.int32([0, 0, 1, 1]),
        np.array([1.0, 1, 1, 0]),
        np.array([1.0, 3, 4, 9]),
    )
    found = [moves.split(X, weights, centers, labels, raw, 3, 100 * i) for i in range(600)]
    assert {len(each) for each in found} == {3, 4, 5}
    assert all(np.array_equal(each[:2], centers) for each in found)
    new = np.vstack([each[2:] for each in found])
    rows = np.where(new[:, 0] > 1, 2, new[:, 1] > 0)
    assert_allclose(np.bincount(rows) / len(rows), [1 / 8, 3 / 8, 4 / 8], atol=0.04)
    steps = (new - centers[labels[rows]]).sum(1)
    assert_allclose(np.quantile(steps, [0, 0.5, 1]), moves.SHORTEST_SPLIT ** np.r_[1, 0.5, 0], 0.15)


def plain_means(X, weights, labels):
    return np.array([np.average(X[labels == c], 0, weights[labels == c]) for c in range(4)])


def plain_cost(X, weights, labels):
    return weights @ ((X - plain_means(X, weights, labels)[labels]) ** 2).sum(1)


ANY_RIVAL = np.empty((0, 0), np.int32)


@pytest.mark.parametrize("kind", HARD)
def test_single_rows_move_until_no_move_lowers_the_cost(kind):
    X, weights = HARD[kind](40, 3, 0), np.random.default_rng(0).uniform(1, 3, 40)
    labels = np.arange(40, dtype=np.int32) % 4
    means, masses = plain_means(X, weights, labels), np.bincount(labels, weights)
    for _ in range(50):
        before = plain_cost(X, weights, labels)
        moves.move_rows(X, weights, labels, np.zeros(40), ANY_RIVAL, means, masses)
        assert plain_cost(X, weights, labels) <= before + 1e-12
    assert_allclose(means, plain_means(X, weights, labels), 1e-13, 1e-8)
    for row in np.flatnonzero(np.bincount(labels)[labels] > 1):
        for cluster in range(4):
            moved = np.where(np.arange(40) == row, cluster, labels)
            assert plain_cost(X, weights, moved) >= before * (1 - 1e-9) - 1e-12


def test_a_row_joins_only_its_listed_rivals():
    X, weights = HARD["negative"](60, 3, 0), np.ones(60)
    before = np.arange(60, dtype=np.int32) % 4

    def swept(rivals):
        labels, means = before.copy(), plain_means(X, weights, before)
        moves.move_rows(X, weights, labels, np.zeros(60), rivals, means, np.full(4, 15.0))
        return labels

    assert (swept(np.tile(np.arange(4, dtype=np.int32), (60, 1))) == swept(ANY_RIVAL)).all()
    assert set((swept((before[:, None] + 1) % 4) - before) % 4) == {0, 1}


@pytest.mark.parametrize("kind", HARD)
def test_fresh_margins_hide_no_move(kind):
    X, weights = HARD[kind](200, 3, 0), np.ones(200)
    centers = np.unique(X, axis=0)[::2][:4].copy()
    distances = np.sqrt(plain_distances(X, centers))
    nearest = distances.argmin(1).astype(np.int32)
    margins = np.diff(np.sort(distances)[:, :2])[:, 0]
    masses = np.bincount(nearest, weights)

    def label_after(row, margin):
        label, one = nearest[[row]], (X[[row]], weights[:1])
        moves.move_rows(*one, label, np.array([margin]), ANY_RIVAL, centers.copy(), masses.copy())
        return label[0]

    for row in range(200):
        assert label_after(row, margins[row]) == label_after(row, 0.0)
