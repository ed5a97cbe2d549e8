"""Medians that are nearly right, at the cost of the rows that moved rather than of them all."""

from functools import reduce
from operator import add
from typing import cast

import numpy as np

from service.core.kernels.histograms import BINS, follow, median_offsets
from service.core.kernels.sums import UNCOUNTED
from service.core.partition import Partition
from service.core.rows import Points
from service.core.rows.blocks import even_spans, one_or_even
from service.core.types import FLOAT_BYTES, Floats

LEAST_CLUSTER_ROWS = 4 * BINS  # on average. Fewer are as quickly measured
CELLS_A_PART = 2**20
SCALE_ROWS = 64  # whose median offset is a column's scale
MOST_TIED = 0.08  # the share of those that may equal their cluster's median, in any column


class Histograms:
    """Of each cluster's values in each column. A step adds and removes only the rows that moved."""

    def __init__(self, points: Points, origins: Floats, scales: Floats) -> None:
        self.points = points
        self.origins = origins
        self.scales = scales
        self.counted = np.full(points.n, UNCOUNTED, np.int32)
        self.parts = _parts(points, len(self.origins))
        self.tables = np.zeros((len(self.parts), *self.origins.shape, BINS))

    def medians(self, partition: Partition) -> Floats:
        """(k, d), with NaN where the histogram cannot tell."""
        points = self.points
        labels = partition.labels

        def follow_part(part: int) -> None:
            rows = self.parts[part]
            given = points.values[rows], points.weights[rows], labels[rows]
            follow(*given, self.origins, self.scales, self.counted[rows], self.tables[part])

        points.run.map(follow_part, range(len(self.parts)))
        offsets = np.empty(self.origins.shape)
        median_offsets(reduce(add, self.tables), partition.masses.copy(), self.scales, offsets)
        return self.origins + offsets


def histograms_of(partition: Partition) -> Histograms | None:
    """Histograms whose origins are the partition's `middles`.

    None if clusters are small, or if many values equal their median. Exact steps soon settle on
    such ties, whereas estimates would keep moving the tied rows.
    """
    points = cast(Points, partition.points)
    origins = partition.middles.copy()
    if points.n < LEAST_CLUSTER_ROWS * len(origins):
        return None
    some = slice(None, None, points.n // SCALE_ROWS)
    offsets = np.sort(np.abs(points.values[some] - origins[partition.labels[some]]), axis=0)
    if not offsets[int(MOST_TIED * len(offsets))].all():
        return None
    return Histograms(points, origins, scales=offsets[len(offsets) // 2])


def _parts(points: Points, k: int) -> list[slice]:
    """Rows that have histograms of their own, so that threads can share the work."""
    count = min(points.n // (LEAST_CLUSTER_ROWS * k), points.values.size // CELLS_A_PART)
    return even_spans(points.n, one_or_even(count + 1))


def histograms_memory(points: Points, k: int, searched: int) -> int:
    """The bytes of all the rows' histograms, and of those of so many partitions of a sample."""
    if points.n < LEAST_CLUSTER_ROWS * k:
        return 0
    return (len(_parts(points, k)) + searched) * k * points.d * BINS * FLOAT_BYTES
