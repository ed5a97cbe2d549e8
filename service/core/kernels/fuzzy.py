"""An iteration of fuzzy c-means in one pass over the rows."""

from typing import Any

import numpy as np

from service.core.kernels.compiler import Array, Matrix, Tiles, Vector, inner, kernel
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    load,
    minimum,
    multiply_add,
    quick_total,
    store,
)
from service.core.kernels.powers import raised
from service.core.kernels.tiles import SPARE_ROWS, SQUARED, aligned, sum_terms

TINY = 1e-300  # keeps a divisor from being 0
GROUP = 8  # tiles whose products are summed across their lanes together
MOST_FACTORS = 16  # up to which a whole power is quicker by multiplying


@inner
def _to_pulls(table: Array, weights: Any, fuzziness: float) -> None:
    """Turn (k, lanes) squared distances into pulls."""
    power = 1 / (fuzziness - 1)
    is_whole = power <= MOST_FACTORS and power == int(power)
    nearest = filled(table, np.inf)
    for place in range(0, table.size, DOUBLES):
        nearest = minimum(load(table, place), nearest)
    totals = filled(table, 0)
    for place in range(0, table.size, DOUBLES):
        ratios = (nearest + TINY) / (load(table, place) + TINY)
        shares = ratios
        if is_whole:
            for _ in range(1, int(power)):
                shares = shares * ratios
        else:
            shares = raised(ratios, power)
        totals = totals + shares
        store(table, place, shares * ratios)  # which is the share to the power of the fuzziness
    scale = raised(totals, -fuzziness) * weights
    for place in range(0, table.size, DOUBLES):
        store(table, place, load(table, place) * scale)


@kernel
def pulls(tiles: Tiles, weights: Vector, centers: Matrix, fuzziness: float) -> Array:
    """(k, d + 1): the rows' offsets from each centre, and then 1, summed by their pull on it.

    A row's *pull* is its weight x membership ^ fuzziness. `weights` are padded to the tiles.
    """
    k, d = centers.shape
    sums = np.zeros((k, d + 1))
    table = aligned(GROUP * k + SPARE_ROWS, DOUBLES, np.float64)
    for start in range(0, len(tiles), GROUP):
        group = tiles[start : start + GROUP]
        for t in range(len(group)):
            sum_terms(SQUARED, group[t], centers, 0, k, table[t * k :])
            _to_pulls(table[t * k : (t + 1) * k], load(weights, (start + t) * DOUBLES), fuzziness)
        for c in range(k):
            for j in range(d + 1):
                pulled = filled(table, 0)
                for t in range(len(group)):
                    offsets = filled(table, 1)
                    if j < d:
                        offsets = load(group, (t * d + j) * DOUBLES) - centers[c, j]
                    pulled = multiply_add(offsets, load(table, (t * k + c) * DOUBLES), pulled)
                sums[c, j] += quick_total(pulled)
    return sums
