"""(k, d, bins) histograms by cluster and column, which tell about where the medians lie.

An offset x from a cluster's origin is binned evenly by x / (|x| + scale). So bins are narrowest at
the origin, and no value is out of range.
"""

import numpy as np

from service.core.kernels.compiler import (
    Indices,
    Matrix,
    OutIndices,
    OutMatrix,
    OutTables,
    Rows,
    Tables,
    Vector,
    as_index,
    kernel,
)
from service.core.kernels.lanes import absolute, load_some, store
from service.core.kernels.sums import UNCOUNTED

BINS = 64
REACH = (BINS - 1) / 2  # bins on each side of the origin
MOST_SHARE = 0.2  # of a cluster's weight. A bin with more is too coarse, or holds equal values


@kernel
def follow(
    X: Rows,
    weights: Vector,
    labels: Indices,
    origins: Matrix,
    scales: Vector,
    counted: OutIndices,
    histograms: OutTables,
) -> None:
    """Move each row from the cluster in which it was `counted`, if any, to that of its label."""
    d = X.shape[1]
    places = np.empty(d + 8)
    for i in range(len(X)):
        if labels[i] == counted[i]:
            continue
        for cluster, weight in ((labels[i], weights[i]), (counted[i], -weights[i])):
            if cluster == UNCOUNTED:
                continue
            for j in range(0, d, 8):
                values = load_some(X, i * d + j, d - j)
                offsets = values - load_some(origins, cluster * d + j, d - j)
                squashed = offsets / (absolute(offsets) + load_some(scales, j, d - j))
                store(places, j, squashed * REACH + BINS / 2)
            for j in range(d):
                histograms[as_index(cluster), j, as_index(np.int64(places[j]))] += weight
        counted[i] = labels[i]


@kernel
def median_offsets(histograms: Tables, masses: Vector, scales: Vector, offsets: OutMatrix) -> None:
    """Fill in each median's offset from its origin, as if a bin's weight were evenly spread.

    It is NaN where the median lies in an outermost bin, or in one that is too full.
    """
    for cluster in range(len(offsets)):
        for j in range(len(scales)):
            offsets[cluster, j] = np.nan
            wanted = masses[cluster] / 2
            for place in range(BINS - 1):
                weight = histograms[cluster, j, place]
                if wanted <= weight:
                    if place > 0 and 0 < weight < MOST_SHARE * masses[cluster]:
                        squashed = (place + wanted / weight - BINS / 2) / REACH
                        offsets[cluster, j] = scales[j] * squashed / (1 - abs(squashed))
                    break
                wanted -= weight
