"""Prices that label rows one at a time as a flow has labelled them together."""

import numpy as np

from service.core.bounded.transport import measure
from service.core.rows import Points
from service.core.types import Floats, Ints


def interior_prices(
    points: Points, centers: Floats, prices: Floats, labels: Ints, reach: float
) -> Floats:
    """Prices within `reach` of these, at which no row is on a boundary unless it must be.

    A flow's own prices leave rows exactly on boundaries. All that give these labels form a
    polytope, with a corner for each cluster: the shortest paths from it. Their mean lies inside.
    """
    k = len(centers)
    _, gaps = measure(points, centers, prices, labels, keep_labels=True)
    paths = np.clip(gaps[:k, :k] + prices - prices[:, None], 0, reach)
    np.fill_diagonal(paths, 0)
    for via in range(k):  # Floyd and Warshall
        points.run.check()
        np.minimum(paths, paths[:, via, None] + paths[via], out=paths)
    inside = prices + (paths.mean(axis=1) - paths.mean(axis=0)) / 2
    return np.asarray(inside - np.median(inside))
