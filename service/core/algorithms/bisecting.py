"""Bisecting k-means (Steinbach, Karypis and Kumar 2000), splitting where inertia falls most."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self

import numpy as np

from service.core.algorithms.contract import Algorithm, Details, Fit, distance_work
from service.core.algorithms.kmeans import centers_memory
from service.core.algorithms.params import TolParams
from service.core.declarations import LARGEST_INERTIA, OnePer, integers, places, reals
from service.core.kernels.draws import draw_rows, sensitivities
from service.core.lloyd import Ending, Lloyd
from service.core.momentum import BISECTING_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Nearest, Points, count_distinct
from service.core.seeding import SEEDINGS
from service.core.states import State
from service.core.types import Cost, Floats, Ints, about
from service.errors import Fault

TRIAL_ROWS = 1024  # a larger cluster's best split is looked for on a sample
TRIAL_STARTS = {"fast": 1, "balanced": 3, "thorough": 10}
START_ITERATIONS = 4  # enough to tell which start is the best
TRIAL_ITERATIONS = 30  # from that one
UNSPLITTABLE = -1.0  # as a gain
PASSES_A_LEVEL = 30  # over the rows, for each level of the tree
ROW_BYTES = 96  # a row's number and distance in a node and in its child, and its share of a split
NOT_A_TREE = (
    "the nodes must form one tree from node 0, in which each has two later nodes as its children, "
    "or else a cluster of its own"
)


@dataclass(frozen=True)
class TreeNode:
    """A cluster of `bisecting` or `ward`, or a union of them. The first node is the root."""

    children: Annotated[list[int] | None, about("Places in the list of nodes.")]
    label: Annotated[int, places(among="k")] | None
    size: Annotated[int, integers()]
    inertia: Annotated[float, reals(least=0, most=LARGEST_INERTIA)]


@dataclass(frozen=True)
class ClusterTree(Details):
    tree: Annotated[list[TreeNode], OnePer("2k-1")]

    def faults(self) -> Iterator[Fault]:
        children = [node.children or [] for node in self.tree]
        labels = [node.label for node in self.tree]
        if not _is_tree_of_clusters(children, [-1 if each is None else each for each in labels]):
            yield Fault("tree", NOT_A_TREE)

    def with_labels(self, labels: Ints) -> Self:
        tree = [
            node if node.label is None else replace(node, label=int(labels[node.label]))
            for node in self.tree
        ]
        return replace(self, tree=tree)


@dataclass(frozen=True)
class SplitTree(State):
    """A row descends from node 0, to the nearer child at each split."""

    node_centers: Annotated[Floats, reals("2k-1 d")]
    # The second child follows the first. 0 for a leaf.
    first_children: Annotated[Ints, places("2k-1", among="2k-1")]
    clusters: Annotated[Ints, places("2k-1", among="k", or_none=True)]  # -1 if it was split

    is_quick: ClassVar[bool] = False

    def faults(self) -> Iterator[Fault]:
        children = [[first, first + 1] if first else [] for first in self.first_children.tolist()]
        if not _is_tree_of_clusters(children, self.clusters.tolist()):
            yield Fault("first_children", NOT_A_TREE)

    def assign(self, points: Points) -> Nearest:
        labels = np.empty(points.n, np.int32)
        waiting = [(0, np.arange(points.n))]
        while waiting:
            node, rows = waiting.pop()
            first = self.first_children[node]
            if not first:
                labels[rows] = self.clusters[node]
            elif len(rows):
                sides = points.take(rows).nearest(self.node_centers[first : first + 2]).labels
                waiting += [(first, rows[sides == 0]), (first + 1, rows[sides == 1])]
        return Nearest(labels, points.raw_to_own(labels, self.centers))


def _is_tree_of_clusters(children: list[list[int]], clusters: list[int]) -> bool:
    """Both go by node. Children come after their parent, so there can be no cycle."""
    for node, (own, cluster) in enumerate(zip(children, clusters, strict=True)):
        if len(own) != (2 if cluster < 0 else 0) or any(child <= node for child in own):
            return False
    every_child = sorted(child for own in children for child in own)
    leaves = [cluster for cluster in clusters if cluster >= 0]
    return every_child == list(range(1, len(children))) and len(set(leaves)) == len(leaves) > 0


@dataclass
class Node:
    center: Floats
    size: int
    weight: float
    inertia: float
    rows: Ints  # with `raw`, emptied once the node is split
    raw: Floats  # the rows' squared distances to the centre
    first_child: int = 0
    halves: Floats | None = None  # the two centres of its best split, once that has been tried


def fit(points: Points, params: TolParams) -> Fit:
    least_shift = params.tol * points.moments.variances.mean()
    lloyd = Lloyd(params.most_iterations, least_shift, momentum=BISECTING_MOMENTUM)
    nodes = _nodes_of(Partition(points, points.moments.means[None]), np.arange(points.n))
    endings = [Ending(n_iter=1, converged=True)]

    # Leaves, by the most that a split could gain. That is at most a leaf's inertia, so a small
    # leaf's split is never even tried.
    leaves = [(-nodes[0].inertia, 0)]
    while len(leaves) < params.k:
        _, number = heapq.heappop(leaves)
        node = nodes[number]
        if node.halves is None:
            node.halves, gain = _best_split(points, node, params)
            heapq.heappush(leaves, (-gain, number))
            continue
        points.run.progress(len(leaves) / params.k)
        halves = Partition(points.take(node.rows) if number else points, node.halves)
        endings.append(lloyd.settle(halves))
        node.first_child = len(nodes)
        for child in _nodes_of(halves, node.rows):
            heapq.heappush(leaves, (-child.inertia, len(nodes)))
            nodes.append(child)
        node.rows = node.raw = np.empty(0)

    ending = Ending(max(each.n_iter for each in endings), all(each.converged for each in endings))
    return _as_fit(points, nodes, ending, replace(params, max_iter=params.most_iterations))


def _nodes_of(partition: Partition, rows: Ints) -> list[Node]:
    labels, raw = partition.rows

    def node_of(side: int) -> Node:
        members = np.flatnonzero(labels == side)
        return Node(
            center=partition.centers[side],
            size=len(members),
            weight=partition.masses[side],
            inertia=float(partition.costs[side]),
            rows=rows.take(members),
            raw=raw.take(members),
        )

    return list(map(node_of, range(len(partition.centers))))


def _best_split(points: Points, node: Node, params: TolParams) -> tuple[Floats, float]:
    """Two centres, and how much lower they make the inertia."""
    trial = _trial_rows(points, node)
    if trial.n < 2 or count_distinct(trial, 2) < 2:
        return np.array([node.center, node.center]), UNSPLITTABLE
    # Steps under half the standard error of the trial's mean would only fit its noise.
    least_shift = node.inertia / node.weight / trial.n / 4
    lloyd = Lloyd(START_ITERATIONS, least_shift, momentum=BISECTING_MOMENTUM)
    seed = SEEDINGS[params.init]
    starts = [seed(trial, 2) for _ in range(params.n_init or TRIAL_STARTS[params.effort])]
    if len(starts) > 1:
        starts[-1] = _across_center(trial, node)
    best = min((lloyd(trial, start) for start in starts), key=lambda partition: partition.cost)
    replace(lloyd, max_iter=TRIAL_ITERATIONS).settle(best)
    left, right = best.masses
    apart = ((best.centers[0] - best.centers[1]) ** 2).sum()
    return best.centers, float(left * right / (left + right) * apart)


def _across_center(trial: Points, node: Node) -> Floats:
    """A cut through the middle, most likely across a long axis. On a lattice, two rows as seeds
    often cut off only a corner."""
    direction = trial.run.rng.standard_normal(trial.n) @ (trial.values - node.center) / trial.n
    return np.array([node.center - direction, node.center + direction])


def _trial_rows(points: Points, node: Node) -> Points:
    """Half are drawn by weight and half by distance, so that no outlier is missed."""
    rows = node.rows
    weights = points.weights[: len(rows)] if points.given_weights is None else points.weights[rows]
    if len(rows) > TRIAL_ROWS:
        per_raw = TRIAL_ROWS / 2 / (node.inertia or 1)
        per_row = np.array([TRIAL_ROWS / 2 / node.weight])
        chances = sensitivities(weights, np.zeros(len(rows), np.int32), node.raw, per_raw, per_row)
        drawn, weights = draw_rows(chances, weights, int(points.run.rng.integers(2**53)))
        rows = rows[drawn]
    return Points(points.values.take(rows, axis=0), weights, points.metric, points.run)


def _as_fit(points: Points, nodes: list[Node], ending: Ending, params: TolParams) -> Fit:
    leaves = [number for number, node in enumerate(nodes) if not node.first_child]
    clusters = np.full(len(nodes), -1, np.int32)
    nearest = Nearest(np.empty(points.n, np.int32), np.empty(points.n))
    for cluster, number in enumerate(leaves):
        leaf = nodes[number]
        clusters[number] = cluster
        nearest.labels[leaf.rows] = cluster
        nearest.raw[leaf.rows] = leaf.raw
    tree = [
        TreeNode([node.first_child, node.first_child + 1], None, node.size, node.inertia)
        if node.first_child
        else TreeNode(None, cluster, node.size, node.inertia)
        for node, cluster in zip(nodes, clusters.tolist(), strict=True)
    ]
    centers = np.array([node.center for node in nodes])
    first_children = np.array([node.first_child for node in nodes])
    return Fit(
        state=SplitTree(centers[leaves], centers, first_children, clusters),
        params=params,
        objective=sum(nodes[number].inertia for number in leaves),
        ending=ending,
        details=ClusterTree(tree),
        notices=params.notices_of(ending),
        assignment=nearest,
    )


def cost(points: Points, params: TolParams) -> Cost:
    """The cluster that is being split is copied."""
    levels = params.k.bit_length()
    return Cost(
        memory=ROW_BYTES * points.n + points.values.nbytes + centers_memory(params.k, points),
        work=distance_work(PASSES_A_LEVEL * levels * points.n, points),
    )


ALGORITHM = Algorithm(
    name="bisecting",
    params=TolParams,
    fit=fit,
    state=SplitTree,
    details=ClusterTree,
    metrics=("euclidean",),
    cost=cost,
)
