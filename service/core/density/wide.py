"""HDBSCAN's way with wide rows, such as embeddings: it clusters a layout of their neighbour graph.

In the layout, density tells whether there are groups, about how many, and which rows are noise.
Groups that touch have no gap to show their border, which Ward's merges then draw better.
"""

import math
from typing import NamedTuple

import numpy as np

from service.core.agglomeration import PASSES, agglomerate
from service.core.density.hierarchy import Hierarchy, cut_work
from service.core.density.layout import lay_out, layout_cost, smoothed
from service.core.density.spanning import TINY, counts_of
from service.core.exemplars import scan_memory
from service.core.kernels.graph import WIDTH
from service.core.kernels.lanes import DOUBLES
from service.core.neighbors import search_memory
from service.core.rows import Points
from service.core.rows.blocks import ROW_WORK
from service.core.run import Run
from service.core.types import FLOAT_BYTES, Cost, Ints, Mask
from service.errors import Notice

LEAST_FEATURES = 32
LEAST_ROWS = 50  # fewer have too small a graph to lay out
LEAST_DIMENSION = 3  # intrinsic. Density does well along a line or a sheet, which a layout tears
PROBED_ROWS = 256  # that tell the dimension, by their neighbours of these ranks
PROBED_RANKS = [2, 4, 8, 16]
MOST_ROWS = 20_000  # the graph takes quadratic time, so past this it is of a sample
ROWS_A_CLUSTER = 4  # in that sample, if k calls for more
FENCE = 1.5  # Tukey's, in interquartile ranges

K_STEP = 1.1  # between the numbers of clusters that are tried
NEAR_BEST = 0.03  # silhouettes this close are a tie, which the finer cut wins
SCORED_ROWS = 2_000
MOST_SCORES = 2**20  # rows times clusters
# A layout makes faint clumps of anything. The clusters' clarity times their silhouette seldom
# passes 0.8 in uniform or Gaussian noise. Sentences and images mostly pass 1.5.
LEAST_EVIDENCE = 1.0

ROW_BYTES = 48  # a row's key, label and distances
PLACE_BYTES = 1024  # a place's share of the hierarchy and the dendrogram, and its label in each cut


def is_wide(points: Points) -> bool:
    """Whether these distinct rows are better clustered through their graph."""
    if points.d < LEAST_FEATURES or points.n < LEAST_ROWS:
        return False
    return _doubling_growth(points) <= 2 ** (points.metric.raw_power / LEAST_DIMENSION)


def _doubling_growth(points: Points) -> float:
    """How a raw distance grows to hold twice the neighbours: the less, the higher the dimension.

    It is the least over a few scales, since a gap between groups adds to it at one.
    """
    few = points.take(np.arange(0, points.n, math.ceil(points.n / PROBED_ROWS)))
    raw = np.sort(few.raw_distances(few.rows(slice(None))), axis=1)[:, PROBED_RANKS]
    raw = np.maximum(raw, TINY)
    return float(np.median(raw[:, 1:] / raw[:, :-1], axis=0).min())


def with_advice(notices: list[Notice], points: Points) -> list[Notice]:
    """Any algorithm's notices, with what to do about a single cluster of wide rows."""
    advice = " For embeddings and other wide rows, try `algorithm=hdbscan`."
    return [
        Notice(each.code, each.message + advice)
        if each.code == "one_cluster" and is_wide(points)
        else each
        for each in notices
    ]


class Layout:
    """Two or more rows, or a sample of them, each with a place in a few dimensions."""

    def __init__(self, points: Points, k: int) -> None:
        rng = np.random.default_rng(points.run.seed)  # its own, so that the seed alone repeats it
        self.points = points
        self.sample = points
        size = _sample_size(points, k)
        if size < points.n:
            self.sample = points.take(_draw_by_weight(points, size, rng))
        places, self.graph = lay_out(self.sample, rng)
        weights = self.sample.weights * (points.weights.sum() / self.sample.weights.sum())
        self.places = Points(places, weights, run=points.run)

    def strays(self) -> Mask:
        """Rows far sparser than their neighbours. The layout knows only ranks, and hides them."""
        neighbors, cores, _ = self.graph
        factors = cores / cores[neighbors].mean(axis=1)
        lower, upper = np.quantile(factors, [0.25, 0.75])
        return np.asarray(factors > upper + FENCE * (upper - lower))

    def smoothed(self, labels: Ints) -> Ints:
        """After each row's neighbours have voted on its cluster."""
        return smoothed(labels, self.graph.weights, self.points.run)


def _sample_size(points: Points, k: int) -> int:
    return min(points.n, max(MOST_ROWS, ROWS_A_CLUSTER * k))


def _draw_by_weight(points: Points, size: int, rng: np.random.Generator) -> Ints:
    """So many different rows, of which the heavy are the likelier (Efraimidis and Spirakis)."""
    keys = rng.exponential(size=points.n) / points.weights
    return np.sort(keys.argpartition(size)[:size])


class Cut(NamedTuple):
    labels: Ints  # of every row of the layout
    k: int
    silhouette: float


def redrawn(layout: Layout, by_density: Ints) -> Ints:
    """These labels, or Ward's for as many clusters if they are better."""
    places = layout.places
    cuts = [_scored(places, by_density), *_ward_cuts(places, [int(by_density.max()) + 1])]
    return layout.smoothed(max(cuts, key=lambda cut: cut.silhouette).labels)


def clear_groups(
    layout: Layout, hierarchy: Hierarchy, nodes: Ints, may_redraw: bool, assign_noise: bool
) -> Ints:
    """Labels, given the nodes that density takes for clusters. All -1 if those may be chance."""
    places = layout.places
    by_density = hierarchy.labels(nodes)
    if len(nodes) < 2:
        return by_density
    cut = _scored(places, _without_noise(places, by_density))
    by_ward = _ward_cuts(places, _counts_to_try(len(nodes), places.n)) if may_redraw else []
    best = max(each.silhouette for each in [cut, *by_ward])
    clarity = np.average(hierarchy.clarity(nodes), weights=hierarchy.sizes[nodes])
    if clarity * best < LEAST_EVIDENCE:
        return np.full(places.n, -1, np.int32)
    if cut.silhouette < best:
        cut = _finest_near_best(by_ward, len(nodes))
    labels = layout.smoothed(cut.labels) if may_redraw else cut.labels
    if assign_noise:
        return labels
    return _with_noise(labels, (by_density < 0) | layout.strays(), hierarchy)


def _finest_near_best(cuts: list[Cut], count: int) -> Cut:
    """To have more clusters than density's count, a cut must be the very best."""
    best = max(cuts, key=lambda cut: cut.silhouette)
    near = [cut for cut in cuts if cut.silhouette >= best.silhouette - NEAR_BEST and cut.k <= count]
    return max([best, *near], key=lambda cut: cut.k)


def _counts_to_try(count: int, n: int) -> list[int]:
    """Down to 2, from a little over density's count, which misses groups that touch."""
    most = min(count + math.sqrt(count), n)
    steps = np.arange(math.log(most / 2, K_STEP) + 1)
    counts = np.maximum(most / K_STEP**steps, 2).astype(int)
    return sorted({count, *counts.tolist()})


def _without_noise(places: Points, labels: Ints) -> Ints:
    """Noise takes the label of the nearest place that is in a cluster."""
    inside = np.flatnonzero(labels >= 0)
    noise = np.flatnonzero(labels < 0)
    filled = labels.copy()
    if len(noise):
        filled[noise] = labels[inside[places.take(noise).nearest(places.rows(inside)).labels]]
    return filled


def _with_noise(labels: Ints, is_noise: Mask, hierarchy: Hierarchy) -> Ints:
    """A cluster that is left with less than one neighbourhood is noise too."""
    left = np.bincount(labels, counts_of(hierarchy.points) * ~is_noise)
    stays = left >= hierarchy.tree.min_samples
    numbers = np.where(stays, stays.cumsum() - 1, -1)
    return np.where(is_noise, -1, numbers[labels]).astype(np.int32)


def _ward_cuts(places: Points, counts: list[int]) -> list[Cut]:
    dendrogram = agglomerate(places)

    def cut_into(parts: int) -> Cut:
        labels = np.unique(dendrogram.cut(parts), return_inverse=True)[1]
        return _scored(places, labels.astype(np.int32))

    return [cut_into(parts) for parts in counts]  # short calls, which two threads would slow


def _scored(places: Points, labels: Ints) -> Cut:
    """A silhouette by root mean square distances, which a cluster's mean and variance give.

    Cuts are scored on the same rows, unless they have very many clusters, so chance favours none.
    """
    means = places.cluster_means(labels)
    if len(means) == 1:
        return Cut(labels, 1, 0)
    inertias = np.bincount(labels, places.raw_to_own(labels, means) * places.weights)
    variances = inertias / np.bincount(labels, places.weights)
    scored = min(SCORED_ROWS, math.ceil(MOST_SCORES / len(means)))
    rows = np.arange(0, places.n, math.ceil(places.n / scored))
    squares = places.take(rows).raw_distances(means)
    squares += variances[:, None]
    cells = labels[rows], np.arange(len(rows))
    own = np.sqrt(squares[cells])
    squares[cells] = np.inf
    nearest = np.sqrt(squares.min(axis=0))
    silhouettes = (nearest - own) / np.maximum(nearest, own)
    return Cut(labels, len(means), float(np.average(silhouettes, weights=places.weights[rows])))


def cost(points: Points, k: int, min_samples: int) -> Cost:
    size = _sample_size(points, k)
    graph = layout_cost(size, points.d, points.metric.manhattan)
    scores = FLOAT_BYTES * Run.threads * min(size * size, MOST_SCORES)
    lists = 2 * search_memory(min(size, Run.threads * DOUBLES), min(min_samples, size))
    stages = graph.memory, lists, scores, scan_memory(size, points.d)
    copies = 2 * size * points.d * points.values.itemsize  # the sample, and the model's rows
    memory = max(stages) + copies + PLACE_BYTES * size + ROW_BYTES * points.n
    merging = PASSES * size**2 * (WIDTH + ROW_WORK)
    labelling = points.n * size * (points.d + ROW_WORK) if size < points.n else 0
    return Cost(memory, graph.work + merging + cut_work(k) + labelling)
