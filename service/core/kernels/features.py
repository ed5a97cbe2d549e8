"""Passes over features that may have gaps, which are NaN."""

import math

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Indices,
    Matrix,
    OutMatrix,
    Rows,
    Vector,
    as_index,
    kernel,
)
from service.core.types import LARGEST_VALUE


@kernel
def rescale(
    X: Rows, fills: Vector, log_shifts: Vector, offsets: Vector, divisors: Vector, out: OutMatrix
) -> None:
    """Fill, take the signed log where a feature has a shift, subtract and divide."""
    for i in range(len(X)):
        for j in range(as_index(X.shape[1])):
            value = fills[j] if np.isnan(X[i, j]) else X[i, j]
            if log_shifts[j]:
                value = math.copysign(math.log(1 + abs(value) / log_shifts[j]), value)
            value = (value - offsets[j]) / divisors[j]
            out[i, j] = math.copysign(LARGEST_VALUE, value) if abs(value) > LARGEST_VALUE else value


@kernel
def observed_sums(X: Rows, weights: Vector, labels: Indices, origins: Matrix) -> Array:
    """(3, k, d): the weight of the cells with a value, and their weighted sums of x - origin and of
    its square. A label of -1 counts nowhere."""
    k, d = origins.shape
    sums = np.zeros((3, k, d))
    for i in range(len(X)):
        if labels[i] < 0:
            continue
        own = as_index(labels[i])
        weight = weights[i]
        for j in range(as_index(d)):
            difference = X[i, j] - origins[own, j]
            if not np.isnan(difference):
                sums[0, own, j] += weight
                sums[1, own, j] += weight * difference
                sums[2, own, j] += weight * difference * difference
    return sums


@kernel
def widen_extremes(X: Rows, labels: Indices, least: OutMatrix, greatest: OutMatrix) -> None:
    """Both tables have a row for each label, and a last one for -1."""
    for i in range(len(X)):
        own = as_index(labels[i] if labels[i] >= 0 else len(least) - 1)
        for j in range(as_index(X.shape[1])):
            value = X[i, j]
            if value < least[own, j]:
                least[own, j] = value
            if value > greatest[own, j]:
                greatest[own, j] = value


@kernel
def majority_values(X: Rows, weights: Vector) -> Array:
    """The value that holds over half of each feature's weight. If none does, that is any value
    (Boyer and Moore's vote)."""
    d = X.shape[1]
    leaders = np.zeros(d)
    leads = np.zeros(d)
    for i in range(len(X)):
        weight = weights[i]
        for j in range(as_index(d)):
            value = X[i, j]
            if weight == 0 or np.isnan(value):
                continue
            lead = leads[j] + (weight if value == leaders[j] else -weight)
            leaders[j] = value if lead < 0 else leaders[j]
            leads[j] = abs(lead)
    return leaders


@kernel
def shape_sums(
    X: Rows, weights: Vector, means: Vector, deviations: Vector, majorities: Vector
) -> Array:
    """(5, d) weighted sums of: z cubed, z to the fourth, being the majority value, being other
    than zero, and the absolute value."""
    d = X.shape[1]
    sums = np.zeros((5, d))
    for i in range(len(X)):
        weight = weights[i]
        for j in range(as_index(d)):
            value = X[i, j]
            if weight == 0 or np.isnan(value):
                continue
            z = (value - means[j]) / deviations[j] if deviations[j] else 0
            sums[0, j] += weight * z * z * z
            sums[1, j] += weight * z * z * z * z
            sums[2, j] += weight * (value == majorities[j])
            sums[3, j] += weight * (value != 0)
            sums[4, j] += weight * abs(value)
    return sums


@kernel
def count_values(X: Rows, weights: Vector, most: int) -> Array:
    """How many different values each feature has, up to `most`."""
    d = X.shape[1]
    seen = np.empty((d, most))
    counts = np.zeros(d, np.int64)
    for i in range(len(X)):
        for j in range(d):
            if counts[j] == most or weights[i] == 0 or np.isnan(X[i, j]):
                continue
            seen[j, counts[j]] = X[i, j]  # which ends the search
            place = 0
            while seen[j, place] != X[i, j]:
                place += 1
            counts[j] += place == counts[j]
    return counts


@kernel
def small_share(X: Rows, step: int, plausible: Matrix, small: Matrix, zeros: Vector) -> float:
    """Over every step-th row, the greatest share of a feature's non-zero values that are small, or
    1 if any value is not plausible. Both intervals are (2, d), with open ends."""
    most = 0.0
    for j in range(X.shape[1]):
        sized = smalls = 0
        for i in range(0, len(X), step):
            value = X[i, j]
            if not plausible[0, j] < value < plausible[1, j]:
                return 1.0
            if value != zeros[j]:
                sized += 1
                smalls += small[0, j] < value < small[1, j]
        most = max(most, smalls / max(sized, 1))
    return most
