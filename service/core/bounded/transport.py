"""The assignment step under bounds, solved exactly. Rows may be split between clusters."""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np

from service.core.kernels import transport as kernels
from service.core.kernels.sums import moments
from service.core.rows import Points, group
from service.core.rows.blocks import EXACT_WORK, even_spans, spans_by_work
from service.core.types import Floats, Ints

DUST = 2.0**-46  # of the whole weight. A smaller excess is the rounding of sums
WORK_BETWEEN_CHECKS = 2**28  # of the search for paths: a few tenths of a second
LISTED_A_ROW = 4  # all the shortlists together hold at most so many shares for each row
SHARED_WORK = 2**21  # multiply-adds, below which a pass is not worth a second thread
MOST_SPANS = 8  # of a pass, since each makes a (k, k) table


class Flow(NamedTuple):
    """Shares of the rows' weights, by cluster. Share i < n is row i's. Some shares are empty."""

    rows: Ints
    clusters: Ints
    weights: Floats
    margins: Floats  # (n,) about how much dearer each row's second cluster is
    prices: Floats  # (k,) above 0 where the upper bound binds, and below 0 where the lower does

    def loads(self) -> Floats:
        return np.bincount(self.clusters, self.weights, len(self.prices))

    def moments(self, points: Points, centers: Floats) -> Floats:
        """(2, k, d) weighted sums of x - centre, and of its square."""
        n = points.n
        first = Points(points.values, self.weights[:n], run=points.run)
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
        return np.flatnonzero(np.bincount(self.rows[self.weights > 0]) > 1)


def transport(points: Points, centers: Floats, prices: Floats, lows: Floats, highs: Floats) -> Flow:
    """The cheapest flow whose loads lie between the (k,) `lows` and `highs`. Any `prices` will do,
    but the closer they are, the fewer rows have to move."""
    patience = 1
    least_excess = np.inf
    while True:
        flow, excess = _improve(points, centers, prices, lows, highs, patience)
        if not excess:
            return flow
        if excess >= least_excess:  # a fresh start loses how ties were parted
            patience *= 2
        least_excess = min(excess, least_excess)
        prices = flow.prices


def _improve(
    points: Points, centers: Floats, prices: Floats, lows: Floats, highs: Floats, patience: int
) -> tuple[Flow, float]:
    """Send rows to their cheapest clusters, and move them on for a while. Also gives the weight
    that has yet to move."""
    n = points.n
    k = len(centers)
    capacity = n + patience * (n // 2 + 16 * k)
    clusters = np.empty(capacity, np.int32)
    margins, gaps = measure(points, centers, prices, clusters[:n], keep_labels=False)
    weights = np.empty(capacity)
    weights[:n] = points.weights
    rows = np.empty(capacity, np.int32)
    rows[:n] = np.arange(n, dtype=np.int32)

    loads = np.bincount(clusters[:n], points.weights, k)
    quotas = np.where(prices > 0, highs, np.where(prices < 0, lows, loads.clip(lows, highs)))
    excess = np.append(loads - quotas, quotas.sum() - loads.sum())
    room = np.array([highs - quotas, quotas - lows])
    prices = np.append(prices, 0)
    members, starts = group(clusters[:n], k)
    count, is_done = kernels.rebalance(
        points.values,
        centers,
        members,
        starts,
        margins.take(members),
        gaps,
        prices,
        excess,
        room,
        rows,
        clusters,
        weights,
        shortlist_depth(n, k),
        DUST * loads.sum(),
        patience * max(WORK_BETWEEN_CHECKS, n * k),
    )
    prices = np.where(room.all(axis=0), 0, prices[:k] - prices[k])
    flow = Flow(rows[:count], clusters[:count], weights[:count], margins, prices)
    return flow, 0 if is_done else np.abs(excess).sum()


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
            kernels.cheapest(
                values[part], centers, prices, keep_labels, own[part], own_margins[part], gaps
            )
        return gaps

    count = min(len(spans_by_work(points.n, centers, SHARED_WORK)), MOST_SPANS)
    parts = points.run.stream(gaps_of, even_spans(points.n, count), cells=nodes**2)
    return margins, reduce(np.minimum, parts)
