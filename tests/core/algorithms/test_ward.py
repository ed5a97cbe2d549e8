from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score

from service.core.agglomeration import agglomerate
from service.core.algorithms import ward
from service.core.rows import Points
from service.core.run import Run
from service.core.selection import Question, choose
from service.core.types import Dataset
from tests.core.fits import fit, rows_of
from tests.data import blobs, groups, noise, plain_distances
from tests.hard import HARD

UNTIED = {
    "overlapping": HARD["overlapping"](1500, 3, 0),
    "an outlier": HARD["outlier"](300, 9, 0),
    "float32": HARD["negative"](300, 17, 0).astype(np.float32),
    "one chain": np.arange(300.0)[:, None] ** 2.1,
    "all closest to a few": noise(400, 100) * np.exp(noise(400, 1, seed=1)),
}


@pytest.mark.parametrize("X", UNTIED.values(), ids=UNTIED)
def test_the_merges_are_scipys(X):
    children, costs = agglomerate(Points(X, None))
    expected = linkage(X, "ward")
    assert_array_equal(np.sort(children), expected[:, :2])
    assert_allclose(costs, expected[:, 2] ** 2 / 2)
    assert groups(fit(X, "ward", k=7).labels) == groups(fcluster(expected, 7, "maxclust"))


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_among_ties_and_weights_each_merge_is_a_cheapest_one(kind, is_weighted):
    X = HARD[kind](90, 3, 0)
    weights = np.random.default_rng(0).choice([0.25, 1, 30] if is_weighted else [1.0], len(X))
    members = {row: [row] for row in range(len(X))}
    for merge, (pair, cost) in enumerate(zip(*agglomerate(Points(X, weights)), strict=True)):
        means = np.array([np.average(X[m] - X[0], 0, weights[m]) for m in members.values()])
        lightness = np.array([1 / weights[m].sum() for m in members.values()])
        costs = plain_distances(means, means) / np.add.outer(lightness, lightness)
        np.fill_diagonal(costs, np.inf)
        own = costs[tuple(map(list(members).index, pair))]
        assert_allclose([own, cost], costs.min(), rtol=1e-5, atol=1e-12)
        members[len(X) + merge] = members.pop(pair[0]) + members.pop(pair[1])


@pytest.fixture(params=["exact", "summary"])
def is_summary(request, monkeypatch):
    if request.param == "summary":
        monkeypatch.setitem(ward.EXACT_ROWS, "balanced", 100)
        monkeypatch.setitem(ward.SUMMARY_GROUPS, "balanced", 64)
    return request.param == "summary"


def test_each_node_of_the_tree_has_its_rows_size_and_inertia(is_summary):
    X = noise(600, 2).round(1)
    weights = np.random.default_rng(0).uniform(1, 3, len(X))
    found = fit(X, "ward", weights, k=6)
    tree = found.details.tree

    def rows_of(node):
        if node.children:
            rows = np.concatenate([rows_of(tree[child]) for child in node.children])
        else:
            rows = np.flatnonzero(found.labels == node.label)
        offsets = X[rows] - np.average(X[rows], 0, weights[rows])
        assert node.size == len(rows)
        assert node.inertia == pytest.approx(weights[rows] @ (offsets**2).sum(axis=1))
        return rows

    assert len(tree) == 11
    assert sorted(rows_of(tree[0])) == list(range(len(X)))
    assert [notice.code for notice in found.notices] == ["sampled"] * is_summary


@pytest.mark.parametrize("kind", HARD)
def test_the_fitted_rows_are_predicted_as_they_were_labelled(is_summary, kind):
    X = HARD[kind](700, 4, 0)
    found = fit(X, "ward", k=9)
    assert len(set(found.labels)) == 9
    assert_array_equal(found.clustering.assign(Dataset(X), Run()).labels, found.labels)


@pytest.mark.parametrize(("d", "is_scanned"), [(2, False), (12, True)])
def test_groups_are_scanned_where_a_tree_would_skip_few(d, is_scanned):
    X = noise(11_000, d)
    found = fit(X, "ward", k=5, effort="fast")
    assert found.state.is_scanned == is_scanned
    alone = [found.clustering.assign(Dataset(row[None]), Run()).labels[0] for row in X[:50]]
    assert_array_equal(alone, found.labels[:50])
    either = replace(found.state, is_scanned=not is_scanned)
    assert_array_equal(either.assign(found.rows.sample.points).labels, found.labels)


def test_a_summary_keeps_the_exact_clusters_and_a_few_distant_rows():
    X, _ = blobs(12_000, 3, 6, spread=2)
    X[:3] += 1000
    exact = fit(X, "ward", k=7)
    summarised = fit(X, "ward", k=7, effort="fast")
    assert (len(exact.notices), len(summarised.notices)) == (0, 1)
    assert adjusted_rand_score(exact.labels, summarised.labels) > 0.97
    assert np.count_nonzero(summarised.labels == summarised.labels[0]) == 3


def test_choosing_k_cuts_one_hierarchy(monkeypatch):
    sizes = []

    def counted(points):
        sizes.append(points.n)
        return agglomerate(points)

    monkeypatch.setattr(ward, "agglomerate", counted)
    X, _ = blobs(500, 3, 5)
    selection = choose(rows_of(X), Question(ward.ALGORITHM, ward.ALGORITHM.params()))
    inertias = {each.k: each.inertia for each in selection.candidates}
    assert selection.k == 5
    assert sizes.count(len(X)) == 1  # the others are resamples, for stability
    assert inertias[9] == pytest.approx(fit(X, "ward", k=9).inertia)
