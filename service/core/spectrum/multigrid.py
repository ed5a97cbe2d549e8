"""Products with a graph's Laplacian L, and rough solutions of its equations in linear time.

Aggregation multigrid (Braess 1995): sweeps over the nodes remove the error that changes from one
node to the next, and a smaller graph, whose nodes are groups of this one's, removes the rest.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from service.core.kernels import graph as kernels
from service.core.kernels.graph import WIDTH
from service.core.kernels.tiles import aligned
from service.core.rows import group
from service.core.rows.blocks import one_or_even
from service.core.rows.points import gathered
from service.core.run import Run
from service.core.types import Floats, Ints

COARSEST_NODES = 128  # a graph this small is solved through its eigenvectors, in a millisecond
CALL_EDGES = 2**22  # edges that a kernel reads between two checks for cancellation
SPANS = 8  # of a graph, for the threads to share, unless that makes them too large or too small
LEAST_SPAN_EDGES = 2**16
# A correction that is constant on each group falls short. Any factor below 2 is stable.
OVERCORRECTION = 1.7
# The smaller graph is solved twice if it has at most this share of the edges: time stays linear.
TWICE_BELOW = 0.4
SMOOTHING_SWEEPS = 6  # of a start from the smaller graph; more seldom save an iteration


def node_spans(starts: Ints) -> list[tuple[int, int]]:
    """Runs of nodes with about equally many edges, from where each node's edges start."""
    edges = int(starts[-1])
    for_threads = one_or_even(min(SPANS, edges // LEAST_SPAN_EDGES))
    count = max(for_threads, math.ceil(edges / CALL_EDGES))
    firsts = np.searchsorted(starts[:-1], np.arange(count) * edges // count)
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
        self.degrees = np.empty(self.n)
        self.outward_degrees = np.empty(self.n)
        heaviest = np.empty(self.n)
        closest = np.empty(self.n, np.int32)
        self._each_span(kernels.survey_nodes, self.degrees, self.outward_degrees, heaviest, closest)
        self.coarser: Laplacian | None = None
        if self.n <= COARSEST_NODES:
            self.eigenvalues, self.eigenvectors = dense_eigenpairs(graph, self.degrees)
            return
        self.groups = self._group_nodes(heaviest, closest)
        self.members = group(self.groups, int(self.groups.max()) + 1)
        edge_counts = np.bincount(self.groups, np.diff(self.starts))
        self.group_spans = node_spans(np.append(0, edge_counts.cumsum()))
        self.coarser = Laplacian(self._graph_of_groups(), run)

    def _each(self, spans: list[tuple[int, int]], kernel: Callable[..., None], *given: Any) -> None:
        self.run.map(lambda span: kernel(*span, *given), spans)

    def _each_span(self, kernel: Callable[..., None], *given: Any) -> None:
        self._each(self.spans, kernel, *self.edges, *given)

    def _group_nodes(self, heaviest: Floats, closest: Ints) -> Ints:
        """Each node's group. Groups follow strong edges, and are at most half as many as nodes."""
        seeds = np.full(self.n, -1, np.int32)
        for span in self.spans:
            self.run.check()
            kernels.claim_neighbors(*span, *self.edges, heaviest, seeds)
        # A node still free joins its closest neighbour, which would have claimed it if free too.
        free = np.flatnonzero(seeds < 0)
        seeds[free] = seeds[closest[free]]
        # One sweep solves a node with no neighbour, so all those can share a group.
        alone = free[closest[free] == free]
        seeds[alone] = alone[:1]
        numbers = np.cumsum(seeds == np.arange(self.n), dtype=np.int32) - 1
        return np.asarray(numbers.take(seeds))

    def _graph_of_groups(self) -> sparse.csr_array:
        """An edge between two groups weighs as much as all the edges between their nodes."""
        members = sparse.csr_array((np.ones(self.n), *self.members))
        target_groups = gathered(self.groups, self.targets, self.run)
        to_groups = sparse.csr_array(
            (self.weights, target_groups, self.starts), members.shape[::-1]
        )
        parts = self.run.map(lambda span: members[slice(*span)] @ to_groups, self.group_spans)
        return sparse.vstack(parts, format="csr")

    def new_vectors(self) -> Floats:
        """Uninitialised, with each node's row in one cache line."""
        return aligned(self.n, WIDTH, np.float64)

    def _zeros(self) -> Floats:
        zeros = self.new_vectors()
        self.run.map(lambda span: zeros[slice(*span)].fill(0), self.spans)
        return zeros

    def times(self, x: Floats) -> Floats:
        """L x."""
        out = self.new_vectors()
        self._each_span(kernels.laplacian_product, x, out)
        return out

    def smooth(self, x: Floats) -> Floats:
        """Even out the steps between the groups that x is constant on. It is overwritten."""
        equations = np.zeros(self.n), self.degrees, self._zeros()
        out = self.new_vectors()
        for sweep in range(SMOOTHING_SWEEPS):
            self._each_span(kernels.relax, *equations, x, out, bool(sweep % 2))
            x, out = out, x
        return x

    def solve(self, b: Floats, shift: float, x: Floats | None = None) -> Floats:
        """One cycle towards the solution of (L + shift D) x = b, from x in place, or from zero."""
        if not self.coarser:
            inverses = 1 / (self.eigenvalues + shift)
            return np.asarray(self.eigenvectors @ (self.eigenvectors.T @ b * inverses[:, None]))
        shifts = shift * self.degrees
        equations = shifts, self.outward_degrees + shifts, b
        swept = self.new_vectors()
        x = self._zeros() if x is None else x
        self._each_span(kernels.relax, *equations, x, swept, False)

        self._each_span(kernels.find_residuals, shifts, b, swept, x)
        residuals = self.coarser.new_vectors()
        self._each(self.group_spans, kernels.sum_groups, *self.members, x, residuals)
        correction = self.coarser.solve(residuals, shift)
        factor = 1.0
        if len(self.coarser.weights) <= TWICE_BELOW * len(self.weights):
            correction = self.coarser.solve(residuals, shift, correction)
            factor = OVERCORRECTION
        self._each(self.spans, kernels.add_from_groups, self.groups, correction, factor, swept)

        self._each_span(kernels.relax, *equations, swept, x, True)
        return x
