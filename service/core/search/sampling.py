"""Stand-ins for rows that are too many to search: a pilot fit and a coreset."""

from operator import add

import numpy as np

from service.core.block_labels import Checkpoint, masses_and_costs, nearest
from service.core.kernels.drafts import Draft
from service.core.kernels.draws import sensitivities
from service.core.lloyd import Lloyd
from service.core.rows import Block, Blocks, Points, draw
from service.core.search.budgets import PILOT
from service.core.search.local import LocalSearch
from service.core.types import Floats, InitName, Ints

PILOT_ROWS = 2048  # at least
PILOT_ROWS_PER_CLUSTER = 24  # so that a cluster of a fifth the usual size is 99% sure to be seen


def pilot_fit(points: Blocks, k: int, lloyd: Lloyd, init: InitName) -> Draft:
    """A quick search of a small sample."""
    sample = points.sample(max(PILOT_ROWS, PILOT_ROWS_PER_CLUSTER * k))
    return LocalSearch(sample, k, lloyd, PILOT, init).best()


def coreset(points: Blocks, pilot: Checkpoint, size: int) -> Points:
    """A weighted sample that keeps outliers and small clusters (Bachem, Lucic and Krause 2017).

    Half is drawn by distance to the pilot's centres, and half evenly from their clusters.
    """
    masses, costs = points.reduce(add, masses_and_costs, pilot, cells=2 * len(pilot.centers))
    per_raw = size / 2 / (costs.sum() or 1)
    per_cluster = size / 2 / np.count_nonzero(masses)
    per_row = per_cluster / np.where(masses > 0, masses, 1)
    return points.gather(_by_sensitivity, pilot, per_raw, per_row, points.run.rng.random())


def _by_sensitivity(
    block: Block, checkpoint: Checkpoint, per_raw: float, per_row: Floats, seed: float
) -> tuple[Ints, Floats]:
    labels, raw = nearest(block, checkpoint)
    return draw(block, sensitivities(block.weights, labels, raw, per_raw, per_row), seed)
