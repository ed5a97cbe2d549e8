"""Loops over a graph's edges: components, coarsening, and products with its Laplacian.

A graph is symmetric and in compressed rows: node i has the edges `starts[i] : starts[i + 1]` of
`targets` and `weights`. Vectors come WIDTH at a time, as the columns of a (nodes, WIDTH) array.
"""

from typing import Any

import numpy as np

from service.core.kernels.atomics import replace
from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutSingleMatrix,
    OutVector,
    SingleMatrix,
    SingleVector,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import eight_of, load_eight, load_sixteen, multiply_add, store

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
def unite(parents: Array, node: int, other: int) -> None:
    """In a forest that threads may share (Anderson and Woll 1991).

    The lower root stays, so a component's root is its first node.
    """
    while node != other:
        node = find_root(parents, node)
        other = find_root(parents, other)
        higher = max(node, other)
        if node != other and replace(parents, higher, higher, min(node, other)):
            return


@kernel
def unite_pairs(parents: OutIndices, sources: Indices, targets: Indices) -> None:
    for edge in range(len(sources)):
        unite(parents, as_int(sources[edge]), as_int(targets[edge]))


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
def survey_nodes(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    degrees: OutVector,
    outward_degrees: OutVector,
    heaviest: OutVector,
    closest: OutIndices,
) -> None:
    """Fill in each node's degree, which is the sum of its edges' weights.

    The other three leave out its edge to itself: the degree, the greatest weight, and where that
    edge leads. A node with no other edge is its own closest.
    """
    for node in range(first, stop):
        degree = outward_degree = greatest = 0.0
        greatest_target = node
        for edge in range(starts[node], starts[node + 1]):
            weight = weights[as_index(edge)]
            target = as_int(targets[as_index(edge)])
            outward = weight if target != node else 0.0
            degree += weight
            outward_degree += outward
            greatest_target = target if outward > greatest else greatest_target
            greatest = max(greatest, outward)
        degrees[node] = degree
        outward_degrees[node] = outward_degree
        heaviest[node] = greatest
        closest[node] = greatest_target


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
    x: Matrix,
    out: OutMatrix,
    backwards: bool,
) -> None:
    """A Gauss-Seidel sweep on (L + diag(shifts)) x = b, into `out`. `diagonal` is that matrix's.

    It takes other spans' nodes as they were in x, so that spans can be swept side by side.
    """
    for step in range(stop - first):
        node = stop - 1 - step if backwards else first + step
        first_swept = node + 1 if backwards else first
        own = load_eight(x, node * WIDTH)
        residual = load_eight(b, node * WIDTH) - own * shifts[node]
        for edge in range(starts[node], starts[node + 1]):
            target = as_int(targets[as_index(edge)])
            is_swept = as_index(target - first_swept) < as_index(step)
            other = load_eight(out if is_swept else x, target * WIDTH)
            residual = multiply_add(other - own, weights[as_index(edge)], residual)
        store(out, node * WIDTH, own + residual * (1 / diagonal[node]))


@kernel
def find_residuals(
    first: int,
    stop: int,
    starts: Indices,
    targets: Indices,
    weights: Vector,
    shifts: Vector,
    b: Matrix,
    x: Matrix,
    out: OutMatrix,
) -> None:
    """out = b - (L + diag(shifts)) x."""
    for node in range(first, stop):
        own = load_eight(x, node * WIDTH)
        product = _laplacian_row(node, starts, targets, weights, x) + own * shifts[node]
        store(out, node * WIDTH, load_eight(b, node * WIDTH) - product)


@kernel
def sum_groups(
    first: int, stop: int, members: Indices, starts: Indices, x: Matrix, out: OutMatrix
) -> None:
    """Group i gets the sum of the rows `members[starts[i] : starts[i + 1]]`."""
    for group in range(first, stop):
        sums = eight_of(0)
        for place in range(starts[group], starts[group + 1]):
            sums = sums + load_eight(x, as_int(members[as_index(place)]) * WIDTH)
        store(out, group * WIDTH, sums)


@kernel
def add_from_groups(
    first: int, stop: int, groups: Indices, by_group: Matrix, factor: float, x: OutMatrix
) -> None:
    for node in range(first, stop):
        added = load_eight(by_group, as_int(groups[node]) * WIDTH)
        store(x, node * WIDTH, multiply_add(added, factor, load_eight(x, node * WIDTH)))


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
