"""A sparse neighbour graph, its separate parts, and its lowest eigenvectors."""

import numpy as np
from scipy import sparse

from service.core.kernels.affinities import one_way_entries, write_edges
from service.core.neighbors import Neighbors
from service.core.rows import group
from service.core.run import Run
from service.core.spectrum.chebyshev import filter_width, filtered_eigenpairs, is_worth_filtering
from service.core.spectrum.eigen import (
    BLOCK,
    Spectrum,
    Tolerance,
    block_width,
    for_ratios,
    lowest_eigenpairs,
)
from service.core.spectrum.multigrid import Laplacian, dense_eigenpairs, node_spans
from service.core.types import Cost, Ints

SCALE_NEIGHBORS = 5  # a row's scale is its mean distance to this many
LEAST_SCALE = 1e-150  # for rows so close that their distance rounds to 0

# A dense solver is the faster for a small graph, or for many vectors. It cannot be cancelled, so
# it gets no graph that takes it much over a second.
DENSE_NODES = 100
DENSE_NODES_A_VECTOR = 4
MOST_DENSE_NODES = 1_800

USUAL_ITERATIONS = 25  # of one block of eigenvectors, for estimates


def affinities(neighbors: Neighbors, manhattan: bool, run: Run) -> sparse.csr_array:
    """exp(-distance^2 / (s_i s_j)), where s is the distance to a row's few nearest neighbours.

    The graph is symmetric: two rows that are each other's neighbours get twice the weight.
    """
    n, count = neighbors.rows.shape
    own_starts = np.arange(n + 1, dtype=np.int32) * np.int32(count)
    spans = node_spans(own_starts)
    inverse_scales = np.empty(n)

    def survey(span: tuple[int, int]) -> tuple[Ints, Ints]:
        raw = neighbors.raw[slice(*span), :SCALE_NEIGHBORS].T.copy()
        scales = (raw if manhattan else np.sqrt(raw)).mean(axis=0)
        inverse_scales[slice(*span)] = 1 / np.maximum(scales, LEAST_SCALE)
        entries = one_way_entries(*span, *neighbors)
        return entries.copy(), neighbors.rows.take(entries)

    one_way, named = map(np.concatenate, zip(*run.map(survey, spans), strict=True))
    order, inward_starts = group(named, n)
    starts = own_starts + inward_starts
    given = *neighbors, manhattan, inverse_scales, one_way.take(order), starts
    targets = np.empty(starts[-1], np.int32)
    weights = np.empty(starts[-1])

    def write(span: tuple[int, int]) -> None:
        first, stop = span
        write_edges(first, stop, *given, targets, weights)
        logs = weights[starts[first] : starts[stop]]
        np.exp(logs, out=logs)

    run.map(write, spans)
    return sparse.csr_array((weights, targets, starts), (n, n))


def spectrum(
    graph: sparse.csr_array, wanted: int, run: Run, tolerance: Tolerance = for_ratios
) -> Spectrum:
    """The `wanted` lowest eigenpairs, or all if there are fewer, in time linear in the edges.

    It is quickest where neighbours have close numbers.
    """
    run.check()
    n = graph.shape[0]
    wanted = min(wanted, n)
    if _is_dense_faster(n, wanted):
        values, vectors = dense_eigenpairs(graph, graph.sum(1))
        return Spectrum(values[:wanted], vectors[:, :wanted].copy())
    found = None
    if is_worth_filtering(n, wanted):
        found = filtered_eigenpairs(graph, wanted, tolerance, run)
    if not (found and found.converged):
        guesses = found.vectors if found else None
        found = lowest_eigenpairs(Laplacian(graph, run), wanted, tolerance, guesses)
    return found


def _is_dense_faster(n: int, wanted: int) -> bool:
    return n <= min(DENSE_NODES + DENSE_NODES_A_VECTOR * wanted, MOST_DENSE_NODES)


def spectrum_cost(n: int, n_neighbors: int, wanted: int) -> Cost:
    """`affinities` and `spectrum` together, beyond the neighbours themselves."""
    edges = 2 * n * n_neighbors  # at most: fewer where rows are each other's neighbours
    graph_bytes = 36 * edges + 100 * n  # 12 bytes an edge, in the copies made and the coarser ones
    graph_work = 400.0 * edges
    if _is_dense_faster(n, wanted):
        return Cost(graph_bytes + 6 * 8 * n * n, graph_work + 4.0 * n**3)
    width = block_width(wanted)
    iterations = USUAL_ITERATIONS * -(-wanted // BLOCK)
    sparse_work = 20 * edges
    dense_work = n * (600 + 20 * width + 2 * wanted)
    columns = wanted + 10 * width  # a block has up to 10 arrays of its size
    if is_worth_filtering(n, wanted):  # the filtered vectors are kept for it, or held three times
        columns = filter_width(wanted) + max(columns, 2 * filter_width(wanted))
    return Cost(
        graph_bytes + 8 * n * columns,
        graph_work + float(iterations * width * (sparse_work + dense_work)),
    )
