"""A start for so many centres that seeding them all together would take longer than the fit.

A pilot fit divides the rows into groups. Each group is seeded on its own, with more seeds than its
share, and the k that gained most are kept. Those settle within their groups, and then
by mini-batches among their neighbours.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from service.core.kernels.draws import draw_rows
from service.core.kernels.sums import totals
from service.core.lloyd import Lloyd
from service.core.partition import Partition
from service.core.rows import Nearest, Points, group
from service.core.run import Run
from service.core.search.local import LEAST_SEEDING_ROWS
from service.core.search.nearby import mini_batches, neighborhoods
from service.core.search.sampling import pilot_fit
from service.core.seeding import SEEDINGS, kmeans_pp
from service.core.types import Floats, InitName, Ints

GROUP_CENTERS = 40  # on average. Smaller groups are quicker, but cut more clusters in two
SPARE_SEEDS = 1.5  # a group first offers this many times its share of the k
MOST_KEPT = 0.9  # of its offer. Past this it may have better seeds, and offers twice as many
TRIALS = 4  # draws for each seed. More gain nothing, since seeds compete again among the groups
SEEDING_AXES = 96  # squared distances are then off by a seventh. With 64, seeds miss more groups
SETTLING_ROWS = 48  # for each centre
SETTLING_STEPS = 3
LEAST_CORESET_ROWS = 64  # so that none comes out empty
LEAST_CORESET_CELLS = 2**12  # narrow rows are cheap, and a few would misjudge piles of copies


class Offer(NamedTuple):
    seeds: Floats  # (m, d)
    gains: Floats  # (m,) what each took off its group's cost


@dataclass(frozen=True)
class Group:
    points: Points  # all the rows
    rows: Ints  # (m,) the numbers of this group's
    chances: Floats  # (m,) of each being in a coreset of one row
    share: float  # of the weight and the cost, on average
    run: Run  # its own, since groups draw random numbers on several threads

    def coreset(self, size: int) -> Points:
        least = max(LEAST_CORESET_ROWS, LEAST_CORESET_CELLS // self.points.d)
        chances = self.chances * max(size, least)
        counter = int(self.run.rng.integers(2**62))
        taken, weights = draw_rows(chances, self.points.weights[self.rows], counter)
        values = self.points.values.take(self.rows[taken], axis=0)
        return Points(values, weights, self.points.metric, self.run)

    def offer(self, count: int, axes: Floats | None) -> Offer:
        """Chosen by the rows' shadows on the `axes`, if there are any."""
        coreset = shadows = self.coreset(LEAST_SEEDING_ROWS * count)
        if axes is not None:
            shadows = Points(coreset.values @ axes, coreset.weights, run=self.run)
        rows, gains = kmeans_pp(shadows, min(count, coreset.n), trials=TRIALS)
        return Offer(coreset.rows(rows), gains)

    def settled(self, seeds: Floats, lloyd: Lloyd) -> Floats:
        briefly = replace(lloyd, max_iter=SETTLING_STEPS - 1, momentum=0, may_leave_empty=True)
        return lloyd.recenter(briefly(self.coreset(SETTLING_ROWS * len(seeds)), seeds))


def two_level_start(
    points: Points, k: int, lloyd: Lloyd, group_centers: int = GROUP_CENTERS
) -> Floats:
    pilot = pilot_fit(points, math.ceil(k / group_centers), lloyd, "kmeans_pp").centers
    return _seeded_by_groups(points, points.nearest(pilot), k, lloyd)


def rough_partition(points: Points, k: int, lloyd: Lloyd, init: InitName) -> Partition:
    """A start and its mini-batches. It takes one of Lloyd's steps to make the labels exact."""
    pilot = pilot_fit(points, math.ceil(k / GROUP_CENTERS), lloyd, init).centers
    rows = points.nearest(pilot)
    is_greedy = init == "kmeans_pp"
    centers = _seeded_by_groups(points, rows, k, lloyd) if is_greedy else SEEDINGS[init](points, k)
    nearby = neighborhoods(points, rows.labels, pilot, centers)
    return nearby.partition(mini_batches(nearby, centers, lloyd))


def _seeded_by_groups(points: Points, nearest: Nearest, k: int, lloyd: Lloyd) -> Floats:
    """(k, d). If there were too few seeds, some come twice, and Lloyd separates them."""
    groups = _groups(points, nearest)
    seeds = _best_seeds(points, groups, k)
    centers = points.run.map(lambda g: groups[g].settled(seeds[g], lloyd), range(len(groups)))
    return np.resize(np.concatenate(centers), (k, points.d))


def _best_seeds(points: Points, groups: list[Group], k: int) -> list[Floats]:
    """By group, the k seeds that gained most. Each group's first is among them."""
    counts = np.array([math.ceil(SPARE_SEEDS * each.share * k) + 1 for each in groups])
    axes = _random_axes(points)
    offers: dict[int, Offer] = {}
    asked = list(range(len(groups)))
    while asked:
        answers = points.run.map(lambda g: groups[g].offer(counts[g], axes), asked)
        offers.update(zip(asked, answers, strict=True))
        gains = [offer.gains for offer in offers.values()]
        ranks = np.argsort(-np.concatenate(gains), kind="stable").argsort()
        are_kept = np.split(ranks < k, np.cumsum([len(each) for each in gains])[:-1])
        asked = [g for g, kept in enumerate(are_kept) if kept.sum() > MOST_KEPT * counts[g]]
        counts[asked] *= 2
    return [offers[g].seeds[kept] for g, kept in enumerate(are_kept)]


def _random_axes(points: Points) -> Floats | None:
    """(d, fewer), on which distances keep their ratios (Johnson and Lindenstrauss 1984)."""
    if points.d < 2 * SEEDING_AXES or points.metric.manhattan:
        return None
    axes = points.run.rng.standard_normal((points.d, SEEDING_AXES)) / points.d  # no overflow
    return axes.astype(points.values.dtype)


def _groups(points: Points, nearest: Nearest) -> list[Group]:
    """The rows of each label, largest share first, so that the threads end together."""
    labels, raw = nearest
    count = int(labels.max()) + 1
    order, starts = group(labels, count)
    masses = np.bincount(labels, points.given_weights, count)
    costs = totals(labels, raw, points.weights, count)
    shares = (masses / masses.sum() + costs / (costs.sum() or 1)) / 2
    groups = []
    for c in np.argsort(-shares, kind="stable"):
        rows = order[starts[c] : starts[c + 1]]
        if not len(rows):
            continue
        # Half by weight, and half by distance, which keeps outliers (Bachem and others 2018).
        per_weight = 1 / masses[c] + raw[rows] / (costs[c] or 1)
        run = replace(points.run, seed=int(points.run.rng.integers(2**63)))
        groups.append(Group(points, rows, points.weights[rows] * per_weight / 2, shares[c], run))
    return groups
