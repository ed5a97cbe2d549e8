"""The assignment step under bounds, solved exactly. Rows may be split between clusters."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from service.core.kernels.prices import cheapest
from service.core.kernels.sums import moments, totals
from service.core.kernels.transport import rebalance
from service.core.rows import Points, group
from service.core.rows.blocks import EXACT_WORK, even_spans, spans_by_work
from service.core.types import Floats, Ints

DUST = 2.0**-46  # of the whole weight. A smaller excess is the rounding of sums
WORK_BETWEEN_CHECKS = 2**28  # of the search for paths: a few tenths of a second
LISTED_A_ROW = 4  # all the shortlists together hold at most so many shares for each row
SPARE_SHARES = 16  # for each cluster, beside half a share for each row
STRIDE = 8  # every so many rows are a sample ...
LEAST_SAMPLED = 2  # ... if that has so many for each cluster
FAR_SHARE = 0.002  # prices are far off if this share of the rows must move ...
FAR_ROWS = 6  # ... and so many more for each cluster
SHARED_WORK = 2**21  # multiply-adds, below which a pass is not worth a second thread


class Flow(NamedTuple):
    """Shares of the rows' weights, by cluster. Share i < n is row i's. Some shares are empty."""

    rows: Ints
    clusters: Ints
    weights: Floats
    margins: Floats  # (n,) about how much dearer each row's second cluster is
    prices: Floats  # (k,) above 0 where the upper bound binds, and below 0 where the lower does
    loads: Floats  # (k,)

    def moments(self, points: Points, centers: Floats) -> Floats:
        """(2, k, d) weighted sums of x - centre, and of its square."""
        n = points.n
        first = points.like(points.values, self.weights[:n])
        later = moments(points.values[self.rows[n:]], self.weights[n:], self.clusters[n:], centers)
        return np.asarray(first.moments_about(self.clusters[:n], centers) + later)

    def labels(self) -> Ints:
        """(n,) the cluster with each row's largest share."""
        n = len(self.margins)
        labels = self.clusters[:n].copy()
        later = n + self.weights[n:].argsort(kind="stable")
        larger = later[self.weights[later] > self.weights[self.rows[later]]]
        labels[self.rows[larger]] = self.clusters[larger]
        return labels

    def split_rows(self) -> Ints:
        n = len(self.margins)
        moved, shares = np.unique(self.rows[n:][self.weights[n:] > 0], return_counts=True)
        return np.asarray(moved[shares + (self.weights[moved] > 0) > 1])


def transport(points: Points, centers: Floats, prices: Floats, lows: Floats, highs: Floats) -> Flow:
    """The cheapest flow whose loads lie between the (k,) `lows` and `highs`. Any `prices` will do,
    but the closer they are, the fewer rows have to move."""
    market = _Market(points, centers, prices, lows, highs)
    if market.is_far_off():
        closer = _Market(points, centers, market.prices_from_sample(), lows, highs)
        market = min(market, closer, key=lambda each: each.unplaced)

    patience = 1
    while True:
        flow, is_done = market.cleared(patience)
        if is_done:
            return flow
        before = market.unplaced
        market = _Market(points, centers, flow.prices, lows, highs)
        if market.unplaced >= before:  # a fresh start forgets how ties were parted
            patience *= 2


class _Market:
    """Each row in its cheapest cluster at some prices, and how far that is from the bounds."""

    def __init__(
        self, points: Points, centers: Floats, prices: Floats, lows: Floats, highs: Floats
    ) -> None:
        self.points = points
        self.centers = centers
        self.prices = prices
        self.bounds = np.array([lows, highs])
        self.labels = np.empty(points.n, np.int32)
        self.margins, self.gaps = measure(points, centers, prices, self.labels, keep_labels=False)
        self.loads = totals(self.labels, points.weights, np.ones(points.n), len(centers))

        # A price is right only if its cluster is at the bound that the price defends.
        within = self.loads.clip(lows, highs)
        self.quotas = np.where(prices > 0, highs, np.where(prices < 0, lows, within))
        self.excess = np.append(self.loads - self.quotas, (self.quotas - self.loads).sum())
        self.unplaced = np.abs(self.excess).sum() / 2

    def is_far_off(self) -> bool:
        """Whether moving the rows one by one would cost more than a sample and another pass."""
        n = self.points.n
        k = len(self.centers)
        rows = n * self.unplaced / self.loads.sum()
        return bool(n >= STRIDE * LEAST_SAMPLED * k and rows > FAR_SHARE * n + FAR_ROWS * k)

    def prices_from_sample(self) -> Floats:
        """The sample is asked to move the same shares of its weight as all the rows must. Its
        error then grows with the rows that move, and not with those that stay."""
        points = self.points
        sample = points.like(points.values[::STRIDE].copy(), points.weights[::STRIDE].copy())
        loads = np.bincount(self.labels[::STRIDE], sample.weights, len(self.centers))
        bounds = loads + (self.bounds - self.loads) * (loads.sum() / self.loads.sum())
        if not (sample.weights % 1).any():  # whole bounds split no rows. Their sums are kept
            bounds = np.diff(bounds.cumsum(axis=1).round(), prepend=0)
        lows, highs = np.sort(bounds.clip(0), axis=0)
        return transport(sample, self.centers, self.prices, lows, highs).prices

    def cleared(self, patience: int) -> tuple[Flow, bool]:
        """Move rows for a while, and say whether that was long enough. It uses up the gaps."""
        n = self.points.n
        k = len(self.centers)
        capacity = n + patience * (n // 2 + SPARE_SHARES * k)
        rows = np.empty(capacity, np.int32)
        rows[:n] = np.arange(n, dtype=np.int32)
        clusters = np.empty(capacity, np.int32)
        clusters[:n] = self.labels
        weights = np.empty(capacity)
        weights[:n] = self.points.weights

        lows, highs = self.bounds
        room = np.array([highs - self.quotas, self.quotas - lows])
        prices = np.append(self.prices, 0)
        excess = self.excess.copy()
        count, is_done = rebalance(
            self.points.values,
            self.centers,
            *group(self.labels, k),
            self.margins,
            self.gaps,
            prices,
            excess,
            room,
            rows,
            clusters,
            weights,
            shortlist_depth(n, k),
            DUST * self.loads.sum(),
            patience * max(WORK_BETWEEN_CHECKS, n * k),
        )
        prices = np.where(room.all(axis=0), 0, prices[:k] - prices[k])
        loads = np.where(room[0] < room[1], highs - room[0], lows + room[1]) + excess[:k]
        flow = Flow(rows[:count], clusters[:count], weights[:count], self.margins, prices, loads)
        return flow, is_done


def shortlist_depth(n: int, k: int) -> int:
    """The root of a cluster's size makes searching it and keeping the list in order cost alike."""
    return max(min(math.isqrt(n // k), LISTED_A_ROW * n // k**2), 1)


def measure(
    points: Points, centers: Floats, prices: Floats, labels: Ints, keep_labels: bool
) -> tuple[Floats, Floats]:
    """One pass over the rows. It fills in `labels` unless it is to keep them, and returns the (n,)
    margins and the (k + 1, k + 1) gaps, of which the last are the sink's."""
    margins = np.empty(points.n)
    nodes = len(centers) + 1

    def gaps_of(span: slice) -> Floats:
        gaps = np.full((nodes, nodes), np.inf)
        values, own, own_margins = points.values[span], labels[span], margins[span]
        for part in spans_by_work(len(values), centers, EXACT_WORK):
            points.run.check()
            cheapest(values[part], centers, prices, keep_labels, own[part], own_margins[part], gaps)
        return gaps

    # One table for each thread. A minimum is the same however the rows are shared out.
    count = min(len(spans_by_work(points.n, centers, SHARED_WORK)), points.run.threads)
    parts = points.run.map(gaps_of, even_spans(points.n, count))
    return margins, reduce(np.minimum, parts)
