"""Whole weighted rows, brought within the bounds by moves and swaps near the boundaries.

This is bin packing, so it may fail. It then leaves the nearest that it came.
"""

from typing import NamedTuple

import numpy as np

from service.core.bounded.load import Bounds
from service.core.rows import Points
from service.core.types import Floats, Ints, Mask

CANDIDATES = 128  # rows that may leave a cluster in one exchange, and as many that may come
PARTING_COST = 0.05  # of a row's mean cost: what any exchange costs at least, so that few are made
MOST_EXCHANGES = 32  # to settle one cluster
SHAKEN_ROWS = 3
MOST_SWEEPS = 4  # over the clusters, to win back what random moves have cost
LEAST_PROGRESS = 1e-3  # of the squared violations, for a step to renew the patience
LIGHTNESS = 1e-3  # of a row's mean cost: see `handicaps`
LEAST_SHARE = 1e-9  # a smaller gain is rounding


class Exchanges(NamedTuple):
    """A table of one cluster's moves and swaps.

    A line is a row that leaves, and in the last none does. A column is a row that comes from
    another cluster, and then each other cluster with none.
    """

    cluster: int
    leaving: Ints
    coming: Ints
    partners: Ints  # (columns,) the other cluster
    sent: Floats  # (lines, columns) the net weight that it gets
    rises: Floats  # (lines, columns) in the rows' weighted raw distances


class Repair:
    """It changes `labels`, which are those of `points`. `loads` may count further rows."""

    def __init__(
        self, points: Points, labels: Ints, loads: Floats, centers: Floats, prices: Floats
    ) -> None:
        self.points = points
        self.labels = labels
        self.loads = loads
        self.centers = centers
        self.prices = prices
        self.raw = points.raw_to_own(labels, centers)
        self.parting_cost = PARTING_COST * (self.raw @ points.weights) / points.n or 1.0
        self.handicaps = handicaps(self.raw, points.weights)

    def pass_inwards(self, bounds: Bounds) -> None:
        """Settle the outermost cluster with its neighbours, leave it alone, and go on inwards.
        Each leaves a load that the rest can hold, so the last needs no settling."""
        is_open = np.ones(len(self.centers), bool)
        for cluster in _outside_in(Points(self.centers, None))[:-1]:
            left = self.loads[is_open].sum()
            is_open[cluster] = False
            others = np.count_nonzero(is_open)
            low = np.clip(left - others * bounds.high, *bounds)
            high = np.clip(left - others * bounds.low, *bounds)
            self._settle(cluster, Bounds(low, high), is_open)

    def _settle(self, cluster: int, bounds: Bounds, is_open: Mask) -> None:
        for _ in range(MOST_EXCHANGES):
            load = self.loads[cluster]
            if bounds.hold(load):
                return
            table = self._exchanges(cluster, is_open)
            reliefs = bounds.violations(load) - bounds.violations(load - table.sent)
            if not self._make_best(table, reliefs / self._priced(table)):
                return

    def descend(self, bounds: Bounds, patience: int) -> None:
        """Lower the summed squared violations. Where that is stuck, shake it up."""
        least = np.inf
        failures = 0
        is_stuck = np.zeros(len(self.loads), bool)
        while least and failures < patience:
            violations = bounds.violations(self.loads)
            squares = float(violations @ violations)
            failures = 0 if squares < least * (1 - LEAST_PROGRESS) else failures + 1
            if squares < least:
                least = squares
                best = self.labels.copy(), self.loads.copy(), self.raw.copy()
            violations[is_stuck] = 0
            worst = int(violations.argmax())
            if not violations[worst]:
                self._shake()
            elif not self._relieve(worst, bounds):
                is_stuck[worst] = True
                continue
            is_stuck[:] = False
        self.labels[:], self.loads[:], self.raw[:] = best

    def _shake(self) -> None:
        """A few rows pass their clusters round, which no one exchange undoes."""
        count = min(SHAKEN_ROWS, self.points.n)
        rows = self.points.run.rng.choice(self.points.n, count, replace=False)
        for row, cluster in zip(rows, np.roll(self.labels[rows], 1), strict=True):
            self._move(row, cluster)

    def _relieve(self, cluster: int, bounds: Bounds) -> bool:
        table = self._exchanges(cluster)
        before, after = self._violations(table, bounds)
        return self._make_best(table, (before * (1 - LEAST_SHARE) - after) / self._priced(table))

    def cheapen(self, bounds: Bounds) -> None:
        """Make the exchanges that lower the cost, and are no worse for the bounds."""
        for _ in range(MOST_SWEEPS):
            made = 0
            for cluster in range(len(self.centers)):
                table = self._exchanges(cluster)
                before, after = self._violations(table, bounds)
                gains = -table.rises - self.parting_cost
                made += self._make_best(table, np.where(after <= before, gains, 0))
            if not made:
                return

    def _violations(self, table: Exchanges, bounds: Bounds) -> tuple[Floats, Floats]:
        """Of each exchange's two clusters together, before it and after."""
        own = self.loads[table.cluster]
        others = self.loads[table.partners]
        before = np.hypot(bounds.violations(own), bounds.violations(others))
        after = np.hypot(
            bounds.violations(own - table.sent), bounds.violations(others + table.sent)
        )
        return before, after

    def _priced(self, table: Exchanges) -> Floats:
        """What each exchange costs at the prices, by which a row on a boundary moves for free."""
        rises = table.rises + table.sent * (
            self.prices[table.partners] - self.prices[table.cluster]
        )
        return np.asarray(np.maximum(rises, 0) + self.parting_cost)

    def _exchanges(self, cluster: int, is_open: Mask | None = None) -> Exchanges:
        """With the clusters that are open, or with all, and of the rows nearest to the boundary."""
        points = self.points
        prices = self.prices
        if is_open is None:
            is_open = np.arange(len(prices)) != cluster
        others = np.flatnonzero(is_open)

        outside = np.flatnonzero(is_open[self.labels])
        to_come = points.raw_distances(self.centers[[cluster]])[0] - self.raw
        coming = outside[
            lowest((to_come - prices[self.labels] + self.handicaps)[outside], CANDIDATES)
        ]
        inside = np.flatnonzero(self.labels == cluster)
        to_leave = points.take(inside).raw_distances(self.centers).T - self.raw[inside, None]
        margins = (to_leave + prices)[:, others].min(axis=1)
        nearest = lowest(margins + self.handicaps[inside], CANDIDATES)
        leaving = inside[nearest]

        partners = np.append(self.labels[coming], others)
        weights_out = np.append(points.weights[leaving], 0)[:, None]
        weights_in = np.pad(points.weights[coming], (0, len(others)))
        rises_out = np.pad(to_leave[nearest][:, partners], ((0, 1), (0, 0))) * weights_out
        rises_in = np.pad(to_come[coming], (0, len(others))) * weights_in
        sent = weights_out - weights_in
        return Exchanges(cluster, leaving, coming, partners, sent, rises_out + rises_in)

    def _make_best(self, table: Exchanges, worths: Floats) -> bool:
        """Make the exchange of most worth, if that is above 0."""
        line, column = divmod(int(worths.argmax()), len(table.partners))
        if worths[line, column] <= 0:
            return False
        if line < len(table.leaving):
            self._move(table.leaving[line], table.partners[column])
        if column < len(table.coming):
            self._move(table.coming[column], table.cluster)
        return True

    def _move(self, row: int, cluster: int) -> None:
        self.loads[self.labels[row]] -= self.points.weights[row]
        self.loads[cluster] += self.points.weights[row]
        self.labels[row] = cluster
        self.raw[row] = np.square(self.points.values[row] - self.centers[cluster]).sum()


def handicaps(raw: Floats, weights: Floats) -> Floats:
    """Added to margins, so that rows too light to matter do not crowd out the others."""
    return np.asarray(LIGHTNESS * (raw @ weights) / len(raw) / weights)


def lowest(values: Floats, most: int) -> Ints:
    """Where the lowest values stand, up to `most` of them."""
    if len(values) <= most:
        return np.arange(len(values))
    return np.sort(values.argpartition(most)[:most])


def _outside_in(centers: Points) -> list[int]:
    """Prim's order from the middle, reversed: each has a near neighbour among those after it."""
    raw = centers.raw_distances(centers.values)
    order = [int(raw.sum(axis=1).argmin())]
    to_tree = raw[order[0]].copy()
    while len(order) < centers.n:
        to_tree[order] = np.inf
        order.append(int(to_tree.argmin()))
        np.minimum(to_tree, raw[order[-1]], out=to_tree)
    return order[::-1]
