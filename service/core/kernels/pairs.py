"""Sums over all pairs of rows, with no distance matrix: silhouettes and medoid swaps.

Both take the other rows sorted by cluster: cluster c is `others[starts[c] : starts[c + 1]]`.
"""

import numpy as np

from service.core.kernels.compiler import Array, Indices, Matrix, Tiles, Vector, kernel
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    if_less,
    load,
    maximum,
    minimum,
    multiply_add,
    store,
)
from service.core.kernels.tiles import CHUNK, aligned, measure


@kernel
def cluster_distances(
    form: int, tiles: Tiles, labels: Vector, others: Matrix, weights: Vector, starts: Indices
) -> Array:
    """(2, rows): the weighted mean distance to a row's own cluster, and to the nearest other."""
    result, out = np.empty((2, len(labels))), aligned(CHUNK + 3, DOUBLES, np.float64)
    for t in range(len(tiles)):
        own, closest = filled(out, 0), filled(out, np.inf)
        for c in range(len(starts) - 1):
            sums, mass = filled(out, 0), 0.0
            for start in range(starts[c], starts[c + 1], CHUNK):
                stop = min(start + CHUNK, starts[c + 1])
                measure(form, tiles[t], others, start, stop, out)
                for i in range(start, stop):
                    sums = multiply_add(load(out, (i - start) * DOUBLES), weights[i], sums)
                    mass += weights[i]
            if mass > 0:
                mean, apart = sums * (1 / mass), load(labels, t * DOUBLES) - c
                own = if_less(apart * apart, 0.5, mean, own)
                closest = if_less(apart * apart, 0.5, closest, minimum(mean, closest))
        store(result, t * DOUBLES, own)
        store(result, len(labels) + t * DOUBLES, closest)
    return result


@kernel
def swap_costs(
    form: int,
    tiles: Tiles,
    others: Matrix,
    weights: Vector,
    starts: Indices,
    first: Vector,
    second: Vector,
) -> Array:
    """(2, rows): the objective's change if a tile's row replaced its best medoid, and that medoid.

    `first` and `second` are the others' distances to their two nearest medoids. A row nearer to the
    candidate gains whichever medoid leaves; any other loses only if its own does.
    """
    rows = len(tiles) * DOUBLES
    result, out = np.empty((2, rows)), aligned(CHUNK + 3, DOUBLES, np.float64)
    for t in range(len(tiles)):
        gain, least, medoid = filled(out, 0), filled(out, np.inf), filled(out, 0)
        for c in range(len(starts) - 1):
            loss = filled(out, 0)
            for start in range(starts[c], starts[c + 1], CHUNK):
                stop = min(start + CHUNK, starts[c + 1])
                measure(form, tiles[t], others, start, stop, out)
                for i in range(start, stop):
                    change = minimum(load(out, (i - start) * DOUBLES), second[i]) - first[i]
                    gain = multiply_add(minimum(change, 0), weights[i], gain)
                    loss = multiply_add(maximum(change, 0), weights[i], loss)
            medoid, least = if_less(loss, least, c, medoid), minimum(loss, least)
        store(result, t * DOUBLES, gain + least)
        store(result, rows + t * DOUBLES, medoid)
    return result
