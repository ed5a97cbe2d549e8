import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

from service.core.kernels import graph as kernels
from service.core.rows import group

N = 60


@pytest.fixture(params=range(3))
def weights(request):
    """Symmetric, with loops, and with some nodes that have no other edge."""
    rng = np.random.default_rng(request.param)
    one_way = rng.random((N, N)) * (rng.random((N, N)) < 0.02)
    return one_way + one_way.T + np.eye(N)


def edges(weights):
    graph = sparse.csr_array(weights)
    return graph.indptr, graph.indices, graph.data


def test_union_find_gives_scipys_components(weights):
    parents = np.arange(N, dtype=np.int32)
    kernels.unite_pairs(parents, *np.array(weights.nonzero(), np.int32))
    expected = sparse.csgraph.connected_components(sparse.csr_array(weights))[1]
    assert_array_equal(kernels.number_components(parents), expected)


def test_seeds_claim_the_free_nodes_that_lean_on_them(weights):
    outward = weights - np.diag(weights.diagonal())
    degrees, outward_degrees, heaviest = np.empty((3, N))
    closest, seeds = np.full((2, N), -1, np.int32)
    kernels.survey_nodes(0, N, *edges(weights), degrees, outward_degrees, heaviest, closest)
    assert_allclose(degrees, weights.sum(1))
    assert_allclose(outward_degrees, outward.sum(1))
    assert_array_equal(heaviest, outward.max(1))
    assert_array_equal(closest, np.where(heaviest > 0, outward.argmax(1), np.arange(N)))
    kernels.claim_neighbors(0, N, *edges(weights), heaviest, seeds)
    expected = np.full(N, -1)
    for node in range(N):
        claimed = (expected < 0) & (outward[node] > 0) & (outward[node] >= heaviest / 4)
        if expected[node] < 0 and claimed.any():
            expected[claimed] = expected[node] = node
    assert_array_equal(seeds, expected)


def test_products_and_sweeps_are_those_of_dense_matrices(weights):
    rng = np.random.default_rng(0)
    x, b, out = rng.normal(size=(3, N, kernels.WIDTH))
    laplacian = np.diag(weights.sum(1)) - weights
    kernels.laplacian_product(0, N, *edges(weights), x, out)
    assert_allclose(out, laplacian @ x, atol=1e-12)

    shifts, groups = rng.uniform(0.1, 1, N), rng.integers(5, size=N, dtype=np.int32)
    matrix = laplacian + np.diag(shifts)
    residuals = b - matrix @ x
    kernels.find_residuals(0, N, *edges(weights), shifts, b, x, out)
    assert_allclose(out, residuals)
    by_group = np.empty((5, kernels.WIDTH))
    kernels.sum_groups(0, 5, *group(groups, 5), residuals, by_group)
    assert_allclose(by_group, np.eye(5)[groups].T @ residuals)
    kernels.add_from_groups(0, N, groups, by_group, 1.5, out)
    assert_allclose(out, residuals + 1.5 * by_group[groups])

    within_spans = matrix * linalg.block_diag(np.ones((25, 25)), np.ones((N - 25, N - 25)))
    equations = shifts, matrix.diagonal().copy(), b
    for backwards in (False, True):
        for span in ((0, 25), (25, N)):
            kernels.relax(*span, *edges(weights), *equations, x, out, backwards)
        step = linalg.solve_triangular(within_spans, residuals, lower=not backwards)
        assert_allclose(out, x + step)
