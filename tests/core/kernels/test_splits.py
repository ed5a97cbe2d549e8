import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from service.core.kernels.lanes import DOUBLES
from service.core.kernels.tiles import tiled
from service.core.kernels.tree import AXIS, RIGHT, START, STOP, node_sums
from service.core.neighbors import Tree
from service.core.rows import Points
from tests.hard import HARD


def many_scales(n, d, seed):
    """Over 400 orders of magnitude, where a pivot by interpolation gains least."""
    return 10.0 ** np.random.default_rng(seed).uniform(-300, 100, (n, d))


def neighboring_floats(n, d, seed):
    return 1 + np.finfo(float).eps * np.random.default_rng(seed).integers(3, size=(n, d))


@pytest.mark.parametrize("make", [*HARD.values(), many_scales, neighboring_floats])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (DOUBLES + 1, 2), (500, 3)])
def test_every_node_is_boxed_summed_and_split_along_its_widest_axis(make, n, d):
    X = make(n, d, 0)
    tree = Tree(Points(X, None))
    values, order, nodes, boxes = tree.values, tree.order, tree.nodes, tree.boxes
    assert_array_equal(tree.tiles, tiled(values))
    assert_array_equal(np.sort(order), np.arange(n))
    assert_array_equal(values, X[order])
    weights = np.random.default_rng(0).random(n)
    sums = node_sums(nodes, weights)
    for node, (start, stop, right, axis) in enumerate(nodes[:, [START, STOP, RIGHT, AXIS]]):
        rows = values[start:stop]
        assert_array_equal(boxes[node], [*rows.min(0), *rows.max(0)])
        assert_allclose(sums[node], weights[start:stop].sum())
        assert bool(right) == (len(rows) > DOUBLES)
        if right:
            middle = nodes[right, START]
            assert (nodes[node + 1, START], nodes[node + 1, STOP]) == (start, middle)
            assert nodes[right, STOP] == stop
            assert axis == np.ptp(rows, axis=0).argmax()
            assert values[start:middle, axis].max() <= values[middle:stop, axis].min()
