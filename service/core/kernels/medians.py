"""Weighted medians by selection, in time linear in rows."""

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    OutVector,
    Rows,
    Vector,
    as_index,
    as_int,
    inner,
    kernel,
)
from service.core.kernels.lanes import DOUBLES, filled, if_less, load, total

STRIPE = 8  # columns gathered together, so that a row's cache line is fetched once
PROBES = 15


@inner
def _pivot(values: Array, n: int, share: float, probes: Array) -> float:
    """The value at this share of a few evenly spaced ones."""
    count = PROBES if n > 256 else 1
    for probe in range(count):
        place, value = probe, values[(2 * probe + 1) * n // (2 * count)]
        while place and probes[place - 1] > value:
            probes[place], place = probes[place - 1], place - 1
        probes[place] = value
    return float(probes[min(int(share * count), count - 1)])


@inner
def _median(values: Array, weights: Array, n: int, mass: float, probes: Array) -> float:
    """Midway between the lower and upper medians, as `np.median` is. Overwrites both arrays."""
    wanted, next_up = mass / 2, np.inf
    while True:
        pivot = _pivot(values, n, wanted / mass, probes)
        for i in range(n, n + DOUBLES):
            weights[i] = 0
        lower = higher = filled(values, 0)
        for i in range(0, n, DOUBLES):
            lower = lower + if_less(load(values, i), pivot, load(weights, i), 0)
            higher = higher + if_less(pivot, load(values, i), load(weights, i), 0)
        below, above = total(lower), total(higher)
        if below > 0 and below >= wanted:
            sign, mass, next_up = -1.0, below, pivot
        elif above > 0 and mass - above < wanted:
            sign, mass, wanted = 1.0, above, wanted - (mass - above)
        elif mass - above != wanted:
            return pivot
        else:
            for i in range(n):
                next_up = values[i] if pivot < values[i] < next_up else next_up
            return (pivot + next_up) / 2 if next_up < np.inf else pivot
        count = as_index(0)
        for i in range(n):
            value = values[i]
            values[count], weights[count] = value, weights[i]
            count += as_index((value - pivot) * sign > 0)
        n = as_int(count)


@kernel
def median_of_rows(X: Rows, weights: Vector, rows: Indices, center: OutVector) -> None:
    n, d, mass = len(rows), X.shape[1], 0.0
    columns, probes = np.empty((min(STRIPE, d), n + DOUBLES)), np.empty(PROBES)
    given, scratch = np.empty(n), np.empty(n + DOUBLES)
    for i in range(n):
        given[i] = weights[rows[i]]
        mass += given[i]
    for first in range(0, d, STRIPE):
        width = min(STRIPE, d - first)
        for i in range(n):
            for j in range(width):
                columns[j, i] = X[as_index(rows[i]), as_index(first + j)]
        for j in range(width):
            for i in range(n):
                scratch[i] = given[i]
            center[first + j] = _median(columns[j], scratch, n, mass, probes)
