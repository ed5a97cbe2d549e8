"""The minimum spanning tree of mutual reachability, exactly and in memory linear in rows.

Borůvka's algorithm on a k-d tree (March, Ram and Gray 2010). One search lists each row's nearest
neighbours. Those give its core distance and most links, and bound the searches for the rest.
"""

import math
from typing import NamedTuple

import numpy as np

from service.core.kernels.graph import number_components
from service.core.kernels.lanes import DOUBLES
from service.core.kernels.spanning import (
    choose_sources,
    join_components,
    link_listed,
    link_nearest,
    renumber_components,
)
from service.core.kernels.tiles import padded
from service.core.kernels.tree import NONE
from service.core.neighbors import TASK_TILES, Neighbors, Tree, rows_of, search_memory, tree_cost
from service.core.rows import Points
from service.core.rows.points import gathered
from service.core.run import Run
from service.core.types import Cost, Floats, Ints

LISTED = 6  # neighbours kept for each row, itself included. More cost more than they save
HEAVY_QUANTILE = 0.95  # heavier rows add no more to the typical count
MOST_HEAVINESS = 2.5  # in typical rows. More would fill a neighbourhood alone, and look dense
SAMPLED_ROWS = 4096  # at most, for the typical count and the dimension
PROBED_ROWS = 256  # at most, whose broad neighbourhoods are measured
PROBED_NEIGHBORS = 64  # the rows are thinned until so many fill such a neighbourhood
BREADTH = 2.5  # its rows, over the root of all: a longer strip parts by chance though it is thicker
BROAD_SHARE = 1 / 6  # of the rows at most, or it would meet their outer edge
ROW_BYTES = 12 * LISTED + 110  # the list, and a row's link, floor, component and edge
TINY = 1e-200  # stands in for a distance of 0. Weights can still be divided by it
NO_LIMIT = np.finfo(np.float64).max  # finite, so that the rows that pad a tile lie beyond it


class SpanningTree(NamedTuple):
    """Distances are raw."""

    ends: Ints  # (n - 1, 2) int32: the rows that each edge joins, shortest edge first
    reaches: Floats  # (n - 1,) each edge's mutual reachability
    cores: Floats  # (n,) each row's core distance
    min_samples: int
    dimension: float  # the intrinsic one: how fast neighbourhoods fill as they widen


def spanning_tree(points: Points, min_samples: int) -> SpanningTree:
    """Of distinct rows. A row's core distance holds a weight of `min_samples`, its own included."""
    run = points.run
    tree = Tree(points)
    counts = counts_of(points)
    count = _neighbors_needed(counts, min_samples)
    tree.afford_search(count, run)
    counts = gathered(counts, tree.order, run)
    listed, cores = _list_neighbors(tree, counts, min_samples, count, run)
    ends, reaches = Boruvka(tree, listed, cores, run).edges()
    dimension, rising = run.both(
        lambda: min(_dimension(listed.raw, points), _broad_dimension(tree, points)), reaches.argsort
    )
    return SpanningTree(
        ends=gathered(tree.order, gathered(ends, rising, run).ravel(), run).reshape(-1, 2),
        reaches=gathered(reaches, rising, run),
        cores=tree.unsorted(cores, run),
        min_samples=min_samples,
        dimension=dimension,
    )


def counts_of(points: Points) -> Floats:
    """What each row adds towards `min_samples`. At least 1, so that a search knows when to stop."""
    return np.maximum(points.weights, 1)


class Counts(NamedTuple):
    typical: float  # the mean, or more if counts are very uneven
    heavy: float


def usual_counts(points: Points) -> Counts:
    """A few very heavy rows do not move them."""
    some = counts_of(points)[:: points.n // SAMPLED_ROWS + 1]
    heavy = float(np.quantile(some, HEAVY_QUANTILE, method="lower"))
    mean = float(np.minimum(some, heavy).mean())
    return Counts(max(mean, heavy / MOST_HEAVINESS), heavy)


def _neighbors_needed(counts: Floats, min_samples: int) -> int:
    return min(max(math.ceil(min_samples / counts.min()), LISTED), len(counts))


def _task_tiles(count: int) -> int:
    """Fewer for longer lists, so that a task's memory stays the same."""
    return max(TASK_TILES * LISTED // count, 1)


def _list_neighbors(
    tree: Tree, counts: Floats, min_samples: int, count: int, run: Run
) -> tuple[Neighbors, Floats]:
    """Each row's first neighbours out of `count`, and its core distance, all in tree order."""
    shape = len(counts), min(count, LISTED)
    listed = Neighbors(np.empty(shape, np.int32), np.empty(shape))
    cores = np.empty(len(counts))
    are_single = counts.max() == 1

    def search(tiles: range) -> None:
        some = rows_of(tiles)
        rows, raw = tree.own_nearest(tiles, count, run)
        listed.rows[some] = rows[:, :LISTED]
        listed.raw[some] = raw[:, :LISTED]
        too_few = min_samples - 1 if are_single else (counts[rows].cumsum(1) < min_samples).sum(1)
        cores[some] = raw[np.arange(len(raw)), np.minimum(too_few, count - 1)]

    run.map(search, tree.batches_of(_task_tiles(count)))
    return listed, cores


def _dimension(raw: Floats, points: Points) -> float:
    """Levina and Bickel's (2004) estimate, from the distances to listed neighbours."""
    others = raw[:: len(raw) // SAMPLED_ROWS + 1, 1:]
    others = others[(others > 0).all(axis=1)]
    growth = np.log(others[:, -1:]) - np.log(others[:, :-1])
    if not growth.any():
        return points.d
    return float(np.clip(points.metric.raw_power / growth.mean(), 1, points.d))


def _broad_dimension(tree: Tree, points: Points) -> float:
    """The most that broad neighbourhoods allow. A thin strip parts by chance as a line does.

    Edges and gaps also slow their filling. So the higher of two scales counts, and whatever it has
    over a line's dimension is doubled.
    """
    breadth = min(BREADTH * math.sqrt(points.n), BROAD_SHARE * points.n)
    stride = math.ceil(breadth / PROBED_NEIGHBORS)
    quarter = round(breadth / stride / 4)
    if not quarter:
        return points.d
    thinned = tree.order[::stride]  # in tree order, and so evenly
    probes = thinned[:: math.ceil(len(thinned) / PROBED_ROWS)]
    among = Tree(points.take(thinned))
    raw = among.nearest(Tree(points.take(probes)), 4 * quarter + 1, points.run).raw
    logs = np.log(np.maximum(raw[:, [quarter, 2 * quarter, 4 * quarter]], TINY))
    growth = np.median(np.diff(logs), axis=0).min() / points.metric.raw_power
    dimension = math.log(2) / max(growth, TINY)
    return float(max(2 * dimension - 1, 1))


class Boruvka:
    """Each round joins every component to its nearest other, until one is left."""

    def __init__(self, tree: Tree, listed: Neighbors, cores: Floats, run: Run) -> None:
        self.tree = tree
        self.listed = listed
        self.run = run
        self.n = len(cores)
        self.cores = padded(cores, np.inf)
        self.floors = self.cores.copy()
        np.maximum(cores, listed.raw[:, -1], out=self.floors[: self.n])
        self.components = np.arange(len(self.cores), dtype=np.int32)
        self.components[self.n :] = self.n - 1
        self.node_components = np.full(len(tree.nodes), NONE, np.int32)
        self.count = self.n  # of components
        self.targets = np.arange(self.n, dtype=np.int32)
        self.links = np.empty((self.n, 2))
        self.bounds = np.empty((len(tree.tiles), DOUBLES))

    def edges(self) -> tuple[Ints, Floats]:
        """The (n - 1, 2) ends, and their reaches."""
        ends = np.empty((self.n - 1, 2), np.int32)
        reaches = np.empty(self.n - 1)
        while self.count > 1:
            first = self.n - self.count
            parents = np.arange(self.count, dtype=np.int32)
            linked = self._sources(), self.components, self.targets, self.links
            self.count -= join_components(*linked, parents, ends[first:], reaches[first:])
            numbers = number_components(parents)
            self.node_components = renumber_components(numbers, self.tree.nodes, self.components)
        return ends, reaches

    def _sources(self) -> Ints:
        """For each component, the row whose link is its shortest."""
        limits = np.full(self.count, NO_LIMIT)
        sources = np.full(self.count, NONE, np.int32)
        shared = self.cores, self.components, self.targets, self.links, limits
        own = self.tree.tiles, self.node_components, self.floors, self.bounds

        def consult_lists(tiles: range) -> None:
            link_listed(*self.tree.span_of(tiles), *self.listed, *shared)

        def search(tiles: range) -> None:
            self.tree.walk(link_nearest, tiles, self.run, *own, *shared)

        def choose(tiles: range) -> None:
            choose_sources(*self.tree.span_of(tiles), self.components, self.links, limits, sources)

        for step in (consult_lists, search, choose):
            self.run.map(step, self.tree.shares)
        return sources


def spanning_cost(points: Points, min_samples: int) -> Cost:
    """The searches are not counted: their work is known only once the k-d tree is built."""
    count = _neighbors_needed(counts_of(points), min_samples)
    queries = min(Run.threads * _task_tiles(count) * DOUBLES, points.n)
    tree = tree_cost(points.n, points.d)
    searches = search_memory(queries, count) + search_memory(PROBED_ROWS, PROBED_NEIGHBORS + 1)
    return Cost(tree.memory + ROW_BYTES * points.n + 2 * searches, tree.work)
