import itertools
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from threadpoolctl import threadpool_limits

from service.core.neighbors import Neighbors, Tree, connected
from service.core.rows import Points
from service.core.run import Run
from service.core.spectrum import chebyshev, eigen, graph, multigrid, tall
from service.core.spectrum.graph import affinities, spectrum, spectrum_cost
from service.errors import Cancelled
from tests.hard import HARD


def neighbors_of(X, count=10):
    tree = Tree(Points(X, None))
    rows, raw = tree.nearest(tree, min(count + 1, len(X)), Run())
    return Neighbors(rows[:, 1:].copy(), raw[:, 1:].copy())


def graph_of(X):
    return affinities(neighbors_of(X), False, Run())


def linked(sources, targets, weights=1.0):
    n = max(sources.max(), targets.max()) + 1
    one_way = sparse.csr_array((weights * np.ones(len(sources)), (sources, targets)), (n, n))
    return one_way + one_way.T


def chain(n, weights=1.0):
    return linked(np.arange(n - 1), np.arange(1, n), weights)


def star(n):
    return linked(np.zeros(n - 1, int), np.arange(1, n))


def lattice(side):
    return sparse.csr_array(sparse.kronsum(chain(side), chain(side)))


def apart(*graphs):
    return sparse.block_diag(graphs, format="csr")


GRAPHS = {
    "chain": lambda: chain(600),
    "uneven chain": lambda: chain(600, 10 ** np.random.default_rng(0).uniform(-4, 0, 599)),
    "square lattice": lambda: lattice(25),
    "star": lambda: star(600),
    "clique": lambda: sparse.csr_array(1 - np.eye(300)),
    "pairs": lambda: apart(*[chain(2)] * 300),
    "loops": lambda: sparse.eye_array(300, format="csr"),
    "unlike parts": lambda: apart(chain(2), star(200), chain(150), lattice(14), chain(3)),
    "equal parts": lambda: apart(*[chain(120)] * 5),
    "random": lambda: linked(
        np.arange(600).repeat(4), np.random.default_rng(0).integers(600, size=2400)
    ),
    **{name: lambda make=make: graph_of(make(600, 2, 0)) for name, make in HARD.items()},
}


@pytest.fixture(autouse=True, scope="module")
def one_blas_thread():
    """As in the service. On a busy machine, more would spend their time waiting for each other."""
    with threadpool_limits(1, user_api="blas"):
        yield


@pytest.fixture(params=["filtered", "multigrid"])
def never_dense(monkeypatch, request):
    monkeypatch.setattr(graph, "MOST_DENSE_NODES", 0)
    if request.param == "multigrid":
        monkeypatch.setattr(chebyshev, "MOST_VECTORS", 0)


@pytest.fixture
def short_calls(monkeypatch):
    monkeypatch.setattr(multigrid, "CALL_EDGES", 1000)
    monkeypatch.setattr(tall, "TASK_CELLS", 1000)


def assert_agrees_with_dense_solver(weights, wanted):
    found = spectrum(weights, wanted, Run())
    degrees = np.diag(weights.sum(1))
    values, vectors = linalg.eigh(degrees - weights.toarray(), degrees)
    assert found.converged
    assert_allclose(found.values, values[:wanted], rtol=2e-3, atol=1e-10)
    assert_allclose(found.vectors.T @ degrees @ found.vectors, np.eye(wanted), atol=1e-6)
    # Vectors with nearly equal values may mix, so only those clearly higher must be absent.
    higher = vectors[:, values > 1.1 * values[wanted - 1] + 1e-9]
    assert np.linalg.norm(higher.T @ degrees @ found.vectors, axis=0).max() < 0.03


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("wanted", [2, 6])
def test_the_spectrum_is_the_dense_solvers(name, wanted, never_dense):
    assert_agrees_with_dense_solver(GRAPHS[name](), wanted)


@pytest.mark.parametrize("name", ["lattice", "equal parts", "overlapping"])
def test_work_in_short_calls_gives_the_same_spectrum(name, never_dense, short_calls):
    assert_agrees_with_dense_solver(GRAPHS[name](), 5)


@pytest.mark.parametrize(
    ("name", "wanted"), [("grid", 110), ("star", 60), ("pairs", 60), ("clique", 300)]
)
def test_many_vectors_come_block_by_block(name, wanted, never_dense):
    assert_agrees_with_dense_solver(GRAPHS[name](), wanted)


@pytest.mark.parametrize("name", GRAPHS)
def test_vectors_for_labels_hold_little_of_any_much_higher_one(name, never_dense):
    weights = GRAPHS[name]()
    found = spectrum(weights, 4, Run(), eigen.for_labels)
    degrees = np.diag(weights.sum(1))
    values, vectors = linalg.eigh(degrees - weights.toarray(), degrees)
    assert found.converged
    assert_allclose(found.values, values[:4], atol=2 * eigen.LABEL_TOLERANCE * values[4] + 1e-10)
    higher = vectors[:, values > 2 * values[4] + 1e-9]
    assert np.linalg.norm(higher.T @ degrees @ found.vectors, axis=0).max() < 0.2


@pytest.mark.parametrize("name", ["square lattice", "random", "overlapping"])
def test_filters_alone_settle_a_graph_that_is_not_long(name):
    assert chebyshev.filtered_eigenpairs(GRAPHS[name](), 6, eigen.for_ratios, Run()).converged


@pytest.mark.parametrize("link", [0, 1e-9])
@pytest.mark.parametrize("tolerance", [eigen.for_labels, eigen.for_ratios])
def test_small_loose_parts_of_a_large_graph_are_found(link, tolerance, never_dense):
    parts = apart(lattice(80), chain(2), chain(3), star(9), lattice(4))
    weights = parts + linked(np.arange(4) * 1500, np.array([6400, 6402, 6405, 6429]), link)
    weights.eliminate_zeros()
    values = spectrum(weights, 6, Run(), tolerance).values
    assert values[4] < 1e-5 < 3e-4 < values[5]


def test_a_small_graph_is_solved_whole():
    assert_agrees_with_dense_solver(lattice(10), 7)
    assert len(spectrum(chain(3), 5, Run()).values) == 3


def test_a_spectrum_that_is_not_settled_says_so(monkeypatch):
    monkeypatch.setattr(eigen, "MOST_ITERATIONS", 1)
    assert not spectrum(chain(3000), 4, Run()).converged


def test_a_long_chain_has_its_known_spectrum_in_few_iterations(monkeypatch):
    monkeypatch.setattr(eigen, "MOST_ITERATIONS", 50)
    found = spectrum(chain(30_000), 4, Run())
    assert found.converged
    assert_allclose(found.values, 1 - np.cos(np.pi * np.arange(4) / 29_999), 1e-3, 1e-14)


def test_the_number_of_threads_changes_nothing(monkeypatch, never_dense, short_calls):
    first = spectrum(lattice(45), 10, Run())
    monkeypatch.setattr(Run, "threads", 1)
    assert_array_equal(spectrum(lattice(45), 10, Run()).vectors, first.vectors)


def test_the_spectrum_is_cancelled(never_dense):
    checks = itertools.count()
    with pytest.raises(Cancelled):
        spectrum(lattice(100), 8, Run(cancelled=lambda: next(checks) > 100))


@pytest.mark.parametrize("name", HARD)
def test_affinities_and_parts_are_those_of_a_dense_matrix(name, short_calls):
    found = neighbors_of(HARD[name](300, 2, 0))
    lengths = np.sqrt(found.raw)
    scales = np.maximum(lengths[:, :5].mean(1), 1e-150)
    expected = np.zeros((300, 300))
    for (i, place), j in np.ndenumerate(found.rows):
        exponent = float(lengths[i, place]) ** 2 / float(scales[i]) / float(scales[j])
        expected[i, j] = np.exp(-min(exponent, 25))
    weights = affinities(found, False, Run())
    assert_allclose(weights.toarray(), expected + expected.T)
    parts = sparse.csgraph.connected_components(weights)[1]
    assert_array_equal(connected(*weights.nonzero(), Run()), parts)


@pytest.mark.parametrize(
    ("n", "d", "count", "wanted"),
    [(10_000, 2, 15, 4), (3000, 20, 100, 4), (2500, 3, 10, 50), (600, 2, 10, 20)],
)
@pytest.mark.parametrize("filters", [chebyshev.MOST_FILTERS, 1])  # one leaves work for multigrid
def test_the_memory_estimate_is_close_and_never_under(n, d, count, wanted, filters, monkeypatch):
    monkeypatch.setattr(chebyshev, "MOST_FILTERS", filters)
    found = neighbors_of(HARD["overlapping"](n, d, 0), count)
    tracemalloc.start()
    spectrum(affinities(found, False, Run()), wanted, Run())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak <= spectrum_cost(n, count, wanted).memory < 4 * peak
