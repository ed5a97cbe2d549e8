"""The walk through a k-d tree that finds nearest rows.

Of two rows at one distance, the one with the higher number counts as farther. A query keeps its
nearest so far in a list, nearest first, or if they are many in a binary heap.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    Tiles,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    eight_of,
    filled,
    if_less,
    lanes_within,
    load,
    load_eight,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    shifted,
    store,
)
from service.core.kernels.tiles import aligned, distance
from service.core.kernels.tree import (
    OFF,
    RIGHT,
    SLACK,
    START,
    TILE,
    has_node,
    has_tile,
    lanes_before,
    lanes_reaching,
    measure_lanes,
    pop,
    push_children,
    spend,
)

NO_ROW = np.iinfo(np.int32).max
LONGEST_LIST = 256  # neighbours. For more, a heap is faster


@inner
def _is_farther(raw: float, row: int, other_raw: float, other_row: int) -> bool:
    return (raw > other_raw) | ((raw == other_raw) & (row > other_row))


@inner
def _replace_farthest(raws: Array, rows: Array, size: int, raw: float, row: int) -> None:
    """Put a row in place of the top of a heap, whose top is its farthest row."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        other = min(child + 1, size - 1)
        if _is_farther(raws[other], rows[other], raws[child], rows[child]):
            child = other
        if not _is_farther(raws[child], rows[child], raw, row):
            break
        raws[place] = raws[child]
        rows[place] = rows[child]
        place = child
    raws[place] = raw
    rows[place] = row


@kernel
def sort_heaps(rows: OutIndexTable, raws: OutMatrix) -> None:
    """Turn each query's heap into a list, nearest first."""
    for query in range(len(rows)):
        for last in range(rows.shape[1] - 1, 0, -1):
            raw = raws[query, last]
            row = rows[query, last]
            raws[query, last] = raws[query, 0]
            rows[query, last] = rows[query, 0]
            _replace_farthest(raws[query], rows[query], last, raw, row)


@inner
def insert(raws: Array, rows: Array, lane: int, raw: float, row: int) -> None:
    """Put a row in a lane's list, eight places at a time and with no branch. The last drops out.

    Each place passes on the farther of its own row and the new one, and takes what it is passed
    unless its own is the nearer.
    """
    length = raws.shape[1]
    earlier_raws = eight_of(raw)
    earlier_rows = eight_of(row)
    for place in range(lane * length, (lane + 1) * length, 8):
        own_raws = load_eight(raws, place)
        own_rows = load_eight(rows, place)
        on_tie = maximum(own_rows, row)
        farther_raws = maximum(own_raws, raw)
        farther_rows = if_less(own_raws, raw, row, if_less(raw, own_raws, own_rows, on_tie))
        passed_raws = shifted(earlier_raws, farther_raws)
        passed_rows = shifted(earlier_rows, farther_rows)
        on_tie = if_less(own_rows, row, own_rows, passed_rows)
        kept_rows = if_less(own_raws, raw, own_rows, if_less(raw, own_raws, passed_rows, on_tie))
        store(raws, place, minimum(own_raws, passed_raws))
        store(rows, place, kept_rows)
        earlier_raws = farther_raws
        earlier_rows = farther_rows


@inner
def _next_turn(lanes: int, out: Array, bounds: Array, waiting: Array, slots: Array) -> int:
    """Put in `slots` each lane's next waiting row within its bound. Returns the lanes with one."""
    rest = lanes
    while rest:
        lane = lowest_bit(rest)
        rest &= rest - 1
        raws = load(out, lane * DOUBLES) * (1 - SLACK)
        near = waiting[as_index(lane)] & lanes_within(raws, bounds[as_index(lane)])
        slots[as_index(lane)] = lowest_bit(near | 1 << DOUBLES)
        waiting[as_index(lane)] = near & (near - 1)
        lanes ^= as_int(near == 0) << lane
    return lanes


@kernel
def nearest_rows(
    cursor: OutIndices,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    leaves: Tiles,
    numbers: Indices,
    queries: Matrix,
    tiles: Tiles,
    rows: OutIndexTable,
    raws: OutMatrix,
) -> None:
    """Keep each query's nearest rows in `rows` and `raws`, both (queries, count).

    The tree's rows go by these `numbers`, and any with NO_ROW is passed over. `raws` starts at the
    radius, and `rows` at NO_ROW. Lanes take a leaf's rows in turns, so that none waits for its own
    last insertion.
    """
    count = rows.shape[1]
    length = count if 1 < count <= LONGEST_LIST else 0  # of a list. One row is a heap too
    list_raws = aligned(DOUBLES, length + -length % 8, np.float64)
    list_rows = aligned(DOUBLES, length + -length % 8, np.float64)
    bounds = aligned(1, DOUBLES, np.float64)[0]
    out = aligned(DOUBLES, DOUBLES, np.float64)
    waiting = np.empty(DOUBLES, np.int64)  # for each lane, a bit for each row of the leaf
    slots = np.empty(DOUBLES, np.int64)
    while has_tile(cursor):
        tile = tiles[cursor[TILE]]
        first = cursor[TILE] * DOUBLES
        asking = min(len(queries) - first, DOUBLES)
        store(bounds, 0, filled(bounds, OFF))
        for lane in range(asking):
            bounds[lane] = raws[first + lane, max(length - 1, 0)]
            for place in range(list_raws.shape[1]):
                list_raws[lane, place] = raws[as_index(first + lane), min(place, length - 1)]
                list_rows[lane, place] = rows[as_index(first + lane), min(place, length - 1)]
        while has_node(cursor):
            node = pop(cursor)
            lanes = lanes_reaching(tile, load(bounds, 0), boxes, node, manhattan)
            if not lanes:
                continue
            if nodes[node, RIGHT]:
                push_children(cursor, tile, nodes, boxes, node)
                continue
            start = as_int(nodes[node, START])
            spend(cursor, popcount(lanes))
            measure_lanes(leaves[start // DOUBLES], tile, lanes, manhattan, out)
            store(waiting, 0, filled(waiting, lanes_before(len(X), start)))
            while lanes:
                turn = lanes = _next_turn(lanes, out, bounds, waiting, slots)
                spend(cursor, popcount(turn))
                while turn:
                    lane = lowest_bit(turn)
                    turn &= turn - 1
                    query = first + lane
                    row = start + slots[as_index(lane)]
                    number = numbers[as_index(row)]
                    if number == NO_ROW:
                        continue
                    raw = distance(queries, query, X, row, manhattan)
                    if length:
                        insert(list_raws, list_rows, lane, raw, number)
                        bounds[as_index(lane)] = list_raws[as_index(lane), as_index(length - 1)]
                    elif _is_farther(raws[query, 0], rows[query, 0], raw, number):
                        _replace_farthest(raws[query], rows[query], count, raw, number)
                        bounds[lane] = raws[query, 0]
        for lane in range(asking):
            for place in range(length):
                raws[as_index(first + lane), place] = list_raws[lane, place]
                rows[as_index(first + lane), place] = list_rows[lane, place]
