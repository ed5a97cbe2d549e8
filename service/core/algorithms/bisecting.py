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
from service.core.halving import MOST_TRIAL_ROWS, Cluster, Split, Splitter
from service.core.lloyd import Ending
from service.core.rows import Nearest, Points
from service.core.states import State
from service.core.types import FLOAT_BYTES, Cost, Floats, Ints, about
from service.errors import Fault

TRIAL_STARTS = {"fast": 1, "balanced": 5, "thorough": 15}
# Other threads split leaves ahead of their turn: so many each, so that unequal sizes even out.
SPLITS_AHEAD = 8
LIKELY_GAIN = 0.25  # of the best leaf's. One that gains less may never be split, and so waits
PASSES_A_LEVEL = 30  # over the rows, for each level of the tree
ROW_BYTES = 64  # a row's place, side, weight and distance, their copies in a split, and its label
SCRATCH_ROWS = 128  # a thread's starts, sums by lane and padding take as much as so many rows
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
    cluster: Cluster
    split: Split | None = None  # which may be made before it is known to be wanted
    first_child: int = 0


def fit(points: Points, params: TolParams) -> Fit:
    splitter = Splitter(
        points,
        init=params.init,
        starts=params.n_init or TRIAL_STARTS[params.effort],
        max_iter=params.most_iterations,
        least_shift=params.least_shift(points),
    )
    nodes = [Node(splitter.root())]
    endings = [Ending(n_iter=1, converged=True)]
    leaves = [(0.0, 0.0, 0)]  # a heap of node numbers, by gain and then by inertia
    while len(leaves) < params.k:
        points.run.progress(len(leaves) / params.k)
        node = nodes[leaves[0][-1]]
        if not node.split:
            count = min(1 + SPLITS_AHEAD * (points.run.threads - 1), (params.k - len(leaves)) // 2)
            best = heapq.nsmallest(max(count, 1), leaves)
            _split_together([nodes[number] for *_, number in best], splitter)
        assert node.split
        heapq.heappop(leaves)
        endings.append(node.split.ending)
        node.first_child = len(nodes)
        for child in node.split.children:
            heapq.heappush(leaves, (-child.gain, -child.inertia, len(nodes)))
            nodes.append(Node(child))

    ending = Ending(max(each.n_iter for each in endings), all(each.converged for each in endings))
    return _as_fit(splitter, nodes, ending, replace(params, max_iter=params.most_iterations))


def _split_together(leaves: list[Node], splitter: Splitter) -> None:
    """Split the first of these, and with it the others whose turn is likely to come."""
    first, *others = leaves
    least_gain = LIKELY_GAIN * first.cluster.gain
    likely = [
        node
        for node in others
        if not node.split and node.cluster.gain > least_gain and node.cluster.is_large
    ]

    def split(node: Node) -> None:
        node.split = splitter.split(node.cluster)

    largest_first = sorted([first, *likely], key=lambda node: -node.cluster.size)
    splitter.points.run.map(split, largest_first)


def _as_fit(splitter: Splitter, nodes: list[Node], ending: Ending, params: TolParams) -> Fit:
    points = splitter.points
    leaves = [number for number, node in enumerate(nodes) if not node.first_child]
    clusters = np.full(len(nodes), -1, np.int32)
    labels = np.empty(points.n, np.int32)
    for cluster, number in enumerate(leaves):
        clusters[number] = cluster
        labels.put(splitter.order[nodes[number].cluster.span], cluster)
    tree = [
        TreeNode(
            children=[node.first_child, node.first_child + 1] if node.first_child else None,
            label=None if node.first_child else cluster,
            size=node.cluster.size,
            inertia=node.cluster.inertia,
        )
        for node, cluster in zip(nodes, clusters.tolist(), strict=True)
    ]
    centers = np.array([node.cluster.center for node in nodes])
    first_children = np.array([node.first_child for node in nodes])
    return Fit(
        state=SplitTree(centers[leaves], centers, first_children, clusters),
        params=params,
        objective=sum(tree[number].inertia for number in leaves),
        ending=ending,
        details=ClusterTree(tree),
        notices=params.notices_of(ending),
        assignment=Nearest(labels, points.raw_to_own(labels, centers[leaves])),
    )


def cost(points: Points, params: TolParams) -> Cost:
    """Rows are copied in float64: at most half of them on borders, or a trial's on each thread."""
    levels = params.k.bit_length()
    threads = points.run.threads
    copied = max(points.n // 2, min(points.n, threads * MOST_TRIAL_ROWS))
    copies = FLOAT_BYTES * (copied + threads * SCRATCH_ROWS) * points.d
    return Cost(
        memory=ROW_BYTES * points.n + copies + centers_memory(params.k, points),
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
