"""Products with a graph's Laplacian L, and rough solutions of its equations in linear time.

Aggregation multigrid (Braess 1995): sweeps over the nodes remove the error that changes from one
node to the next, and a smaller graph, whose nodes are groups of this one's, removes the rest.
"""

from itertools import pairwise

import numpy as np
from scipy import sparse

from service.core.kernels import graph as kernels
from service.core.kernels.graph import WIDTH
from service.core.run import Run
from service.core.types import Floats, Ints

COARSEST_NODES = 128  # a graph this small is solved through its eigenvectors, in a millisecond
CALL_EDGES = 2**22  # edges that a kernel reads between two checks for cancellation
SPANS = 8  # of a graph, for the threads to share, unless that makes them too large or too small
LEAST_SPAN_EDGES = 2**17
# A correction that is constant on each group falls short. Any factor below 2 is stable.
OVERCORRECTION = 1.7
# The smaller graph is solved twice if it has at most this share of the edges: time stays linear.
TWICE_BELOW = 0.4
SMOOTHING_SWEEPS = 6  # of a start from the smaller graph; more seldom save an iteration


def node_spans(starts: Ints) -> list[tuple[int, int]]:
    """Runs of nodes with about equally many edges, from where each node's edges start."""
    edges = int(starts[-1])
    size = min(max(edges // SPANS + 1, LEAST_SPAN_EDGES), CALL_EDGES)
    firsts = np.searchsorted(starts[:-1], np.arange(0, edges, size))
    return list(pairwise(np.unique([0, *firsts, len(starts) - 1]).tolist()))


def dense_eigenpairs(graph: sparse.csr_array, degrees: Floats) -> tuple[Floats, Floats]:
    """Every solution of L x = value D x, lowest first, where D is the diagonal of degrees."""
    scales = degrees**-0.5
    # NumPy's LAPACK calls release the GIL, and SciPy's do not.
    values, vectors = np.linalg.eigh(graph.toarray() * scales * scales[:, None])
    return np.maximum(1 - values[::-1], 0), vectors[:, ::-1] * scales[:, None]


class Laplacian:
    """Of a symmetric graph whose every node has an edge, if only to itself.

    Its methods take and return (nodes, WIDTH) arrays, a vector in each column.
    """

    def __init__(self, graph: sparse.csr_array, run: Run) -> None:
        self.run = run
        self.n = graph.shape[0]
        self.starts = graph.indptr.astype(np.int32, copy=False)
        self.targets = graph.indices.astype(np.int32, copy=False)
        self.weights = graph.data
        self.edges = self.starts, self.targets, self.weights
        self.spans = node_spans(self.starts)
        self.degrees = graph @ np.ones(self.n)
        self.outward_degrees = np.maximum(self.degrees - graph.diagonal(), 0)
        self.coarser: Laplacian | None = None
        if self.n <= COARSEST_NODES:
            self.eigenvalues, self.eigenvectors = dense_eigenpairs(graph, self.degrees)
        else:
            self.groups = self._group_nodes()
            self.coarser = Laplacian(self._graph_of_groups(), run)

    def _group_nodes(self) -> Ints:
        """Each node's group. Groups follow strong edges, and are at most half as many as nodes."""
        best_edges = np.full(self.n, -1, np.int32)
        self.run.map(lambda span: kernels.find_heaviest(*span, *self.edges, best_edges), self.spans)
        heaviest = self.weights[best_edges]
        seeds = np.full(self.n, -1, np.int32)
        for span in self.spans:
            self.run.check()
            kernels.claim_neighbors(*span, *self.edges, heaviest, seeds)
        # A node still free joins its closest neighbour, which would have claimed it if free too.
        is_alone = best_edges < 0
        is_free = (seeds < 0) & ~is_alone
        seeds[is_free] = seeds[self.targets[best_edges[is_free]]]
        # One sweep solves a node with no neighbour, so all those can share a group.
        seeds[is_alone] = is_alone.argmax()
        numbers = np.cumsum(seeds == np.arange(self.n), dtype=np.int32) - 1
        return np.asarray(numbers[seeds])

    def _graph_of_groups(self) -> sparse.csr_array:
        """An edge between two groups weighs as much as all the edges between their nodes."""
        count = int(self.groups.max()) + 1
        one_each = np.arange(self.n + 1, dtype=np.int32)
        members = sparse.csr_array((np.ones(self.n), self.groups, one_each)).T.tocsr()
        to_groups = sparse.csr_array(
            (self.weights, self.groups[self.targets], self.starts), (self.n, count)
        )
        edge_counts = np.bincount(self.groups, np.diff(self.starts))
        spans = node_spans(np.append(0, edge_counts.cumsum()))
        parts = self.run.map(lambda span: members[slice(*span)] @ to_groups, spans)
        return sparse.vstack(parts, format="csr")

    def times(self, x: Floats) -> Floats:
        """L x."""
        out = np.empty_like(x)
        self.run.map(lambda span: kernels.laplacian_product(*span, *self.edges, x, out), self.spans)
        return out

    def smooth(self, x: Floats) -> Floats:
        """Even out, in place, the steps between the groups that x is constant on."""
        zeros = np.zeros_like(x)
        shifts = np.zeros(self.n)
        for sweep in range(SMOOTHING_SWEEPS):
            for span in self.spans:
                self.run.check()
                kernels.relax(*span, *self.edges, shifts, self.degrees, zeros, x, bool(sweep % 2))
        return x

    def solve(self, b: Floats, shift: float, x: Floats | None = None) -> Floats:
        """One cycle towards the solution of (L + shift D) x = b, from x or from zero."""
        if not self.coarser:
            inverses = 1 / (self.eigenvalues + shift)
            return np.asarray(self.eigenvectors @ (self.eigenvectors.T @ b * inverses[:, None]))
        x = np.zeros_like(b) if x is None else x
        shifts = shift * self.degrees
        diagonal = self.outward_degrees + shifts
        for span in self.spans:
            self.run.check()
            kernels.relax(*span, *self.edges, shifts, diagonal, b, x, False)
        residuals = np.zeros((self.coarser.n, WIDTH))
        for span in self.spans:
            self.run.check()
            kernels.restrict_residual(*span, *self.edges, shifts, b, x, self.groups, residuals)
        correction = self.coarser.solve(residuals, shift)
        if len(self.coarser.weights) <= TWICE_BELOW * len(self.weights):
            correction = OVERCORRECTION * self.coarser.solve(residuals, shift, correction)
        x += correction.take(self.groups, axis=0)
        for span in reversed(self.spans):
            self.run.check()
            kernels.relax(*span, *self.edges, shifts, diagonal, b, x, True)
        return x
