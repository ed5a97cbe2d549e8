"""Building a k-d tree: each node's rows are parted at the median of their widest axis.

The rows stay in tiles throughout, so a pass over one axis takes a whole tile at a time. Such passes
find the median by counting, and then only the rows on its wrong side move.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutTables,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    greatest,
    if_less,
    lanes_within,
    load,
    lowest_bit,
    maximum,
    minimum,
    popcount,
    smallest,
)
from service.core.kernels.tree import AXIS, RIGHT, START, STOP, lanes_before


@inner
def _fit_box(tiles: Array, start: int, stop: int, boxes: Array, node: int) -> int:
    """Make the node's box the smallest one around the rows, and return its widest axis."""
    d = tiles.shape[1]
    widest = as_int(0)
    for j in range(d):
        lows = highs = load(tiles, start * d + j * DOUBLES)
        for first in range(start + DOUBLES, stop, DOUBLES):
            column = load(tiles, first * d + j * DOUBLES)
            lows = minimum(lows, column)
            highs = maximum(highs, column)
        boxes[node, j] = smallest(lows)
        boxes[node, d + j] = greatest(highs)
        if boxes[node, d + j] - boxes[node, j] > boxes[node, d + widest] - boxes[node, widest]:
            widest = j
    return widest


@inner
def _count_up_to(
    tiles: Array, axis: int, start: int, stop: int, pivot: float
) -> tuple[int, float, float]:
    """How many rows are not above the pivot, the highest of those, and the lowest of the others."""
    count = 0
    below = filled(tiles, -np.inf)
    above = filled(tiles, np.inf)
    for first in range(start, stop, DOUBLES):
        column = load(tiles, first * tiles.shape[1] + axis * DOUBLES)
        count += popcount(lanes_within(column, pivot) & lanes_before(stop, first))
        below = if_less(pivot, column, below, maximum(below, column))
        above = if_less(pivot, column, minimum(above, column), above)
    return count, greatest(below), smallest(above)


@inner
def _cutoffs(
    tiles: Array, axis: int, start: int, middle: int, stop: int, low: float, high: float
) -> tuple[float, float]:
    """Two values with only the median between them: up to the first lie rows enough to fill
    `start:middle`, and up to the second no more than that. With no tie, they are the same.

    It is the Illinois method (Dowell and Jarratt 1971) on the count of rows up to a pivot. `low`
    and `high` are values of rows, so every pass rules out at least one.
    """
    too_low = -np.inf
    missing = float(middle - start)
    excess = float(stop - middle)
    last_surplus = as_int(0)
    while low < high:
        pivot = low + (high - low) * missing / (missing + excess)
        if not pivot < high:
            pivot = low
        count, below, above = _count_up_to(tiles, axis, start, stop, pivot)
        surplus = start + count - middle
        if surplus == 0:
            return pivot, pivot
        if surplus < 0:
            too_low = pivot
            low = above
            missing = -surplus
            excess *= 0.5 if last_surplus < 0 else 1.0
        else:
            high = below
            excess = surplus
            missing *= 0.5 if last_surplus > 0 else 1.0
        last_surplus = surplus
    return high, too_low


@inner
def _swap_across(
    tiles: Array, order: Array, axis: int, start: int, middle: int, stop: int, cutoff: float
) -> None:
    """Swap rows before `middle` that are above the cutoff with later ones that are not, until one
    side has no more."""
    d = tiles.shape[1]
    left = start - DOUBLES  # the first row of each side's tile
    right = middle - DOUBLES
    too_high = too_low = as_int(0)  # a bit for each row of those tiles that is still to move
    while True:
        while not too_high:
            left += DOUBLES
            if left == middle:
                return
            column = load(tiles, left * d + axis * DOUBLES)
            too_high = ~lanes_within(column, cutoff) & lanes_before(middle, left)
        while not too_low:
            right += DOUBLES
            if right >= stop:
                return
            column = load(tiles, right * d + axis * DOUBLES)
            too_low = lanes_within(column, cutoff) & lanes_before(stop, right)
        _swap(tiles, order, left + lowest_bit(too_high), right + lowest_bit(too_low))
        too_high &= too_high - 1
        too_low &= too_low - 1


@inner
def _swap(tiles: Array, order: Array, row: int, other_row: int) -> None:
    a = as_index(row)
    b = as_index(other_row)
    order[a], order[b] = order[b], order[a]
    size = as_index(DOUBLES)
    for j in range(as_index(tiles.shape[1])):
        value = tiles[a // size, j, a % size]
        tiles[a // size, j, a % size] = tiles[b // size, j, b % size]
        tiles[b // size, j, b % size] = value


@inner
def _fill_last_tile(tiles: Array, n: int) -> None:
    """With copies of the last row, which may be another by now."""
    for j in range(tiles.shape[1]):
        for lane in range(n % DOUBLES, DOUBLES):
            tiles[-1, j, lane] = tiles[-1, j, lane - 1]


@kernel
def split_nodes(
    tiles: OutTables,
    order: OutIndices,
    nodes: OutIndexTable,
    boxes: OutMatrix,
    X: OutMatrix,
    first: int,
    stop_at: int,
) -> None:
    """Box and halve the nodes from `first`, whose parent is done. Reorders `tiles` and `order`.

    A leaf's rows have found their places, and are copied to X.
    """
    d = tiles.shape[1]
    for node in range(first, stop_at):
        start, stop = as_int(nodes[node, START]), as_int(nodes[node, STOP])
        axis = _fit_box(tiles, start, stop, boxes, node)
        nodes[node, AXIS] = axis
        leaves = (stop - start + DOUBLES - 1) // DOUBLES
        if leaves == 1:
            for lane in range(stop - start):
                for j in range(d):
                    X[as_index(start + lane), j] = tiles[as_index(start // DOUBLES), j, lane]
            continue
        middle = start + leaves // 2 * DOUBLES
        low, high = boxes[node, axis], boxes[node, d + axis]
        cutoffs = _cutoffs(tiles, axis, start, middle, stop, low, high)
        for turn in range(1 if cutoffs[0] == cutoffs[1] else 2):
            _swap_across(tiles, order, axis, start, middle, stop, cutoffs[turn])
        if stop % DOUBLES:
            _fill_last_tile(tiles, stop)
        left = node + 1
        right = node + leaves // 2 * 2  # a subtree of m leaves has 2m - 1 nodes
        nodes[node, RIGHT] = right
        nodes[left, START], nodes[left, STOP] = start, middle
        nodes[right, START], nodes[right, STOP] = middle, stop
