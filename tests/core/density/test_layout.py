"""The neighbour graph of wide rows, and its layout."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from service.core.density import nearest
from service.core.density.layout import edge_weights, lay_out, smoothed
from service.core.kernels.layout import SOFTENING, STRANGERS, move_nodes
from service.core.kernels.searches import NO_ROW
from service.core.kernels.wide_neighbors import lowest_columns
from service.core.metrics import METRICS
from service.core.rows import Points, merge_equal
from service.core.run import Run
from tests.hard import HARD


def test_the_lowest_columns_are_those_of_a_stable_sort():
    scores = np.random.default_rng(0).integers(-9, 9, (30, 200)).astype(np.float32)
    columns = np.empty((30, 12), np.int32)
    lowest_columns(scores, columns)
    assert_array_equal(columns, scores.argsort(axis=1, kind="stable")[:, :12])


def test_nodes_move_as_the_forces_say():
    rng = np.random.default_rng(0)
    places = rng.normal(size=(20, 8))
    targets = rng.integers(20, size=(20, 11), dtype=np.int32)
    strangers = rng.integers(20, size=(20, STRANGERS), dtype=np.int32)
    weights = rng.dirichlet(np.ones(11), 20)
    expected = places.copy()
    for node in range(20):
        near, far = (
            expected[targets[node]] - expected[node],
            expected[strangers[node]] - expected[node],
        )
        squared = (far**2).sum(1)
        pull = weights[node] / (1 + (near**2).sum(1)) @ near
        push = 4 / STRANGERS / ((SOFTENING + squared) * (1 + squared)) @ far
        expected[node] += 0.7 * (pull - push)
    starts = np.arange(0, 221, 11, dtype=np.int32)
    move_nodes(
        starts,
        np.pad(targets.ravel(), (0, 7)),
        weights.ravel(),
        strangers.ravel(),
        4.0,
        0.7,
        places,
    )
    assert_allclose(places, expected)


@pytest.mark.parametrize("kind", HARD)
@pytest.mark.parametrize(
    ("metric", "plain", "by_codes"),
    [
        ("euclidean", "euclidean", True),
        ("euclidean", "euclidean", False),
        ("manhattan", "cityblock", False),
    ],
)
def test_neighbors_are_the_nearest_others(kind, metric, plain, by_codes, monkeypatch):
    monkeypatch.setattr(nearest, "MULTIPLIES_BYTES", by_codes)
    points = merge_equal(Points(HARD[kind](300, 40, 0), None, METRICS[metric])).points
    places, (neighbors, _, _) = lay_out(points, np.random.default_rng(0))
    distances = cdist(points.values, points.values, plain)
    np.fill_diagonal(distances, np.inf)
    least = np.sort(distances, axis=1)[:, : neighbors.shape[1]]
    assert_allclose(np.take_along_axis(distances, neighbors, axis=1), least, rtol=1e-4)
    assert np.isfinite(places).all()


def test_codes_find_most_neighbors_and_leave_those_of_tight_groups():
    X = np.random.default_rng(0).normal(size=(700, 70)).astype(np.float32)
    X[:100] = X[0] + 0.01 * X[:100]
    neighbors = np.full((700, 20), NO_ROW, np.int32)
    nearest._search_by_codes(X, neighbors, Run())
    is_sure = neighbors[:, 0] != NO_ROW
    assert not is_sure[:100].any()
    assert is_sure[100:].mean() > 0.8
    assert_array_equal(neighbors[is_sure], cdist(X, X).argsort(axis=1)[is_sure, 1:21])


def test_a_row_goes_with_its_neighbors_unless_it_is_all_of_its_cluster():
    others = (np.arange(8)[:, None] + np.arange(1, 8)) % 8
    graph = edge_weights(np.vstack([others, others + 8]), np.ones(16))  # two cliques
    misplaced = np.repeat([0, 1], [7, 9])
    assert_array_equal(smoothed(misplaced, graph, Run()), np.repeat([0, 1], 8))
    alone = np.repeat([0, 2, 1], [7, 1, 8])
    assert_array_equal(smoothed(alone, graph, Run()), alone)
