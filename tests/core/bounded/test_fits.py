"""k-means under bounds, with no server."""

from itertools import combinations, product

import numpy as np
import pytest

from service.core.bounded import Load, Sizes
from service.core.run import Run, use_threads
from service.errors import Cancelled, Invalid
from tests.core.fits import fit
from tests.data import blobs, noise
from tests.hard import HARD

SKEWED = np.exp(noise(600, 2))


def loads_of(result, weights=None):
    return np.bincount(result.labels, weights)


def predicted(result):
    return result.state.assign(result.rows.sample.points).labels


def squares(X):
    return ((X - X.mean(0)) ** 2).sum()


@pytest.mark.parametrize("seed", range(4))
def test_equal_halves_are_the_best_of_all(seed):
    X = noise(12, 6, seed)
    halves = (np.isin(range(12), rows) for rows in combinations(range(12), 6))
    best = min(squares(X[half]) + squares(X[~half]) for half in halves)
    assert fit(X, k=2, balance=0).inertia == pytest.approx(best)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "haversine"])
@pytest.mark.parametrize(
    ("options", "low", "high"),
    [
        ({"balance": 0}, 85, 86),
        ({"size_min": 80}, 80, 600),
        ({"size_max": 90.5}, 1, 90),
        ({"balance": 0.1, "size_max": 88, "size_min": 20}, 78, 88),
        ({"balance": 0.05, "max_iter": 1}, 82, 90),
    ],
)
def test_bounds_hold_and_predict_repeats_the_labels(metric, options, low, high):
    result = fit(SKEWED, k=7, metric=metric, effort="fast", **options)
    assert low <= loads_of(result).min() <= loads_of(result).max() <= high
    assert (predicted(result) == result.labels).all()
    assert result.details.parted_rows == 0


@pytest.mark.parametrize("name", HARD)
def test_rows_that_a_bound_parts_are_counted(name):
    X = HARD[name](200, 3, 0)
    k = min(len(np.unique(X, axis=0)), 6)
    result = fit(X, k=k, balance=0, effort="fast")
    assert np.ptp(loads_of(result)) <= 1
    assert result.details.parted_rows == (predicted(result) != result.labels).sum()


def test_a_pile_is_parted_no_more_than_it_must_be():
    X = np.repeat([[0.0, 0], [1, 0]], [70, 30], axis=0)
    assert fit(X, k=2, balance=0).details.parted_rows == 20


@pytest.mark.parametrize("seed", range(6))
def test_heavy_tailed_weights_are_bounded_and_few_rows_parted(seed):
    weights = np.random.default_rng(seed).lognormal(0, 1.3, 600)
    weights[:50] = 0
    result = fit(SKEWED, k=5, weights=weights, balance=0.02, effort="fast")
    loads = loads_of(result, weights)
    assert np.abs(loads / loads.mean() - 1).max() <= 0.02
    assert result.details.parted_rows == (predicted(result) != result.labels).sum() <= 20


def test_many_costly_rows_do_not_keep_a_small_sample_from_shrinking():
    weights = np.where(np.arange(600) < 80, 1000.0, 1)
    angles = np.linspace(0, 2000, 600)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    loads = loads_of(fit(ring, k=2, weights=weights, balance=0), weights)
    assert np.ptp(loads) <= 1


def test_whole_weights_are_as_equal_as_can_be():
    weights = np.random.default_rng(0).integers(1, 10, 600).astype(float)
    assert np.ptp(loads_of(fit(SKEWED, k=7, weights=weights, balance=0), weights)) <= 1


def test_a_row_above_the_mean_leaves_the_others_equal():
    weights = np.append(1000, np.ones(599))
    loads = loads_of(fit(SKEWED, k=4, weights=weights, balance=0), weights)
    assert sorted(loads) == [199, 200, 200, 1000]


@pytest.mark.parametrize("seed", range(4))
def test_a_tight_packing_is_found(seed):
    rng = np.random.default_rng(seed)
    weights = (1 + rng.multinomial(96, rng.dirichlet(np.ones(4) * 3, 5))).ravel().astype(float)
    result = fit(noise(20, 2, seed), k=5, weights=weights, size_max=101, effort="fast")
    assert loads_of(result, weights).max() <= 101


def test_a_packing_that_is_not_found_gives_the_nearest_balance():
    with pytest.raises(Invalid, match=r"from 13 to 15\.5, which is `balance`=0\.0878"):
        fit(noise(4, 2), k=2, weights=np.array([10, 7, 6, 5.5]), balance=0.05)


def test_bounds_that_do_not_bind_change_nothing():
    X, _ = blobs()
    free, bounded = fit(X, k=3), fit(X, k=3, size_min=10, balance=0.5)
    assert (free.centers == bounded.centers).all() and (free.labels == bounded.labels).all()


def test_many_rows_give_one_answer_on_any_threads():
    X = np.exp(noise(150_000, 3)).astype(np.float32)
    results = []
    for threads in (1, 3):
        use_threads(threads)
        results.append(fit(X, k=6, balance=0.01, effort="fast"))
    use_threads()
    assert (results[0].labels == results[1].labels).all()
    assert (predicted(results[0]) == results[0].labels).all()
    assert np.abs(loads_of(results[0]) - 25_000).max() <= 250


def test_the_search_can_be_cancelled():
    shares = []
    run = Run(cancelled=lambda: len(shares) > 2, progress=shares.append)
    with pytest.raises(Cancelled):
        fit(SKEWED, k=7, balance=0, run=run)


@pytest.mark.parametrize(
    ("sizes", "weights", "arithmetic"),
    [
        (Sizes(size_max=3), None, r"10 rows, but 3 x 3 at most is only 9\. Use `size_max` >= 4"),
        (Sizes(size_min=3.5), None, r"3 x 4 at least is 12\. Use `size_min` <= 3"),
        (Sizes(balance=0.1), None, r"3 x 3 at most is only 9\. Use `balance` >= 0\.2 "),
        (Sizes(size_max=20), [30] + [1] * 9, r"one row weighs 30.* Use `size_max` >= 30\.$"),
        (Sizes(size_max=11), [6] * 4 + [1] * 6, r"2 of its 4 heaviest .* least 12.* >= 12, or "),
        (Sizes(size_min=10), [30] + [1] * 9, r"leaves the others 4\.5 each, below 10"),
        (Sizes(size_max=7), [2] * 10, "3 x 6 at most is only 18"),
    ],
)
def test_impossible_bounds_show_the_arithmetic(sizes, weights, arithmetic):
    with pytest.raises(Invalid, match=arithmetic):
        sizes.required(Load(10, weights and np.array(weights, float)), 3)


def test_bounds_narrow_the_range_of_k():
    load = Load(1000, None)
    assert Sizes(size_max=3).possible_ks(load, 1, 500) == range(334, 501)
    assert Sizes(size_min=90, size_max=300).possible_ks(load, 1, 500) == range(4, 12)
    assert Sizes(balance=0.1).possible_ks(Load(3, np.array([1.0, 1, 2])), 1, 9) == range(1, 3)
    assert Sizes(size_max=10).possible_ks(Load(20, np.linspace(6, 7, 20)), 1, 99) == range(20, 21)


@pytest.mark.parametrize(
    ("sizes", "weights", "words"),
    [
        (Sizes(size_max=0.5), None, r"any k from 1 to 10\..* Use `size_max` >= 1\.$"),
        (Sizes(size_max=20), [30] + [1] * 9, r"any k .* Use `size_max` >= 30\.$"),
        (Sizes(size_min=11), None, r"any k .* Use `size_min` <= 10\.$"),
    ],
)
def test_bounds_that_suit_no_k_say_so(sizes, weights, words):
    with pytest.raises(Invalid, match=words):
        sizes.possible_ks(Load(10, weights and np.array(weights, float)), 1, 99)


@pytest.mark.parametrize("seed", range(10))
def test_every_packing_has_a_cluster_as_heavy_as_the_crowd(seed):
    weights = np.random.default_rng(seed).uniform(1, 2 + seed, 7)
    best = min(np.bincount(labels, weights).max() for labels in product(range(3), repeat=7))
    assert weights.max() <= Load(7, weights).crowd(3).load <= best * (1 + 1e-12)
