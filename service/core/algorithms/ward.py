"""Ward's (1963) method: merge the two clusters that add the least inertia, until k are left."""

from dataclasses import replace

import numpy as np

from service.core.agglomeration import PASSES, agglomerate
from service.core.algorithms.bisecting import ClusterTree, TreeNode
from service.core.algorithms.contract import Algorithm, Fit, distance_work
from service.core.algorithms.params import KParams
from service.core.exemplars import Exemplars, label_by_nearest, scan_memory
from service.core.lloyd import Lloyd
from service.core.neighbors import Tree, search_memory, tree_cost
from service.core.rows import Nearest, Points, count_distinct, merge_equal
from service.core.search.two_level import two_level_start
from service.core.types import FLOAT_BYTES, Cost, Floats, Ints
from service.errors import Notice

EXACT_ROWS = {"fast": 10_000, "balanced": 50_000, "thorough": 200_000}  # distinct ones
SUMMARY_GROUPS = {"fast": 2**10, "balanced": 2**12, "thorough": 2**14}  # at least
GROUPS_A_CLUSTER = 4
ROWS_A_GROUP = 4  # in the samples that are held at once to place the groups
SEEDED_TOGETHER = 80  # centres. Fewer make steps so short that a second thread only waits
MOST_VISITED = 0.5  # of the centres. A k-d tree that visits more is slower than measuring them all
SUMMARY_LLOYD = Lloyd(max_iter=3, least_shift=0)
LEAF_COPIES = 4  # kept for predict, merged, and as the clusters that are left, before and after
LEAF_BYTES = 256  # its nodes, and what each round works out
ROW_BYTES = 48  # a row's leaf, label and distance


class Ward:
    """The whole hierarchy, to be cut at any k. Its leaves are distinct rows, or groups of rows."""

    def __init__(self, points: Points, params: KParams) -> None:
        self.points = points
        self.params = params
        self.notices = []
        groups = _summary_size(points, params)
        if groups:
            self.exemplars, self.leaf_of_row, self.is_scanned = _summary(points, groups)
            means = points.cluster_means(self.leaf_of_row)
            leaves = Points(means, np.bincount(self.leaf_of_row, points.weights), run=points.run)
            message = (
                f"Past {EXACT_ROWS[params.effort]:,} distinct rows, the tree is built on a summary "
                f"of {leaves.n:,} small groups of rows, so it is not exactly Ward's."
            )
            self.notices.append(Notice("sampled", message))
        else:
            leaves, self.leaf_of_row, _ = merge_equal(points)
            self.exemplars = leaves.values.copy()
            self.is_scanned = False
        self.leaves = leaves
        self.dendrogram = agglomerate(leaves)

    def cut(self, k: int) -> Fit:
        points = self.points
        nodes, leaf_labels = np.unique(self.dendrogram.cut(k), return_inverse=True)
        leaf_labels = leaf_labels.astype(np.int32)
        labels = leaf_labels[self.leaf_of_row]
        centers = self.leaves.cluster_means(leaf_labels)
        raw = points.raw_to_own(labels, centers)
        inertias = np.bincount(labels, raw * points.weights)
        return Fit(
            state=Exemplars(centers, self.exemplars, leaf_labels, np.inf, self.is_scanned),
            params=replace(self.params, k=k),
            objective=float(inertias.sum()),
            details=ClusterTree(self._tree(nodes, np.bincount(labels), inertias)),
            notices=self.notices,
            assignment=Nearest(labels, raw),
        )

    def _tree(self, nodes: Ints, sizes: Ints, inertias: Floats) -> list[TreeNode]:
        """The merges above the clusters' nodes, the last first, and then the clusters."""
        children, costs = self.dendrogram
        k = len(nodes)
        n = len(costs) + 1
        places = {node: k - 1 + label for label, node in enumerate(nodes.tolist())}
        tree = {
            k - 1 + label: TreeNode(None, label, int(sizes[label]), float(inertias[label]))
            for label in range(k)
        }
        for merge in range(n - k, n - 1):
            pair = [places[child] for child in children[merge].tolist()]
            size = sum(tree[child].size for child in pair)
            inertia = sum(tree[child].inertia for child in pair) + float(costs[merge])
            places[n + merge] = n - 2 - merge
            tree[n - 2 - merge] = TreeNode(pair, None, size, inertia)
        return [tree[place] for place in sorted(tree)]


def fit(points: Points, params: KParams) -> Fit:
    return Ward(points, params).cut(params.k)


def _summary_size(points: Points, params: KParams) -> int:
    """How many groups stand for the rows; 0 if they stand for themselves."""
    groups = max(SUMMARY_GROUPS[params.effort], GROUPS_A_CLUSTER * params.k)
    most = max(EXACT_ROWS[params.effort], groups)
    is_exact = points.n <= most or count_distinct(points, most + 1) <= most
    return 0 if is_exact else groups


def _summary(points: Points, groups: int) -> tuple[Floats, Ints, bool]:
    """The centres of a rough k-means, each row's nearest, and whether that was found by measuring
    them all. Predict finds it in the same way."""
    # Unweighted, since a sample by weight might hold too few rows.
    distinct = Points(merge_equal(points).points.values, None, run=points.run)
    centers = two_level_start(distinct, groups, SUMMARY_LLOYD, SEEDED_TOGETHER)
    tree = Tree(Points(centers, None, run=points.run))
    visiting_all = tree.work_of(len(tree.tiles) * groups)
    is_scanned = tree.search_work(2, points.run) > MOST_VISITED * visiting_all
    if is_scanned:
        nearest = points.nearest(centers).labels
    else:
        nearest = label_by_nearest(tree, np.arange(groups, dtype=np.int32), points, np.inf)
    is_used = np.bincount(nearest, minlength=groups) > 0
    return centers[is_used], (is_used.cumsum(dtype=np.int32) - 1)[nearest], is_scanned


def cost(points: Points, params: KParams) -> Cost:
    groups = _summary_size(points, params)
    leaves = groups or min(points.n, max(EXACT_ROWS[params.effort], GROUPS_A_CLUSTER * params.k))
    memory = ROW_BYTES * points.n + leaves * (LEAF_BYTES + LEAF_COPIES * FLOAT_BYTES * points.d)
    distances = PASSES * leaves**2
    if groups:
        memory += tree_cost(points.n, points.d).memory + search_memory(points.n, 1)
        memory += scan_memory(groups, points.d)
        memory += LEAF_COPIES * FLOAT_BYTES * ROWS_A_GROUP * groups * points.d
        distances += groups * points.n
    return Cost(memory, distance_work(distances, points))


ALGORITHM = Algorithm(
    name="ward",
    params=KParams,
    fit=fit,
    state=Exemplars,
    details=ClusterTree,
    metrics=("euclidean",),
    cost=cost,
    cheaper_choice="effort=fast, or algorithm=bisecting",
    sweep_rows=10_000,
    hierarchy=lambda points, params: Ward(points, params).cut,
)
