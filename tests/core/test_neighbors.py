import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from service.core import neighbors
from service.core.kernels.lanes import DOUBLES
from service.core.kernels.searches import NO_ROW
from service.core.metrics import EUCLIDEAN, MANHATTAN
from service.core.neighbors import Tree, connected, search_memory, tree_cost
from service.core.rows import Points
from service.core.run import Run
from service.core.types import Cost
from service.errors import Cancelled
from tests.hard import HARD
from tests.peaks import traced_peak

on_hard_rows = pytest.mark.parametrize("name", HARD)
in_both_metrics = pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN], ids=lambda m: m.name)


@pytest.fixture(params=["whole", "interrupted"])
def calls(request, monkeypatch):
    """Kernels also return after every few steps, and trees are also built node by node."""
    if request.param == "interrupted":
        monkeypatch.setattr(neighbors, "CALL_CELLS", 1500)
        monkeypatch.setattr(neighbors, "SUBTREE_CELLS", 50)


def tree_of(X, metric=EUCLIDEAN):
    return Tree(Points(X, None, metric))


def plain_raw(A, B, metric):
    return cdist(A, B, "cityblock" if metric.manhattan else "sqeuclidean")


def radii(raw):
    """Small to all-embracing. With whole numbers, many rows lie exactly at the radius."""
    found = np.quantile(raw, [0.01, 0.2, 0.6, 1], method="lower")
    return found if (raw == raw.round()).all() else found * (1 + 1e-12)


def count_steps(monkeypatch):
    steps, walk = [], Tree.walk
    monkeypatch.setattr(Tree, "walk", lambda *given: steps.append(walk(*given)) or steps[-1])
    return steps


@on_hard_rows
@in_both_metrics
@pytest.mark.parametrize(("d", "count"), [(1, 1), (2, 120), (3, 280), (9, 7)])
def test_nearest_rows_are_those_of_a_full_sort(name, metric, d, count, calls):
    rows = HARD[name](350, d, 0)
    X, queries = rows[:300], rows[270:]
    raw = plain_raw(queries, X, metric)
    order = raw.argsort(kind="stable")[:, :count]
    nearest = np.take_along_axis(raw, order, 1)
    for radius in (np.inf, radii(raw)[1]):
        found = tree_of(X, metric).nearest(tree_of(queries, metric), count, Run(), radius)
        assert_array_equal(found.rows, np.where(nearest <= radius, order, NO_ROW))
        assert_allclose(found.raw, np.minimum(nearest, radius), 1e-12)


@on_hard_rows
@in_both_metrics
@pytest.mark.parametrize("d", [2, 9])
def test_dense_rows_and_components_are_those_of_all_pairs(name, metric, d, calls):
    X = HARD[name](600, d, 1)
    weights = np.random.default_rng(0).integers(1, 9, len(X)) / 4
    raw, tree = plain_raw(X, X, metric), tree_of(X, metric)
    for radius in radii(raw):
        within = (raw <= radius) @ weights
        enough = np.quantile(within, 0.5, method="lower")
        is_dense = within >= enough
        assert_array_equal(tree.are_dense(weights, radius, enough, Run()), is_dense[tree.order])
        for among in (np.full(len(X), True), is_dense, X[:, 0] > X[0, 0]):
            links = sparse.csr_array(raw[among][:, among] <= radius)
            expected = np.full(len(X), -1)
            expected[among] = sparse.csgraph.connected_components(links)[1]
            assert_array_equal(tree.components(among[tree.order], radius, Run()), expected)


@on_hard_rows
def test_rows_that_do_not_count_are_passed_over(name):
    X = HARD[name](300, 2, 0)
    among = np.random.default_rng(0).random(300) < 0.2
    expected = np.where(among, plain_raw(X, X, EUCLIDEAN), np.inf).argsort(kind="stable")[:, :3]
    tree = tree_of(X)
    assert_array_equal(tree.nearest(tree, 3, Run(), among=among[tree.order]).rows, expected)


@pytest.mark.parametrize("radius", [0.003, 0.006, 0.05])
def test_threads_that_share_a_forest_find_the_components_of_all_links(radius, monkeypatch):
    monkeypatch.setattr(neighbors, "TASK_TILES", 1)
    X = np.random.default_rng(0).random((40_000 if radius < 0.01 else 4000, 2))
    links = KDTree(X).query_pairs(radius, output_type="ndarray").T
    graph = sparse.coo_array((np.ones(links.shape[1]), links), (len(X), len(X)))
    expected = sparse.csgraph.connected_components(graph, directed=False)[1]
    tree = tree_of(X)
    for _ in range(10):
        assert_array_equal(tree.components(np.full(len(X), True), radius**2, Run()), expected)


def test_linking_within_a_wide_radius_takes_a_few_steps_a_row(monkeypatch):
    steps = count_steps(monkeypatch)
    X = np.random.default_rng(0).random((40_000, 2))
    assert not tree_of(X).components(np.full(len(X), True), 0.1, Run()).any()
    assert sum(steps) < 8 * len(X)


def test_connected_numbers_components_as_scipy_does(calls):
    sources = np.arange(3000)
    targets = np.random.default_rng(0).integers(3000, size=3000)
    targets[::2] = sources[::2]
    graph = sparse.coo_array((np.ones(3000), (sources, targets)), (3000, 3000))
    expected = sparse.csgraph.connected_components(graph, directed=False)[1]
    assert_array_equal(connected(sources, targets, Run()), expected)


def test_weighing_half_of_all_rows_takes_near_linear_work(monkeypatch):
    steps, totals = count_steps(monkeypatch), []
    for n in (10_000, 40_000):
        X = np.random.default_rng(0).normal(size=(n, 2))
        steps.clear()
        assert 0.3 < tree_of(X).are_dense(np.ones(n), 2.5, n / 2, Run()).mean() < 0.7
        totals.append(sum(steps))
    assert totals[1] < 6.5 * totals[0]


@pytest.mark.parametrize(
    "search",
    [
        lambda tree, run: tree.nearest(tree_of(np.zeros((DOUBLES, 2000))), 1, run),
        lambda tree, run: tree.are_dense(np.ones(4000), 1e3, 5, run),
        lambda tree, run: tree.components(np.full(4000, True), 1e3, run),
    ],
)
def test_a_search_is_cancelled_within_one_tile(search, monkeypatch):
    tree = tree_of(np.random.default_rng(0).normal(size=(4000, 2000)))
    steps, checks = count_steps(monkeypatch), itertools.count()
    with pytest.raises(Cancelled):
        search(tree, Run(cancelled=lambda: next(checks) > 1))
    assert not steps


def test_building_is_cancelled():
    checks = itertools.count()
    with pytest.raises(Cancelled):
        Tree(Points(np.zeros((10_000, 200)), None, run=Run(cancelled=lambda: next(checks) > 2)))


@pytest.mark.parametrize("name", ["grid", "collinear", "overlapping", "negative"])
@pytest.mark.parametrize("d", [2, 14])
def test_estimates_are_close_to_the_work_and_memory_spent(name, d, monkeypatch):
    X = HARD[name](5000, d, 0)

    def cluster():
        tree = tree_of(X)
        tree.are_dense(np.ones(5000), 1.0, 5, Run())
        tree.components(np.full(5000, True), 1.0, Run())
        return tree

    peak = traced_peak(cluster, tries=3)
    assert peak <= tree_cost(*X.shape).memory < 4 * peak
    tree = cluster()
    peak = traced_peak(lambda: tree.nearest(tree, 15, Run()), tries=3)
    steps = count_steps(monkeypatch)
    tree.nearest(tree, 15, Run())
    spent = tree.work_of(sum(steps))
    estimate = Cost(search_memory(len(tree.order), 15), tree.search_work(15, Run()))
    assert peak <= estimate.memory < 4 * peak
    assert spent / 2 < estimate.work < spent * 2
