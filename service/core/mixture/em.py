"""Expectation-maximisation (Dempster, Laird and Rubin 1977) for a mixture of Gaussians."""

import math
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from service.core.kernels.gaussians import add_moments
from service.core.kernels.tiles import aligned, tiled
from service.core.mixture.covariances import ROUNDING, Form, diagonals, estimate, whiteners_of
from service.core.mixture.gaussians import Gaussians, chunk_spans
from service.core.momentum import MIXTURE_MOMENTUM
from service.core.rows import Points
from service.core.rows.blocks import EXACT_WORK, even_spans
from service.core.types import Floats, Ints

LEAST_DOUBT = 1e-6  # for each row. With less, memberships are as good as labels
TINY = 1e-300  # keeps a divisor from being 0
INVERSION_WORK = 4  # times d^3


class Parameters(NamedTuple):
    """A mixture in the terms that an M-step finds, and that momentum follows."""

    centers: Floats
    whiteners: Floats
    log_counts: Floats

    def past(self, last: "Parameters") -> "Parameters":
        """Further along the course from the last ones."""
        pairs = zip(last, self, strict=True)
        return Parameters(*(end + MIXTURE_MOMENTUM * (end - start) for start, end in pairs))


class TiledRows:
    """Rows laid out once for all iterations, with their weights scaled to a mean of 1."""

    def __init__(self, points: Points, blur: Floats, k: int) -> None:
        self.run = points.run
        self.n = points.n
        self.blur = blur
        self.d = int(np.count_nonzero(blur))  # the columns that vary
        self.weights = points.weights / points.moments.mass * points.n
        self.are_weighted = points.given_weights is not None
        self.spans = chunk_spans(points, k, points.d)
        self.tiles = self.run.map(lambda rows: tiled(points.values[rows]), self.spans)

    def whiteners(self, covariances: Floats) -> Floats:
        count, height, d = covariances.shape
        parts = min(math.ceil(INVERSION_WORK * count * height**2 * d / EXACT_WORK), count)
        some = [covariances[span] for span in even_spans(count, parts)]
        whiteners = np.concatenate(self.run.map(whiteners_of, some))
        whiteners *= self.blur > 0
        return whiteners

    def mixture(self, parameters: Parameters) -> Gaussians:
        """A peak is a mean over a row's blur, as EM maximises it."""
        centers, whiteners, log_counts = parameters
        log_shares = log_counts - np.logaddexp.reduce(log_counts)
        blurring = np.square(whiteners * np.sqrt(self.blur)).sum(axis=(1, 2)) / 2
        return Gaussians(centers, whiteners, log_shares + self._log_heights(whiteners) - blurring)

    def even_mixture(self, centers: Floats, covariances: Floats) -> Gaussians:
        """With equal shares."""
        parameters = Parameters(centers, self.whiteners(covariances), np.zeros(len(centers)))
        return self.mixture(parameters)

    def _log_heights(self, whiteners: Floats) -> Floats:
        """Of densities at their centres."""
        determinants = np.log(np.abs(diagonals(whiteners)[:, self.blur > 0])).sum(axis=1)
        return np.asarray(determinants - self.d / 2 * math.log(2 * math.pi))

    def log_integral(self, mixture: Gaussians) -> float:
        """Of the density, which the blur leaves a little short of 1."""
        log_shares = mixture.log_peaks - self._log_heights(mixture.whiteners)
        return float(np.logaddexp.reduce(log_shares))


class Sums(NamedTuple):
    """What an E-step finds. Moments are about the present centres."""

    log_likelihood: float
    doubt: float  # the part of that which is owed to clusters other than a row's own
    sizes: Ints  # (k,) by label
    counts: Floats  # (k,) by membership
    squared_counts: Floats  # (k,) the same, of squared weights
    firsts: Floats  # (k, d)
    seconds: Floats  # shaped as covariances are


@dataclass(frozen=True)
class Estimate:
    """A mixture on EM's way."""

    mixture: Gaussians
    labels: Ints
    sums: Sums
    n_iter: int = 0
    gain: float = math.inf  # in log likelihood for each row, at the last step
    is_cut_short: bool = False  # the next step would leave a cluster with no row

    @property
    def log_likelihood(self) -> float:
        return self.sums.log_likelihood


@dataclass(frozen=True)
class EM:
    rows: TiledRows
    form: Form

    def expect(self, mixture: Gaussians) -> Estimate:
        """The mixture may be of a simpler form."""
        k, d = mixture.centers.shape
        labels = np.empty(self.rows.n, np.int32)
        work = partial(self._sums_of, mixture, labels)
        parts = self.rows.run.stream(work, range(len(self.rows.spans)), self.form.cells(k, d))
        sums = reduce(lambda first, second: Sums(*map(add, first, second)), parts)
        return Estimate(mixture, labels, sums)

    def maximise(self, now: Estimate) -> Parameters:
        counts = np.maximum(now.sums.counts, TINY)
        firsts = now.sums.firsts
        seconds = now.sums.seconds
        shifts = firsts / counts[:, None]
        if not self.form.is_correlated:
            scatters = seconds - (shifts * firsts)[:, None]
        elif self.form.is_shared:
            scatters = seconds - shifts.T @ firsts
        else:
            scatters = seconds - shifts[:, :, None] * firsts[:, None]
        diagonals(scatters)[:] += ROUNDING * diagonals(seconds)
        evidence = counts
        if not self.form.is_shared:
            # Heavy rows show a cluster's shape no better than light ones (Kish 1965).
            heaviness = np.maximum(now.sums.squared_counts / counts, 1)
            scatters /= heaviness[:, None, None]
            evidence = counts / heaviness
        covariances = estimate(self.form, scatters, evidence, self.rows.blur)
        whiteners = self.rows.whiteners(covariances)
        return Parameters(now.mixture.centers + shifts, whiteners, np.log(counts))

    def settle(self, now: Estimate, least_gain: float, max_iter: int) -> Estimate:
        """Iterate until a step gains too little, or would leave a cluster with no row."""
        last = None
        while now.gain > least_gain and now.n_iter < max_iter:
            target = self.maximise(now)
            after = self.expect(self.rows.mixture(target.past(last) if last else target))
            if last and not (after.sums.sizes.all() and after.log_likelihood > now.log_likelihood):
                after = self.expect(self.rows.mixture(target))
            last = target if now.n_iter else None  # the first step is a leap, and sets no course
            if not after.sums.sizes.all():
                return replace(now, gain=0, is_cut_short=True)
            now = replace(after, n_iter=now.n_iter + 1, gain=self._gain(now, after))
        return now

    def bic(self, found: Estimate) -> float:
        """Schwarz's (1978) criterion. Lower is better."""
        parameters = self.form.parameters(len(found.mixture.centers), self.rows.d)
        return parameters * math.log(self.rows.n) - 2 * found.log_likelihood

    def _gain(self, before: Estimate, after: Estimate) -> float:
        """0 if the memberships have stayed as they were, since the next step would repeat this."""
        is_certain = before.sums.doubt + after.sums.doubt < LEAST_DOUBT * self.rows.n
        if is_certain and np.array_equal(before.labels, after.labels):
            return 0
        return (after.log_likelihood - before.log_likelihood) / self.rows.n

    def _sums_of(self, mixture: Gaussians, labels: Ints, chunk: int) -> Sums:
        k, d = mixture.centers.shape
        span = self.rows.spans[chunk]
        tiles = self.rows.tiles[chunk]
        weights = self.rows.weights[span]
        odds = mixture.odds(tiles, len(weights))
        labels[span] = odds.labels
        doubt = float(np.log(odds.totals) @ weights)

        height = self.form.height(d)
        firsts = _zeros(k, d)
        seconds = _zeros(self.form.count(k) * height, d)
        given = tiles, weights / odds.totals, odds.table, mixture.centers, height
        counts = add_moments(*given, firsts, seconds)
        squared_counts = counts
        if self.rows.are_weighted:
            squared_counts = odds.table[:, : len(weights)] @ (weights**2 / odds.totals)
        return Sums(
            log_likelihood=float(odds.log_densities @ weights) + doubt,
            doubt=doubt,
            sizes=np.bincount(odds.labels, minlength=k),
            counts=counts,
            squared_counts=squared_counts,
            firsts=firsts[:, :d],
            seconds=seconds[:, :d].reshape(-1, height, d),
        )


def _zeros(n: int, d: int) -> Floats:
    """With the width rounded up to eights, as `add_moments` needs."""
    zeros = aligned(n, d + -d % 8, np.float64)
    zeros.fill(0)
    return zeros
