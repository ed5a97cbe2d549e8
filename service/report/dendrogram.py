"""The tree of a bisecting or Ward model, with its root at the right."""

import heapq

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import PercentFormatter

from service.core.algorithms.bisecting import TreeNode
from service.phrases import counted
from service.report.canvas import MUTED, Size, new_axes
from service.report.plane import Plane

MOST_LEAVES = 50
LEAF_HEIGHT = 18  # pixels


def dendrogram(plane: Plane, tree: list[TreeNode], size: Size) -> Axes:
    """A branch stands at the share of all the inertia that is left within it."""
    split = _top_splits(tree)
    leaves: list[int] = []
    brackets = []

    def place(number: int) -> tuple[float, float]:
        node = tree[number]
        if number not in split:
            leaves.append(number)
            return 0, len(leaves) - 1
        first, second = map(place, node.children or ())
        x = node.inertia / (tree[0].inertia or 1)
        brackets.append([first, (x, first[1]), (x, second[1]), second])
        return x, (first[1] + second[1]) / 2

    place(0)
    axes = new_axes(Size(size.width, max(200, 50 + LEAF_HEIGHT * len(leaves))))
    axes.add_collection(LineCollection(brackets, colors=MUTED, linewidths=1.2, gid="branches"))
    positions = [tree[leaf].label for leaf in leaves]
    colors = [plane.colors[-1 if position is None else position] for position in positions]
    axes.scatter([0] * len(leaves), range(len(leaves)), 90, colors, zorder=3, clip_on=False)
    axes.set_yticks(range(len(leaves)), [_leaf_text(plane, tree, leaf) for leaf in leaves])
    axes.set(xlim=(0, 1.02), ylim=(len(leaves) - 0.5, -0.5), xticks=[0, 0.25, 0.5, 0.75, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.tick_params(axis="y", pad=10)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    return axes


def _top_splits(tree: list[TreeNode]) -> set[int]:
    """The nodes whose children are drawn: those of the most inertia."""
    split: set[int] = set()
    waiting = [(0.0, 0)]
    while waiting and len(split) < MOST_LEAVES - 1:
        _, number = heapq.heappop(waiting)
        for child in tree[number].children or ():
            split.add(number)
            heapq.heappush(waiting, (-tree[child].inertia, child))
    return split


def _leaf_text(plane: Plane, tree: list[TreeNode], number: int) -> str:
    if (position := tree[number].label) is not None:
        return f"Cluster {plane.model.labels[position]}"
    below = [number]
    for each in below:
        below += tree[each].children or ()
    return counted((len(below) + 1) // 2, "cluster")
