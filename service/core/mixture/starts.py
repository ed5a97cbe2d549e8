"""Where EM starts: mixtures that label rows as some k-means solution does."""

import numpy as np

from service.core.lloyd import Lloyd
from service.core.mixture.covariances import ROUNDING, TIED, diagonals, estimate
from service.core.mixture.em import TiledRows
from service.core.mixture.gaussians import Gaussians
from service.core.partition import Partition
from service.core.rows import Points
from service.core.seeding import SEEDINGS
from service.core.types import InitName

BRIEF_LLOYD = Lloyd(max_iter=5, least_shift=0)


def round_start(partition: Partition, rows: TiledRows) -> Gaussians:
    """Equal round clusters at the partition's centres."""
    k = len(partition.centers)
    variance = (partition.cost / partition.masses.sum() + rows.blur.sum()) / max(rows.d, 1)
    variances = np.tile(np.where(rows.blur > 0, variance, 1), (k, 1, 1))
    return rows.even_mixture(partition.centers, variances)


def brief_partition(sample: Points, k: int, init: InitName) -> Partition:
    return BRIEF_LLOYD(sample, SEEDINGS[init](sample, k))


def sphered_starts(
    sample: Points, k: int, init: InitName, count: int, rows: TiledRows
) -> list[Gaussians]:
    """From k-means on rows that vary equally in every direction.

    Plain k-means cuts across the longest direction, such as overall size. Groups that lie side by
    side along it are found only from here. One more start cuts across the flattest direction.
    """
    mean = sample.moments.means
    offsets = sample.values - mean
    scatter = (offsets.T * (sample.weights / sample.moments.mass * sample.n) @ offsets)[None]
    diagonals(scatter)[:] *= 1 + ROUNDING
    covariance = estimate(TIED, scatter, np.array([sample.n]), rows.blur)
    whitener = rows.whiteners(covariance)[0]
    sphered = Points(offsets @ whitener.T, sample.given_weights, run=sample.run)

    starts = []
    for space in [sphered] * count + [_along_flattest(sphered)]:
        partition = brief_partition(space, k, init)
        if partition.masses.all():
            share_left = max(partition.cost / sample.moments.mass / min(space.d, rows.d), 1 / k**2)
            centers = sample.cluster_means(partition.labels)
            starts.append(rows.even_mixture(centers, covariance * share_left))
    return starts


def _along_flattest(sphered: Points) -> Points:
    """The rows' places in the direction of least kurtosis, in which a row of groups lies (Peña,
    Prieto and Viladomat 2010). In a Gaussian or a constant direction, the excess is 0."""
    values = sphered.values
    shares = sphered.weights / sphered.weights.sum()
    squares = np.square(values).sum(axis=1)
    excess = (values.T * (shares * (squares - shares @ squares - 2))) @ values
    flattest = np.linalg.eigh(excess).eigenvectors[:, :1]
    return sphered.like(values @ flattest, sphered.given_weights)
