"""Draws algorithms.png: every algorithm, with default options, on the same shapes."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn import datasets

from service.core import auto
from service.core.algorithms import ALGORITHMS
from service.core.auto.plan import AutoParams
from service.report.colors import NO_CLUSTER, PALETTE
from tests.core.fits import fit, rows_of

rng = np.random.default_rng(0)
blobs = datasets.make_blobs(600, centers=[(0, 0), (7, 1), (3, 7)], random_state=0)[0]
unequal = datasets.make_blobs(
    [450, 75, 75],
    centers=[(0, 0), (4.5, 0), (-4.5, 0)],
    cluster_std=[1.8, 0.4, 0.4],
    random_state=0,
)[0]
SHAPES = {
    "blobs": (blobs, 3),
    "outliers": (np.vstack([blobs, rng.normal((42, 30), 3, (6, 2))]), 3),
    "unequal": (unequal, 3),
    "stretched": (blobs @ [[1.6, 1.3], [0.1, 0.45]], 3),
    "moons": (datasets.make_moons(600, noise=0.06, random_state=0)[0], 2),
    "rings": (datasets.make_circles(600, noise=0.05, factor=0.5, random_state=0)[0], 2),
}
AUTO_ALONE = "auto, with no k"
ROWS = [AUTO_ALONE, "auto", *ALGORITHMS]


def cluster(X, name, k):
    """The labels, and the algorithm that `auto` chose, if it was asked to."""
    if name in ALGORITHMS:
        return fit(X, name, k=k).labels, ""
    params = AutoParams() if name == AUTO_ALONE else AutoParams(k=k)
    plan = auto.choose(rows_of(X), params, None, None)
    chosen = plan.algorithm.name
    return fit(X, chosen, **plan.params.as_options()).labels, chosen


def left_to_right(X, labels):
    """Renumbered by each cluster's leftmost row, so that like answers get like colours."""
    lefts = [X[labels == label, 0].min() for label in range(labels.max() + 1)]
    return np.append(np.argsort(np.argsort(lefts)), -1)[labels]


figure, grid = plt.subplots(len(ROWS), len(SHAPES), figsize=(11, 14), layout="constrained")
for row, name in zip(grid, ROWS, strict=True):
    row[0].set_ylabel(name, rotation=0, ha="right", va="center", size=13)
    for axes, (X, k) in zip(row, SHAPES.values(), strict=True):
        labels, chosen = cluster(X, name, k)
        places = left_to_right(X, labels)
        colors = np.where(places < 0, NO_CLUSTER, np.take(PALETTE, places, mode="wrap"))
        axes.scatter(*X.T, s=6, c=colors, linewidths=0)
        axes.set(xticks=[], yticks=[], xlabel=chosen)
for axes, shape in zip(grid[0], SHAPES, strict=True):
    axes.set_title(shape, size=13)
figure.savefig(Path(__file__).with_name("algorithms.png"), dpi=80)
