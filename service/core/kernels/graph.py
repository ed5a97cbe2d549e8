"""Loops over a graph's edges: components, coarsening, and products with its Laplacian.

A graph is symmetric and in compressed rows: node i has the edges `starts[i] : starts[i + 1]` of
`targets` and `weights`. Vectors come WIDTH at a time, as the columns of a (nodes, WIDTH) array.
"""

from typing import Any

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutSingleMatrix,
    SingleMatrix,
    SingleVector,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import load_eight, load_sixteen, multiply_add, store

WIDTH = 8  # what `load_eight` reads: one cache line
FILTER_WIDTH = 16  # as many float32 vectors fill one
STRONG = 0.25  # of a node's heaviest edge, the usual threshold (Ruge and Stüben 1987)


@inner
def find_root(parents: Array, node: int) -> int:
    """In a union-find forest, halving the path on the way."""
    while parents[node] != node:
        parents[node] = parents[parents[node]]
        node = as_int(parents[node])
    return node


@inner
def unite(parents: Array, root: int, other_root: int) -> None:
    """The lower root stays, so a component's root is its first node."""
    parents[max(root, other_root)] = min(root, other_root)


@kernel
def unite_pairs(parents: OutIndices, sources: Indices, targets: Indices) -> None:
    for edge in range(len(sources)):
        source = find_root(parents, as_int(sources[edge]))
        target = find_root(parents, as_int(targets[edge]))
        unite(parents, source, target)


@kernel
def number_components(parents: Indices) -> Array:
    """Each node's component in a forest made by `unite`, numbered in order of first node."""
    components = np.empty(len(parents), np.int32)
    count = 0
    for node in range(len(parents)):
        if parents[node] == node:
            components[node] = count
            count += 1
        else:
            components[node] = components[parents[node]]
    return components


@kernel
def find_heaviest(
    first: int, stop: int, starts: Indices, targets: Indices, weights: Vector, out: OutIndices
) -> None:
    """Each node's heaviest edge to another node. Where there is none, `out` keeps its value."""
    for node in range(first, stop):
        heaviest = 0.0
        for edge in range(starts[node], starts[node + 1]):
            if weights[edge] > heaviest and targets[edge] != node:
                heaviest = weights[edge]
                out[node] = edge


@kernel
def claim_neighbors(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    heaviest: Vector,
    seeds: OutIndices,
) -> None:
    """Each free node in turn becomes the seed of the free nodes that have a strong edge to it.

    `seeds` is -1 for a free node. `heaviest` is the weight of each node's heaviest edge.
    """
    for node in range(first, stop):
        if seeds[node] >= 0:
            continue
        for edge in range(starts[node], starts[node + 1]):
            other = targets[edge]
            if other != node and seeds[other] < 0 and weights[edge] >= STRONG * heaviest[other]:
                seeds[other] = node
                seeds[node] = node


@inner
def _laplacian_row(node: int, starts: Array, targets: Array, weights: Array, x: Array) -> Any:
    """Summing differences keeps the precision of a vector that is nearly constant."""
    own = load_eight(x, node * WIDTH)
    sums = own * 0.0
    for edge in range(starts[node], starts[node + 1]):
        other = load_eight(x, as_int(targets[as_index(edge)]) * WIDTH)
        sums = multiply_add(own - other, weights[as_index(edge)], sums)
    return sums


@kernel
def laplacian_product(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    x: Matrix,
    out: OutMatrix,
) -> None:
    """out = L x, for the nodes `first` to `stop`."""
    for node in range(first, stop):
        store(out, node * WIDTH, _laplacian_row(node, starts, targets, weights, x))


@kernel
def relax(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    shifts: Vector,
    diagonal: Vector,
    b: Matrix,
    x: OutMatrix,
    backwards: bool,
) -> None:
    """A Gauss-Seidel sweep on (L + diag(shifts)) x = b. `diagonal` is that matrix's."""
    for step in range(stop - first):
        node = stop - 1 - step if backwards else first + step
        own = load_eight(x, node * WIDTH)
        product = _laplacian_row(node, starts, targets, weights, x) + own * shifts[node]
        residual = load_eight(b, node * WIDTH) - product
        store(x, node * WIDTH, own + residual * (1 / diagonal[node]))


@kernel
def restrict_residual(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    shifts: Vector,
    b: Matrix,
    x: Matrix,
    groups: Indices,
    out: OutMatrix,
) -> None:
    """Add each node's row of b - (L + diag(shifts)) x to its group's row of `out`."""
    for node in range(first, stop):
        own = load_eight(x, node * WIDTH)
        product = _laplacian_row(node, starts, targets, weights, x) + own * shifts[node]
        residual = load_eight(b, node * WIDTH) - product
        place = as_int(groups[node]) * WIDTH
        store(out, place, load_eight(out, place) + residual)


@kernel
def chebyshev_step(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: SingleVector,
    scale: float,
    offset: float,
    x: SingleMatrix,
    previous: OutSingleMatrix,
) -> None:
    """previous = (scale W + offset) x - previous, on (nodes, FILTER_WIDTH) arrays."""
    for node in range(first, stop):
        place = node * FILTER_WIDTH
        sums = load_sixteen(x, place) * (offset / scale)
        for edge in range(starts[node], starts[node + 1]):
            other = load_sixteen(x, as_int(targets[as_index(edge)]) * FILTER_WIDTH)
            sums = multiply_add(other, weights[as_index(edge)], sums)
        store(previous, place, sums * scale - load_sixteen(previous, place))


@kernel
def widen_with_images(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    x: SingleMatrix,
    column: int,
    vectors: OutMatrix,
    images: OutMatrix,
) -> None:
    """Write x to FILTER_WIDTH columns of `vectors`, from `column` on, and x - W x to `images`."""
    for node in range(first, stop):
        for half in range(0, FILTER_WIDTH, WIDTH):
            own = load_eight(x, node * FILTER_WIDTH + half)
            sums = own * 0.0
            for edge in range(starts[node], starts[node + 1]):
                other = load_eight(x, as_int(targets[as_index(edge)]) * FILTER_WIDTH + half)
                sums = multiply_add(other, weights[as_index(edge)], sums)
            place = node * vectors.shape[1] + column + half
            store(vectors, place, own)
            store(images, place, own - sums)
