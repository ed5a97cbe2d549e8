"""Wide rows as a neighbour graph, laid out in a few dimensions.

Among many features all distances are nearly alike, so density tells little. Who is whose neighbour
still tells much. The forces are those of LargeVis (Tang and others 2016) and UMAP (McInnes, Healy
and Melville 2018): neighbours pull, and rows drawn at random push.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from service.core.density.nearest import nearest_memory, nearest_others
from service.core.density.spanning import TINY
from service.core.kernels.graph import WIDTH
from service.core.kernels.layout import STRANGERS, move_nodes
from service.core.kernels.tiles import aligned
from service.core.neighbors import Tree, search_memory, tree_cost
from service.core.rows import Block, Points
from service.core.run import Run
from service.core.types import Cost, Floats, Ints

NEIGHBORS = 20
MOST_NEIGHBOR_SHARE = 0.2  # of the rows, so that a few rows can still form several groups
CORE_NEIGHBORS = 5  # within a row's core distance
TYPICAL_ROWS = 256  # that give the origin and the scale
FARTHEST = 1e9  # times the usual offset. An outlier is held there, so that its square is finite

POWER_STEPS = 3  # towards the principal axes. They are only a start, so rough ones do
START_SPREAD = 1.0  # the deviation along the first axis. Forces fade past a distance of about 1
JITTER = 1e-3  # so that no two rows start in one place, and every dimension is in use
EPOCHS = 150
SPARE_DRAWS = 2**15  # strangers are drawn once, and each epoch skips up to so many of them
REPULSION = 8.0  # over the pull. Less leaves near groups joined, and more breaks groups up
GATHERING = 0.3  # of the epochs: the push starts at nothing, so that groups gather first
FIRST_RATE = 1.5  # falls to 0. Past 2, a step would overshoot by more than it mends

VOTING_ROUNDS = 3

EDGE_BYTES = 48  # for each neighbour: its number, and its edge both ways in the graph's copies
STEP_WORK = 64  # the multiply-adds that one pull or push is worth


class Graph(NamedTuple):
    neighbors: Ints  # (n, count), nearest first
    cores: Floats  # (n,) the raw distance to the last of the first few
    weights: sparse.csr_array  # (n, n). Each row sums to 1


def lay_out(points: Points, rng: np.random.Generator) -> tuple[Floats, Graph]:
    """Two or more distinct rows' (n, WIDTH) places, and their graph."""
    centered = _centered(points)
    graph, places = points.run.both(
        lambda: _graph(points, centered), lambda: _start(centered, rng, points.run)
    )
    weights = graph.weights
    targets = np.pad(weights.indices.astype(np.int32), (0, 7))  # they are read in eights
    edges = weights.indptr.astype(np.int32), targets, weights.data
    drawn = rng.integers(points.n, size=points.n * STRANGERS + SPARE_DRAWS, dtype=np.int32)
    for epoch, first in enumerate(rng.integers(SPARE_DRAWS, size=EPOCHS)):
        points.run.check()
        elapsed = epoch / EPOCHS
        repulsion = REPULSION * min(elapsed / GATHERING, 1)
        move_nodes(*edges, drawn[first:], repulsion, FIRST_RATE * (1 - elapsed), places)
    return places, graph


def _centered(points: Points) -> Floats:
    """In float32, about an origin and on a scale that no outlier drags away."""
    few = points.values[:: points.n // TYPICAL_ROWS + 1]
    origin = np.median(few, axis=0)
    scale = np.median(np.abs(np.subtract(few, origin, dtype=np.float64)).max(axis=1))
    centered = np.empty((points.n, points.d), np.float32)

    def center(block: Block) -> None:
        offsets = np.subtract(block.values, origin, dtype=np.float64)
        offsets.clip(-FARTHEST * scale, FARTHEST * scale, out=offsets)
        offsets /= scale
        centered[block.span] = offsets

    points.map(center)
    return centered


def _graph(points: Points, centered: Floats) -> Graph:
    count = min(NEIGHBORS, math.ceil(MOST_NEIGHBOR_SHARE * points.n))
    if points.metric.manhattan:
        tree = Tree(points)
        neighbors = tree.nearest(tree, count + 1, points.run).rows[:, 1:]
    else:
        neighbors = nearest_others(centered, count, points.run)
    last = np.ascontiguousarray(neighbors[:, :CORE_NEIGHBORS][:, -1])
    cores = np.maximum(points.raw_to_own(last, points.rows(slice(None))), TINY)
    return Graph(neighbors, cores, edge_weights(neighbors, cores))


def edge_weights(neighbors: Ints, cores: Floats) -> sparse.csr_array:
    """A row pulls on its neighbours as they do on it, by their rank.

    A sparser row pulls less. Otherwise scattered rows, which all have their neighbours in a tight
    group, would pull that group apart.
    """
    n, count = neighbors.shape
    by_rank = np.tile(np.arange(1, count + 1) ** -0.5, (n, 1))
    ratios = np.minimum(cores[neighbors], cores[:, None]) / cores[:, None]
    ends = neighbors.ravel(), np.arange(n + 1) * count
    outward = sparse.csr_array((by_rank.ravel(), *ends), (n, n))
    inward = sparse.csr_array(((by_rank * ratios).ravel(), *ends), (n, n)).T
    weights = outward + inward
    weights.data /= weights.sum(1).repeat(np.diff(weights.indptr))
    return weights


def _start(centered: Floats, rng: np.random.Generator, run: Run) -> Floats:
    """The rows along their principal axes, so that far groups start far apart."""
    places = rng.standard_normal((len(centered), WIDTH))
    for _ in range(POWER_STEPS):
        run.check()
        axes = np.linalg.qr(centered.T @ places.astype(np.float32)).Q
        places = (centered @ axes).astype(np.float64)
    places = np.pad(places, [(0, 0), (0, WIDTH - places.shape[1])])
    places *= START_SPREAD / places.std(axis=0).max()
    jitter = rng.normal(0, JITTER, places.shape)
    return np.add(places, jitter, out=aligned(len(places), WIDTH, np.float64))


def smoothed(labels: Ints, weights: sparse.csr_array, run: Run) -> Ints:
    """Rows join the cluster that their neighbours vote for, unless that would empty one.

    Votes are divided by the root of a cluster's size, so that large ones do not eat the small.
    """
    k = labels.max() + 1
    starts = np.arange(len(labels) + 1)
    for _ in range(VOTING_ROUNDS):
        run.check()
        ballots = sparse.csr_array((np.bincount(labels)[labels] ** -0.5, labels, starts))
        voted = _winners(weights @ ballots)
        if not np.bincount(voted, minlength=k).all():
            break
        labels = voted
    return labels


def _winners(votes: sparse.csr_array) -> Ints:
    """The column of each row's greatest entry. SciPy's own `argmax` loops in Python."""
    starts = votes.indptr[:-1]
    most = np.maximum.reduceat(votes.data, starts).repeat(np.diff(votes.indptr))
    leaders = np.where(votes.data == most, votes.indices, votes.shape[1])
    return np.asarray(np.minimum.reduceat(leaders, starts), np.int32)


def layout_cost(n: int, d: int, manhattan: bool) -> Cost:
    copies = (4 + 8) * n * d  # centred, and at most all the blocks on their way there or to bytes
    if manhattan:
        search = tree_cost(n, d).memory + search_memory(n, NEIGHBORS + 1)
    else:
        search = nearest_memory(n)
    steps = EPOCHS * n * (2 * NEIGHBORS + STRANGERS)
    return Cost(copies + search + EDGE_BYTES * NEIGHBORS * n, float(n * n * d + STEP_WORK * steps))
