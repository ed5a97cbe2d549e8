"""One feature's k-means is the optimum that a full table, or trying every labelling, finds."""

from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest

from service.core import line
from service.core.algorithms import kmeans
from service.core.algorithms.params import LloydParams
from service.core.line import Line
from service.core.metrics import EUCLIDEAN, MANHATTAN
from service.core.rows import Points
from service.core.rows.blocks import MOST_SCANNED_CENTERS
from service.core.run import Run
from service.errors import Cancelled
from tests.core.fits import fit
from tests.hard import HARD
from tests.peaks import traced_peak


def timestamps(n, d, seed):
    """Microseconds, a few apart."""
    return 1.7e15 + np.random.default_rng(seed).integers(0, 5 * n, (n, d))


def far_apart(n, d, seed):
    """Three groups, a million million times narrower than the gaps between them."""
    rng = np.random.default_rng(seed)
    return 1e9 * rng.integers(-1, 2, (n, d)) + rng.normal(0, 1e-3, (n, d))


def heavy_tails(n, d, seed):
    rng = np.random.default_rng(seed)
    return rng.choice([-1, 1], (n, d)) * 10 ** rng.uniform(-30, 90, (n, d))


VALUES = HARD | {make.__name__: make for make in (timestamps, far_apart, heavy_tails)}


def line_of(X, weights=None, run=None):
    return Line.of(Points(X, weights, run=run))


def squares_of_every_run(values, weights):
    """[start, end], in exact arithmetic and then rounded."""
    table = np.full((len(values) + 1,) * 2, np.inf)
    pairs = [(Fraction(w), Fraction(x)) for w, x in zip(weights, values, strict=True)]
    terms = [(0, 0, 0), *((w, w * x, w * x * x) for w, x in pairs)]
    sums = np.cumsum(np.array(terms, object), axis=0)
    for start, end in zip(*np.triu_indices(len(table), 1), strict=True):
        mass, first, second = sums[end] - sums[start]
        table[start, end] = second - first * first / mass
    return table


@pytest.mark.parametrize("weight_digits", [0, 1, 20])
@pytest.mark.parametrize("name", VALUES)
def test_every_k_is_as_good_as_by_the_full_table(name, weight_digits):
    X = VALUES[name](40, 1, weight_digits)
    weights = 10 ** np.random.default_rng(0).uniform(-weight_digits, weight_digits, len(X))
    distinct = line_of(X, weights if weight_digits else None)
    assert distinct.values.tolist() == np.unique(X).tolist()
    table = squares_of_every_run(distinct.values, distinct.weights)
    least = table[0]
    for k in range(1, distinct.n + 1):
        edges = distinct.best_runs(k).edges
        assert (len(edges), edges[0], edges[-1]) == (k + 1, 0, distinct.n)
        assert sum(table[run] for run in pairwise(edges)) <= least[-1] * (1 + 1e-11)
        least = (least[:, None] + table).min(axis=0)


@pytest.mark.parametrize("seed", range(10))
def test_no_labelling_beats_a_fit(seed):
    rng = np.random.default_rng(seed)
    x = rng.permutation(np.append([0.0, 3, 9], rng.integers(0, 10, 4)))
    weights = np.where(np.isin(x, [0, 3, 9]), rng.uniform(0.1, 5, 7), rng.integers(0, 3, 7))
    members = np.array(list(product(range(3), repeat=7)))[:, None] == np.arange(3)[:, None]
    masses = members @ weights
    between = (members @ (weights * x)) ** 2 / np.where(masses > 0, masses, 1)
    least = weights @ x**2 - between.sum(axis=1).max()
    fitted = fit(x[:, None], k=3, weights=weights)
    assert fitted.is_optimal
    assert fitted.inertia == pytest.approx(least, abs=1e-9)
    assert fitted.objective == pytest.approx(least, abs=1e-9)


@pytest.mark.parametrize("name", ["grid", "negative", "overlapping", "far_apart"])
def test_neither_a_summary_nor_short_steps_change_the_optimum(name, monkeypatch):
    X = VALUES[name](40_000, 1, 0)
    assert line_of(X)._penalty_of_summary(7) > 0
    usual = line_of(X).best_runs(7).squares
    monkeypatch.setattr(line, "LEAST_REDUCTION", len(X))
    monkeypatch.setattr(line, "STEP_VALUES", 1000)
    assert line_of(X).best_runs(7).squares == pytest.approx(usual, rel=1e-12)


@pytest.mark.parametrize("k", [7, 600, 667, 1999])
def test_evenly_spaced_values_tie_and_still_give_k_even_runs(k):
    lengths = np.diff(line_of(HARD["grid"](2000, 1, 0)).best_runs(k).edges)
    assert len(lengths) == k
    assert np.ptp(lengths) <= 1


def test_a_start_a_trace_and_another_metric_are_not_called_optimal():
    X = np.array([[0.0], [1], [10], [11], [20], [21]])
    stuck = fit(X, k=3, start=np.array([[0.0], [1], [15]]))
    assert (stuck.inertia, fit(X, k=3).inertia) == (101, 1.5)
    others = stuck, fit(X, k=3, trace=True), fit(X, k=3, metric="manhattan")
    assert not any(each.is_optimal for each in others)


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN], ids=lambda metric: metric.name)
@pytest.mark.parametrize("name", HARD)
def test_many_centres_are_searched_as_a_table_of_distances_would_be(name, metric):
    X = HARD[name](1000, 1, 0)
    centers = X[: MOST_SCANNED_CENTERS + 1]
    points = Points(np.concatenate([X, X + 0.5, X - 9]), None, metric)
    table = points.raw_distances(centers)
    labels, raw = points.nearest(centers)
    assert (labels == table.argmin(axis=0)).all()
    assert (raw == table.min(axis=0)).all()


@pytest.mark.parametrize("k", [3, 2000])
def test_memory_is_within_the_estimate_at_any_k(k):
    X = HARD["negative"](100_000, 1, 0).round(5)
    points = Points(X, np.full(len(X), 2.0))
    estimate = kmeans.cost(points, LloydParams(k=k)).memory
    assert estimate / 2 < traced_peak(lambda: kmeans.fit(points, LloydParams(k=k))) < estimate


def test_a_cancel_is_heard_within_a_pass(monkeypatch):
    monkeypatch.setattr(line, "STEP_VALUES", 100)
    distinct = line_of(HARD["grid"](2000, 1, 0))
    distinct.run = Run(cancelled=iter([False, False, True]).__next__)
    with pytest.raises(Cancelled):
        distinct._best_edges(penalty=1e4)
