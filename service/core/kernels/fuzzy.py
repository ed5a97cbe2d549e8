"""An iteration of fuzzy c-means in one pass, and the powers that it needs."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from service.core.kernels.compiler import Array, Matrix, Tiles, Vector, inner, kernel
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    intrinsic,
    load,
    maximum,
    minimum,
    multiply_add,
    quick_total,
    rounded,
    store,
)
from service.core.kernels.tiles import SPARE_ROWS, SQUARED, aligned, sum_terms

TINY = 1e-300  # keeps a divisor from being 0
GROUP = 8  # tiles whose products are summed across their lanes together
MOST_FACTORS = 16  # up to which a whole power is quicker by multiplying
FRACTION_BITS = 52  # of a float64
BIAS = 1023  # of its exponent
# Series, highest power first, with the terms that reach float64: of log2((1 + s) / (1 - s)) / s in
# s^2 for |s| <= 0.18, and of 2^x for |x| <= 1/2.
_LOGARITHM = tuple(2 / math.log(2) / (2 * i + 1) for i in reversed(range(10)))
_EXPONENTIAL = tuple(math.log(2) ** i / math.factorial(i) for i in reversed(range(13)))
_WORDS = ir.VectorType(ir.IntType(64), DOUBLES)


@intrinsic
def _exponent(_: Any, lanes: Any) -> Any:
    """log2 of positive numbers, rounded down."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        biased = builder.lshr(builder.bitcast(values[0], _WORDS), _WORDS(FRACTION_BITS))
        return builder.sitofp(builder.sub(biased, _WORDS(BIAS)), values[0].type)

    return lanes(lanes), generate


@intrinsic
def _two_to(_: Any, lanes: Any) -> Any:
    """For whole numbers from -BIAS, which gives 0, to BIAS."""

    def generate(_: Any, builder: Any, __: Any, values: Any) -> Any:
        biased = builder.add(builder.fptosi(values[0], _WORDS), _WORDS(BIAS))
        return builder.bitcast(builder.shl(biased, _WORDS(FRACTION_BITS)), values[0].type)

    return lanes(lanes), generate


@inner
def _power(x: Any, power: float) -> Any:
    """For x >= 0 and a result of at most 1. Any x under 1e-308 counts as about that."""
    whole = _exponent(x * math.sqrt(2))
    rest = x * _two_to(0.0 - whole)
    s = (rest - 1.0) / (rest + 1.0)
    series = s * 0.0
    for coefficient in _LOGARITHM:
        series = multiply_add(series, s * s, coefficient)
    exponent = maximum(multiply_add(series, s, whole) * power, -BIAS)
    whole = rounded(exponent)
    series = s * 0.0
    for coefficient in _EXPONENTIAL:
        series = multiply_add(series, exponent - whole, coefficient)
    return series * _two_to(whole)


@inner
def _to_pulls(table: Array, weights: Any, fuzziness: float) -> None:
    """Turn (k, lanes) squared distances into weights x memberships ^ fuzziness."""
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
            shares = _power(ratios, power)
        totals = totals + shares
        store(table, place, shares * ratios)  # which is the share to the power of the fuzziness
    scale = _power(totals, -fuzziness) * weights
    for place in range(0, table.size, DOUBLES):
        store(table, place, load(table, place) * scale)


@kernel
def pulls(tiles: Tiles, weights: Vector, centers: Matrix, fuzziness: float) -> Array:
    """(k, d + 1): the rows' offsets from each centre, and then 1, summed by their pull on it.

    `weights` are padded to the tiles.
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
