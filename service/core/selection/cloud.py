"""The evidence for one cluster: k-means does on the rows just what it does on noise.

As in SigClust (Liu, Hayes, Nobel and Marron 2008), the noise has the rows' own covariance. Here it
may also be uniform, and a difference in either direction, at any of several k, counts against it.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.params import LloydParams
from service.core.rows import Points
from service.core.selection.types import SEED, TINY
from service.core.types import Floats

KS = (2, 3, 5, 8, 16, 32)  # the small see groups, and the large see thin shapes
ROWS_A_CLUSTER = 10  # for a k to be compared: with fewer, a fit follows the luck of the sample
ECONOMY = 64
LEAST_ROWS = 30  # with fewer, anything looks like noise
FEW_ROWS = 400  # with fewer, groups along a line look like one long cloud
MOST_ROWS = 2_000
MOST_FEATURES = 64
TWINS = 3  # samples of each kind of noise
ERRORS = 3.3  # the standard errors by which noise may differ from its twins
SKEW_ERRORS = 4.5  # more, since every feature has its chance
SHAPE_MARGIN = 0.02  # of the fall in cost: a ball differs about so much from a box
EDGE_MARGIN = 1.12  # by which a small sample of a box may reach further than its twins
CORRELATION_MARGIN = 1.05  # over the edge of chance, which is only a limit for many features


class Fall(NamedTuple):
    """How far the log cost falls from one cluster to k."""

    size: float
    error: float


def is_one_cloud(distinct: Points) -> bool:
    """Whether these distinct rows are shown to be one Gaussian or uniform cloud."""
    points = _sample(distinct)
    if points.n < LEAST_ROWS or _is_skewed(points):
        return False
    if points.n < FEW_ROWS and _is_correlated(points):
        return False
    ks = [k for k in KS if k * ROWS_A_CLUSTER <= points.n]
    own_fall = cache(lambda k: _fall(points, k))

    def is_alike(twins: list[Points]) -> bool:
        return all(_agree(own_fall(k), [_fall(twin, k) for twin in twins]) for k in ks)

    def twins_of(draw: Callable[[tuple[int, ...]], Floats], is_turned: bool) -> list[Points]:
        return [_twin(points, draw(points.values.shape), is_turned) for _ in range(TWINS)]

    if is_alike(twins_of(points.run.rng.standard_normal, is_turned=False)):
        return True
    for is_turned in (False, True):
        twins = twins_of(points.run.rng.random, is_turned)
        # Overlapping groups can fill a box as evenly, but their tails reach past its edge.
        has_edge = _reach(points) <= EDGE_MARGIN * max(map(_reach, twins))
        if has_edge and is_alike(twins):
            return True
    return False


def _agree(own: Fall, of_twins: list[Fall]) -> bool:
    size, error = np.mean(of_twins, axis=0)
    return bool(abs(own.size - size) <= ERRORS * error + SHAPE_MARGIN * size)


def _reach(points: Points) -> float:
    """The distance from the mean to the farthest row."""
    return float(np.linalg.norm(points.values - points.moments.means, axis=1).max())


def _sample(distinct: Points) -> Points:
    """Some rows, and evenly spaced features: any part of noise is noise."""
    some = distinct.under(distinct.run.aside(SEED)).thin(MOST_ROWS)
    values = np.ascontiguousarray(some.values[:, :: math.ceil(some.d / MOST_FEATURES)], np.float64)
    return Points(some.metric.project(values), some.given_weights, some.metric, some.run)


def _standardised(points: Points) -> Floats:
    """(n, features that vary)."""
    _, means, variances = points.moments
    varying = variances > 0
    return np.asarray((points.values - means)[:, varying] / np.sqrt(variances[varying]))


def _is_skewed(points: Points) -> bool:
    """Whether some feature is more lopsided than a Gaussian one is by chance."""
    skews = np.average(_standardised(points) ** 3, axis=0, weights=points.weights)
    return bool(np.abs(skews).max(initial=0) > SKEW_ERRORS * np.sqrt(6 / points.n))


def _is_correlated(points: Points) -> bool:
    """Whether the features vary together by more than chance (Marchenko and Pastur 1967)."""
    standard = _standardised(points) * _root_shares(points)
    by_chance = (1 + np.sqrt(standard.shape[1] / points.n)) ** 2
    return bool(np.linalg.norm(standard, 2) ** 2 > CORRELATION_MARGIN * by_chance)


def _root_shares(points: Points) -> Floats:
    """(n, 1). Deviations times these give the covariance as a plain product."""
    return np.asarray(np.sqrt(points.weights / points.moments.mass)[:, None])


def _twin(points: Points, noise: Floats, is_turned: bool) -> Points:
    """The (n, d) noise, given exactly the rows' means and covariance.

    Its features lie along the rows' principal axes if it `is_turned`, or else along their own.
    """
    deviations = (points.values - points.moments.means) * _root_shares(points)
    _, spreads, axes = np.linalg.svd(deviations, full_matrices=False)
    along_axes = noise[:, : len(axes)] if is_turned else noise @ axes.T
    left, _, right = np.linalg.svd(along_axes - along_axes.mean(0), full_matrices=False)
    values = np.sqrt(points.n) * (left @ right * spreads) @ axes + points.moments.means
    return Points(points.metric.project(values), None, points.metric, points.run)


def _fall(points: Points, k: int) -> Fall:
    one, one_shares = _cost(points, 1)
    many, shares = _cost(points, k)
    return Fall(float(np.log(one / many)), float(np.std(shares - one_shares) / np.sqrt(points.n)))


def _cost(points: Points, k: int) -> tuple[float, Floats]:
    """The mean raw distance to k centres, and each row's over that mean."""
    raw = kmeans.solve(points, LloydParams().for_trial(k, ECONOMY)).partition.rows.raw
    mean = float(np.average(raw, weights=points.weights)) or TINY
    return mean, raw / mean
