"""The walk through a k-d tree that finds nearest rows.

It goes on from its cursor until it is done or has taken `most_steps`, and returns the steps it
took. A step measures a tile against one box or one row, or handles one row that a lane found.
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
    allocating,
    inner,
    kernel,
)
from service.core.kernels.lanes import DOUBLES, load, lowest_bit
from service.core.kernels.tiles import aligned, distance
from service.core.kernels.tree import (
    END,
    OFF,
    RIGHT,
    TILE,
    WAITING,
    advance_if_done,
    lanes_near,
    lanes_reaching,
    measure_leaf,
    pop,
    push_children,
)

LONGEST_LIST = 48  # for so few neighbours, a sorted list is faster than a binary heap


@allocating
def _leaf_distances() -> Array:
    return aligned(DOUBLES + 3, DOUBLES, np.float64)  # `measure` needs three rows to spare


@inner
def _is_farther(raw: float, row: int, other_raw: float, other_row: int) -> bool:
    """Of two rows at one distance, the one with the higher number counts as farther."""
    return (raw > other_raw) | ((raw == other_raw) & (row > other_row))


@inner
def _replace_farthest(raws: Array, rows: Array, size: int, raw: float, row: int) -> None:
    """Put a row in place of the top of a heap, whose top is its farthest row.

    The heap is binary, or if small has one child for each parent: a list, farthest first.
    """
    is_list = len(rows) <= LONGEST_LIST
    place = 0
    while True:
        child = place + 1 if is_list else 2 * place + 1
        if child >= size:
            break
        if not is_list:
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


@inner
def _reverse(values: Array) -> None:
    for low in range(len(values) // 2):
        high = len(values) - 1 - low
        values[low], values[high] = values[high], values[low]


@kernel
def sort_heaps(rows: OutIndexTable, raws: OutMatrix) -> None:
    """Turn each query's heap into a list, nearest first."""
    count = rows.shape[1]
    for query in range(len(rows)):
        if count <= LONGEST_LIST:
            _reverse(rows[query])
            _reverse(raws[query])
            continue
        for last in range(count - 1, 0, -1):
            raw = raws[query, last]
            row = rows[query, last]
            raws[query, last] = raws[query, 0]
            rows[query, last] = rows[query, 0]
            _replace_farthest(raws[query], rows[query], last, raw, row)


@kernel
def nearest_rows(
    cursor: OutIndices,
    most_steps: int,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    order: Indices,
    queries: Matrix,
    tiles: Tiles,
    rows: OutIndexTable,
    raws: OutMatrix,
) -> int:
    """Keep each query's nearest rows as a heap in `rows` and `raws`, both (queries, count).

    `raws` starts at the radius, and `rows` at a number above any row's.
    """
    out = _leaf_distances()
    bounds = np.empty(DOUBLES)
    count = rows.shape[1]
    steps = 0
    while cursor[TILE] < cursor[END] and steps < most_steps:
        tile = tiles[cursor[TILE]]
        first = cursor[TILE] * DOUBLES
        for lane in range(DOUBLES):
            bounds[lane] = raws[first + lane, 0] if first + lane < len(queries) else OFF
        while cursor[WAITING] and steps < most_steps:
            node = pop(cursor)
            steps += 1
            if not lanes_reaching(tile, load(bounds, 0), boxes, node, manhattan):
                continue
            if nodes[node, RIGHT]:
                push_children(cursor, tile, nodes, boxes, node)
                continue
            for slot, i in enumerate(measure_leaf(tile, X, nodes, node, manhattan, out)):
                steps += 1
                near = lanes_near(out, slot, bounds)
                while near:
                    lane = lowest_bit(near)
                    near &= near - 1
                    steps += 1
                    query = first + lane
                    raw = distance(queries, query, X, i, manhattan)
                    if _is_farther(raws[query, 0], rows[query, 0], raw, order[i]):
                        _replace_farthest(raws[query], rows[query], count, raw, order[i])
                        bounds[lane] = raws[query, 0]
        advance_if_done(cursor)
    return steps
