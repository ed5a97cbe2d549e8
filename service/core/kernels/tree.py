"""A k-d tree whose leaves are tiles: its layout, and the steps of a walk through it.

Node i holds the rows `nodes[i, START] : nodes[i, STOP]` in tree order. Its children are i + 1 and
`nodes[i, RIGHT]`, which is 0 for a leaf. Its box is `boxes[i, :d]` to `boxes[i, d:]`.

A walk serves a whole tile of queries, one in each lane. Every lane has a bound: the largest raw
distance that still interests it. A cursor holds the walk's place and the steps that it may still
take, so that a kernel can return at any node and go on from there. A step measures a tile against
one box or one row, or handles one row that a lane found.

`searches`, `radius` and `spanning` have the walks, and `splits` builds the tree.
"""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    absolute,
    filled,
    lanes_within,
    load,
    lowest_bit,
    maximum,
    multiply_add,
    store,
)
from service.core.kernels.tiles import MANHATTAN, SQUARED, add_term

# The columns of `nodes`.
START, STOP, RIGHT, AXIS = range(4)
# A cursor: the tile being served, the tile to stop at, the steps left, how many nodes wait, and
# then those nodes.
TILE, END, STEPS_LEFT, WAITING, STACK = range(5)
MOST_WAITING = 64  # one node waits for each level, and 2^31 rows make fewer levels than this

NONE = -1  # as a row or a component
OFF = -1.0  # the bound of a lane that wants nothing more
SLACK = 1e-9  # tiles round differently from `distance`, which decides anything this close


@kernel
def node_sums(nodes: IndexTable, values: Vector) -> Array:
    """For each node, the sum of its rows' values, which are in tree order."""
    sums = np.zeros(len(nodes))
    for node in range(len(nodes) - 1, -1, -1):
        right = nodes[node, RIGHT]
        if right:
            sums[node] = sums[node + 1] + sums[right]
        else:
            for row in range(nodes[node, START], nodes[node, STOP]):
                sums[node] += values[row]
    return sums


def new_cursor(tiles: range) -> Array:
    """At the root, for the first of these tiles."""
    cursor = np.zeros(STACK + MOST_WAITING, np.int32)
    cursor[TILE] = tiles.start
    cursor[END] = tiles.stop
    cursor[WAITING] = 1
    return cursor


@inner
def _push(cursor: Array, node: int) -> None:
    cursor[STACK + cursor[WAITING]] = node
    cursor[WAITING] += 1


@inner
def spend(cursor: Array, steps: int) -> None:
    cursor[STEPS_LEFT] -= steps


@inner
def has_tile(cursor: Array) -> bool:
    """Whether to serve `cursor[TILE]`. Once no node waits, that is the next, from the root."""
    if not cursor[WAITING]:
        cursor[TILE] += 1
        _push(cursor, 0)
    return bool(cursor[TILE] < cursor[END] and cursor[STEPS_LEFT] > 0)


@inner
def has_node(cursor: Array) -> bool:
    return bool(cursor[WAITING] > 0 and cursor[STEPS_LEFT] > 0)


@inner
def pop(cursor: Array) -> int:
    spend(cursor, 1)
    cursor[WAITING] -= 1
    return as_int(cursor[STACK + cursor[WAITING]])


@inner
def push_children(cursor: Array, tile: Array, nodes: Array, boxes: Array, node: int) -> None:
    """The child on the side of the tile's middle query will come off first."""
    left = node + 1
    right = as_int(nodes[node, RIGHT])
    axis = nodes[node, AXIS]
    is_on_right = tile[axis, DOUBLES // 2] >= boxes[right, axis]
    _push(cursor, left if is_on_right else right)
    _push(cursor, right if is_on_right else left)


@inner
def lanes_before(stop: int, first: int) -> int:
    """A bit for each lane whose row comes before `stop`, in the tile that starts at `first`."""
    return (1 << min(stop - first, DOUBLES)) - 1


@inner
def lanes_reaching(tile: Array, bounds: Any, boxes: Array, node: int, manhattan: bool) -> int:
    """A bit for each lane that may have some of the node's box within its bound."""
    d = len(tile)
    raw = filled(tile, 0)
    for j in range(d):
        column = load(tile, j * DOUBLES)
        outside = maximum(maximum(boxes[node, j] - column, column - boxes[node, d + j]), 0)
        raw = raw + outside if manhattan else multiply_add(outside, outside, raw)
    return int(lanes_within(raw * (1 - SLACK), bounds))


@inner
def lanes_covering(tile: Array, bounds: Any, boxes: Array, node: int, manhattan: bool) -> int:
    """A bit for each lane that surely has all of the node's box within its bound."""
    d = len(tile)
    raw = filled(tile, 0)
    for j in range(d):
        column = load(tile, j * DOUBLES)
        farthest = maximum(column - boxes[node, j], boxes[node, d + j] - column)
        raw = raw + farthest if manhattan else multiply_add(farthest, farthest, raw)
    return int(lanes_within(raw * (1 + SLACK), bounds))


@inner
def _sum_terms_of(form: int, leaf: Array, tile: Array, lanes: int, out: Array) -> None:
    while lanes:
        highest = 1 << (DOUBLES - 1)  # stands in once the lanes run out
        a = lowest_bit(lanes)
        lanes &= lanes - 1
        b = lowest_bit(lanes | highest)
        lanes &= lanes - 1
        c = lowest_bit(lanes | highest)
        lanes &= lanes - 1
        e = lowest_bit(lanes | highest)
        lanes &= lanes - 1
        to_a = to_b = to_c = to_e = filled(leaf, 0)
        for j in range(len(leaf)):
            column = load(leaf, j * DOUBLES)
            to_a = add_term(form, to_a, column, tile[j, a])
            to_b = add_term(form, to_b, column, tile[j, b])
            to_c = add_term(form, to_c, column, tile[j, c])
            to_e = add_term(form, to_e, column, tile[j, e])
        store(out, a * DOUBLES, to_a)
        store(out, b * DOUBLES, to_b)
        store(out, c * DOUBLES, to_c)
        store(out, e * DOUBLES, to_e)


@inner
def measure_lanes(leaf: Array, tile: Array, lanes: int, manhattan: bool, out: Array) -> None:
    """Fill `out[lane]` with raw distances to the leaf, for these lanes, four at a time."""
    if manhattan:
        _sum_terms_of(MANHATTAN, leaf, tile, lanes, out)
    else:
        _sum_terms_of(SQUARED, leaf, tile, lanes, out)


@inner
def measure_row(leaf: Array, X: Array, row: int, manhattan: bool) -> Any:
    """The raw distances from one row to those of a leaf's tile, as lanes."""
    raw = filled(leaf, 0)
    for j in range(len(leaf)):
        step = load(leaf, j * DOUBLES) - X[as_index(row), j]
        raw = raw + absolute(step) if manhattan else multiply_add(step, step, raw)
    return raw
