"""The values that each feature had in a fit, and new rows whose values are nothing like them.

This finds a column in other units, or from another source. Two things give that away: a value far
outside the fitted range, and values that are mostly far too small, as the range often includes 0.
A refit goes further, and tells by what factor a unit has changed.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from service.core.declarations import reals
from service.core.kernels.features import small_share
from service.core.observed import outermost
from service.core.types import Dataset, Floats, Mask, Units

MARGIN = 2  # a value is far outside the range when it is this many ranges past its end
SHRINKAGE = 20  # a value is too small when the usual one is this many times its size
MANY_ROWS = 10  # fewer could all be that small by chance, so they are held to a stricter bound
LOW_SHARE = 0.01
JUST_UNDER = 0.999  # so that rounding cannot put a fitted value below itself
# If sizes thin out towards 0 as a power, then LOW_SHARE ** TAIL_POWER of them are below that bound.
TAIL_POWER = 3
SIZE_SHARES = (0.1, 0.5, 0.9)  # the quantiles that a change of unit multiplies alike
LEAST_UNIT_FACTOR = 2  # a smaller change is taken for drift
MOST_UNIT_FACTOR = 1e60  # beyond any two units, and it keeps converted centres finite
# Only so many cells are looked at, so that the cost does not grow with the rows.
LEARNT_CELLS = 2**13
CHECKED_CELLS = 2**11
LEAST_SAMPLE_ROWS = 128
UNBOUNDED = np.array([[-np.inf], [np.inf]])

Interval = Annotated[Floats, reals("2 features", -np.inf, np.inf)]


@dataclass(frozen=True)
class Ranges:
    """In the scaled space. Each interval has its lower ends, and then its upper ends."""

    fitted: Annotated[Floats, reals("2 features")]  # the least and the greatest values
    plausible: Interval
    too_small: Interval  # around 0, and any sign that no row had: where most of many should not lie
    far_too_small: Interval  # narrower: where even one row should not
    zeros: Annotated[Floats, reals("features")]  # what 0 is scaled to
    # In input units: the `SIZE_SHARES` quantiles of absolute values.
    sizes: Annotated[Floats, reals("3 features", least=0)]

    def strays(self, dataset: Dataset) -> Floats | None:
        """(features,) a value that shows each feature to be off, or NaN. None if none is off."""
        values = dataset.values
        step = _row_step(values)
        small = self.far_too_small if len(values) < MANY_ROWS else self.too_small
        harmless = 0.5 if dataset.is_linear else 0  # fills would dilute the share
        if small_share(values, step, self.plausible, small, self.zeros) <= harmless:
            return None

        sample = np.asfortranarray(values[::step])  # NumPy is slow along short rows
        is_plausible = _within(self.plausible, sample)
        is_small = _within(small, sample)
        has_size = sample != self.zeros  # 0 is the same in any unit
        if not dataset.is_linear:  # and so is a filled gap
            has_size &= ~np.isnan(_spaced_rows(dataset.in_input_units))
        is_small &= has_size
        sized = has_size.sum(axis=0)
        is_small &= (sized >= MANY_ROWS) | _within(self.far_too_small, sample)
        is_stray = ~is_plausible | (is_small & (2 * is_small.sum(axis=0) > sized))
        if not is_stray.any():
            return None
        [firsts] = np.take_along_axis(sample, is_stray.argmax(axis=0)[None], axis=0)
        return np.where(is_stray.any(axis=0), firsts, np.nan)


def _within(interval: Floats, values: Floats) -> Mask:
    return np.asarray((values > interval[0]) & (values < interval[1]))


def _row_step(values: Floats, cells: int = CHECKED_CELLS) -> int:
    n, d = values.shape
    return int(n // max(cells // d, LEAST_SAMPLE_ROWS) + 1)


def _spaced_rows(values: Floats, cells: int = CHECKED_CELLS) -> Floats:
    return values[:: _row_step(values, cells)]


def learn_ranges(dataset: Dataset, extremes: Floats, units: Units) -> Ranges:
    """`extremes` are the (2, features) of the dataset, in input units."""
    fitted = units.scaled(extremes)
    sample, is_flat = _sorted_sample(dataset)
    plausible = np.where(is_flat, UNBOUNDED, _with_margins(fitted, units))

    [zeros] = units.scaled(np.zeros_like(sample[:1]))
    sizes = _sizes(sample, is_flat, units, (LOW_SHARE, *SIZE_SHARES))
    low, _, usual, _ = sizes
    # A size that many fitted rows had is that of a segment, however small it is.
    small = np.minimum(usual / SHRINKAGE, JUST_UNDER * low)
    lacks_sign = _lacks_signs(fitted, zeros) & ~is_flat
    unlikely = usual * (low / np.where(usual, usual, 1)) ** TAIL_POWER
    unseen = np.abs(np.clip(0, *units.unscaled(fitted))) / 2  # no fitted row is this near 0
    smaller = np.min([small, unlikely, unseen], axis=0)
    return Ranges(
        fitted=fitted,
        plausible=plausible,
        too_small=np.where(lacks_sign, UNBOUNDED, units.scaled(np.array([-small, small]))),
        far_too_small=units.scaled(np.array([-smaller, smaller])),
        zeros=zeros,
        sizes=sizes[1:],
    )


def unit_factors(old_sizes: Floats, dataset: Dataset, units: Units) -> Floats:
    """(features,) what each feature's values were multiplied by since `Ranges.sizes` was learnt.

    It is 1 unless small, usual and large values all tell of about the same, considerable factor.
    """
    sizes = _sizes(*_sorted_sample(dataset), units, SIZE_SHARES)
    is_known = (sizes > 0) & (old_sizes > 0)
    growths = np.log(np.where(is_known, sizes, 1)) - np.log(np.where(is_known, old_sizes, 1))
    growth = np.median(growths, axis=0)
    is_considerable = np.abs(growth) > np.log(LEAST_UNIT_FACTOR)
    is_even = np.ptp(growths, axis=0) < np.abs(growth) / 2
    is_possible = np.abs(growth) < np.log(MOST_UNIT_FACTOR)
    return np.exp(np.where(is_considerable & is_even & is_possible, growth, 0))


def widened(ranges: Ranges, extremes: Floats, units: Units) -> Ranges:
    """So that they cover these extremes too, which are in input units."""
    fitted = outermost(np.vstack([ranges.fitted, units.scaled(extremes)]))
    plausible = outermost(np.vstack([ranges.plausible, _with_margins(fitted, units)]))
    has_new_sign = _lacks_signs(ranges.fitted, ranges.zeros) > _lacks_signs(fitted, ranges.zeros)
    too_small = np.where(has_new_sign, ranges.zeros, ranges.too_small)
    return replace(ranges, fitted=fitted, plausible=plausible, too_small=too_small)


def _lacks_signs(extremes: Floats, zeros: Floats) -> Mask:
    """(2, features): whether no value is negative, and whether none is positive."""
    return np.array([extremes[0] >= zeros, extremes[1] <= zeros])


def _with_margins(extremes: Floats, units: Units) -> Floats:
    """They are set in input units, since on a log scale they would let any value pass."""
    least, greatest = units.unscaled(extremes)
    margins = MARGIN * (greatest - least)
    return units.scaled(np.array([least - margins, greatest + margins]))


def _sorted_sample(dataset: Dataset) -> tuple[Floats, Mask]:
    """Also the features in which nearly all rows hold one value, so that the rest say little."""
    sample = np.sort(_spaced_rows(dataset.values, LEARNT_CELLS), axis=0).astype(np.float64)
    trimmed = int(LOW_SHARE * len(sample))
    return sample, sample[trimmed] == sample[-1 - trimmed]


def _sizes(sample: Floats, is_flat: Mask, units: Units, shares: tuple[float, ...]) -> Floats:
    """(shares, features) quantiles of absolute values in input units, zeros aside. 0 if flat."""
    is_zero = sample == units.scaled(np.zeros_like(sample[:1]))
    sizes = np.sort(np.abs(np.where(is_zero | is_flat, 0, units.unscaled(sample))), axis=0)
    counts = np.count_nonzero(sizes, axis=0)
    places = len(sizes) - counts + np.outer(shares, counts).astype(int)
    return np.take_along_axis(sizes, np.minimum(places, len(sizes) - 1), axis=0)
