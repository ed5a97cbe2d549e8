"""The assignment step, against SciPy's exact solvers."""

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linear_sum_assignment, linprog

from service.core.bounded import transport as module
from service.core.bounded.prices import interior_prices
from service.core.bounded.transport import transport
from service.core.rows import Points, priced
from tests.data import noise, plain_distances
from tests.hard import HARD


def least_cost(raw, weights, lows, highs):
    n, k = raw.shape
    loads = sparse.kron(np.ones((1, n)), sparse.eye(k))
    whole_rows = sparse.kron(sparse.eye(n), np.ones((1, k)))
    limits = np.append(highs, -lows) + 1e-10
    return linprog(raw.ravel(), sparse.vstack([loads, -loads]), limits, whole_rows, weights).fun


def check(X, weights, centers, prices, lows, highs):
    flow = transport(Points(X, weights), centers, prices, lows, highs)
    raw = plain_distances(X, centers)
    loads = np.bincount(flow.clusters, flow.weights, len(centers))
    assert np.allclose(np.bincount(flow.rows, flow.weights), weights)
    assert np.allclose(flow.loads, loads)
    assert (lows - 1e-9 <= loads).all() and (loads <= highs + 1e-9).all()
    cost = raw[flow.rows, flow.clusters] @ flow.weights
    assert cost == pytest.approx(least_cost(raw, weights, lows, highs), rel=1e-7, abs=1e-7)


@pytest.mark.parametrize("name", ["noise", "lattice", "grid", "flags"])
def test_the_flow_is_the_cheapest_from_any_prices(name):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        n, d, k = rng.integers([5, 1, 2], [60, 11, 8])
        X = HARD.get(name, noise)(n, d, seed)
        centers = X[rng.integers(n, size=k)] + (seed % 5 > 0) * rng.normal(size=(k, d))
        weights = rng.lognormal(size=n) if seed % 2 else np.ones(n)
        below, above = rng.choice([0, 0.1, 1], 2)[:, None] * rng.random((2, k))
        lows, highs = weights.sum() / k * np.array([1 - below, 1 + above])
        check(X, weights, centers, rng.normal(size=k) * (seed % 3), lows, highs)


@pytest.mark.parametrize("work", [module.WORK_BETWEEN_CHECKS, 1])
def test_samples_and_pauses_leave_it_exact(work, monkeypatch):
    monkeypatch.setattr(module, "WORK_BETWEEN_CHECKS", work)
    X = np.sort(np.exp(noise(1500, 2)), axis=0)
    sizes = np.full(3, 500.0)
    check(X, np.ones(1500), X[-3:].copy(), np.zeros(3), sizes - 20, sizes + 5)


@pytest.mark.parametrize("seed", range(10))
def test_equal_sizes_split_no_row_and_prices_repeat_them(seed):
    X, centers = noise(120, 3, seed), noise(6, 3, seed + 100)
    points = Points(X, None)
    sizes = np.full(6, 20.0)
    flow = transport(points, centers, np.zeros(6), sizes, sizes)
    _, places = linear_sum_assignment(plain_distances(X, centers).repeat(20, axis=1))
    assert not len(flow.split_rows())
    assert (flow.labels() == places // 20).all()

    prices = interior_prices(points, centers, flow.prices, flow.labels(), reach=0.1)
    labels, margins = priced(points, centers, prices)
    costs = np.sort(plain_distances(X, centers) + prices)
    assert (labels == places // 20).all()
    assert np.allclose(margins, costs[:, 1] - costs[:, 0])
    assert margins.min() > 1e-6


@pytest.mark.parametrize("k", [1, 7, 8, 9, 41])
def test_gaps_are_the_least_that_a_row_adds_by_moving(k):
    X, centers, prices = noise(203, 3), noise(k, 3, 1), noise(k, 1, 2)[:, 0].copy()
    labels = np.empty(203, np.int32)
    _, gaps = module.measure(Points(X, None), centers, prices, labels, keep_labels=False)
    raw = plain_distances(X, centers)
    expected = np.full((k + 1, k + 1), np.inf)
    np.minimum.at(expected[:k, :k], labels, raw - raw[np.arange(203), labels, None])
    assert (labels == (raw + prices).argmin(axis=1)).all()
    assert np.allclose(gaps, expected)
