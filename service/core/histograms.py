"""Medians that are nearly right, at the cost of the rows that moved rather than of them all."""

from functools import reduce
from operator import add
from typing import cast

import numpy as np

from service.core.kernels.histograms import BINS, follow, median_offsets
from service.core.kernels.sums import UNCOUNTED
from service.core.partition import Partition
from service.core.rows import Points
from service.core.rows.blocks import even_spans
from service.core.types import FLOAT_BYTES, Floats

LEAST_CLUSTER_ROWS = 4 * BINS  # on average. Fewer are as quickly measured
CELLS_A_PART = 2**20
SCALE_ROWS = 64  # whose median offset is a column's scale
TINY = 1e-300  # keeps a divisor from being 0


class Histograms:
    """Of each cluster's values in each column. A step adds and removes only the rows that moved."""

    def __init__(self, partition: Partition) -> None:
        self.points = points = cast(Points, partition.points)
        self.origins = partition.middles.copy()
        some = slice(None, None, points.n // SCALE_ROWS)
        offsets = np.abs(points.values[some] - self.origins[partition.labels[some]])
        self.scales = np.sort(offsets, axis=0)[len(offsets) // 2] + TINY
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


def _parts(points: Points, k: int) -> list[slice]:
    """Rows that have histograms of their own, so that threads can share the work."""
    count = min(points.n // (LEAST_CLUSTER_ROWS * k), points.values.size // CELLS_A_PART)
    return even_spans(points.n, max(count + count % 2, 1))


def histograms_memory(points: Points, k: int, searched: int) -> int:
    """The bytes of all the rows' histograms, and of those of so many partitions of a sample."""
    if points.n < LEAST_CLUSTER_ROWS * k:
        return 0
    return (len(_parts(points, k)) + searched) * k * points.d * BINS * FLOAT_BYTES
