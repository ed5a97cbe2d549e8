"""Loops that turn lists of nearest neighbours into a symmetric graph.

`rows` and `raws` are (nodes, count), nearest first. An entry's number is its place in them, flat.
"""

import math

import numpy as np

from service.core.kernels.compiler import (
    Array,
    IndexTable,
    Indices,
    Matrix,
    OutIndices,
    OutVector,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)

MOST_EXPONENT = 25.0  # so that no edge's weight is lost in rounding beside the others
LOG_OF_TWICE = math.log(2)  # an edge that both its nodes list weighs twice as much


@inner
def _lists(rows: Array, raws: Array, node: int, other: int, raw: float) -> bool:
    """Whether a node lists another, which lies at this raw distance. Only a tie needs a search."""
    place = rows.shape[1] - 1
    farthest = raws[as_index(node), as_index(place)]
    if (raw != farthest) & (raw > 0):
        return bool(raw < farthest)
    while place and rows[node, place] != other:
        place -= 1
    return bool(rows[node, place] == other)


@kernel
def one_way_entries(first: int, stop: int, rows: IndexTable, raws: Matrix) -> Array:
    """The numbers of these nodes' entries whose neighbour does not list them in return."""
    count = rows.shape[1]
    entries = np.empty((stop - first) * count, np.int32)
    found = 0
    for node in range(first, stop):
        for place in range(count):
            entries[as_index(found)] = node * count + place
            found += not _lists(rows, raws, rows[node, place], node, raws[node, place])
    return entries[:found]


@inner
def _exponent(raw: float, manhattan: bool, inverse_scales: Array, node: int, other: int) -> float:
    inverse = inverse_scales[as_index(node)] * inverse_scales[as_index(other)]
    return float(min((raw * raw if manhattan else raw) * inverse, MOST_EXPONENT))


@kernel
def write_edges(
    first: int,
    stop: int,
    rows: IndexTable,
    raws: Matrix,
    manhattan: bool,
    inverse_scales: Vector,
    inward: Indices,
    starts: Indices,
    targets: OutIndices,
    log_weights: OutVector,
) -> None:
    """Each node's edges: to those that it lists, and then to those that only list it.

    `inward` has the one-way entries, sorted by the neighbour that they name.
    """
    count = rows.shape[1]
    for node in range(first, stop):
        for place in range(count):
            edge = as_index(starts[node] + place)
            other = as_int(rows[node, place])
            raw = raws[node, place]
            targets[edge] = other
            bonus = LOG_OF_TWICE * _lists(rows, raws, other, node, raw)
            log_weights[edge] = bonus - _exponent(raw, manhattan, inverse_scales, node, other)
        for edge in range(starts[node] + count, starts[node + 1]):
            other, place = divmod(as_int(inward[edge - (node + 1) * count]), count)
            raw = raws[other, place]
            targets[edge] = other
            log_weights[edge] = -_exponent(raw, manhattan, inverse_scales, node, other)
