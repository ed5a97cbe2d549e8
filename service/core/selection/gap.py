"""The gap statistic (Tibshirani, Walther and Hastie 2001): the rows' cost against uniform rows'."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.core.lloyd import Lloyd
from service.core.momentum import KMEANS_MOMENTUM
from service.core.rows import Points
from service.core.search.searched import searched
from service.core.seeding import kmeans_pp
from service.core.selection.types import TINY, for_width
from service.core.types import Floats

MOST_ROWS = 2_000  # in each reference. Fewer rows get more references
COUNTS = (2, 4)  # of references: the least and the most
AXES_ROWS = 500  # enough to find the principal axes
TRIALS = 4  # draws for each seed
STEPS = 8  # of Lloyd, with no search: uniform rows have no poor optima
LLOYD = Lloyd(STEPS, least_shift=0)


class Reference(NamedTuple):
    """Uniform rows, which have no clusters."""

    points: Points
    seeds: Floats  # the first k of them are a start for k

    def mean_cost(self, k: int) -> float:
        own = self.points.under(self.points.run)  # other threads label the same rows
        draft = searched(own, k, LLOYD).settle(self.seeds[:k], STEPS, KMEANS_MOMENTUM)
        return draft.cost / own.n or TINY


def gap_of(mean_cost: float, k: int, references: list[Reference]) -> tuple[float, float]:
    """How far the log cost is below the references', and the error of that. The references get less
    effort, which matters with few rows a cluster."""
    logs = np.log([each.mean_cost(k) for each in references])
    error = logs.std() * np.sqrt(1 + 1 / len(logs)) + k / references[0].points.n
    return float(logs.mean() - np.log(mean_cost)), float(error)


def uniform_references(points: Points, most_k: int) -> list[Reference]:
    """Uniform rows in the tighter of two boxes: along the features, or the principal axes."""
    rows = for_width(MOST_ROWS, points)
    mean = points.moments.means
    centered = points.thin(rows).values - mean
    axes = np.linalg.svd(centered[:: max(len(centered) // AXES_ROWS, 1)], full_matrices=False).Vh
    along_axes = centered @ axes.T
    if len(axes) == points.d and _log_volume(centered) < _log_volume(along_axes):
        axes = np.eye(points.d)
        along_axes = centered
    lowest, highest = along_axes.min(0), along_axes.max(0)

    def reference(seed: int) -> Reference:
        run = replace(points.run, seed=seed)  # its own, so that `most_k` changes no other's rows
        box = lowest + (highest - lowest) * run.rng.random(along_axes.shape)
        uniform = Points(points.metric.project(box @ axes + mean), None, points.metric, run)
        seeds = kmeans_pp(uniform, min(most_k, uniform.n), trials=TRIALS)
        return Reference(uniform, uniform.rows(seeds.rows))

    count = np.clip(rows // len(centered), *COUNTS)
    return points.fit_each(reference, points.run.rng.integers(2**63, size=count).tolist())


def _log_volume(values: Floats) -> float:
    """Of the box around the rows. A flat side counts as a very thin one."""
    sides = np.ptp(values, axis=0)
    return float(np.log(sides + sides.max() * 1e-9 + TINY).sum())
