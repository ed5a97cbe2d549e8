"""Passes over a single-linkage hierarchy of n rows.

Nodes 0 to n - 1 are the rows. Edge e of a spanning tree, shortest first, merges its two `children`
into node n + e. The heavier child comes first.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Matrix,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    Vector,
    allocating,
    as_int,
    kernel,
)
from service.core.kernels.graph import find_root
from service.core.kernels.lanes import prefetch

WEIGHT, ROWS, LOG_LENGTH = range(3)  # the columns of `totals`, each summed over a node's subtree
AHEAD = 8  # edges, by which each step towards a root is fetched before the next


@kernel
def merge_in_order(
    start: int,
    stop: int,
    ends: IndexTable,
    forest: OutIndices,
    children: OutIndexTable,
    totals: OutMatrix,
) -> None:
    """Find these edges' children in a union-find forest, and add their totals to their parent's."""
    n = len(ends) + 1
    for edge in range(start, stop):
        for side in range(2):
            for depth in range(3):
                node = as_int(ends[min(edge + (3 - depth) * AHEAD, stop - 1), side])
                for _ in range(depth):
                    node = as_int(forest[node])
                prefetch(forest, node)
                prefetch(totals, node * totals.shape[1])
        heavy = find_root(forest, as_int(ends[edge, 0]))
        light = find_root(forest, as_int(ends[edge, 1]))
        if totals[heavy, WEIGHT] < totals[light, WEIGHT]:
            heavy, light = light, heavy
        children[edge, 0] = heavy
        children[edge, 1] = light
        forest[heavy] = forest[light] = n + edge
        for column in range(totals.shape[1]):
            totals[n + edge, column] += totals[heavy, column] + totals[light, column]


@allocating
def _condense(
    children: Array, totals: Array, densities: Array, min_size: float
) -> tuple[Array, Array, Array]:
    """Each cluster's top node, parent and stability. The root is cluster 0, and parents come first.

    A cluster runs down from its top, shedding children that are too light, until it splits in two
    or is too light itself. Its stability is its weight, integrated over that range of density.
    """
    n = len(children) + 1
    tops = np.empty(len(totals), np.int32)
    parents = np.empty(len(totals), np.int32)
    births = np.empty(len(totals))
    stabilities = np.empty(len(totals))
    tops[0] = len(totals) - 1
    births[0] = 0
    count = 1
    cluster = 0
    while cluster < count:
        node = as_int(tops[cluster])
        density = births[cluster]
        stability = 0.0
        while totals[node, WEIGHT] >= min_size:
            stability += totals[node, WEIGHT] * (densities[node] - density)
            density = densities[node]
            if node < n:
                break
            if totals[children[node - n, 1], WEIGHT] >= min_size:
                for side in range(2):
                    tops[count] = children[node - n, side]
                    parents[count] = cluster
                    births[count] = density
                    count += 1
                break
            node = as_int(children[node - n, 0])
        stabilities[cluster] = stability
        cluster += 1
    return tops[:count], parents, stabilities


@kernel
def most_stable(children: IndexTable, totals: Matrix, densities: Vector, min_size: float) -> Array:
    """The top nodes of the disjoint clusters whose stabilities sum highest, the root aside."""
    tops, parents, stabilities = _condense(children, totals, densities, min_size)
    below = np.zeros(len(tops))  # the highest sum among a cluster's descendants
    for cluster in range(len(tops) - 1, 0, -1):
        below[parents[cluster]] += max(stabilities[cluster], below[cluster])
    is_taken = np.zeros(len(tops), np.int32)  # it is chosen, or an ancestor is
    count = 0
    for cluster in range(1, len(tops)):
        is_taken[cluster] = is_taken[parents[cluster]]
        stability = stabilities[cluster]
        if not is_taken[cluster] and stability > 0 and stability >= below[cluster]:
            is_taken[cluster] = 1
            tops[count] = tops[cluster]
            count += 1
    return tops[:count].copy()


@kernel
def hand_down(children: IndexTable, labels: OutIndices) -> None:
    """Each node whose label is -1 takes its parent's."""
    n = len(children) + 1
    for edge in range(len(children) - 1, -1, -1):
        for side in range(2):
            child = children[edge, side]
            if labels[child] < 0:
                labels[child] = labels[n + edge]
