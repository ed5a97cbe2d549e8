"""A row goes where its squared distance plus the cluster's *price* is least.

The *gap* from cluster a to b is the least that a row of a adds to its squared distance by going
to b.
"""

import numpy as np

from service.core.kernels.compiler import (
    Matrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    as_index,
    as_int,
    kernel,
)
from service.core.kernels.lanes import (
    DOUBLES,
    filled,
    if_less,
    load,
    load_down,
    load_some,
    maximum,
    minimum,
    store,
    store_some,
)
from service.core.kernels.tiles import SQUARED, aligned, sum_terms


@kernel
def cheapest(
    X: Matrix,
    centers: Matrix,
    prices: Vector,
    keep_labels: bool,
    labels: OutIndices,
    margins: OutVector,
    gaps: OutMatrix,
) -> None:
    """Fill in each row's cheapest cluster, unless `keep_labels`, and how much dearer its second is.
    Lower the square `gaps` to those of these rows, unless that table is empty."""
    k, d = centers.shape
    tile = aligned(d, DOUBLES, np.float64)
    raw = aligned(k + 7, DOUBLES, np.float64)  # read in eights
    report = aligned(2, DOUBLES, np.float64)
    for start in range(0, len(X), DOUBLES):
        for lane in range(DOUBLES):
            row = as_index(min(start + lane, len(X) - 1))
            for j in range(d):
                tile[j, lane] = X[row, j]
        sum_terms(SQUARED, tile, centers, 0, k, raw)
        label = filled(tile, 0)
        best = second = filled(tile, np.inf)
        for c in range(k):
            cost = load(raw, c * DOUBLES) + prices[c]
            label = if_less(cost, best, c, label)
            second = minimum(maximum(cost, best), second)
            best = minimum(cost, best)
        store(report, 0, label)
        store(report, DOUBLES, second - best)
        for lane in range(min(DOUBLES, len(X) - start)):
            row = as_index(start + lane)
            if not keep_labels:
                labels[row] = as_int(report[0, lane])
            margins[row] = report[1, lane]

        # Eight centres at a time, so that their distances stay in the nearest cache.
        for first in range(0, k if len(gaps) else 0, 8):
            for lane in range(min(DOUBLES, len(X) - start)):
                own = as_int(labels[as_index(start + lane)])
                own_gaps = load_down(raw, first * DOUBLES + lane) - raw[as_index(own), lane]
                place = own * len(gaps) + first
                least = minimum(own_gaps, load_some(gaps, place, k - first))
                store_some(gaps, place, k - first, least)
