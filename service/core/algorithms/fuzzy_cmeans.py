"""Fuzzy c-means (Bezdek 1981), started from k-means so that its centres do not collapse."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Annotated, NamedTuple

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Details, Fit, distance_work
from service.core.algorithms.params import LloydParams, option
from service.core.declarations import reals
from service.core.kernels.fuzzy import TINY, pulls
from service.core.kernels.steps import with_momentum
from service.core.kernels.tiles import SQUARED, padded, tiled
from service.core.lloyd import Ending
from service.core.matching import CELLS_AT_ONCE, spacing
from service.core.momentum import FUZZY_MOMENTUM
from service.core.rows import Points, distance_table
from service.core.rows.blocks import paired_spans
from service.core.states import Soft
from service.core.trace import Path
from service.core.types import FLOAT_BYTES, Cost, Floats
from service.errors import Notice

DEFAULT_FUZZINESS = (2.0, 1.5, 1.25, 1.1, 1.05, 1.01)  # tried in turn, until no centres merge
MERGED = 0.1  # of the least distance between centres at the start
START_ITERATIONS = 2  # of Lloyd, after k-means' search
STRICTNESS = 1e-4  # steps shrink slowly here, so `tol` is held more strictly than for Lloyd
LEAST_TOL = 1e-22  # steps never reach exactly 0
PLAIN_ITERATIONS = 2  # before the centres have a course to gain momentum along
CELLS_A_CHUNK = 2**17  # memberships that stay in cache together
LEAST_CHUNK_ROWS = 256
USUAL_ITERATIONS = 50  # clear clusters take fewer, and overlapping ones several times more
MOST_FUZZINESS = 100


@dataclass(frozen=True, kw_only=True)
class FuzzyParams(LloydParams):
    fuzziness: float | None = option(
        None, "For `fuzzy_cmeans`. Default: 2, lower if centres merge.", gt=1, le=MOST_FUZZINESS
    )


@dataclass(frozen=True)
class FuzzyCenters(Soft):
    fuzziness: Annotated[float, reals(least=math.nextafter(1, 2), most=MOST_FUZZINESS)]

    def memberships(self, points: Points) -> Floats:
        return _memberships(points.raw_distances(self.centers), self.fuzziness)


@dataclass(frozen=True)
class Crispness(Details):
    partition_coefficient: float


class Chunk(NamedTuple):
    """Rows laid out once for all iterations."""

    tiles: Floats
    weights: Floats  # padded to the tiles


def fit(points: Points, params: FuzzyParams) -> Fit:
    start = params.start
    if start is None:
        briefly = replace(params, trace=False, max_iter=START_ITERATIONS)
        start = kmeans.solve(points, briefly).partition.centers
    solver = Solver(points, start, params)
    choices = (params.fuzziness,) if params.fuzziness else DEFAULT_FUZZINESS
    for fuzziness in choices:
        centers, ending, path = solver.settle(fuzziness, stop_on_merge=fuzziness != choices[-1])
        have_merged = solver.have_merged(centers)
        if not have_merged:
            break

    notices = []
    if have_merged:
        message = f"At fuzziness {fuzziness:g} some centres have merged. Lower `fuzziness`, or k."
        notices.append(Notice("centers_merged", message))
    if fuzziness != choices[0]:
        message = (
            f"Centres merged at fuzziness 2, so {fuzziness:g} was used. Set `fuzziness` to choose."
        )
        notices.append(Notice("fuzziness_lowered", message))
    objective, coefficient = solver.measure(centers, fuzziness)
    return Fit(
        state=FuzzyCenters(centers, fuzziness),
        params=replace(params, fuzziness=fuzziness, max_iter=params.most_iterations),
        objective=objective,
        ending=ending,
        details=Crispness(coefficient),
        notices=notices + params.notices_of(ending),
        path=path,
    )


class Solver:
    def __init__(self, points: Points, start: Floats, params: FuzzyParams) -> None:
        self.points = points
        self.start = start
        self.params = params
        self.closest_at_start = self._closest(start)
        # Distant rows inflate the variance, which alone would end the fit at its first step.
        scale = min(points.moments.variances.mean(), self.closest_at_start or np.inf)
        strictness = STRICTNESS * params.economy**2  # a trial's steps may be that much longer
        self.least_shift = max(params.tol * strictness, LEAST_TOL) * scale
        chunk_rows = max(CELLS_A_CHUNK // len(start), LEAST_CHUNK_ROWS)
        self.chunks = points.run.map(self._lay_out, paired_spans(points.n, chunk_rows))

    def _lay_out(self, rows: slice) -> Chunk:
        return Chunk(tiled(self.points.values[rows]), padded(self.points.weights[rows]))

    def settle(self, fuzziness: float, stop_on_merge: bool) -> tuple[Floats, Ending, Path | None]:
        path = Path(self.start, self.points.run) if self.params.trace else None
        centers = means = self.start
        for n_iter in range(1, self.params.most_iterations + 1):
            last_means = means
            means = self._means(centers, fuzziness)
            step = means - centers
            converged = bool(np.vdot(step, step) <= self.least_shift)
            if path:
                path.add(means)
            if converged or (stop_on_merge and self.have_merged(means)):
                break
            if n_iter <= PLAIN_ITERATIONS or path:
                centers = means
            else:
                centers = with_momentum(centers, means, last_means, FUZZY_MOMENTUM, False)
        return means, Ending(n_iter, converged), path

    def _means(self, centers: Floats, fuzziness: float) -> Floats:
        """Of all rows, each weighted by its membership to the power of the fuzziness."""
        parts = self.points.run.stream(
            lambda chunk: pulls(*chunk, centers, float(fuzziness)), self.chunks, cells=centers.size
        )
        sums = reduce(add, parts)
        return centers + sums[:, :-1] / np.maximum(sums[:, -1:], TINY)

    def measure(self, centers: Floats, fuzziness: float) -> tuple[float, float]:
        """The objective, and Bezdek's partition coefficient: the mean squared membership."""

        def of_chunk(chunk: Chunk) -> Floats:
            squared = distance_table(SQUARED, chunk.tiles, centers, len(chunk.weights))
            nearest, shares = _closeness(squared, fuzziness)
            totals = shares.sum(axis=0)
            objectives = nearest * totals ** (1 - fuzziness)
            squares = np.einsum("ki,ki->i", shares, shares) / totals**2
            return np.array([objectives @ chunk.weights, squares @ chunk.weights])

        objective, squares = np.sum(self.points.run.map(of_chunk, self.chunks), axis=0)
        return float(objective), float(squares / self.points.moments.mass)

    def have_merged(self, centers: Floats) -> bool:
        return len(centers) > 1 and self._closest(centers) <= MERGED**2 * self.closest_at_start

    def _closest(self, centers: Floats) -> float:
        """The least squared distance between two centres."""
        return float(spacing(Points(centers, None, run=self.points.run)).min())


def _closeness(squared: Floats, fuzziness: float) -> tuple[Floats, Floats]:
    """From (k, n) squared distances, which it overwrites: each row's least, and the memberships
    before they are made to sum to 1. None is over 1, so no power overflows."""
    squared += TINY
    nearest = squared.min(axis=0)
    shares = np.divide(nearest, squared, out=squared)
    shares **= 1 / (fuzziness - 1)
    return nearest, shares


def _memberships(squared: Floats, fuzziness: float) -> Floats:
    _, shares = _closeness(squared, fuzziness)
    return np.asarray(shares / shares.sum(axis=0))


def cost(points: Points, params: FuzzyParams) -> Cost:
    """An iteration measures each row against every centre, and then adds it to every centre."""
    iterations = min(USUAL_ITERATIONS, params.most_iterations)
    start = kmeans.search_cost(points, params)
    tables = points.run.threads * max(CELLS_A_CHUNK, LEAST_CHUNK_ROWS * params.k)
    tables += 2 * min(params.k**2, CELLS_AT_ONCE)  # of the distances between centres
    return Cost(
        memory=start.memory + FLOAT_BYTES * (points.n * (points.d + 2) + tables),
        work=start.work + distance_work(2 * iterations * points.n * params.k, points),
    )


ALGORITHM = Algorithm(
    name="fuzzy_cmeans",
    params=FuzzyParams,
    fit=fit,
    state=FuzzyCenters,
    details=Crispness,
    metrics=("euclidean",),
    cost=cost,
    cheaper_choice="algorithm=kmeans",
    sweep_rows=4_000,
)
