"""A start for so many centres that seeding them all together would take longer than the fit.

A pilot fit divides the rows into groups. Each group is seeded on its own, with more seeds than its
share, and the k that gained most are kept. Those then settle within their groups.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from service.core.kernels.draws import draw_rows
from service.core.lloyd import Lloyd
from service.core.partition import Partition
from service.core.rows import Points, group
from service.core.run import Run
from service.core.search.local import LEAST_SEEDING_ROWS
from service.core.search.sampling import pilot_fit
from service.core.seeding import kmeans_pp
from service.core.types import Floats, Ints

GROUP_CENTERS = 40  # on average. Smaller groups are quicker, but cut more clusters in two
SPARE_SEEDS = 1.5  # times a group's share: with 1, many clusters of well separated rows get no seed
SETTLING_ROWS = 48  # for each centre
SETTLING_STEPS = 3
LEAST_CORESET_ROWS = 64  # so that none comes out empty


@dataclass(frozen=True)
class Group:
    points: Points  # all the rows
    rows: Ints  # (m,) the numbers of this group's
    chances: Floats  # (m,) of each being in a coreset of one row
    share: float  # of the weight or of the cost, whichever is more
    run: Run  # its own, since groups draw random numbers on several threads

    def coreset(self, size: int) -> Points:
        chances = self.chances * max(size, LEAST_CORESET_ROWS)
        counter = int(self.run.rng.integers(2**62))
        taken, weights = draw_rows(chances, self.points.weights[self.rows], counter)
        values = self.points.values.take(self.rows[taken], axis=0)
        return Points(values, weights, self.points.metric, self.run)

    def seeds(self, k: int) -> tuple[Floats, Floats]:
        """Its candidates for the k centres, and what each gained."""
        count = math.ceil(SPARE_SEEDS * self.share * k) + 1
        coreset = self.coreset(LEAST_SEEDING_ROWS * count)
        rows, gains = kmeans_pp(coreset, min(count, coreset.n))
        return coreset.rows(rows), gains

    def settled(self, seeds: Floats, lloyd: Lloyd) -> Floats:
        briefly = replace(lloyd, max_iter=SETTLING_STEPS - 1, momentum=0, may_leave_empty=True)
        return lloyd.recenter(briefly(self.coreset(SETTLING_ROWS * len(seeds)), seeds))


def two_level_start(points: Points, k: int, lloyd: Lloyd) -> Floats:
    """(k, d). If there were too few seeds, some come twice, and Lloyd separates them."""
    pilot = pilot_fit(points, math.ceil(k / GROUP_CENTERS), lloyd, "kmeans_pp")
    groups = _groups(points, pilot)
    seeds, gains = zip(*points.run.map(lambda each: each.seeds(k), groups), strict=True)
    ranks = np.argsort(-np.concatenate(gains), kind="stable").argsort()
    are_kept = np.split(ranks < k, np.cumsum([len(each) for each in gains]))

    def settle(g: int) -> Floats:
        return groups[g].settled(seeds[g][are_kept[g]], lloyd)

    centers = np.concatenate(points.run.map(settle, range(len(groups))))
    return np.resize(centers, (k, points.d))


def _groups(points: Points, pilot: Partition) -> list[Group]:
    """The pilot's clusters, largest first, so that the threads finish together."""
    labels, raw = pilot.rows
    order, starts = group(labels, len(pilot.centers))
    shares = np.maximum(pilot.masses / pilot.masses.sum(), pilot.costs / (pilot.cost or 1))
    groups = []
    for c in np.argsort(-shares, kind="stable"):
        rows = order[starts[c] : starts[c + 1]]
        if not len(rows):
            continue
        # Half by weight, and half by distance, which keeps outliers (Bachem and others 2018).
        per_weight = 1 / pilot.masses[c] + raw[rows] / (pilot.costs[c] or 1)
        run = replace(points.run, seed=int(points.run.rng.integers(2**63)))
        groups.append(Group(points, rows, points.weights[rows] * per_weight / 2, shares[c], run))
    return groups
