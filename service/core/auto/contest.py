"""The contenders of `auto`, each fitted to one sample, and what their answers show."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.core.algorithms import gaussian_mixture, hdbscan, kmeans, spectral, ward
from service.core.algorithms.contract import AnyAlgorithm, Fit
from service.core.algorithms.params import KParams, LloydParams, Params
from service.core.auto.lazy import Lazy
from service.core.auto.shapes import Shapes, is_continuous
from service.core.explain.scores import agreement
from service.core.rows import Points
from service.core.selection.sweep import WIDEST
from service.core.selection.types import SEED
from service.core.types import Ints

FITTED_ROWS = 2_000  # of the sample, for every contender but the tree
ROWS_A_CLUSTER = 40  # among those, if the sample has them
LEAST_ROWS_A_CLUSTER = 4  # with fewer, there is nothing to compare
LEAST_ROWS = 20
MAP_FEATURES = 3  # with more, a sample is too sparse to show its density
MOST_FEATURES = 128  # with more, it is too small to show a mixture's covariances

SAME = 0.95  # agreement of two answers that differ only in a few rows at the borders
CLOSE = 0.9  # the same, where the borders are blurred
FITS = 0.15  # misfit. True Gaussians stay below it
STABLE = 0.75  # repeatability (Hennig 2007)
ROUND = 0.8  # roundness


class Contender(NamedTuple):
    algorithm: AnyAlgorithm
    params: Params
    title: str  # begins a sentence


KMEANS = Contender(kmeans.ALGORITHM, LloydParams(), "k-means, which looks for round groups,")
MIXTURE = Contender(
    gaussian_mixture.ALGORITHM,
    gaussian_mixture.MixtureParams(),
    "A Gaussian mixture, which looks for oval groups,",
)
TIED_MIXTURE = Contender(
    gaussian_mixture.ALGORITHM,
    gaussian_mixture.MixtureParams(covariance="tied"),
    "A Gaussian mixture whose ovals all have one shape",
)
TREE = Contender(
    hdbscan.ALGORITHM,
    hdbscan.HierarchyParams(space="features"),
    "HDBSCAN, which follows gaps of any shape,",
)
WARD = Contender(ward.ALGORITHM, KParams(), "Ward's method, which merges the closest groups,")
SPECTRAL = Contender(
    spectral.ALGORITHM,
    spectral.SpectralParams(),
    "Spectral clustering, which keeps neighbours together,",
)
VOTERS = (KMEANS, MIXTURE, TIED_MIXTURE, WARD, SPECTRAL)


def fitted_rows(k: int) -> int:
    return max(FITTED_ROWS, ROWS_A_CLUSTER * min(k, WIDEST))


class Contest:
    """Fits of a sample's distinct rows. Each is made once, when it is first needed."""

    def __init__(self, sample: Points, k: int, economy: int) -> None:
        """`k` is the most clusters that are expected."""
        self.sample = sample
        self.rows = np.sort(sample.run.rng.permutation(sample.n)[: fitted_rows(k)])
        self.points = sample.take(self.rows)
        self.economy = economy
        self.features = int(np.count_nonzero(sample.moments.variances))
        is_comparable = sample.n >= LEAST_ROWS and 0 < self.features <= MOST_FEATURES
        self.most_k = min(self.points.n // LEAST_ROWS_A_CLUSTER, WIDEST) if is_comparable else 1
        self._fits: dict[tuple[Contender, int], Fit] = {}

    @Lazy
    def shapes(self) -> Shapes:
        return Shapes(self.sample)

    @Lazy
    def may_have_shapes(self) -> bool:
        return is_continuous(self.sample)

    @property
    def is_map(self) -> bool:
        """Whether the rows have so few features that a drawing of them would show their groups."""
        return self.features <= MAP_FEATURES and self.may_have_shapes

    def has_shapes(self, k: int) -> bool:
        """Whether sure gaps part k groups. Off a map, those that centres could draw do not count:
        they are seldom all that there is to find."""
        if not self.may_have_shapes:
            return False
        counts = self.is_map or self.shapes.roundness(k) < ROUND
        return counts and self.shapes.repeatability(k) >= STABLE

    def has_bells(self, k: int) -> bool:
        """Whether k Gaussians describe a map about as well as anything could."""
        return self.is_map and self.admits(MIXTURE) and self.misfit(k) < FITS

    def admits(self, contender: Contender) -> bool:
        return self.points.metric.name in contender.algorithm.metrics

    def fit(self, contender: Contender, k: int) -> Fit:
        if (contender, k) not in self._fits:
            assert isinstance(contender.params, KParams)
            # Each draws its own random numbers, so the order of the fits does not matter.
            points = self.points.under(self.points.run.aside(SEED))
            params = replace(contender.params, k=k, economy=self.economy)
            self._fits[contender, k] = contender.algorithm.fit(points, params)
        return self._fits[contender, k]

    def fit_voters(self, k: int) -> None:
        """On all threads."""
        self.points.fit_each(lambda voter: self.fit(voter, k), VOTERS)

    def tried(self, k: int) -> list[Contender]:
        """Those that have an answer with k clusters."""
        if not 1 < k <= self.most_k:
            return []
        fitted = [contender for contender in VOTERS if (contender, k) in self._fits]
        return [*fitted, TREE] if "shapes" in vars(self) else fitted

    def labels(self, contender: Contender, k: int) -> Ints:
        if contender is TREE:
            return self.shapes.cut(k)[self.rows]
        return self.fit(contender, k).nearest(self.points).labels

    def agreement(self, first: Contender, second: Contender, k: int) -> float:
        """The adjusted Rand index: 1 for the same groups, and about 0 for unrelated ones."""
        return agreement(self.labels(first, k), self.labels(second, k)).adjusted_rand_index

    def support(self, contender: Contender, k: int) -> float:
        """Its mean agreement with the other voters."""
        others = [voter for voter in VOTERS if voter is not contender]
        return float(np.mean([self.agreement(contender, other, k) for other in others]))

    def misfit(self, k: int) -> float:
        """How much likelier the best density makes a row than k Gaussians do, as a mean log."""
        objective = self.fit(MIXTURE, k).objective
        assert objective is not None
        return objective / self.points.moments.mass - self.shapes.entropy

    def bic(self, k: int) -> float:
        assert MIXTURE.algorithm.bic
        return MIXTURE.algorithm.bic(self.fit(MIXTURE, k))
