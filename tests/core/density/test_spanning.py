"""The spanning tree, against Prim's algorithm on the whole matrix of mutual reachability."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from service.core import neighbors
from service.core.density.spanning import spanning_tree
from service.core.metrics import EUCLIDEAN, MANHATTAN
from service.core.neighbors import connected
from service.core.rows import Points, merge_equal
from service.core.run import Run
from tests.data import blobs, noise
from tests.hard import HARD


def core_distances(table, weights, min_samples):
    order = table.argsort(axis=1)
    too_few = (np.maximum(weights, 1)[order].cumsum(axis=1) < min_samples).sum(axis=1)
    return np.sort(table)[np.arange(len(table)), np.minimum(too_few, len(table) - 1)]


def prim(reaches):
    """The lengths of a minimum spanning tree's edges, which are the same for every such tree."""
    is_outside = np.arange(len(reaches)) > 0
    nearest, lengths = reaches[0], []
    while is_outside.any():
        row = np.where(is_outside, nearest, np.inf).argmin()
        lengths.append(nearest[row])
        is_outside[row] = False
        nearest = np.minimum(nearest, reaches[row])
    return np.sort(lengths)


def assert_is_minimal(points, min_samples):
    name = "cityblock" if points.metric.manhattan else "sqeuclidean"
    table = cdist(points.values, points.values, name)
    cores = core_distances(table, points.weights, min_samples)
    reaches = np.maximum(table, np.maximum.outer(cores, cores))
    tree = spanning_tree(points, min_samples)
    assert_allclose(tree.cores, cores, rtol=1e-12)
    assert_allclose(tree.reaches, prim(reaches), rtol=1e-12)
    assert_allclose(tree.reaches, reaches[*tree.ends.T], rtol=1e-12)
    assert not connected(tree.ends.ravel(), tree.ends[:, ::-1].ravel(), Run()).any()


@pytest.mark.parametrize("metric", [EUCLIDEAN, MANHATTAN], ids=lambda each: each.name)
@pytest.mark.parametrize("kind", HARD)
def test_the_tree_is_minimal_on_hard_rows(kind, metric):
    for d, min_samples in [(1, 2), (2, 1), (3, 5), (9, 12)]:
        points = merge_equal(Points(HARD[kind](500, d, d), None, metric)).points
        assert_is_minimal(points, min_samples)


@pytest.mark.parametrize("n", [2, 3, 8, 9, 32, 33, 65])
def test_few_rows(n):
    assert_is_minimal(Points(noise(n, 2), None), 5)


@pytest.mark.parametrize("min_samples", [3, 70, 10_000])
def test_weights_fill_a_core_and_light_rows_count_once(min_samples):
    weights = np.random.default_rng(0).choice([0.01, 1, 2.5, 40], 400)
    assert_is_minimal(Points(noise(400, 2).astype(np.float32), weights), min_samples)


def test_walks_that_stop_and_go_on_find_distant_groups(monkeypatch):
    monkeypatch.setattr(neighbors, "CALL_CELLS", 100)
    monkeypatch.setattr(neighbors, "TASK_TILES", 2)
    assert_is_minimal(Points(blobs(900, 3, 14, spread=0.3)[0], None), 4)


@pytest.mark.parametrize("kind", ["grid", "overlapping"])
def test_racing_threads_pick_the_same_edges_among_ties(kind, monkeypatch):
    points = Points(HARD[kind](20_000, 3, 0), None)
    monkeypatch.setattr(neighbors, "TASK_TILES", 2)
    ends = []
    for threads in (1, 4):
        monkeypatch.setattr(Run, "threads", threads)
        ends.append(spanning_tree(points, 5).ends)
    assert_array_equal(*ends)


@pytest.mark.parametrize("dimension", [1, 2, 4])
def test_the_dimension_is_that_of_the_rows_and_not_of_their_space(dimension):
    X = noise(3000, dimension) @ noise(dimension, 12, seed=1)
    assert spanning_tree(Points(X, None), 5).dimension == pytest.approx(dimension, rel=0.15)
