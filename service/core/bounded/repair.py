"""Whole weighted rows, brought within the bounds by moves and swaps near the boundaries.

This is bin packing, so it may fail. It then leaves the nearest that it came.
"""

from collections.abc import Callable

import numpy as np

from service.core.bounded.bounds import Bounds
from service.core.rows import Points
from service.core.types import Floats, Ints, Mask

CANDIDATES = 128  # rows that may leave a cluster in one exchange, and as many that may come
PARTING_COST = 0.05  # of a row's mean cost: added for each row that moves, so that few do
MOST_EXCHANGES = 32  # to settle one cluster

Relief = Callable[[Floats, Ints], Floats]  # of sending these net weights to these clusters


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
        raw = points.raw_to_own(labels, centers)
        self.paid = raw + prices[labels]
        self.parting_cost = PARTING_COST * (raw @ points.weights) / points.n or 1.0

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
        def relief(sent: Floats, _: Ints) -> Floats:
            load = self.loads[cluster]
            return bounds.violations(load) - bounds.violations(load - sent)

        for _ in range(MOST_EXCHANGES):
            if bounds.hold(self.loads[cluster]) or not self._exchange(cluster, relief, is_open):
                return

    def descend(self, bounds: Bounds, most_steps: int) -> None:
        """Lower the summed squared violations. Where that is stuck, move a row at random."""
        rng = self.points.run.rng
        least = np.inf
        is_stuck = np.zeros(len(self.loads), bool)
        for _ in range(most_steps + 1):
            violations = bounds.violations(self.loads)
            if violations.max() < least:
                least = violations.max()
                best = self.labels.copy(), self.loads.copy(), self.paid.copy()
            if not least:
                break
            worst = int(np.where(is_stuck, 0, violations).argmax())
            if is_stuck[worst] or not violations[worst]:
                self._move(int(rng.integers(self.points.n)), int(violations.argmax()))
                is_stuck[:] = False
            elif self._relieve(worst, bounds):
                is_stuck[:] = False
            else:
                is_stuck[worst] = True
        self.labels[:], self.loads[:], self.paid[:] = best

    def _relieve(self, cluster: int, bounds: Bounds) -> bool:
        def relief(sent: Floats, others: Ints) -> Floats:
            own, other = self.loads[cluster], self.loads[others]
            before = np.hypot(bounds.violations(own), bounds.violations(other))
            after = np.hypot(bounds.violations(own - sent), bounds.violations(other + sent))
            return np.asarray(before * (1 - 1e-9) - after)

        return self._exchange(cluster, relief, np.arange(len(self.loads)) != cluster)

    def _exchange(self, cluster: int, relief: Relief, is_open: Mask) -> bool:
        """Make the move or swap with the most relief for its cost, if any gives relief."""
        points = self.points
        weights = points.weights
        others = np.flatnonzero(is_open)

        # What each row would pay for coming, or for leaving to each cluster.
        outside = np.flatnonzero(is_open[self.labels])
        to_come = (
            points.raw_distances(self.centers[[cluster]])[0] + self.prices[cluster] - self.paid
        )
        coming = outside[_lowest(to_come[outside])]
        inside = np.flatnonzero(self.labels == cluster)
        to_leave = points.take(inside).raw_distances(self.centers).T + self.prices
        to_leave -= self.paid[inside, None]
        nearest = _lowest(to_leave[:, others].min(axis=1))
        leaving = inside[nearest]

        # A table of exchanges. In its last line no row leaves, and in its last columns none comes.
        partners = np.append(self.labels[coming], others)
        weights_in = np.append(weights[coming], np.zeros(len(others)))
        weights_out = np.append(weights[leaving], 0)
        costs_in = np.append(self._cost(to_come[coming], weights[coming]), np.zeros(len(others)))
        costs_out = self._cost(to_leave[nearest][:, partners], weights[leaving, None])
        costs = np.vstack([costs_out, np.zeros(len(partners))]) + costs_in
        reliefs = relief(weights_out[:, None] - weights_in, partners)
        worth = reliefs / np.maximum(costs, self.parting_cost)

        line, column = divmod(int(worth.argmax()), len(partners))
        if worth[line, column] <= 0:
            return False
        if line < len(leaving):
            self._move(leaving[line], partners[column])
        if column < len(coming):
            self._move(coming[column], cluster)
        return True

    def _cost(self, rises: Floats, weights: Floats) -> Floats:
        return np.asarray(np.maximum(rises, 0) * weights + self.parting_cost)

    def _move(self, row: int, cluster: int) -> None:
        self.loads[self.labels[row]] -= self.points.weights[row]
        self.loads[cluster] += self.points.weights[row]
        self.labels[row] = cluster
        raw = np.square(self.points.values[row] - self.centers[cluster]).sum()
        self.paid[row] = raw + self.prices[cluster]


def _lowest(values: Floats) -> Ints:
    return values.argsort(kind="stable")[:CANDIDATES]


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
