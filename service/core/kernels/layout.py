"""A step of a graph's layout: neighbours pull on a node, and nodes drawn at random push it."""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    OutMatrix,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.graph import WIDTH
from service.core.kernels.lanes import load_eight, load_some, multiply_add, squared_lengths, store

SOFTENING = 0.5  # added to a squared distance, so that the push between close nodes stays gentle
STRANGERS = 8  # random nodes that push a node in one step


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
