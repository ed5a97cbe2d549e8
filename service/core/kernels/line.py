"""Cutting rising values into runs, at the least sum of squares plus a penalty for each run.

`totals[end]` is that least sum for the first `end` values, and `starts[end]` is where their last
run starts. A later end never has an earlier start, so most pairs need no look.

A run's sum of squares is put together from its two sides of one place, by Ward's formula. Every
term is positive, so nothing cancels, as it would between prefix sums.
"""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)

# The rows of `sides`, which describe the values between each place and the anchor.
LIGHTNESS = 0  # 1 / their weight
OFFSET = 1  # from their mean to the value at the anchor
SQUARES = 2  # about their mean


@inner
def _measure_side(values: Array, weights: Array, anchor: int, last: int, sides: Array) -> None:
    """Fill `sides` from the anchor to the place `last`, on either side of it (West 1979)."""
    step = 1 if last > anchor else -1
    row = anchor if last > anchor else anchor - 1
    previous = values[as_index(max(row, 0))]
    offset = values[as_index(min(anchor, len(values) - 1))] - previous
    mass = squares = lag = 0.0
    for place in range(anchor + step, last + step, step):
        value = values[as_index(row)]
        weight = weights[as_index(row)]
        lightness = 1 / (mass + weight)
        lag += abs(value - previous)  # now from the mean so far to this value
        offset += lag * (weight * lightness)
        shorter = lag * (mass * lightness)
        squares += weight * lag * shorter
        sides[LIGHTNESS, as_index(place)] = lightness
        sides[OFFSET, as_index(place)] = offset
        sides[SQUARES, as_index(place)] = squares
        lag = shorter
        mass += weight
        previous = value
        row += step


@inner
def _best_start(totals: Array, sides: Array, low: int, high: int, end: int) -> tuple[int, float]:
    """The start from `low` to `high` of the cheapest run across the anchor, and the sum with it."""
    lightness = sides[LIGHTNESS, as_index(end)]
    offset = sides[OFFSET, as_index(end)]
    best = as_index(low)
    least = np.inf
    for start in range(as_index(low), as_index(high + 1)):
        apart = sides[OFFSET, start] + offset
        merging = apart * apart / (sides[LIGHTNESS, start] + lightness)
        total = totals[start] + sides[SQUARES, start] + merging
        if total < least:
            best = start
            least = total
    return as_int(best), least + sides[SQUARES, as_index(end)]


@kernel
def extend_runs(
    values: Vector,
    weights: Vector,
    penalty: float,
    done: int,
    goal: int,
    totals: OutVector,
    starts: OutIndices,
    sides: OutMatrix,
) -> int:
    """Settle the ends after `done` as far as `goal` or further, and return the last of them.

    As in Wilber (1988), a stretch of ends is solved as if no run started within it, and then that
    is checked. If it holds for the last end, it holds for all.
    """
    while done < goal:
        first = as_int(starts[done])
        reach = min(done + 1 + (done - first) // 2, len(values))
        _measure_side(values, weights, done, first, sides)
        _measure_side(values, weights, done, reach, sides)
        _clear(sides, done)

        # Divide and conquer: each end is searched between the starts of two that are solved.
        stride = 1
        while 2 * stride <= reach - done:
            stride *= 2
        while stride:
            for end in range(done + stride, reach + 1, 2 * stride):
                low = as_int(starts[as_index(end - stride)])
                high = as_int(starts[as_index(end + stride)]) if end + stride <= reach else done
                start, total = _best_start(totals, sides, low, high, end)
                starts[as_index(end)] = start
                totals[as_index(end)] = total + penalty
            stride //= 2

        while reach > done + 1:
            _measure_side(values, weights, reach, done + 1, sides)
            _clear(sides, reach)
            start, total = _best_start(totals, sides, done + 1, reach - 1, reach)
            if total + penalty >= totals[reach]:
                break
            reach = min(start, (done + 1 + reach) // 2)
        done = reach
    return done


@inner
def _clear(sides: Array, anchor: int) -> None:
    """No values lie between the anchor and itself."""
    sides[LIGHTNESS, anchor] = np.inf
    sides[OFFSET, anchor] = 0.0
    sides[SQUARES, anchor] = 0.0
