"""From a flow of the distinct rows to a label for every row.

Counted rows never split, so they only need handing out. Weighted ones do, at most k - 1 at a time.
"""

from typing import NamedTuple

import numpy as np

from service.core.bounded.load import Bounds, Load
from service.core.bounded.partition import Bounded
from service.core.bounded.repair import Repair, handicaps, lowest
from service.core.bounded.transport import Flow, transport
from service.core.rows import Points, count_distinct, group, merge_equal
from service.core.types import Floats, Ints

PROBED_ROWS = 2**15  # among which copies are looked for
HEAVY = 3  # times the mean weight. Many rows would have to move to make up for such a one
MOST_PINNINGS = 16
REPAIRED_ROWS = 256  # for each cluster: those nearest to a boundary
MOST_ROUNDINGS = 8
LEAST_RECENTERING = 1e-3  # of the cost. A smaller gain is not worth the rows that it parts
NEAR_ENOUGH = 0.01  # of the mean load. Nearer than this, `balance=0` moves no row at random
PATIENCE = 32  # steps of a repair that may gain nothing ...
PATIENCE_ROWS = 2**17  # ... or so many over the rows that each step looks through ...
FEW_ROWS = 128  # ... of which fewer than these are no quicker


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
        self.patience_rows = PATIENCE_ROWS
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
        return self._measured(centers, labels, flow)

    def recentered(self, best: Whole) -> Whole:
        """Rounding moves the means, so go on with Lloyd's steps on whole rows while they gain."""
        last = best
        for _ in range(MOST_ROUNDINGS):
            means = self._means_if_far(last)
            if means is None or (last is not best and self.required.hold(best.loads)):
                break
            partition = Bounded(self.distinct, means, self.wanted, last.flow.prices)
            last = self.whole(means, partition.flow)
            best = min(best, last, key=self._rank)
        means = self._means_if_far(best)
        return best if means is None else self._about(means, best)

    def _means_if_far(self, whole: Whole) -> Floats | None:
        """None if the centres are as good, or a cluster has no mean."""
        if not whole.loads.all():
            return None
        means = self.rows.cluster_means(whole.labels)
        gain = np.square(means - whole.centers).sum(axis=1) @ whole.loads
        return means if gain > LEAST_RECENTERING * whole.cost else None

    def _about(self, centers: Floats, whole: Whole) -> Whole:
        """The same labels about other centres, priced by the rows that went with the flow."""
        went = whole.flow.labels()[self.places] == whole.labels
        sizes = np.bincount(whole.labels, went, len(centers))
        rows = self.rows.like(self.distinct.values, np.bincount(self.places, went))
        flow = transport(rows, centers, whole.flow.prices, sizes, sizes)
        return self._measured(centers, whole.labels, flow)

    def _measured(self, centers: Floats, labels: Ints, flow: Flow) -> Whole:
        raw = self.rows.raw_to_own(labels, centers)
        loads = np.bincount(labels, self.rows.weights, len(centers))
        return Whole(centers, labels, raw, loads, float(raw @ self.rows.weights), flow)

    def _rank(self, whole: Whole) -> tuple[float, float, float]:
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
        copies_of = _by_key(copies, split.searchsorted(self.places[copies]), len(split))
        shares_of = _by_key(shares, split.searchsorted(flow.rows[shares]), len(split))
        for own, held in zip(copies_of, shares_of, strict=True):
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
        raw = self.rows.raw_to_own(labels, centers)
        margins = flow.margins[self.places] + handicaps(raw, self.weights)
        members = _by_key(np.arange(len(labels)), labels, k)
        near = np.concatenate([rows[lowest(margins[rows], REPAIRED_ROWS)] for rows in members])
        points = self.rows.like(self.rows.rows(near), self.weights[near])
        repair = Repair(points, labels[near], self._loads(labels, centers), centers, flow.prices)
        repair.pass_inwards(self.wanted)

        leeway = NEAR_ENOUGH * self.wanted.high
        low = max(self.wanted.low - leeway, self.required.low)
        roughly = Bounds(low, min(self.wanted.high + leeway, self.required.high))
        if not roughly.hold(repair.loads):
            steps = self.patience_rows // max(len(near), FEW_ROWS)
            repair.descend(self.wanted, max(steps, PATIENCE))
            if not self.required.hold(repair.loads):  # other centres seldom make the weights fit
                self.patience_rows //= 4
            repair.cheapen(self.wanted)
        labels[near] = repair.labels


def _by_key(items: Ints, keys: Ints, count: int) -> list[Ints]:
    """The items whose key is 0, those whose key is 1, and so on."""
    order, starts = group(keys, count)
    return np.split(items[order], starts[1:-1])
