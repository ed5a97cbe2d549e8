"""A *share* is the part of a row's weight that one cluster holds. Shortlists find those to move."""

from typing import NamedTuple

import numpy as np

from service.core.kernels.compiler import Array, as_index, as_int, inner
from service.core.kernels.tiles import distance

NONE = -1
DEEPENING = 4  # of a shortlist, each time that it runs out
RUN = 64  # members that are searched in order
SCRAMBLE = 2654435761  # odd, so that it permutes a power of two of runs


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
def refill(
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
def head_gap(shares: Shares, lists: Shortlists, a: int, b: int) -> float:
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
def share_in(shares: Shares, row: int, cluster: int, unused: int) -> int:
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
def arrive(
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
