"""Spectral clustering (Ng, Jordan and Weiss 2001) on a sparse neighbour graph with local scaling
(Zelnik-Manor and Perona 2004)."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Fit
from service.core.algorithms.params import KParams, LloydParams, option
from service.core.exemplars import Exemplars
from service.core.lloyd import Ending
from service.core.metrics import unit
from service.core.neighbors import Neighbors, Tree, connected, rows_of, search_memory, tree_cost
from service.core.rows import Nearest, Points, merge_equal
from service.core.run import Run
from service.core.spectrum.eigen import Spectrum, Tolerance, for_labels, for_ratios
from service.core.spectrum.graph import affinities, spectrum, spectrum_cost
from service.core.types import Cost, Floats, Ints
from service.errors import Notice

FEWER_NEIGHBORS = (7, 5, 4, 3)  # tried in turn, in case the graph then falls into k parts
LEAST_PART = 1 / 5  # of the mean size, for such a part
PARTS_BYTES = 4 * (max(FEWER_NEIGHBORS) + 1)  # a row's part, by each count of neighbours
FRAGMENTS_A_CLUSTER = 4  # with this many small parts for each cluster, parts are not clusters
# Embedded clusters lie near k orthogonal axes, so k-means finds them with this much less effort.
EMBEDDING_ECONOMY = 32


@dataclass(frozen=True, kw_only=True)
class SpectralParams(KParams):
    n_neighbors: int | None = option(
        None, "For `spectral`. Default: from the number of rows.", ge=1, le=1000
    )


class Cut(NamedTuple):
    labels: Ints
    n_neighbors: int
    n_parts: int  # the graph's connected components
    converged: bool


class Graph:
    """Each row's nearest others, and the parts that they link. It serves any k."""

    def __init__(self, points: Points, params: SpectralParams) -> None:
        self.points = points
        self.params = params
        self.neighbors, self.places = _neighbors(points, params)
        self.parts_by_count = _parts_by_count(self.neighbors, points.run)

    def lowest(self, count: int, tolerance: Tolerance) -> Spectrum:
        run = self.points.run
        weights = affinities(self.neighbors, self.points.metric.manhattan, run)
        return spectrum(weights, count, run, tolerance)

    def cut(self, k: int, run: Run, lowest: Spectrum | None = None) -> Cut:
        """`lowest` has k or more eigenvectors, if they are at hand."""
        points = self.points.under(run)
        params = replace(self.params, k=k)
        count = self.neighbors.rows.shape[1]
        if not params.n_neighbors:
            count = _fewest_that_separate(self.parts_by_count, k)
        parts = self.parts_by_count[count]
        sizes = np.bincount(parts)
        converged = True
        if len(sizes) > FRAGMENTS_A_CLUSTER * k and np.sort(sizes)[-k:].sum() < points.n / 2:
            labels = _cut_fragments(points, parts[self.places], params)
        elif len(sizes) >= k:
            labels = _join_parts(points, parts[self.places], k)
        else:
            _, vectors, converged = lowest or self.lowest(k, for_labels)
            embedding = Points(unit(vectors[:, :k]), None, run=run)
            search = LloydParams(k=k, effort=params.effort, economy=EMBEDDING_ECONOMY)
            labels = kmeans.solve(embedding, search).partition.labels.take(self.places)
        return Cut(labels, count, len(sizes), converged)


class EveryK:
    """The fits at up to `params.k`, from one graph and one spectrum."""

    def __init__(self, points: Points, params: SpectralParams) -> None:
        self.graph = Graph(points, params)
        self.lowest = self.graph.lowest(params.k + 1, for_ratios)

    def __call__(self, k: int) -> Fit:
        points = self.graph.points
        run = points.run.aside(points.run.seed + k)  # fits may run side by side
        params = replace(self.graph.params, k=k)
        return _fit_of(self.graph.cut(k, run, self.lowest), points, params)

    def eigenvalues(self) -> Floats:
        return self.lowest.values


def fit(points: Points, params: SpectralParams) -> Fit:
    return _fit_of(Graph(points, params).cut(params.k, points.run), points, params)


def _fit_of(cut: Cut, points: Points, params: SpectralParams) -> Fit:
    labels, n_neighbors, n_parts, converged = cut
    notices = []
    if n_parts > params.k > 1:
        message = (
            f"The neighbour graph has {n_parts} separate parts, so small ones joined the nearest "
            "cluster. Raise `k` to keep them apart, or `n_neighbors` to connect them."
        )
        notices.append(Notice("separate_parts", message))
    if not converged:
        message = "The graph's eigenvectors had not settled. Raise `n_neighbors`, or lower `k`."
        notices.append(Notice("not_converged", message))
    centers = points.cluster_means(labels)
    return Fit(
        state=Exemplars(centers, points.values.copy(), labels, radius=np.inf),
        params=replace(params, n_neighbors=n_neighbors),
        ending=Ending(n_iter=1, converged=converged),
        notices=notices,
        assignment=Nearest(labels, points.raw_to_own(labels, centers)),
    )


def _neighbors(points: Points, params: SpectralParams) -> tuple[Neighbors, Ints]:
    """Each node's nearest others, and each row's node. A single row has only itself.

    Nodes are in the k-d tree's order, so that neighbours lie close in memory.
    """
    count = _neighbor_count(points, params)
    tree = Tree(points)
    tree.afford_search(count + 1, points.run)
    shape = points.n, max(count, 1)
    neighbors = Neighbors(np.empty(shape, np.int32), np.empty(shape))

    def search(tiles: range) -> None:
        found = tree.own_nearest(tiles, count + 1, points.run)
        neighbors.rows[rows_of(tiles)] = found.rows[:, -count:]
        neighbors.raw[rows_of(tiles)] = found.raw[:, -count:]

    points.run.map(search, tree.batches)
    return neighbors, tree.unsorted(tree.places, points.run)


def _neighbor_count(points: Points, params: SpectralParams) -> int:
    """A cluster's graph holds together from about log n neighbours (von Luxburg 2007)."""
    return min(params.n_neighbors or round(np.log2(points.n)) + 2, points.n - 1)


def _parts_by_count(neighbors: Neighbors, run: Run) -> dict[int, Ints]:
    """Each node's connected component, when nodes are linked to so many of their neighbours: to
    each of the first few counts, and to all."""
    n, most = neighbors.rows.shape
    parts = np.arange(n, dtype=np.int32)
    by_count = {}
    for count in range(1, most + 1):
        if parts.any():  # there is more than one
            reached = parts.take(neighbors.rows[:, count - 1])
            parts = connected(parts, reached, run).take(parts)
        if count <= max(FEWER_NEIGHBORS) or count == most:
            by_count[count] = parts
    return by_count


def _fewest_that_separate(parts_by_count: dict[int, Ints], k: int) -> int:
    """Fewer neighbours, if with those the graph falls into exactly k parts of some size.

    Thin shapes that lie close, such as the arms of a spiral, are told apart by the nearest few.
    """
    most = max(parts_by_count)
    for count in (each for each in FEWER_NEIGHBORS if each < most):
        sizes = np.bincount(parts_by_count[count])
        if len(sizes) < k:
            continue
        is_clean = len(sizes) == k and sizes.min() >= LEAST_PART * sizes.mean()
        # Parts that hold together with one neighbour fewer are no accident of a sparse graph.
        if is_clean and parts_by_count[count - 1].max() + 1 == k:
            return count
        break
    return most


def _cut_fragments(points: Points, parts: Ints, params: SpectralParams) -> Ints:
    """Near copies of rows leave many small parts. Each becomes one row, and those are clustered."""
    means, places, _ = merge_equal(
        Points(points.cluster_means(parts), None, points.metric, points.run)
    )
    if means.n < params.k:  # the parts are concentric
        return _join_parts(points, parts, params.k)
    graph = Graph(means, replace(params, n_neighbors=None))
    return graph.cut(params.k, points.run).labels[places[parts]]


def _join_parts(points: Points, parts: Ints, k: int) -> Ints:
    """The k largest parts are the clusters; any other joins the one that comes closest to it."""
    largest_first = np.bincount(parts).argsort(kind="stable")[::-1]
    clusters = largest_first.argsort().astype(np.int32)  # by part
    inside = np.flatnonzero(clusters[parts] < k)
    outside = np.flatnonzero(clusters[parts] >= k)
    if len(outside):
        found = Tree(points.take(inside)).nearest(Tree(points.take(outside)), 1, points.run)
        closest_last = np.argsort(-found.raw[:, 0], kind="stable")  # so the closest is what stays
        nearest_parts = parts[inside[found.rows[closest_last, 0]]]
        clusters[parts[outside[closest_last]]] = clusters[nearest_parts]
    return clusters[parts]


def cost(points: Points, params: SpectralParams) -> Cost:
    """The search for neighbours is not counted: its work is known only once the tree is built."""
    count = _neighbor_count(points, params)
    tree = tree_cost(points.n, points.d)
    graph = spectrum_cost(points.n, count, params.k)
    kept = search_memory(points.n, count + 1) + points.values.nbytes + PARTS_BYTES * points.n
    return Cost(kept + max(tree.memory, graph.memory), tree.work + graph.work)


ALGORITHM = Algorithm(
    name="spectral",
    params=SpectralParams,
    fit=fit,
    state=Exemplars,
    cost=cost,
    cheaper_choice="algorithm=dbscan, or a sample of the rows and then predict",
    takes_weights=False,
    merges_copies=True,
    hierarchy=EveryK,
    eigenvalues=EveryK.eigenvalues,
)
