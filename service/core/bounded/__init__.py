"""k-means with bounds on each cluster's rows or weight.

Lloyd's assignment becomes a transport problem (Bradley, Bennett and Demiriz 2000). Its dual gives
each cluster a price, and a row then belongs where its squared distance plus that price is least.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from service.core.bounded.ladder import Rung, climb, ladder_to
from service.core.bounded.load import Load, number
from service.core.bounded.partition import Bounded
from service.core.bounded.prices import interior_prices
from service.core.bounded.rounding import Rounding
from service.core.bounded.search import EFFORTS, Search, step_work
from service.core.bounded.sizes import Sizes, rounded_up
from service.core.bounded.trace import BoundedPath
from service.core.bounded.transport import LISTED_A_ROW
from service.core.lloyd import Ending, Lloyd
from service.core.rows import Nearest, Points
from service.core.states import Means
from service.core.trace import Path
from service.core.types import FLOAT_BYTES, Cost, EffortName, Floats, InitName, Ints
from service.errors import Unpacked

__all__ = ["Load", "Problem", "Sizes", "cost"]

PRICE_REACH = 0.01  # of a row's mean cost: how far a price may move to clear the rows
MANY_ROWS = 2**17  # from which a step of Lloyd has to be worth its while

USUAL_STEPS = 30  # of Lloyd on all rows, with those on the samples
ROW_COPIES = 2  # merged, in float64, and as samples
ROW_BYTES = 200 + 12 * LISTED_A_ROW  # two flows, a rounding, and a row's part of the shortlists
PAIR_BYTES = 80  # for each pair of clusters: a shortlist, and the gaps as they are merged


class Solved(NamedTuple):
    state: Means
    rows: Nearest
    ending: Ending
    parted_rows: int  # those that the state labels otherwise
    path: Path | None


class Problem:
    """Rows that are to form k clusters of these sizes. Raises if they plainly cannot."""

    def __init__(self, points: Points, k: int, sizes: Sizes) -> None:
        self.points = points
        self.k = k
        self.sizes = sizes
        self.load = Load(points.n, points.given_weights)
        self.required = sizes.required(self.load, k)
        self.wanted = sizes.wanted(self.load, k)

    def is_met_by(self, labels: Ints) -> bool:
        return self.wanted.hold(np.bincount(labels, self.points.given_weights, self.k))

    def from_start(self, centers: Floats, lloyd: Lloyd, trace: bool) -> Solved:
        """Lloyd's steps alone."""
        rounding = self._rounding()
        partition = Bounded(rounding.distinct, centers, self.wanted)
        path = BoundedPath(centers, rounding) if trace else None
        ending = replace(lloyd, watch=path.add if path else None).settle(partition)
        return self._finished(partition, ending, rounding, path)

    def searched(
        self,
        first: Floats,
        lloyd: Lloyd,
        effort: EffortName,
        init: InitName,
        starts: int | None,
        tol: float,
    ) -> Solved:
        """`first` holds the centres to try first."""
        rounding = self._rounding()
        limits = EFFORTS[effort]
        ladder = ladder_to(Rung(rounding.distinct, self.wanted), first, limits.least_rows(self.k))
        are_few = rounding.distinct.n <= 2 * limits.rows
        if are_few:  # the last digits of so few rows cost nothing
            lloyd = replace(lloyd, least_shift=0)
        has_rows = are_few and self.load.weights is None
        best = Search(*ladder[0], lloyd, init, has_rows).best(first, limits, starts)
        settle = partial(_settle, lloyd=lloyd, least_gain=tol)
        best = climb(best, ladder[1:], settle)
        return self._finished(best, settle(best), rounding, None)

    def _rounding(self) -> Rounding:
        return Rounding(self.points, self.load, self.required, self.wanted)

    def _finished(
        self, partition: Bounded, ending: Ending, rounding: Rounding, path: Path | None
    ) -> Solved:
        best = rounding.whole(partition.centers, partition.flow)
        if self.load.weights is not None and not path and ending.converged:
            best = rounding.recentered(best)
        if not self.required.hold(best.loads):
            raise self._too_hard(best.loads)

        reach = PRICE_REACH * best.cost / self.load.total
        flow = best.flow
        prices = interior_prices(rounding.distinct, best.centers, flow.prices, flow.labels(), reach)
        state = Means(best.centers, prices)
        parted = np.count_nonzero(state.assign(self.points).labels != best.labels)
        return Solved(state, Nearest(best.labels, best.raw), ending, int(parted), path)

    def _too_hard(self, loads: Floats) -> Unpacked:
        balance = np.abs(loads / loads.mean() - 1).max()
        return Unpacked(
            f"No way was found to hold {self.sizes.in_words} with k={self.k}, since a row's weight "
            f"cannot be split. The nearest had weights from {number(loads.min())} to "
            f"{number(loads.max())}, which is `balance`={rounded_up(balance)}. Use wider bounds, "
            "another k, or `balance`=0 alone for as equal as can be."
        )


def _settle(partition: Bounded, lloyd: Lloyd, least_gain: float) -> Ending:
    """On many rows a step is dear, and the samples have left it little to do. So after the first,
    none is taken that would save less than `least_gain` of the cost."""
    if partition.points.n < MANY_ROWS:
        return lloyd.settle(partition)
    for n_iter in range(1, lloyd.max_iter + 1):
        partition.move_to(partition.means())
        shifts = np.square(partition.means() - partition.centers).sum(axis=1)
        if shifts @ partition.masses <= least_gain * partition.cost:
            return Ending(n_iter, converged=True)
    return Ending(lloyd.max_iter, converged=False)


def cost(points: Points, k: int, effort: EffortName, starts: int) -> Cost:
    """Beyond that of the fit with no bounds, which comes first."""
    by_row = ROW_BYTES + ROW_COPIES * FLOAT_BYTES * points.d
    by_pair = PAIR_BYTES + FLOAT_BYTES * points.run.threads
    limits = EFFORTS[effort]
    searched = min(points.n, 2 * limits.least_rows(k))
    one_of_each = starts * step_work(searched, points.d, k) + step_work(points.n, points.d, k)
    return Cost(
        by_row * points.n + by_pair * k * k,
        limits.work(searched, points.d, k) + USUAL_STEPS * one_of_each + k**3,
    )
