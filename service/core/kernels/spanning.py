"""The steps of a round of Borůvka's algorithm, on rows in a k-d tree's order.

A link's *reach* is the mutual reachability of its two rows: the greatest of their raw distance and
their two core distances. Of links with one reach, the one whose rows are nearer counts as shorter.

Each row keeps its shortest known link out of its component: `targets` has the other row, and
`links` the columns below. `limits` has each component's least known reach. Threads lower it with
no lock: any value that they leave is some link's reach, and so only prunes what cannot be shortest.
"""

import numpy as np

from service.core.kernels.atomics import read, replace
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
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.graph import find_root
from service.core.kernels.lanes import DOUBLES, absolute, lanes_within, load, lowest_bit, maximum
from service.core.kernels.tiles import distance
from service.core.kernels.tree import (
    NONE,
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


@kernel
def renumber_components(numbers: Indices, nodes: IndexTable, components: OutIndices) -> Array:
    """Returns, for each node of the k-d tree, the component that holds all its rows, or NONE."""
    for row in range(len(components)):
        components[row] = numbers[as_index(components[row])]
    found = np.empty(len(nodes), np.int32)
    for node in range(len(nodes) - 1, -1, -1):
        start = as_index(nodes[node, START])
        right = nodes[node, RIGHT]
        differences = 0
        if right:
            differences = found[node + 1] ^ found[right] | (found[right] == NONE)
        else:
            for lane in range(DOUBLES):
                differences |= components[start + as_index(lane)] ^ components[start]
        found[node] = NONE if differences else components[start]
    return found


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
def choose_sources(
    start: int, stop: int, components: Indices, links: Matrix, limits: Vector, sources: OutIndices
) -> None:
    """Put in `sources` the row of each component's shortest link, the lowest of a tie.

    It starts as NONE, and threads share it.
    """
    for row in range(start, stop):
        reach = links[row, REACH]
        own = components[row]
        while reach <= limits[own]:
            best = read(sources, own)
            if best != NONE:
                is_tie = reach == links[best, REACH] and links[row, RAW] == links[best, RAW]
                if not (row < best if is_tie else _is_shorter(reach, links[row, RAW], links, best)):
                    break
            if replace(sources, own, best, row):
                break


@kernel
def join_components(
    sources: Indices,
    components: Indices,
    targets: Indices,
    links: Matrix,
    parents: OutIndices,
    ends: OutIndexTable,
    reaches: OutVector,
) -> int:
    """Unite each component with the other end of its source's link, in the forest `parents`.

    Each such link becomes an edge, unless it would close a cycle. Returns how many do.
    """
    count = 0
    for component in range(len(sources)):
        source = as_index(sources[component])
        ours = find_root(parents, component)
        theirs = find_root(parents, as_int(components[as_index(targets[source])]))
        if ours != theirs:
            parents[max(ours, theirs)] = min(ours, theirs)
            ends[count, 0] = source
            ends[count, 1] = targets[source]
            reaches[count] = links[source, REACH]
            count += 1
    return count
