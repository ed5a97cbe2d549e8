"""Lloyd's steps among very many centres: a group of rows is measured only against those near it.

A few rows thus miss their nearest centre, which hardly moves the means.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from service.core.kernels import sums as kernels
from service.core.kernels.draws import draw_rows
from service.core.kernels.tiles import tiled
from service.core.lloyd import Lloyd
from service.core.partition import Partition, RoughPartition
from service.core.rows import Points, distance_table, group
from service.core.rows.blocks import SCREENING_WORK, even_spans, spans, spans_of
from service.core.rows.codebook import codebook_for, nearest_among
from service.core.types import Floats, Ints

# A neighbourhood reaches the nearest centres of this many of its group's rows, and so of about 97%.
PROBES = 32
LEAST_NEIGHBORS = 128  # beside a group's own centres. Fewer would hardly be quicker
GROUPS_AT_ONCE = 16  # in a table of distances to all centres

BATCH_ROWS = 6144  # at least
BATCH_ROWS_PER_CLUSTER = 32
MOST_BATCHES = 8
BATCHES_WORK = 2**35  # multiply-adds for them all, or one step on every row if that is more
# Fetching, encoding and summing a row take about as long as this many centres, this much wider.
ROW_CENTERS = 512
ROW_FEATURES = 128
OVERSHOOT = 0.5  # how far past the means each step but the last goes
# A centre's old place counts as this share of the mean cluster's weight. One that jumped to the
# mean of a few wide rows would be far from all others, and never win a row again.
DAMPING = 0.25


class Tally(NamedTuple):
    """Some rows, each with the nearest centre of its neighbourhood."""

    rows: Ints  # (m,) row numbers
    weights: Floats  # (m,)
    labels: Ints  # (m,)
    sums: Floats  # (k, d + 2), as the kernels lay them out


@dataclass(frozen=True)
class Neighborhoods:
    points: Points
    order: Ints  # (n,) row numbers, group by group
    starts: Ints  # (groups + 1,) places in that order
    near: list[Ints]  # by group, the numbers of the centres that its rows may choose from

    @property
    def row_work(self) -> float:
        """About what a step takes for the average row, in multiply-adds."""
        d = self.points.d
        centers = np.average(list(map(len, self.near)), weights=np.diff(self.starts))
        return max(float(centers) * d, ROW_CENTERS * (d + ROW_FEATURES))

    def partition(self, centers: Floats) -> Partition:
        """Of all the rows."""
        points = self.points
        tally = self.tally(centers, np.arange(points.n), points.weights[self.order])
        labels = np.empty(points.n, np.int32)
        labels[tally.rows] = tally.labels
        return RoughPartition(points, centers, labels, tally.sums)

    def tally(self, centers: Floats, places: Ints, weights: Floats) -> Tally:
        """Of the rows at these rising places in the order, with these weights."""
        k, d = centers.shape
        values = self.points.values
        manhattan = self.points.metric.manhattan
        codebook = codebook_for(len(places), centers, manhattan)
        rows = self.order[places]
        labels = np.empty(len(rows), np.int32)

        def count(piece: tuple[slice, Ints]) -> tuple[Ints, Floats]:
            span, among = piece
            if codebook:
                labels[span], _ = codebook.nearest(values, rows[span], among)
            else:
                labels[span], _ = nearest_among(values, rows[span], centers, among, manhattan)
            return kernels.sum_rows(values, rows[span], weights[span], labels[span], k)

        sums = np.zeros((k, d + 2))
        unused = np.zeros((k, 2)), np.empty(k, np.int32)
        cells = max(map(len, self.near)) * d
        for clusters, part in self.points.run.stream(count, list(self._pieces(places)), cells):
            kernels.add_sums(clusters, part, sums, *unused)
        return Tally(rows, weights, labels, sums)

    def _pieces(self, places: Ints) -> Iterator[tuple[slice, Ints]]:
        """Spans of `places`, each a block of one group at most, with that group's centres."""
        d = self.points.d
        starts = places.searchsorted(self.starts).tolist()
        for start, stop, among in zip(starts, starts[1:], self.near, strict=False):
            n = stop - start
            count = max(len(spans(n, d)), math.ceil(n * len(among) * d / SCREENING_WORK))
            for span in even_spans(n, count) if n else []:
                yield slice(start + span.start, start + span.stop), among


def neighborhoods(points: Points, groups: Ints, pilot: Floats, centers: Floats) -> Neighborhoods:
    """`groups` labels the rows by the `pilot` centres.

    A centre is near a group if it is little farther from that group's pilot than from its own.
    """
    order, starts = group(groups, len(pilot))
    shares = points.run.rng.random((len(pilot), PROBES))
    places = (starts[:-1, None] + shares * np.diff(starts)[:, None]).astype(np.intp)
    probes = points.take(order.take(places.ravel(), mode="clip"))  # an empty group may be last
    wanted = probes.nearest(centers).labels.reshape(places.shape)
    homes, to_home = points.like(centers, None).nearest(pilot)
    least = np.bincount(homes, minlength=len(pilot)) + LEAST_NEIGHBORS
    tiles = tiled(centers)

    def near(some: slice) -> list[Ints]:
        to_pilot = distance_table(points.metric.raw_form, tiles, pilot[some], len(centers))
        ranks = (to_pilot - to_home).argsort().argsort()
        reach = np.take_along_axis(ranks, wanted[some], axis=1).max(axis=1)
        is_near = ranks <= np.maximum(reach, least[some])[:, None]
        return [np.flatnonzero(each).astype(np.int32) for each in is_near]

    found = points.run.map(near, spans_of(len(pilot), GROUPS_AT_ONCE))
    return Neighborhoods(points, order, starts, [each for some in found for each in some])


def mini_batches(nearby: Neighborhoods, centers: Floats, lloyd: Lloyd) -> Floats:
    """Lloyd's steps on fresh rows each time (Sculley 2010): a fixed sample would overfit."""
    points = nearby.points
    size = min(max(BATCH_ROWS, BATCH_ROWS_PER_CLUSTER * len(centers)), points.n)
    affordable_rows = int(max(BATCHES_WORK / nearby.row_work, points.n))
    weights = points.weights[nearby.order]
    chances = weights * (size / points.moments.mass) if size < points.n else np.ones(size)
    for batches_left in reversed(range(min(affordable_rows // size, MOST_BATCHES))):
        counter = int(points.run.rng.integers(2**62))
        batch = nearby.tally(centers, *draw_rows(chances, weights, counter))
        masses = batch.sums[:, kernels.MASS]
        trust = masses / (masses + DAMPING * masses.mean())
        reach = trust * (1 + OVERSHOOT if batches_left else 1)
        steps = reach[:, None] * (_middles(points, centers, batch, lloyd) - centers)
        centers = points.metric.project(centers + steps)
    return centers


def _middles(points: Points, centers: Floats, batch: Tally, lloyd: Lloyd) -> Floats:
    """Means need only the sums. Any other middle needs a copy of the rows."""
    if lloyd.takes_means:
        means = np.empty(centers.shape)
        kernels.means(batch.sums, centers, points.metric.spherical, means)
        return means
    copy = points.like(points.take(batch.rows).values, batch.weights)
    return lloyd.recenter(RoughPartition(copy, centers, batch.labels, batch.sums))
