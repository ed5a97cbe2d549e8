"""Rows sent to clusters of bounded load at the least cost: a transport problem with few sinks.

A row goes where its squared distance plus the cluster's *price* is least. A *share* is the part of
a row's weight that one cluster holds. The *gap* from cluster a to b is the least that any row of a
adds to its squared distance by going to b.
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
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    if_less,
    load,
    load_down,
    load_some,
    maximum,
    minimum,
    store,
    store_some,
)
from service.core.kernels.tiles import SQUARED, aligned, distance, sum_terms

NONE = -1
DEEPENING = 4  # of a shortlist, each time that it runs out
RUN = 64  # members that are searched in order
SCRAMBLE = 2654435761  # odd, so that it permutes a power of two of runs
SAME_GAP = 1e-9  # gaps that differ by a smaller share were only summed in another order


@kernel
def cheapest(
    X: Matrix,
    centers: Matrix,
    prices: Vector,
    keep_labels: bool,
    labels: OutIndices,
    margins: OutVector,
    gaps: OutMatrix,
) -> None:
    """Fill in each row's cheapest cluster, unless `keep_labels`, and how much dearer its second is.
    Lower the square `gaps` to those of these rows, unless that table is empty."""
    k, d = centers.shape
    tile = aligned(d, DOUBLES, np.float64)
    raw = aligned(k + 7, DOUBLES, np.float64)  # read in eights
    report = aligned(2, DOUBLES, np.float64)
    for start in range(0, len(X), DOUBLES):
        for lane in range(DOUBLES):
            row = as_index(min(start + lane, len(X) - 1))
            for j in range(d):
                tile[j, lane] = X[row, j]
        sum_terms(SQUARED, tile, centers, 0, k, raw)
        label = filled(tile, 0)
        best = second = filled(tile, np.inf)
        for c in range(k):
            cost = load(raw, c * DOUBLES) + prices[c]
            label = if_less(cost, best, c, label)
            second = minimum(maximum(cost, best), second)
            best = minimum(cost, best)
        store(report, 0, label)
        store(report, DOUBLES, second - best)
        for lane in range(min(DOUBLES, len(X) - start)):
            row = as_index(start + lane)
            if not keep_labels:
                labels[row] = as_int(report[0, lane])
            margins[row] = report[1, lane]

        # Eight centres at a time, so that their distances stay in the nearest cache.
        for first in range(0, k if len(gaps) else 0, 8):
            for lane in range(min(DOUBLES, len(X) - start)):
                own = as_int(labels[as_index(start + lane)])
                own_gaps = load_down(raw, first * DOUBLES + lane) - raw[as_index(own), lane]
                place = own * len(gaps) + first
                least = minimum(own_gaps, load_some(gaps, place, k - first))
                store_some(gaps, place, k - first, least)


class Shares(NamedTuple):
    """Share i < n is row i's first. Later ones are chained by cluster and by row."""

    rows: Array
    clusters: Array
    weights: Array
    next_in_cluster: Array
    next_of_row: Array
    newest: Array  # (k,) the head of each cluster's chain


class Members(NamedTuple):
    """The first shares, sorted by cluster."""

    rows: Array
    starts: Array
    margins: Array  # in the same order
    prices: Array  # at which the margins were measured


class Shortlists(NamedTuple):
    """For each pair of clusters, the few shares that move most cheaply, cheapest first."""

    shares: Array  # (k, k, depth)
    gaps: Array  # (k, k, depth)
    lengths: Array  # (k, k)
    depths: Array  # (k, k) the most that each may hold for now


@inner
def _enlist(lists: Shortlists, a: int, b: int, share: int, gap: float) -> None:
    """Insert a share in order. A full list loses its dearest."""
    place = min(lists.lengths[a, b], lists.depths[a, b] - 1)
    lists.lengths[a, b] = place + 1
    shares = lists.shares[a, b]
    gaps = lists.gaps[a, b]
    while place > 0 and gaps[place - 1] > gap:
        shares[place] = shares[place - 1]
        gaps[place] = gaps[place - 1]
        place -= 1
    shares[place] = share
    gaps[place] = gap


@inner
def _refill(
    X: Array, centers: Array, members: Members, shares: Shares, lists: Shortlists, a: int, b: int
) -> int:
    """Search cluster a for its empty shortlist to b, which grows each time. Returns the work."""
    depth = min(DEEPENING * lists.depths[a, b], lists.gaps.shape[2])
    lists.depths[a, b] = depth
    discount = members.prices[b] - members.prices[a]
    first = as_int(members.starts[a])
    size = members.starts[a + 1] - first
    runs = 1
    while runs * RUN < size:
        runs *= 2

    dearest = np.inf
    work = size
    place = end = turn = 0
    newcomer = as_int(shares.newest[a])
    while True:
        while place < end and members.margins[as_index(place)] > dearest + discount:
            place += 1
        if place < end:
            share = as_int(members.rows[place])
            place += 1
        elif turn < runs:  # out of order, or sorted rows would each become the list's head
            place = first + (turn * SCRAMBLE & (runs - 1)) * RUN
            end = min(place + RUN, first + size)
            turn += 1
            continue
        elif newcomer != NONE:
            share = newcomer
            newcomer = as_int(shares.next_in_cluster[share])
        else:
            return as_int(work)
        row = shares.rows[share] if share >= len(X) else share
        gap = distance(X, row, centers, b, False) - distance(X, row, centers, a, False)
        work += 2 * X.shape[1]
        if gap < dearest and shares.weights[share] > 0:
            _enlist(lists, a, b, share, gap)
            if lists.lengths[a, b] == depth:
                dearest = lists.gaps[a, b, depth - 1]


@inner
def _head_gap(shares: Shares, lists: Shortlists, a: int, b: int) -> float:
    """Take emptied shares off the head of a shortlist. Returns the next one's gap, or infinity."""
    listed = lists.shares[a, b]
    gaps = lists.gaps[a, b]
    length = lists.lengths[a, b]
    gone = 0
    while gone < length and shares.weights[listed[gone]] == 0:
        gone += 1
    if gone:
        for place in range(length - gone):
            listed[place] = listed[as_index(place + gone)]
            gaps[place] = gaps[as_index(place + gone)]
        lists.lengths[a, b] = length - gone
    return gaps[0] if gone < length else np.inf


@inner
def _share_in(shares: Shares, row: int, cluster: int, unused: int) -> int:
    """The row's share in the cluster. If it never had one, `unused` becomes that."""
    share = row
    while shares.clusters[share] != cluster:
        if shares.next_of_row[share] == NONE:
            shares.next_of_row[share] = unused
            shares.rows[unused] = row
            shares.clusters[unused] = cluster
            shares.weights[unused] = 0
            shares.next_of_row[unused] = NONE
            shares.next_in_cluster[unused] = shares.newest[cluster]
            shares.newest[cluster] = unused
        share = as_int(shares.next_of_row[share])
    return share


@inner
def _arrive(
    X: Array, centers: Array, shares: Shares, lists: Shortlists, gaps: Array, share: int
) -> None:
    """Offer a share that has just come to its cluster to every other."""
    row = as_int(shares.rows[share])
    a = as_int(shares.clusters[share])
    to_own = distance(X, row, centers, a, False)
    for b in range(len(centers)):
        gap = distance(X, row, centers, b, False) - to_own
        gaps[a, b] = min(gaps[a, b], gap)
        length = lists.lengths[a, b]
        if length and gap < lists.gaps[a, b, length - 1]:
            _enlist(lists, a, b, share, gap)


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
                    if _head_gap(shares, lists, a, b) == np.inf:
                        work += _refill(X, centers, members, shares, lists, a, b)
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
                    gap = _head_gap(shares, lists, a, b)
                    gaps[a, b] = gap if gap < np.inf else gaps[a, b]
                    share = _share_in(shares, as_int(rows[tree.shares[b]]), b, count)
                    count += share == count
                    if weights[share] == 0:
                        _arrive(X, centers, shares, lists, gaps, share)
                        work += centers.size
                    weights[share] += amount
                b = a
    return count, False
