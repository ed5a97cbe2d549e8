"""Outliers so far out that they would take a cluster of their own."""

import numpy as np

from service.core.algorithms import kmeans
from service.core.distinct import count_distinct
from service.core.metrics import EUCLIDEAN
from service.core.points import Points
from service.core.types import Mask, Plan

PROBE_K = 16
FAR = 5  # times the radius of the nearest real cluster


def find_strays(points: Points) -> Mask:
    """Rows in clusters of a row or two (or a thousandth of the weight), far from all the rest."""
    k = count_distinct(points, max(min(PROBE_K, points.n // 5), 1))
    plain = Points(points.values, points.given_weights, EUCLIDEAN, points.run)
    partition = kmeans.fit(plain, k, Plan(thrift=16)).partition
    assert partition
    masses, centers = partition.masses, partition.centers
    tiny = masses <= masses.sum() * max(2 / points.n, 1e-3) * (1 + 1e-9)
    if tiny.all() or not tiny.any() or masses[tiny].sum() > 0.05 * masses.sum():
        return np.zeros(points.n, bool)
    nearest, squared = Points(centers, None, run=points.run).nearest(centers[~tiny])
    radii = (partition.costs / np.where(tiny, 1, masses))[~tiny]
    far = squared > FAR**2 * np.maximum(radii[nearest], np.median(radii))
    return np.asarray((tiny & far)[partition.labels])
