"""What the rows' nearest neighbours show: their density, and groups of any shape."""

import math

import numpy as np
from scipy.special import digamma

from service.core.algorithms import hdbscan
from service.core.auto.lazy import Lazy
from service.core.density.hierarchy import Hierarchy
from service.core.explain.scores import agreement
from service.core.neighbors import Tree
from service.core.rows import Points
from service.core.selection.stability import best_jaccards
from service.core.types import Ints

HALVINGS = 5  # each gives two halves
DENSITY_NEIGHBORS = 5
BACKGROUND_SPACING = 3.0  # times the clusters'. Noise that is denser is only their fringe
COMMON_SHARE = 0.05  # of the rows, that hold one value: as with 20 equally common values


def is_continuous(points: Points) -> bool:
    """Whether no feature is a flag, a category or a count, whose gaps would pass for shapes.

    In those, most rows hold one of a few common values.
    """
    for column in np.flatnonzero(points.moments.variances):
        points.run.check()
        counts = np.unique(points.values[:, column], return_counts=True)[1]
        if counts[counts > COMMON_SHARE * points.n].sum() > points.n / 2:
            return False
    return True


class Shapes:
    """HDBSCAN's hierarchy of some distinct rows, and the evidence for each way to cut it."""

    def __init__(self, points: Points) -> None:
        self.points = points
        self.hierarchy = _hierarchy_of(points)
        self._cuts: dict[int, Ints] = {}
        self._repeatabilities: dict[int, float] = {}

    def cut(self, k: int) -> Ints:
        if k not in self._cuts:
            self._cuts[k] = _cut(self.hierarchy, k)
        return self._cuts[k]

    @Lazy
    def own_min_size(self) -> float:
        """The `min_cluster_size` that HDBSCAN picks."""
        return hdbscan.min_size_of(self.hierarchy, hdbscan.HierarchyParams())

    @Lazy
    def own_nodes(self) -> Ints:
        """The clusters that HDBSCAN finds with no options. Noise has none."""
        return self.hierarchy.stable_nodes(self.own_min_size)

    @property
    def own_k(self) -> int:
        return len(self.own_nodes)

    @property
    def own_clarity(self) -> float:
        """Of the least clear of those. Above 1, it is beyond chance."""
        return float(self.hierarchy.clarity(self.own_nodes).min()) if self.own_k else 0

    @property
    def has_background(self) -> bool:
        """Whether the rows outside those clusters are far sparser than the rows inside."""
        is_noise = self.hierarchy.labels(self.own_nodes) < 0
        if is_noise.all() or not is_noise.any():
            return False
        spacings = self.points.metric.from_raw(self.hierarchy.tree.cores)
        inside = np.median(spacings[~is_noise])
        return bool(np.median(spacings[is_noise]) > BACKGROUND_SPACING * inside)

    @Lazy
    def _halves(self) -> list[tuple[Ints, Hierarchy]]:
        run = self.points.run
        orders = [run.rng.permutation(self.points.n) for _ in range(HALVINGS)]
        halves = [order[start::2] for order in orders for start in (0, 1)]
        return run.map(lambda rows: (rows, _hierarchy_of(self.points.take(rows))), halves)

    def repeatability(self, k: int) -> float:
        """How well the least stable of k clusters is found in half of the rows, from 0 to 1.

        A real gap lies at the same place in every half, and a chance one does not.
        """
        if k not in self._repeatabilities:
            labels = self.cut(k)
            matches = self.points.run.map(
                lambda half: best_jaccards(labels[half[0]], _cut(half[1], k), k), self._halves
            )
            self._repeatabilities[k] = float(np.mean(matches, axis=0).min())
        return self._repeatabilities[k]

    def roundness(self, k: int) -> float:
        """How well the nearest centre tells the k clusters apart: 1 for blobs, 0 for rings."""
        labels = self.cut(k)
        nearest = self.points.nearest(self.points.cluster_means(labels)).labels
        return agreement(labels, nearest).adjusted_rand_index

    @Lazy
    def entropy(self) -> float:
        """The least mean of -log density that any model could reach, from the distances to
        Euclidean neighbours (Kozachenko and Leonenko 1987)."""
        points = self.points
        d = np.count_nonzero(points.moments.variances)
        tree = Tree(points)
        rows, raw = tree.nearest(tree, DENSITY_NEIGHBORS + 1, points.run)
        unit_ball = math.pi ** (d / 2) / math.gamma(d / 2 + 1)
        log_volumes = math.log(unit_ball) + d / 2 * np.log(np.maximum(raw[:, -1], 1e-300))
        row_shares = points.weights[rows[:, 1:]].mean(axis=1) / points.moments.mass
        log_densities = digamma(DENSITY_NEIGHBORS) + np.log(row_shares) - log_volumes
        return -float(np.average(log_densities, weights=points.weights))


def _hierarchy_of(points: Points) -> Hierarchy:
    return hdbscan.hierarchy_of(points, hdbscan.HierarchyParams())


def _cut(hierarchy: Hierarchy, k: int) -> Ints:
    return hierarchy.cut_into(k, hierarchy.splits(0))
