"""Each kind of scaling, as an offset and a divisor for every feature."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from service.core.types import Floats, Ints, Mask, Moments
from service.schemas.options import ScaleName

FLOAT64_NOISE = 1e-14  # a deviation of this share of the mean is float64's rounding
FLOAT32_NOISE = 2**-23
LEAST_DATA_DEVIATION = 0.25  # whole numbers that differ are data, however large they are
NO_QUARTILE_RANGE = 1e-6  # as a share of the deviation: most rows hold one value
FULL_SHARE = 0.8  # when fewer rows than this have a value, their column counts for less
RARE_SHARE = 0.2  # when fewer rows than this differ from the rest, their column counts for less


class Scaling(NamedTuple):
    offsets: Floats
    divisors: Floats


class Traits(NamedTuple):
    """What `mixed` alone reads. Most of it takes the shapes of a sample."""

    filled_shares: Floats  # (d,) of the weight, in cells that have a value
    groups: Ints  # (d,) features with one number here share a unit, or are one category's levels
    unusual_shares: Floats  # (d,) of the weight that is not at the commonest value
    bimodalities: Floats  # (d,) from 1 to 3


class Spread(NamedTuple):
    """What is known of the rows that count, after any logs. A scale asks only for what it needs."""

    moments: Moments  # with gaps filled
    is_one_hot: Mask  # (d,)
    extremes: Callable[[], Floats]  # (2, d) each feature's least and greatest value
    # Each feature's values and their weights, in all rows or a sample.
    columns: Callable[[], Iterable[tuple[Floats, Floats | None]]]
    traits: Traits | None = None


def deviations_of(moments: Moments) -> Floats:
    """Zero for a column that differs only by float64's rounding."""
    deviations = np.sqrt(moments.variances)
    return np.where(deviations > FLOAT64_NOISE * np.abs(moments.means), deviations, 0)


def are_rounding_noise(moments: Moments) -> Mask:
    """Constants of which some copies have been through float32."""
    deviations = deviations_of(moments)
    most = np.minimum(FLOAT32_NOISE * np.abs(moments.means), LEAST_DATA_DEVIATION)
    return np.asarray((deviations > 0) & (deviations < most))


def _each_alone(spread: Spread, offsets: Floats, divisors: Floats) -> Scaling:
    """One-hot features stay as they are, since a rare level would outweigh everything else."""
    is_divided = ~spread.is_one_hot & (deviations_of(spread.moments) > 0) & (divisors > 0)
    return Scaling(np.where(spread.is_one_hot, 0, offsets), np.where(is_divided, divisors, 1))


def _none(spread: Spread) -> Scaling:
    width = len(spread.is_one_hot)
    return Scaling(np.zeros(width), np.ones(width))


def _standard(spread: Spread) -> Scaling:
    return _each_alone(spread, spread.moments.means, deviations_of(spread.moments))


def _minmax(spread: Spread) -> Scaling:
    least, greatest = spread.extremes()
    return _each_alone(spread, least, greatest - least)


def _robust(spread: Spread) -> Scaling:
    lower, medians, upper = np.array([_quartiles(*column) for column in spread.columns()]).T
    deviations = deviations_of(spread.moments)
    has_range = upper - lower > NO_QUARTILE_RANGE * deviations
    return _each_alone(spread, medians, np.where(has_range, upper - lower, deviations))


def _quartiles(values: Floats, weights: Floats | None) -> Floats:
    """As NumPy gives them with each row repeated by its weight. The lightest is at least a row."""
    shares = np.array([0.25, 0.5, 0.75])
    if weights is None:
        return np.asarray(np.quantile(values, shares))
    order = values.argsort()
    ends = (weights[order] / min(weights.min(), 1)).cumsum()
    places = shares * (ends[-1] - 1)
    around = ends.searchsorted([np.floor(places), np.ceil(places)], side="right")
    below, above = values[order.take(around, mode="clip")]
    return np.asarray(below + places % 1 * (above - below))


def _mixed(spread: Spread) -> Scaling:
    """Every column gets its target variance: a category over all its levels, and features that
    share a unit on average."""
    traits = spread.traits
    assert traits
    groups = traits.groups
    moments = spread.moments
    sizes = np.bincount(groups)[groups]
    # The few cells of a sparse column would be blown up if they carried all of its variance.
    variances = deviations_of(moments) ** 2 / np.minimum(traits.filled_shares / FULL_SHARE, 1)
    totals = np.bincount(groups, variances)[groups]
    variances = np.where(spread.is_one_hot, totals, totals / sizes)

    is_alone = sizes == 1
    targets = _target_variances(traits, spread.is_one_hot, is_alone)
    divisors = np.where(variances > 0, np.sqrt(variances / targets), 1)
    is_noise = are_rounding_noise(moments) & is_alone
    divisors[is_noise] = np.abs(moments.means[is_noise])
    return Scaling(np.where(spread.is_one_hot, 0, moments.means), divisors)


def _target_variances(traits: Traits, is_one_hot: Mask, is_alone: Mask) -> Floats:
    """1, but less where nearly all rows hold one value, as the rest would be blown up, and more
    where the values have several peaks, as groups give them."""
    # A category's commonest level tells how rare the rest are. A shared unit has no one rarity.
    unusual = np.ones(len(traits.groups))
    np.minimum.at(unusual, traits.groups, traits.unusual_shares)
    rare = np.where(is_one_hot | is_alone, unusual[traits.groups], 1).clip(max=RARE_SHARE)
    targets = rare * (1 - rare) / (RARE_SHARE * (1 - RARE_SHARE))
    return np.asarray(targets * np.where(is_alone, traits.bimodalities, 1))


SCALES: dict[ScaleName, Callable[[Spread], Scaling]] = {
    "none": _none,
    "standard": _standard,
    "minmax": _minmax,
    "robust": _robust,
    "mixed": _mixed,
}
