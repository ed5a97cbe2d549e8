"""Means, variances and extremes of rows that may have gaps, over the cells that have a value."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from service.core.kernels.features import FIGURES, GREATEST, LEAST, gather_figures
from service.core.rows import Points
from service.core.rows.blocks import BLOCK_CELLS, even_spans
from service.core.rows.points import MOST_PARTS
from service.core.run import Run
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask, Moments

LINE_BYTES = 64


class Observed(NamedTuple):
    """(d,) each, or (k, d) by cluster."""

    masses: Floats
    means: Floats
    variances: Floats

    @staticmethod
    def whole(moments: Moments) -> "Observed":
        """Of rows with no gaps."""
        return Observed(np.full(len(moments.means), moments.mass), moments.means, moments.variances)

    @staticmethod
    def pooled(parts: Sequence["Observed"]) -> "Observed":
        """Of all the parts' rows together, from (d,) arrays."""
        masses, means, variances = map(np.array, zip(*parts, strict=True))
        totals = masses.sum(0)
        shares = masses / np.where(totals > 0, totals, 1)
        # About the heaviest part's mean, so that a constant stays exact.
        [origins] = np.take_along_axis(means, masses.argmax(0)[None], axis=0)
        mean = origins + (shares * (means - origins)).sum(0)
        return Observed(totals, mean, (shares * (variances + (means - mean) ** 2)).sum(0))


class Summary(NamedTuple):
    """Of each cluster's rows."""

    observed: Observed
    extremes: Floats  # (2, k + 1, d) the least and the greatest, with label -1 last. NaN for none


def summarise(points: Points, labels: Ints, near: Floats) -> Summary:
    """In one pass. `near` is (k, d): a point near each cluster, about which its sums stay precise.
    It is also the mean where a cluster has no value."""
    k, d = near.shape
    origins = np.concatenate([near, np.zeros((1, d))])

    def figures_of(rows: slice, weights: Floats) -> Floats:
        figures = _aligned_zeros((k + 1, FIGURES, padded_width(d)))
        figures[:, LEAST] = np.inf
        figures[:, GREATEST] = -np.inf
        gather_figures(points.values[rows], weights, labels[rows], origins, figures)
        return figures

    parts = points.by_parts(k, figures_of, cells=FIGURES * k * padded_width(d))
    figures = functools.reduce(_merged, parts)[:, :, :d].swapaxes(0, 1)
    masses, firsts, seconds = figures[:LEAST, :k]
    divisors = np.where(masses > 0, masses, 1)
    shifts = firsts / divisors
    variances = np.maximum(seconds / divisors - shifts * shifts, 0)
    ends = np.ascontiguousarray(figures[LEAST:])
    ends[np.isinf(ends)] = np.nan
    return Summary(Observed(masses.copy(), near + shifts, variances), ends)


def padded_width(d: int) -> int:
    """Of a summary's tables while they are gathered."""
    return d + -d % 8


def _aligned_zeros(shape: tuple[int, ...]) -> Floats:
    """From the start of a cache line. Vectors that straddle two take a third more time."""
    room = np.zeros(math.prod(shape) + LINE_BYTES // FLOAT_BYTES)
    return np.ndarray(shape, buffer=room, offset=-room.ctypes.data % LINE_BYTES)


def _merged(figures: Floats, more: Floats) -> Floats:
    figures[:, :LEAST] += more[:, :LEAST]
    np.minimum(figures[:, LEAST], more[:, LEAST], out=figures[:, LEAST])
    np.maximum(figures[:, GREATEST], more[:, GREATEST], out=figures[:, GREATEST])
    return figures


def observe_clusters(points: Points, labels: Ints, near: Floats) -> Observed:
    return summarise(points, labels, near).observed


def observe(points: Points) -> Observed:
    """In two passes, the second about the means of the first."""
    as_one = np.zeros(points.n, np.int32)
    rough = observe_clusters(points, as_one, np.zeros((1, points.d)))
    masses, means, variances = observe_clusters(points, as_one, rough.means)
    return Observed(masses[0], means[0], variances[0])


def extremes(points: Points, counts: Mask | bool = True) -> Floats:
    """(2, d) of the rows that count."""
    labels = np.zeros(points.n, np.int32) - np.logical_not(counts)
    return summarise(points, labels, np.zeros((1, points.d))).extremes[:, 0]


def sum_of_squares(values: Floats, run: Run) -> float:
    """Of all cells. A gap makes it NaN."""
    if values.size <= BLOCK_CELLS:
        return float(np.vdot(values, values))
    parts = even_spans(len(values), MOST_PARTS)
    return sum(run.map(lambda rows: float(np.vdot(values[rows], values[rows])), parts))


def outermost(values: Floats) -> Floats:
    """(2, ...) the least and the greatest along the first axis, NaN aside."""
    return np.array([np.fmin.reduce(values), np.fmax.reduce(values)])


def present_counts(columns: Floats) -> Ints:
    """(features, 1) how many cells of each column have a value."""
    return np.asarray(columns.shape[1] - np.isnan(columns).sum(axis=1, keepdims=True))
