"""How each feature's values are distributed, and which of them belong on a log scale."""

from typing import NamedTuple

import numpy as np

from service.core.kernels.features import count_values, majority_values, shape_sums
from service.core.observed import extremes, observe
from service.core.rows import Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask
from service.tables.allowance import Allowance

SAMPLE_CELLS = 2**18
LEAST_SAMPLE_ROWS = 2**12
SAMPLE_COPIES = 2  # as drawn, and on a log scale
MANY_VALUES = 20  # with fewer, as in ratings and small counts, each value would pass for a peak

GAUSSIAN_KURTOSIS = 3
LEAST_SKEWNESS = 1  # the textbooks' "highly skewed"
LEAST_VARIATION = 0.5  # the deviation over the mean. Below this, a log is nearly a straight line
MOST_NEGATIVE = 0.1  # of the greatest value: an amount may have a few refunds
LEAST_SKEWED_ROWS = 20  # with fewer, skewness is mostly chance
LOG_SHIFT = 0.2  # of a usual amount. It keeps zeros finite, and tiny amounts from spreading out


class Shapes(NamedTuple):
    """(d,) each, over the cells that have a value."""

    n_rows: int  # of the sample
    means: Floats
    variances: Floats
    skewness: Floats
    kurtosis: Floats
    least: Floats
    greatest: Floats
    value_counts: Ints  # up to MANY_VALUES
    usual_shares: Floats  # of the weight, at the commonest value. Exact only above a half
    usual_sizes: Floats  # the mean absolute value, leaving out zeros

    @property
    def ranges(self) -> Floats:
        return np.asarray(self.greatest - self.least)


def shape_sample(values: Floats, weights: Floats | None, allowance: Allowance) -> Points:
    """Enough rows to show the shapes. They are the same rows for every seed."""
    n, d = values.shape
    size = max(SAMPLE_CELLS // d, LEAST_SAMPLE_ROWS)
    allowance.keep(SAMPLE_COPIES * FLOAT_BYTES * min(size, n) * d)
    return Points(values, weights, run=allowance.run.aside()).sample(size)


def shapes_of(sample: Points) -> Shapes:
    values = sample.values
    weights = sample.weights
    masses, means, variances = observe(sample)
    least, greatest = extremes(sample, counts=weights > 0)
    majorities = majority_values(values, weights)
    sample.run.check()
    sums = shape_sums(values, weights, means, np.sqrt(variances), majorities)
    sample.run.check()
    cubes, fourths, ties, non_zeros, sizes = sums / np.where(masses > 0, masses, 1)
    return Shapes(
        n_rows=sample.n,
        means=means,
        variances=variances,
        skewness=cubes,
        kurtosis=fourths,
        least=np.where(masses > 0, least, 0),
        greatest=np.where(masses > 0, greatest, 0),
        value_counts=count_values(values, weights, MANY_VALUES),
        usual_shares=ties,
        usual_sizes=sizes / np.where(non_zeros > 0, non_zeros, 1),
    )


def are_skewed_amounts(shapes: Shapes) -> Mask:
    """Quantities that run from about zero into a long tail, such as money, debits and counts."""
    signs = np.sign(shapes.means)
    ends = np.sort([signs * shapes.least, signs * shapes.greatest], axis=0)
    return np.asarray(
        (shapes.n_rows >= LEAST_SKEWED_ROWS)
        & (shapes.value_counts > 2)
        & (signs * shapes.skewness > LEAST_SKEWNESS)
        & (np.sqrt(shapes.variances) > LEAST_VARIATION * np.abs(shapes.means))
        & (ends[0] >= -MOST_NEGATIVE * ends[1])
    )


def log_shifts(shapes: Shapes, is_logged: Mask) -> Floats:
    """The s of log(1 + x / s), or 0 for no log. It has the unit of x, so the log has none."""
    return np.where(is_logged, LOG_SHIFT * np.where(shapes.usual_sizes, shapes.usual_sizes, 1), 0)


def bimodalities(shapes: Shapes) -> Floats:
    """Sarle's coefficient over a Gaussian's, from 1 to 3: two sharp peaks give the most."""
    has_shape = (shapes.value_counts == MANY_VALUES) & (shapes.kurtosis > 0)
    kurtosis = np.where(has_shape, shapes.kurtosis, 1)
    ratios = GAUSSIAN_KURTOSIS * (shapes.skewness**2 + 1) / kurtosis
    return np.where(has_shape, np.maximum(ratios, 1), 1)
