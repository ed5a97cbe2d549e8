"""Loops that pick each row's nearest neighbours from its scores, and lay their graph out."""

from typing import Any

import numpy as np

from service.core.kernels.codes import LENGTH, STEP, multiply_codes
from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    OutIndexTable,
    OutMatrix,
    SingleMatrix,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.graph import WIDTH
from service.core.kernels.lanes import (
    SINGLES,
    eight_of,
    filled,
    lanes_within,
    load,
    load_eight,
    load_some,
    lowest_bit,
    multiply_add,
    prefetch,
    squared_lengths,
    store,
)
from service.core.kernels.searches import NO_ROW, insert
from service.core.kernels.tiles import CACHE_LINE, SPARE_ROWS, aligned, distance

SHORTLIST = 32  # rows that codes pick for a row, to be measured. A multiple of eight
CHUNK = 256  # rows whose products with a tile stay in cache
SAFETY = 2  # times the worst error in a shortlist, which a row off it is allowed to have

SOFTENING = 0.5  # added to a squared distance, so that the push between close nodes stays gentle
STRANGERS = 8  # that push a node in one step


@inner
def _clear(raws: Array, rows: Array, lane: int) -> None:
    for place in range(lane * SHORTLIST, (lane + 1) * SHORTLIST, 8):
        store(raws, place, eight_of(np.inf))
        store(rows, place, eight_of(NO_ROW))


@inner
def _measure_shortlist(X: Array, row: int, raws: Array, rows: Array, lane: int) -> float:
    """Sort a lane's list into the spare last one, by true distances. Returns its worst error."""
    _clear(raws, rows, SINGLES)
    error = 0.0
    for place in range(SHORTLIST):
        other = as_int(rows[lane, place])
        following = as_int(rows[lane, min(place + 1, SHORTLIST - 1)])
        for j in range(0, X.shape[1], CACHE_LINE // X.itemsize):
            prefetch(X, following * X.shape[1] + j)
        raw = distance(X, row, X, other, False)
        error = max(error, abs(raw - raws[lane, place]))
        insert(raws, rows, SINGLES, raw, other)
    return error


@kernel
def neighbors_by_codes(
    first: int,
    X: SingleMatrix,
    numbers: Indices,
    codes: IndexTable,
    scales: SingleMatrix,
    excess: Indices,
    neighbors: OutIndexTable,
) -> None:
    """The nearest others of the tile of rows from `first`. `numbers` counts up through all rows.

    Where codes err so much that a row's shortlist may lack one, they are all NO_ROW.
    """
    tile = aligned((X.shape[1] + 3) // 4, SINGLES, np.int32)
    products = aligned(CHUNK + SPARE_ROWS, SINGLES, np.float32)
    bounds = aligned(1, SINGLES, np.float32)
    raws = aligned(SINGLES + 1, SHORTLIST, np.float64)
    rows = aligned(SINGLES + 1, SHORTLIST, np.float64)
    store(bounds, 0, filled(bounds, np.inf))
    for lane in range(SINGLES):
        _clear(raws, rows, lane)
    steps = load(scales[STEP], first) * -2
    lengths = load(scales[LENGTH], first)
    for start in range(0, len(X), CHUNK):
        among = numbers[start : start + CHUNK]
        multiply_codes(codes[first:], tile, codes, excess, among, products)
        for place in range(len(among)):
            other = as_index(start + place)
            squares = multiply_add(lengths, lengths, scales[LENGTH, other] ** 2)
            rough = multiply_add(
                load(products, place * SINGLES) * steps, scales[STEP, other], squares
            )
            store(products, place * SINGLES, rough)
            near = lanes_within(rough, load(bounds, 0))
            while near:
                lane = lowest_bit(near)
                near &= near - 1
                if first + lane != start + place:
                    insert(raws, rows, lane, np.float64(products[place, lane]), start + place)
                    bounds[0, lane] = raws[lane, SHORTLIST - 1]
    count = neighbors.shape[1]
    for lane in range(SINGLES):
        error = _measure_shortlist(X, first + lane, raws, rows, lane)
        is_sure = raws[SINGLES, count - 1] + SAFETY * error < bounds[0, lane]
        for place in range(count):
            neighbors[first + lane, place] = rows[SINGLES, place] if is_sure else NO_ROW


@kernel
def lowest_columns(scores: SingleMatrix, columns: OutIndexTable) -> None:
    """For each row of `scores`, the columns of its lowest, rising. Ties go to the lower column."""
    last = columns.shape[1] - 1
    lowest = np.empty(last + 1)
    for row in range(len(scores)):
        for place in range(last + 1):
            lowest[place] = np.inf
        bound = np.inf
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score < bound:
                place = last
                while place and score < lowest[place - 1]:
                    lowest[place] = lowest[place - 1]
                    columns[row, place] = columns[row, place - 1]
                    place -= 1
                lowest[place] = score
                columns[row, place] = column
                bound = lowest[last]


@inner
def _offset(places: Array, place: Any, nodes: Array, i: int) -> Any:
    return load_eight(places, as_int(nodes[as_index(i)]) * WIDTH) - place


@inner
def _offsets(places: Array, place: Any, nodes: Array, first: int) -> Any:
    """From a place to eight of the nodes. A tuple stays in registers."""
    return (
        _offset(places, place, nodes, first),
        _offset(places, place, nodes, first + 1),
        _offset(places, place, nodes, first + 2),
        _offset(places, place, nodes, first + 3),
        _offset(places, place, nodes, first + 4),
        _offset(places, place, nodes, first + 5),
        _offset(places, place, nodes, first + 6),
        _offset(places, place, nodes, first + 7),
    )


@inner
def _combined(offsets: Any, factors: Any, scratch: Array) -> Any:
    """The sum of the offsets, each times its lane of the factors."""
    store(scratch, 0, factors)
    sums = offsets[0] * scratch[0]
    for i in range(1, 8):
        sums = multiply_add(offsets[i], scratch[i], sums)
    return sums


@kernel
def move_nodes(
    starts: Indices,
    targets: Indices,
    weights: Vector,
    strangers: Indices,
    repulsion: float,
    rate: float,
    places: OutMatrix,
) -> None:
    """In turn, each node is pulled along its edges and pushed by its STRANGERS of `strangers`.

    The graph is in compressed rows, and each node's weights sum to 1. `places` is (nodes, WIDTH).
    Edges are read eight at a time, so `targets` needs seven more.
    """
    push = repulsion / STRANGERS
    scratch = np.empty(8)
    for node in range(len(places)):
        place = load_eight(places, node * WIDTH)
        offsets = _offsets(places, place, strangers, node * STRANGERS)
        squares = squared_lengths(offsets)
        force = _combined(offsets, -push / ((squares + SOFTENING) * (squares + 1)), scratch)
        stop = as_int(starts[node + 1])
        for edge in range(starts[node], stop, 8):
            offsets = _offsets(places, place, targets, edge)
            pulls = load_some(weights, edge, stop - edge) / (squared_lengths(offsets) + 1)
            force = force + _combined(offsets, pulls, scratch)
        store(places, node * WIDTH, multiply_add(force, rate, place))
