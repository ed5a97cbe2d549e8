"""Rows sent to clusters of bounded load at the least cost: a transport problem with few sinks.

`prices.py` says what a price and a gap are, and `shares.py` what moves.
"""

from typing import NamedTuple

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.shares import (
    NONE,
    Members,
    Shares,
    Shortlists,
    arrive,
    head_gap,
    refill,
    share_in,
)

SAME_GAP = 1e-9  # gaps that differ by a smaller share were only summed in another order


class Tree(NamedTuple):
    """Shortest paths, by the node that each edge leads to."""

    previous: Array  # `NONE` where a path starts
    gaps: Array
    shares: Array  # that are to move along the edges
    tentative: Array  # lengths during the search; NaN, which is never less, once settled
    settled: Array  # infinity until then


@inner
def _shortest_paths(gaps: Array, prices: Array, excess: Array, dust: float, tree: Tree) -> int:
    """Dijkstra's search from all nodes with weight to spare, until it has found all that lack some.
    It raises the prices of those that it passes, so that the paths cost nothing. Returns the work,
    which is 0 if there is no path."""
    nodes = len(prices)
    previous, _, _, tentative, settled = tree
    lacking = 0
    for node in range(nodes):
        previous[node] = NONE
        tentative[node] = 0 if excess[node] > dust else np.inf
        settled[node] = np.inf
        lacking += excess[node] < -dust / nodes

    longest = -1.0
    work = 0
    while lacking:
        here = NONE
        length = np.inf
        for node in range(nodes):
            if tentative[node] < length:
                here = node
                length = tentative[node]
        if here == NONE:
            break
        settled[here] = length
        tentative[here] = np.nan
        tree.gaps[here] = gaps[previous[here], here]
        if excess[here] < -dust / nodes:
            lacking -= 1
            longest = length
        edges = gaps[here]
        start = length - prices[here]
        for node in range(nodes):
            through = max(start + edges[node] + prices[node], length)
            if through < tentative[node]:
                tentative[node] = through
                previous[node] = here
        work += nodes

    for node in range(nodes):
        prices[node] += max(longest - settled[node], 0.0)
    return work if longest >= 0 else 0


@inner
def _capacity(shares: Shares, excess: Array, room: Array, tree: Tree, target: int) -> float:
    """The most weight that the path to the target can carry."""
    sink = room.shape[1]
    amount = -excess[target]
    b = target
    while tree.previous[b] != NONE:
        a = as_int(tree.previous[b])
        if max(a, b) == sink:
            amount = min(amount, room[0, a] if b == sink else room[1, b])
        elif (
            NONE < tree.previous[a] < sink
            and shares.rows[tree.shares[a]] == shares.rows[tree.shares[b]]
        ):
            # A row that only passes through goes straight there, or its sliver would set the pace.
            tree.previous[b] = tree.previous[a]
            tree.shares[b] = tree.shares[a]
            tree.gaps[b] += tree.gaps[a]
            continue
        else:
            amount = min(amount, shares.weights[tree.shares[b]])
        b = a
    return float(min(amount, excess[b]))


@kernel
def rebalance(
    X: Matrix,
    centers: Matrix,
    member_rows: Indices,
    member_starts: Indices,
    margins: Vector,
    gaps: OutMatrix,
    prices: OutVector,
    excess: OutVector,
    room: OutMatrix,
    rows: OutIndices,
    clusters: OutIndices,
    weights: OutVector,
    depth: int,
    dust: float,
    most_work: int,
) -> tuple[int, bool]:
    """Successive shortest paths (Ahuja, Magnanti and Orlin 1993, 9.7), on a graph of the clusters.

    Node k is the sink, to which each cluster owes a quota within its bounds. `room`, (2, k), is how
    far each quota may rise and fall, and `excess` is what each node holds beyond what it owes. A
    gap may be too low once its row has left, so a path is checked before it is used.

    The shares are in `rows`, `clusters` and `weights`. Returns their count, and whether no excess
    above `dust` is left. If the work or the shares run out first, the prices are still a gain.
    """
    k = sink = len(centers)
    count = len(X)
    shares = Shares(
        rows,
        clusters,
        weights,
        np.empty(len(rows), np.int32),
        np.empty(len(rows), np.int32),
        np.empty(k, np.int32),
    )
    members = Members(member_rows, member_starts, np.empty(count), np.empty(k))
    lists = Shortlists(
        np.empty((k, k, depth), np.int32),
        np.empty((k, k, depth)),
        np.empty((k, k), np.int32),
        np.empty((k, k), np.int32),
    )
    for row in range(count):
        shares.next_of_row[row] = NONE
        members.margins[row] = margins[as_index(member_rows[row])]
    for a in range(k):
        shares.newest[a] = NONE
        members.prices[a] = prices[a]
        for b in range(k):
            lists.lengths[a, b] = 0
            lists.depths[a, b] = 1
    tree = Tree(
        np.empty(k + 1, np.int32),
        np.empty(k + 1),
        np.empty(k + 1, np.int32),
        np.empty(k + 1),
        np.empty(k + 1),
    )

    work = 0
    while work < most_work and count + k <= len(rows):
        for a in range(k):
            gaps[a, sink] = 0 if room[0, a] > 0 else np.inf
            gaps[sink, a] = 0 if room[1, a] > 0 else np.inf
        searched = _shortest_paths(gaps, prices, excess, dust, tree)
        if not searched:
            return count, True
        work += searched

        for target in range(k + 1):
            if excess[target] >= -dust / (k + 1) or tree.settled[target] == np.inf:
                continue
            is_stale = False  # the rows behind the path's gaps have left
            b = as_int(target)
            while tree.previous[b] != NONE:
                a = as_int(tree.previous[b])
                if max(a, b) != sink:
                    if head_gap(shares, lists, a, b) == np.inf:
                        work += refill(X, centers, members, shares, lists, a, b)
                    gaps[a, b] = lists.gaps[a, b, 0] if lists.lengths[a, b] else np.inf
                    tree.shares[b] = lists.shares[a, b, 0]
                    is_stale |= gaps[a, b] > tree.gaps[b] + SAME_GAP * abs(tree.gaps[b])
                b = a
            if is_stale or count + k > len(rows):
                continue
            amount = _capacity(shares, excess, room, tree, as_int(target))
            if amount <= 0:
                continue

            excess[target] += amount
            excess[b] -= amount
            b = as_int(target)
            while tree.previous[b] != NONE:
                a = as_int(tree.previous[b])
                if max(a, b) == sink:
                    rise = amount if b == sink else -amount
                    room[0, min(a, b)] -= rise
                    room[1, min(a, b)] += rise
                else:
                    weights[tree.shares[b]] -= amount
                    gap = head_gap(shares, lists, a, b)
                    gaps[a, b] = gap if gap < np.inf else gaps[a, b]
                    share = share_in(shares, as_int(rows[tree.shares[b]]), b, count)
                    count += share == count
                    if weights[share] == 0:
                        arrive(X, centers, shares, lists, gaps, share)
                        work += centers.size
                    weights[share] += amount
                b = a
    return count, False
