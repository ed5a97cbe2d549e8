"""From a flow of the distinct rows to a label for every row.

Counted rows never split, so they only need handing out. Weighted ones do, at most k - 1 at a time.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from service.core.bounded.bounds import Bounds, Load
from service.core.bounded.repair import Repair
from service.core.bounded.transport import Flow, transport
from service.core.rows import Points, count_distinct, group, merge_equal
from service.core.types import Floats, Ints

PROBED_ROWS = 2**15  # among which copies are looked for
HEAVY = 3  # times the mean weight. Many rows would have to move to make up for such a one
MOST_PINNINGS = 16
REPAIRED_ROWS = 512  # for each cluster: those nearest to a boundary
NEAR_ENOUGH = 0.01  # of the mean load. Nearer than this, `balance=0` moves no row at random
LEAST_STEPS = 64  # of a repair's descent, and more as the rows allow
STEPS_A_CLUSTER = 16
DESCENT_CELLS = 2**16  # the steps, times the rows that each looks through


class Whole(NamedTuple):
    """Every row in one cluster."""

    centers: Floats
    labels: Ints
    raw: Floats
    loads: Floats
    cost: float
    flow: Flow  # that was rounded


class Rounding:
    def __init__(self, rows: Points, load: Load, required: Bounds, wanted: Bounds) -> None:
        self.rows = rows
        self.load = load
        self.required = required
        self.wanted = wanted
        # A row that outweighs the bound fills a cluster. Only `balance=0` allows one.
        self.weights = rows.weights
        if load.heaviest > wanted.high:
            self.weights = np.minimum(rows.weights, (wanted.low + wanted.high) / 2)
        distinct = rows.like(rows.values, self.weights)
        self.places = np.arange(rows.n)
        probe = rows.thin(PROBED_ROWS)
        if count_distinct(probe, probe.n) < probe.n:  # merged, a pile of copies moves at once
            distinct, self.places, _ = merge_equal(distinct)
        self.distinct = rows.like(distinct.rows(slice(None)), distinct.weights)

    def whole(self, centers: Floats, flow: Flow) -> Whole:
        labels = self._handed_out(flow, self.weights)
        if not self.wanted.hold(self._loads(labels, centers)):
            flow, labels = self._with_heavy_rows_pinned(centers, flow, labels)
        if not self.wanted.hold(self._loads(labels, centers)):
            self._repair(centers, flow, labels)
        raw = self.rows.raw_to_own(labels, centers)
        loads = np.bincount(labels, self.rows.weights, len(centers))
        return Whole(centers, labels, raw, loads, float(raw @ self.rows.weights), flow)

    def rank(self, whole: Whole) -> tuple[float, float, float]:
        """Lower is better: first by the bounds, and then by the cost."""
        loads = self._loads(whole.labels, whole.centers)
        missed = self.required.violations(whole.loads).max()
        return missed, self.wanted.violations(loads).max(), whole.cost

    def _loads(self, labels: Ints, centers: Floats) -> Floats:
        return np.bincount(labels, self.weights, len(centers))

    def _handed_out(self, flow: Flow, weights: Floats) -> Ints:
        """A split row's copies stand in line, and each goes to the share that holds its middle."""
        labels = flow.labels()[self.places]
        split = flow.split_rows()
        if not len(split):
            return labels
        copies = np.flatnonzero(np.isin(self.places, split))
        shares = np.flatnonzero(np.isin(flow.rows, split))
        copies_of = _by_row(copies, self.places, split)
        for own, held in zip(copies_of, _by_row(shares, flow.rows, split), strict=True):
            held = held[np.argsort(-flow.weights[held], kind="stable")]
            middles = weights[own].cumsum() - weights[own] / 2
            ends = flow.weights[held].cumsum()[:-1]
            labels[own] = flow.clusters[held[ends.searchsorted(middles)]]
        return labels

    def _with_heavy_rows_pinned(
        self, centers: Floats, flow: Flow, labels: Ints
    ) -> tuple[Flow, Ints]:
        """Put each heavy row that is split into one cluster, and let the others flow around it."""
        free = self.weights.copy()
        pinned = np.zeros(len(centers))
        for _ in range(MOST_PINNINGS):
            is_heavy = free > HEAVY * self.weights.mean()
            heavy = np.flatnonzero(is_heavy & np.isin(self.places, flow.split_rows()))
            if not len(heavy) or self.wanted.hold(self._loads(labels, centers)):
                break
            for row in heavy[np.argsort(-free[heavy], kind="stable")]:
                overloads = np.maximum(pinned + free[row] - self.wanted.high, 0)
                if overloads[labels[row]]:
                    costs = np.square(self.rows.values[row] - centers).sum(axis=1) + flow.prices
                    labels[row] = np.lexsort([costs, overloads])[0]
                pinned[labels[row]] += free[row]
                free[row] = 0
            rest = self.rows.like(self.distinct.values, np.bincount(self.places, free))
            lows, highs = (np.maximum(bound - pinned, 0) for bound in self.wanted)
            flow = transport(rest, centers, flow.prices, lows, highs)
            labels = np.where(free > 0, self._handed_out(flow, free), labels)
        return flow, labels

    def _repair(self, centers: Floats, flow: Flow, labels: Ints) -> None:
        k = len(centers)
        near = _lowest_margins(labels, flow.margins[self.places], k, REPAIRED_ROWS)
        points = self.rows.like(self.rows.rows(near), self.weights[near])
        repair = Repair(points, labels[near], self._loads(labels, centers), centers, flow.prices)
        repair.pass_inwards(self.wanted)
        steps = max(LEAST_STEPS + STEPS_A_CLUSTER * k, DESCENT_CELLS // max(len(near), 64))
        leeway = NEAR_ENOUGH * self.wanted.high
        roughly = Bounds(
            max(self.wanted.low - leeway, self.required.low),
            min(self.wanted.high + leeway, self.required.high),
        )
        repair.descend(roughly, steps)
        labels[near] = repair.labels


def _lowest_margins(labels: Ints, margins: Floats, k: int, most: int) -> Ints:
    """The rows of each cluster that are nearest to a boundary, up to `most` of them."""
    order, starts = group(labels, k)
    lowest = [
        rows[margins[rows].argpartition(most)[:most]] if len(rows) > most else rows
        for rows in np.split(order, starts[1:-1])
    ]
    return np.sort(np.concatenate(lowest))


def _by_row(items: Ints, rows: Ints, distinct: Ints) -> list[Ints]:
    """The items of each of the `distinct` rows, which rise. `rows` says whose each item is."""
    order, starts = group(distinct.searchsorted(rows[items]), len(distinct))
    return [items[order[start:end]] for start, end in pairwise(starts)]
