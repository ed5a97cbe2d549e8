"""The search for rules, against plain masks and an exhaustive search."""

import numpy as np
import pytest

from service.core.explain import rules
from service.core.explain.rules import Condition, find_rules, measure, roundest
from service.core.fitting import Labelling
from service.core.kernels.digest import cluster_totals
from service.core.kernels.rules import MOST_CONDITIONS
from service.core.placing import Assignment
from service.core.rows import Points
from tests.hard import HARD

COMPARISONS = {">": np.greater, "<=": np.less_equal, "=": np.equal}


def rules_of(X, labels, weights=None, k=None):
    points = Points(X, weights)
    assignment = Assignment(labels.astype(np.int32), np.zeros(len(X)))
    totals = cluster_totals(*assignment, points.weights, k or labels.max() + 1)
    found = find_rules(points, Labelling(assignment, totals, totals), np.arange(points.d))
    return measure(points, assignment.labels, found)


def plain_figures(X, is_own, conditions, weights=None):
    weights = np.ones(len(X)) if weights is None else weights
    X = X.astype(float)
    meets = np.all([COMPARISONS[how](X[:, j], value) for j, how, value in conditions], axis=0)
    hits = weights @ (meets & is_own)
    return hits / (weights @ meets or 1), hits / (weights @ is_own)


def f1(precision, recall):
    return 2 * precision * recall / (precision + recall or 1)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(("dtype", "n"), [("f8", 150), ("f8", 40_001), ("f4", 150)])
def test_figures_are_those_of_every_row_with_gaps_weights_and_noise(kind, dtype, n):
    rng = np.random.default_rng(0)
    X = HARD[kind](n, 3, 0)
    if dtype == "f4":  # which cannot hold small differences far from 0
        X = (X - X.min(axis=0)).astype(dtype)
    ranks = (X.sum(axis=1) + X.std() * rng.normal(size=n)).argsort().argsort()
    labels = 4 * ranks // n - 1
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.integers(4, size=n) / 3
    for cluster, rule in enumerate(rules_of(X, labels, weights)):
        assert 1 <= len(rule.conditions) <= MOST_CONDITIONS
        expected = plain_figures(X, labels == cluster, rule.conditions, weights)
        assert (rule.precision, rule.recall) == pytest.approx(expected)


@pytest.mark.parametrize("d", [1, 8, 9, 30])
@pytest.mark.parametrize("n", [1, 64, 333])
def test_any_rules_are_measured_as_by_plain_masks(n, d):
    rng = np.random.default_rng(n * d)
    X = rng.integers(4, size=(n, d)).astype(float)
    labels = rng.integers(-1, 9, size=n, dtype=np.int32)

    def condition():
        return Condition(int(rng.integers(d)), rng.choice(list(COMPARISONS)), rng.integers(3) + 0.0)

    given = [[condition() for _ in range(cluster % (MOST_CONDITIONS + 1))] for cluster in range(9)]
    for cluster, rule in enumerate(measure(Points(X, None), labels, given)):
        expected = (0, 0)
        if given[cluster] and cluster in labels:
            expected = plain_figures(X, labels == cluster, given[cluster])
        assert (rule[1:] if rule else (0, 0)) == pytest.approx(expected)


def test_a_value_at_the_threshold_counts_as_printed():
    points = Points(np.array([[1.0], [2.0], [3.0], [np.nan]]), None)
    labels = np.array([0, 1, 2, 2], np.int32)
    found = measure(points, labels, [[Condition(0, how, 2.0)] for how in ("<=", "=", ">")])
    assert [(rule.precision, rule.recall) for rule in found] == [(0.5, 1), (1, 1), (1, 0.5)]


def test_a_box_is_found_among_idle_features_with_round_thresholds():
    X = np.random.default_rng(0).integers(20, size=(2000, 12)) * 7.0 + 1
    is_inside = (X[:, 3] > 30) & (X[:, 3] <= 100) & (X[:, 5] > 60) & (X[:, 9] <= 80)
    rule = rules_of(X, is_inside.astype(int))[1]
    assert sorted(rule.conditions) == [(3, "<=", 100), (3, ">", 30), (5, ">", 60), (9, "<=", 80)]
    assert rule.precision == rule.recall == 1


@pytest.mark.parametrize("seed", range(5))
def test_no_one_threshold_beats_a_rule_and_each_condition_earns_its_place(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(150, 4)).round(1)
    labels = (X @ rng.normal(size=(4, 4))).argmax(axis=1)
    singles = [[(j, how, at)] for j in range(4) for how in (">", "<=") for at in set(X[:, j])]
    for cluster, (conditions, *figures) in enumerate(rules_of(X, labels)):

        def score(some, is_own=labels == cluster):
            return f1(*plain_figures(X, is_own, some))

        assert f1(*figures) >= max(map(score, singles)) - 1e-9
        for needed in conditions if len(conditions) > 1 else ():
            rest = [each for each in conditions if each != needed]
            assert f1(*figures) - score(rest) >= rules.LEAST_GAIN - 1e-9


def test_a_lone_outlier_among_many_rows_gets_an_exact_rule():
    X = np.random.default_rng(0).normal(size=(50_000, 10))
    labels = (X[:, 0] > 0).astype(int)
    X[77, 6] = 140
    labels[77] = 2
    assert rules_of(X, labels)[2] == ([(6, ">", 100)], 1, 1)


def test_weights_decide_where_the_threshold_goes():
    X = np.arange(6.0)[:, None]
    labels = np.array([0, 0, 1, 0, 1, 1])
    for heavy, threshold in ((2, 1), (3, 3)):
        weights = np.where(np.arange(6) == heavy, 100.0, 1)
        assert rules_of(X, labels, weights)[0].conditions == [(0, "<=", threshold)]


def test_no_rule_where_there_is_nothing_to_tell_apart():
    X = np.arange(300.0)[:, None]
    halves = np.arange(300) // 150
    assert rules_of(X, 0 * halves) == [None]
    assert rules_of(0 * X, halves) == [None, None]
    assert rules_of(X, halves, k=3)[2] is None  # as when a source's sample has none of its rows
    assert not any(rules_of(X, np.arange(300) % (rules.MOST_CLUSTERS + 1)))


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [
        (51_870, 52_340, 52_000),
        (39, 40, 39),
        (40, 41, 40),
        (-3, 900, 0),
        (-200, -0.5, -100),
        (0.31, 0.39, 0.35),
        (0.1, 0.1 + 2e-17, 0.1),
        (1.2e-30, 3.3e-30, 2e-30),
        (7.7e99, 1e100, 9e99),
    ],
)
def test_the_roundest_number_in_a_gap(low, high, expected):
    assert roundest(float(low), float(high)) == expected
