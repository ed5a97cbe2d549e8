"""The steps of a round of Borůvka's algorithm, on rows in a k-d tree's order.

A link's *reach* is the mutual reachability of its two rows: the greatest of their raw distance and
their two core distances. Of links with one reach, the one whose rows are nearer counts as shorter.

Each row keeps its shortest known link out of its component: `targets` has the other row, and
`links` the columns below. `limits` has each component's least known reach. Threads lower it with
no lock: any value that they leave is some link's reach, and so only prunes what cannot be shortest.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Tiles,
    Vector,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.graph import find_root
from service.core.kernels.lanes import DOUBLES, absolute, lanes_within, load, lowest_bit, maximum
from service.core.kernels.tiles import distance
from service.core.kernels.tree import (
    OFF,
    RIGHT,
    SLACK,
    START,
    TILE,
    WAITING,
    has_node,
    has_tile,
    lanes_reaching,
    measure_row,
    pop,
    push_children,
    spend,
)

REACH, RAW = range(2)  # the columns of `links`
NONE = -1  # as a row or a component


@inner
def _is_shorter(reach: float, raw: float, links: Array, row: int) -> bool:
    return bool(reach < links[row, REACH] or (reach == links[row, REACH] and raw < links[row, RAW]))


@inner
def _offer(row: int, target: int, reach: float, raw: float, targets: Array, links: Array) -> None:
    """Keep the link if it is the row's shortest. A full tie goes to the lower target."""
    is_tie = reach == links[row, REACH] and raw == links[row, RAW]
    if _is_shorter(reach, raw, links, row) or (is_tie and target < targets[row]):
        targets[row] = target
        links[row, REACH] = reach
        links[row, RAW] = raw


@kernel
def link_listed(
    start: int,
    stop: int,
    neighbors: IndexTable,
    raws: Matrix,
    cores: Vector,
    components: Indices,
    targets: OutIndices,
    links: OutMatrix,
    limits: OutVector,
) -> None:
    """Replace each link that now lies inside a component by the best to a listed neighbour."""
    for row in range(start, stop):
        if targets[row] == NONE:  # its neighbours have all joined it
            continue
        own = components[row]
        if components[targets[row]] == own:
            targets[row] = NONE
            links[row, REACH] = np.inf
            for place in range(neighbors.shape[1]):
                other = as_int(neighbors[row, place])
                if components[other] != own:
                    raw = raws[row, place]
                    _offer(row, other, max(raw, cores[row], cores[other]), raw, targets, links)
        if links[row, REACH] < limits[own]:
            limits[own] = links[row, REACH]


@inner
def _lanes_outside(components: Array, component: int) -> int:
    return ~int(lanes_within(absolute(load(components, 0) - component), 0))


@kernel
def link_nearest(
    cursor: OutIndices,
    X: Matrix,
    nodes: IndexTable,
    boxes: Matrix,
    manhattan: bool,
    tiles: Tiles,
    node_components: Indices,
    floors: OutVector,
    all_bounds: OutMatrix,
    cores: Vector,
    components: Indices,
    targets: OutIndices,
    links: OutMatrix,
    limits: OutVector,
) -> None:
    """A walk that finds the shortest link of each row that may have its component's shortest.

    No unlisted link of a row is shorter than its floor, which each search raises. `cores`,
    `components` and `floors` are padded to whole tiles. `all_bounds` is (tiles, lanes) of scratch.
    """
    ours = np.empty(DOUBLES)  # the components of the tile's rows, and of a leaf's, as lanes
    theirs = np.empty(DOUBLES)
    while has_tile(cursor):
        tile = tiles[cursor[TILE]]
        bounds = all_bounds[cursor[TILE]]
        first = cursor[TILE] * DOUBLES
        for lane in range(DOUBLES):
            ours[lane] = components[first + lane]
        while has_node(cursor):
            node = pop(cursor)
            if node == 0:
                for lane in range(DOUBLES):
                    limit = limits[components[first + lane]]
                    bounds[lane] = limit if floors[first + lane] <= limit else OFF
            lanes = _lanes_outside(ours, node_components[node])
            lanes &= lanes_reaching(tile, load(bounds, 0), boxes, node, manhattan)
            if not lanes:
                continue
            if nodes[node, RIGHT]:
                push_children(cursor, tile, nodes, boxes, node)
                continue
            start = as_int(nodes[node, START])
            for slot in range(DOUBLES):
                theirs[slot] = components[start + slot]
            while lanes:
                lane = lowest_bit(lanes)
                lanes &= lanes - 1
                spend(cursor, 1)
                row = first + lane
                own = components[row]
                bounds[lane] = min(bounds[lane], limits[own])
                raws = measure_row(tiles[start // DOUBLES], X, row, manhattan)
                near = lanes_within(maximum(raws * (1 - SLACK), load(cores, start)), bounds[lane])
                near &= _lanes_outside(theirs, own)
                while near:
                    other = start + lowest_bit(near)
                    near &= near - 1
                    spend(cursor, 1)
                    raw = distance(X, row, X, other, manhattan)
                    reach = max(raw, cores[row], cores[other])
                    _offer(row, other, reach, raw, targets, links)
                    bounds[lane] = min(bounds[lane], reach)
                if bounds[lane] < limits[own]:
                    limits[own] = bounds[lane]
        if not cursor[WAITING]:
            for lane in range(DOUBLES):
                floors[first + lane] = max(floors[first + lane], bounds[lane])


@kernel
def join_components(
    components: Indices, links: Matrix, targets: Indices, parents: OutIndices, sources: OutIndices
) -> None:
    """Unite each component with the other end of its shortest link, in the forest `parents`.

    `sources` starts as NONE. It gets the row of each such link, unless that would close a cycle.
    """
    for row in range(len(targets)):
        if targets[row] != NONE:
            best = as_int(sources[components[row]])
            if best == NONE or _is_shorter(links[row, REACH], links[row, RAW], links, best):
                sources[components[row]] = row
    for component in range(len(sources)):
        ours = find_root(parents, component)
        theirs = find_root(parents, as_int(components[targets[sources[component]]]))
        if ours == theirs:
            sources[component] = NONE
        parents[max(ours, theirs)] = min(ours, theirs)
