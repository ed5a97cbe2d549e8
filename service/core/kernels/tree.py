"""A k-d tree whose leaves are tiles, searched for a whole tile of queries at once.

Node i holds the rows `nodes[i, START] : nodes[i, STOP]` in tree order. Its children are i + 1 and
`nodes[i, RIGHT]`, which is 0 for a leaf. Its box is `boxes[i, :d]` to `boxes[i, d:]`.
Every lane has a bound on the raw distance that still interests it; -1 switches a lane off.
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
    OutVector,
    Tiles,
    Vector,
    allocating,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    lanes_within,
    load,
    lowest_bit,
    maximum,
    multiply_add,
)
from service.core.kernels.tiles import MANHATTAN, SQUARED, aligned, distance, measure

START, STOP, RIGHT, AXIS = range(4)
SLACK = 1e-9  # tiles round differently from `distance`, which decides anything this close


@inner
def _select(X: Array, order: Array, axis: int, low: int, high: int, nth: int) -> None:
    """Hoare's selection: swap rows so that none before `nth` is above any from there on."""
    while low < high:
        a, b, c = X[low, axis], X[(low + high) // 2, axis], X[high, axis]
        pivot, i, j = max(min(a, b), min(max(a, b), c)), low, high
        while i <= j:
            while X[i, axis] < pivot:
                i += 1
            while X[j, axis] > pivot:
                j -= 1
            if i <= j:
                order[i], order[j] = order[j], order[i]
                for column in range(X.shape[1]):
                    X[i, column], X[j, column] = X[j, column], X[i, column]
                i, j = i + 1, j - 1
        low, high = (i if nth > j else low), (j if nth < i else high)


@kernel
def split_nodes(
    X: OutMatrix, order: OutIndices, nodes: OutIndexTable, boxes: OutMatrix, first: int, last: int
) -> None:
    """Box and halve nodes `first` to `last`, whose parents are done. Sorts X and `order`."""
    d = X.shape[1]
    for node in range(first, last):
        start, stop, axis = as_int(nodes[node, START]), as_int(nodes[node, STOP]), 0
        for j in range(d):
            boxes[node, j] = boxes[node, d + j] = X[start, j]
        for i in range(start, stop):
            for j in range(d):
                boxes[node, j] = min(boxes[node, j], X[i, j])
                boxes[node, d + j] = max(boxes[node, d + j], X[i, j])
        for j in range(d):
            if boxes[node, d + j] - boxes[node, j] > boxes[node, d + axis] - boxes[node, axis]:
                axis = j
        left_leaves = (stop - start + DOUBLES - 1) // DOUBLES // 2
        if left_leaves:
            middle, right = start + left_leaves * DOUBLES, node + 2 * left_leaves
            _select(X, order, axis, start, stop - 1, middle)
            nodes[node, RIGHT], nodes[node, AXIS] = right, axis
            nodes[node + 1, START], nodes[node + 1, STOP] = start, middle
            nodes[right, START], nodes[right, STOP] = middle, stop


@inner
def _reaches(tile: Array, bounds: Array, boxes: Array, node: int, manhattan: bool) -> bool:
    d, raw = len(tile), filled(tile, 0)
    for j in range(d):
        column = load(tile, j * DOUBLES)
        gap = maximum(maximum(boxes[node, j] - column, column - boxes[node, d + j]), 0)
        raw = raw + gap if manhattan else multiply_add(gap, gap, raw)
    return bool(lanes_within(raw * (1 - SLACK), load(bounds, 0)))


@inner
def _visit(
    tile: Array,
    bounds: Array,
    X: Array,
    nodes: Array,
    boxes: Array,
    manhattan: bool,
    stack: Array,
    out: Array,
) -> range:
    """Pop a node, unless no lane reaches it: push its children, or measure and return its rows.

    `stack[0]` counts the nodes that wait, and the nearer child is the next to come off.
    """
    top, node = stack[0], stack[stack[0]]
    stack[0], start, stop = top - 1, as_int(nodes[node, START]), as_int(nodes[node, STOP])
    if not _reaches(tile, bounds, boxes, node, manhattan):
        return range(start, start)
    right = nodes[node, RIGHT]
    if right:
        right_first = tile[nodes[node, AXIS], DOUBLES // 2] >= boxes[right, nodes[node, AXIS]]
        stack[0], stack[top + right_first], stack[top + 1 - right_first] = top + 1, right, node + 1
        return range(start, start)
    measure(MANHATTAN if manhattan else SQUARED, tile, X, start, stop, out)
    return range(start, stop)


@inner
def _hits(out: Array, slot: int, bounds: Array) -> int:
    return int(lanes_within(load(out, slot * DOUBLES) * (1 - SLACK), load(bounds, 0)))


@allocating
def _scratch() -> tuple[Array, Array, Array]:
    return aligned(DOUBLES + 3, DOUBLES, np.float64), np.empty(DOUBLES), np.empty(128, np.int64)


@kernel
def nearest_rows(
    queries: Matrix,
    tiles: Tiles,
    X: Matrix,
    order: Indices,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    found: OutIndexTable,
    raws: OutMatrix,
) -> None:
    """Each query's nearest rows, by distance and then by number. `raws` starts at the radius."""
    (out, bounds, stack), last = _scratch(), found.shape[1] - 1
    for t in range(len(tiles)):
        tile, first = tiles[t], t * DOUBLES
        for lane in range(DOUBLES):
            bounds[lane] = raws[first + lane, last] if first + lane < len(queries) else -1
        stack[0], stack[1] = 1, 0
        while stack[0]:
            for slot, i in enumerate(_visit(tile, bounds, X, nodes, boxes, manhattan, stack, out)):
                hits = _hits(out, slot, bounds)
                while hits:
                    lane, hits = lowest_bit(hits), hits & (hits - 1)
                    q, place = first + lane, last + 1
                    raw = distance(queries, q, X, i, manhattan)
                    while place and (
                        raw < raws[q, place - 1]
                        or (raw == raws[q, place - 1] and order[i] < found[q, place - 1])
                    ):
                        place -= 1
                        if place < last:
                            raws[q, place + 1] = raws[q, place]
                            found[q, place + 1] = found[q, place]
                    if place <= last:
                        raws[q, place], found[q, place] = raw, order[i]
                        bounds[lane] = raws[q, last]


@kernel
def weigh_neighbors(
    first_tile: int,
    tiles: Tiles,
    X: Matrix,
    weights: Vector,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    radius: float,
    enough: float,
    masses: OutVector,
) -> None:
    """Add up the weight within the radius of the tree's own rows, until there is enough."""
    out, bounds, stack = _scratch()
    for t in range(len(tiles)):
        tile, first = tiles[t], (first_tile + t) * DOUBLES
        for lane in range(DOUBLES):
            bounds[lane] = radius if first + lane < len(X) else -1
        stack[0], stack[1] = 1, 0
        while stack[0]:
            for slot, i in enumerate(_visit(tile, bounds, X, nodes, boxes, manhattan, stack, out)):
                hits = _hits(out, slot, bounds)
                while hits:
                    lane, hits = lowest_bit(hits), hits & (hits - 1)
                    if distance(X, first + lane, X, i, manhattan) <= radius:
                        masses[first + lane] += weights[i]
                        bounds[lane] = radius if masses[first + lane] < enough else -1


@inner
def _root(parents: Array, row: int) -> int:
    while parents[row] != row:
        parents[row] = parents[parents[row]]
        row = as_int(parents[row])
    return row


@inner
def _is_joined(nodes: Array, node: int, parents: Array, joined: Array) -> bool:
    """Whether all of a node's rows are known to be connected. Once so, always so."""
    if not joined[node]:
        start, right = as_int(nodes[node, START]), nodes[node, RIGHT]
        if right and not (joined[node + 1] and joined[right]):
            return False
        root, stride = _root(parents, start), nodes[right, START] - start if right else 1
        for row in range(start, nodes[node, STOP], stride):
            if _root(parents, row) != root:
                return False
        joined[node] = 1
    return True


@kernel
def link_neighbors(
    first_tile: int,
    tiles: Tiles,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    radius: float,
    parents: OutIndices,
    joined: OutIndices,
) -> None:
    """Unite the tree's own rows with the earlier rows within the radius, in a union-find forest."""
    (out, bounds, stack), roots = _scratch(), np.empty(DOUBLES, np.int64)
    for t in range(len(tiles)):
        tile, first = tiles[t], (first_tile + t) * DOUBLES
        size, stale = min(DOUBLES, len(X) - first), True
        stack[0], stack[1] = 1, 0
        while stack[0]:
            node = stack[stack[0]]
            start = as_int(nodes[node, START])
            if start > first:
                stack[0] -= 1
                continue
            for lane in range(size if stale else 0):
                roots[lane] = _root(parents, first + lane)
            # A lane has nothing to gain from a node that is all in its own component.
            whole = _root(parents, start) if _is_joined(nodes, node, parents, joined) else -1
            for lane in range(DOUBLES):
                bounds[lane] = radius if lane < size and roots[lane] != whole else -1
            stale = False
            for slot, i in enumerate(_visit(tile, bounds, X, nodes, boxes, manhattan, stack, out)):
                hits = _hits(out, slot, bounds)
                while hits:
                    lane, hits = lowest_bit(hits), hits & (hits - 1)
                    a, b = _root(parents, first + lane), _root(parents, i)
                    if a != b and distance(X, first + lane, X, i, manhattan) <= radius:
                        parents[max(a, b)], stale = min(a, b), True
