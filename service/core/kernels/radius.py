"""Walks among a k-d tree's own rows, within one radius: their weight, and their links.

A set of one tile's rows is a word with a bit for each, so rows are handled singly only where
rounding leaves a distance in doubt.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    LaneSets,
    Matrix,
    OutIndices,
    OutLaneSets,
    OutVector,
    Tiles,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.graph import find_root, unite
from service.core.kernels.lanes import (
    DOUBLES,
    if_set,
    lanes_within,
    load,
    lowest_bit,
    popcount,
    quick_total,
    store,
)
from service.core.kernels.tiles import aligned, distance
from service.core.kernels.tree import (
    NONE,
    RIGHT,
    SLACK,
    START,
    STOP,
    TILE,
    WAITING,
    has_node,
    has_tile,
    lanes_before,
    lanes_covering,
    lanes_reaching,
    measure_lanes,
    pop,
    push_children,
    spend,
)

UNKNOWN = -1  # as a root


@inner
def _rows_near(out: Array, X: Array, row: int, start: int, manhattan: bool, radius: float) -> int:
    """Which rows of the leaf at `start` lie within the radius of a row that was measured."""
    raws = load(out, row % DOUBLES * DOUBLES)
    near = lanes_within(raws, radius * (1 + SLACK)) & lanes_before(len(X), start)
    in_doubt = near & ~lanes_within(raws, radius * (1 - SLACK))
    while in_doubt:
        slot = lowest_bit(in_doubt)
        in_doubt &= in_doubt - 1
        near ^= as_int(distance(X, row, X, start + slot, manhattan) > radius) << slot
    return int(near)


@inner
def _add_to_lanes(totals: Array, first: int, lanes: int, amount: float) -> None:
    before = load(totals, first)
    store(totals, first, if_set(lanes, before + amount, before))


@kernel
def weigh_neighbors(
    cursor: OutIndices,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    tiles: Tiles,
    radius: float,
    weights: Vector,
    node_weights: Vector,
    enough: float,
    unopened_rows: int,
    inside: OutVector,
    doubtful: OutVector,
) -> None:
    """Add to `inside` the weight within each row's radius, until it is enough.

    A node of up to `unopened_rows` that the radius may cut is not opened: its weight is added to
    `doubtful`. Those two and `weights` are padded to whole tiles.
    """
    out = aligned(DOUBLES, DOUBLES, np.float64)
    while has_tile(cursor):
        tile = tiles[cursor[TILE]]
        first = cursor[TILE] * DOUBLES
        while has_node(cursor):
            lacking = ~lanes_within(enough - load(inside, first), 0) & lanes_before(len(X), first)
            if not lacking:
                cursor[WAITING] = 0
                break
            node = pop(cursor)
            reaching = lacking & lanes_reaching(tile, radius, boxes, node, manhattan)
            if not reaching:
                continue
            start = as_int(nodes[node, START])
            is_unopened = nodes[node, STOP] - start <= unopened_rows
            cutting = reaching & ~lanes_covering(tile, radius, boxes, node, manhattan)
            if cutting and nodes[node, RIGHT] and not is_unopened:
                push_children(cursor, tile, nodes, boxes, node)
                continue
            _add_to_lanes(inside, first, reaching & ~cutting, node_weights[node])
            if is_unopened:
                _add_to_lanes(doubtful, first, cutting, node_weights[node])
                continue
            spend(cursor, popcount(cutting))
            measure_lanes(tiles[start // DOUBLES], tile, cutting, manhattan, out)
            while cutting:
                row = first + lowest_bit(cutting)
                cutting &= cutting - 1
                near = _rows_near(out, X, row, start, manhattan, radius)
                inside[as_index(row)] += quick_total(if_set(near, load(weights, start), 0))


@kernel
def group_leaves(
    first_tile: int,
    stop_tile: int,
    X: Matrix,
    manhattan: bool,
    tiles: Tiles,
    radius: float,
    members: LaneSets,
    groups: OutLaneSets,
    parents: OutIndices,
) -> None:
    """Give each member its *group*: the members that steps within their leaf connect it to.

    Its parent is the first of them. *Members* are the rows that count, a set for each leaf.
    """
    out = aligned(DOUBLES, DOUBLES, np.float64)
    for number in range(first_tile, stop_tile):
        first = number * DOUBLES
        left = as_int(members[number])
        while left:
            leader = lowest_bit(left)
            group = newest = 1 << leader
            while newest and group != left:
                measure_lanes(tiles[number], tiles[number], newest, manhattan, out)
                before = group
                while newest and group != left:
                    row = first + lowest_bit(newest)
                    newest &= newest - 1
                    group |= left & _rows_near(out, X, row, first, manhattan, radius)
                newest = group & ~before
            left &= ~group
            rest = group
            while rest:
                row = as_index(first + lowest_bit(rest))
                rest &= rest - 1
                groups[row] = group
                parents[row] = first + leader


@kernel
def first_members(nodes: IndexTable, members: LaneSets) -> Array:
    """The first member among each node's rows, or NONE."""
    firsts = np.empty(len(nodes), np.int32)
    for node in range(len(nodes) - 1, -1, -1):
        start = as_int(nodes[node, START])
        if nodes[node, RIGHT]:
            left = firsts[node + 1]
            firsts[node] = firsts[nodes[node, RIGHT]] if left == NONE else left
        else:
            own = as_int(members[start // DOUBLES])
            firsts[node] = start + lowest_bit(own) if own else NONE
    return firsts


@inner
def _lanes_under(root: int, first: int, lanes: int, groups: Array, parents: Array) -> int:
    """Those of a tile's lanes, and the rest of their groups, whose rows have this root."""
    found = as_int(0)
    while lanes:
        row = first + lowest_bit(lanes)
        lanes &= ~as_int(groups[row])
        if find_root(parents, row) == root:
            found |= as_int(groups[row])
    return found


@inner
def _shared_root(
    nodes: Array,
    node: int,
    members: Array,
    firsts: Array,
    groups: Array,
    parents: Array,
    joined: Array,
) -> int:
    """The root of all the node's members, or UNKNOWN if they are not known to have the same one."""
    right = nodes[node, RIGHT]
    if joined[node]:
        return find_root(parents, as_int(firsts[node]))
    if right and not (joined[node + 1] and joined[right]):
        return UNKNOWN
    root = find_root(parents, as_int(firsts[node]))
    if right:
        if firsts[right] != NONE and find_root(parents, as_int(firsts[right])) != root:
            return UNKNOWN
    else:
        start = as_int(nodes[node, START])
        others = as_int(members[start // DOUBLES])
        while others:
            row = start + lowest_bit(others)
            others &= ~as_int(groups[row])
            if find_root(parents, row) != root:
                return UNKNOWN
    joined[node] = 1
    return root


@kernel
def link_neighbors(
    cursor: OutIndices,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    tiles: Tiles,
    radius: float,
    members: LaneSets,
    firsts: Indices,
    groups: LaneSets,
    parents: OutIndices,
    joined: OutIndices,
) -> None:
    """Unite each group with those of earlier leaves that come within the radius.

    `joined` marks the nodes whose members are known to be all in one component. Threads share it
    and the forest: what either says stays true, so a stale reading only costs time.
    """
    out = aligned(DOUBLES, DOUBLES, np.float64)
    while has_tile(cursor):
        tile = tiles[cursor[TILE]]
        first = cursor[TILE] * DOUBLES
        while has_node(cursor):
            node = pop(cursor)
            start = as_int(nodes[node, START])
            lanes = as_int(members[cursor[TILE]])
            if not lanes or start >= first or firsts[node] == NONE:
                continue
            lanes &= lanes_reaching(tile, radius, boxes, node, manhattan)
            if not lanes:
                continue
            root = _shared_root(nodes, node, members, firsts, groups, parents, joined)
            if root != UNKNOWN:  # a lane has nothing to gain from its own component
                lanes &= ~_lanes_under(root, first, lanes, groups, parents)
            if not lanes:
                continue
            if nodes[node, RIGHT]:
                push_children(cursor, tile, nodes, boxes, node)
                continue
            spend(cursor, popcount(lanes))
            measure_lanes(tiles[start // DOUBLES], tile, lanes, manhattan, out)
            while lanes:
                leader = first + lowest_bit(lanes)
                group = lanes & as_int(groups[leader])
                lanes &= ~group
                near = as_int(0)
                while group:
                    row = first + lowest_bit(group)
                    group &= group - 1
                    near |= _rows_near(out, X, row, start, manhattan, radius)
                near &= as_int(members[start // DOUBLES])
                while near:
                    other = start + lowest_bit(near)
                    near &= ~as_int(groups[other])
                    unite(parents, leader, other)


@kernel
def number_by_appearance(roots: OutIndices) -> None:
    """Replace each root by its component's number, counting up as they appear. NONE stays."""
    numbers = np.empty(len(roots), np.int32)
    for root in range(len(numbers)):
        numbers[root] = NONE
    count = 0
    for row in range(len(roots)):
        if roots[row] != NONE:
            root = as_index(roots[row])
            if numbers[root] == NONE:
                numbers[root] = count
                count += 1
            roots[row] = numbers[root]


@kernel
def find_roots(first: int, stop: int, parents: OutIndices, order: Indices, out: OutIndices) -> None:
    """For these rows of the tree, put the root or NONE where `order` says."""
    for row in range(first, stop):
        out[as_index(order[row])] = NONE if parents[row] == NONE else find_root(parents, row)
