"""A mixture of Gaussians, and how it labels rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, ClassVar, NamedTuple

import numpy as np

from service.core.declarations import reals
from service.core.kernels.gaussians import mahalanobis, to_odds
from service.core.kernels.lanes import DOUBLES
from service.core.kernels.tiles import SQUARED, aligned, pairwise, tiled
from service.core.matching import Matching, match_centers
from service.core.metrics import Metric
from service.core.mixture.covariances import diagonals
from service.core.rows import Nearest, Points
from service.core.rows.blocks import EXACT_WORK, ROW_WORK, spans_of
from service.core.run import Run
from service.core.states import Move, Soft, State
from service.core.types import Floats, Ints
from service.errors import Fault

CHUNK_CELLS = 2**18  # of rows and their odds. With fewer, threads wait more for the GIL
STEEPEST = 1e170  # a whitener is 1 over a deviation, whose square float64 must hold


class Odds(NamedTuple):
    """How each of n rows is shared among the clusters."""

    table: Floats  # (k, n or a few more) against the row's most probable cluster
    labels: Ints  # (n,) that cluster
    log_densities: Floats  # (n,) of that cluster, times its share
    totals: Floats  # (n,) of the odds


@dataclass(frozen=True)
class Gaussians(Soft):
    """A row belongs to the cluster that most probably made it."""

    # Shaped as covariances are, with 0 in the columns that were constant.
    whiteners: Annotated[Floats, reals("1|k 1|d d", -STEEPEST, STEEPEST)]
    # Of each cluster's density at its centre, times its share.
    log_peaks: Annotated[Floats, reals("k")]

    is_quick: ClassVar[bool] = False

    def faults(self) -> Iterator[Fault]:
        count, height, d = self.whiteners.shape
        varies = self.whiteners.any(axis=(0, 1))
        if count != len(self.centers) and height != d:
            yield Fault("whiteners", "one that all clusters share must be a whole matrix")
        if height > 1 and np.triu(self.whiteners, 1).any():
            yield Fault("whiteners", "each must be a lower triangle")
        if not diagonals(self.whiteners)[:, varies].all():
            yield Fault("whiteners", "a 0 on a diagonal makes that covariance indefinite")

    @property
    def has_intervals(self) -> bool:
        """Only if all are as wide, since the widest takes both tails."""
        return bool((self.whiteners == self.whiteners[0]).all())

    def assign(self, points: Points) -> Nearest:
        labels = np.empty(points.n, np.int32)

        def label(rows: slice) -> None:
            values = points.values[rows]
            labels[rows] = self.odds(tiled(values), len(values)).labels

        points.run.map(label, self._spans(points))
        return Nearest(labels, points.raw_to_own(labels, self.centers))

    def memberships(self, points: Points) -> Floats:
        table = np.empty((len(self.centers), points.n))

        def fill(rows: slice) -> None:
            values = points.values[rows]
            odds = self.odds(tiled(values), len(values))
            table[:, rows] = odds.table[:, : len(values)] / odds.totals

        points.run.map(fill, self._spans(points))
        return table

    def match(self, old: State, move: Move, metric: Metric, run: Run) -> Matching:
        """By centres, or by centres and widths if that pairs more: one may lie within another."""
        by_centers = super().match(old, move, metric, run)
        if not isinstance(old, Gaussians):
            return by_centers
        old_centers = move(old.centers)
        old_widths = np.abs(move(old.centers + old._widths()) - old_centers)
        theirs = np.hstack([self.comparable(old_centers), old_widths])
        ours = np.hstack([self.centers, self._widths()])
        by_both = match_centers(Points(theirs, None, run=run), Points(ours, None, run=run))
        return max(by_centers, by_both, key=lambda matching: len(matching.new))

    def _widths(self) -> Floats:
        """(k, d) each feature's deviation, given the others; 0 if it was constant."""
        steepness = np.linalg.norm(self.whiteners, axis=1)
        widths = np.divide(1, steepness, out=np.zeros_like(steepness), where=steepness > 0)
        return np.broadcast_to(widths, self.centers.shape)

    def odds(self, tiles: Floats, n: int) -> Odds:
        """Of n rows in tiles."""
        table = aligned(len(self.centers), len(tiles) * DOUBLES, np.float64)
        if len(self.whiteners) == len(self.centers):
            mahalanobis(tiles, self.centers, self.whiteners, table)
        else:  # all share one, so the rows are whitened once
            whitener = self.whiteners[0]
            pairwise(SQUARED, whitener @ tiles, self.centers @ whitener.T, table)
        by_row = aligned(3, table.shape[1], np.float64)
        to_odds(table, self.log_peaks, by_row)
        labels, log_densities, totals = by_row[:, :n]
        return Odds(table, labels.astype(np.int32), log_densities, totals)

    def _spans(self, points: Points) -> list[slice]:
        return chunk_spans(points, len(self.centers), self.whiteners.shape[1])


def chunk_spans(points: Points, k: int, height: int) -> list[slice]:
    """Rows whose odds stay in cache, and whose work is short enough to be cancelled."""
    in_cache = CHUNK_CELLS // (k + points.d)
    in_time = EXACT_WORK // (k * height * (points.d + ROW_WORK))
    return spans_of(points.n, max(min(in_cache, in_time), DOUBLES))
