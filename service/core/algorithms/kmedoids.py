"""k-medoids by FasterPAM (Schubert and Rousseeuw 2021), with no distance matrix."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, Self

import numpy as np

from service.core.algorithms import kmeans
from service.core.algorithms.contract import Algorithm, Details, Fit, distance_work
from service.core.algorithms.params import LloydParams, Restartable
from service.core.declarations import OnePer
from service.core.kernels.pairs import swap_costs
from service.core.kernels.tiles import tiled
from service.core.lloyd import Ending
from service.core.rows import Points, distance_table, group
from service.core.seeding import kmeans_pp, random_rows
from service.core.states import State
from service.core.types import FLOAT_BYTES, Cost, Floats, Ints
from service.errors import Notice

MOST_ROWS = {"fast": 5_000, "balanced": 20_000, "thorough": 50_000}  # past these, a sample
LEAST_ROWS_A_CLUSTER = 4  # in that sample
RESTART_PAIRS = {"fast": 0, "balanced": 4e8, "thorough": 1e9}  # of rows, over all starts
MOST_STARTS = 10
RESTART_ECONOMY = 16  # k-means seeds the later starts with this much less effort
SWEEPS = 3  # that one start usually takes
ROW_BYTES = 56  # a row's weight, its importance, key and rank in the draw, its label and distance
SAMPLE_COPIES = 6  # the best start and the current one each hold it as rows, tiles and by cluster
BATCH = 64  # candidates that a thread scores at once
MOST_BATCHES = 32  # scored between two rounds of swaps
LEAST_GAIN = 1e-12  # of a swap, as a share of the objective; below it lies rounding
CELLS_AT_ONCE = 2**20  # of a table of distances


@dataclass(frozen=True)
class Medoids(Details):
    medoid_rows: Annotated[list[int], OnePer("k")]

    def of_rows(self, numbers: Ints | range) -> Self:
        return replace(self, medoid_rows=[int(numbers[row]) for row in self.medoid_rows])

    def with_labels(self, labels: Ints) -> Self:
        return replace(self, medoid_rows=[self.medoid_rows[each] for each in labels.argsort()])


def fit(points: Points, params: Restartable) -> Fit:
    size = _sample_size(points, params)
    rows, sample = _sample(points, size)
    runs = (
        Swaps(sample, _seeds(sample, params, attempt)).settle(params.most_iterations)
        for attempt in range(_starts(size, params))
    )
    best = min(runs, key=Swaps.cost)
    medoids = np.sort(rows[best.medoids])
    state = State(points.rows(medoids))
    nearest = state.assign(points)
    notices = params.notices_of(best.ending)
    if size < points.n:
        message = (
            f"The medoids are the best among a sample of {size:,} of the {points.n:,} distinct "
            "rows."
        )
        notices.insert(0, Notice("sampled", message))
    return Fit(
        state=state,
        params=replace(params, max_iter=params.most_iterations),
        objective=float(points.metric.from_raw(nearest.raw) @ points.weights),
        ending=best.ending,
        details=Medoids(medoids.tolist()),
        notices=notices,
        assignment=nearest,
    )


def _sample_size(points: Points, params: Restartable) -> int:
    return min(points.n, max(MOST_ROWS[params.effort], LEAST_ROWS_A_CLUSTER * params.k))


def _starts(rows: int, params: Restartable) -> int:
    if params.start is not None:
        return 1
    affordable = RESTART_PAIRS[params.effort] / (params.economy * rows) ** 2
    most = math.ceil(MOST_STARTS / math.sqrt(params.economy))
    return params.n_init or int(np.clip(affordable, 1, most))


def _sample(points: Points, size: int) -> tuple[Ints, Points]:
    """Row numbers, and those rows. Important rows are the likeliest to be kept (Efraimidis and
    Spirakis 2006), and each is weighted by the inverse of its chance."""
    if size == points.n:
        return np.arange(size), points
    importances = _importances(points)
    keys = points.run.rng.exponential(size=points.n) / importances
    order = keys.argpartition(size)
    rows = np.sort(order[:size])
    chances = -np.expm1(-importances[rows] * keys[order[size]])
    weights = points.weights[rows] / chances
    return rows, Points(points.values[rows], weights, points.metric, points.run)


def _importances(points: Points) -> Floats:
    """Half by weight and half by distance from the middle, so that no far group is missed."""
    middle = points.metric.project(points.moments.means[None])
    distances = points.metric.from_raw(points.nearest(middle).raw)
    mean_distance = np.average(distances, weights=points.weights)
    return points.weights * (1 + distances / (mean_distance or 1))


def _seeds(points: Points, params: Restartable, attempt: int) -> Ints:
    """Starts take turns: k-means finds the overall arrangement cheaply, but outliers draw
    k-means++ less."""
    if params.start is not None:
        return _nearest_rows(points, points.metric.embed(params.start))
    if params.init == "random":
        return random_rows(points, params.k)
    if attempt % 2:
        return kmeans_pp(points, params.k, points.metric.form).rows
    economy = RESTART_ECONOMY if attempt else params.economy
    centers = kmeans.solve(points, LloydParams(k=params.k, economy=economy)).partition.centers
    return _nearest_rows(points, centers)


def _nearest_rows(points: Points, centers: Floats) -> Ints:
    rows = points.rows(slice(None))
    return Points(centers, None, points.metric, points.run).nearest(rows).labels


class ByCluster(NamedTuple):
    """The rows sorted by cluster, as `swap_costs` takes them."""

    values: Floats
    weights: Floats
    starts: Ints
    first: Floats
    second: Floats


class Swaps:
    """Medoids, with every row's distance to its nearest two: all that scoring a swap takes."""

    def __init__(self, points: Points, medoids: Ints) -> None:
        self.points = points
        self.medoids = medoids  # row numbers
        self.form = points.metric.form
        self.values = points.rows(slice(None))
        self.tiles = tiled(points.values)
        self.labels = np.zeros(points.n, np.int32)
        self.first = np.zeros(points.n)
        self.second = np.zeros(points.n)
        self.ending = Ending(0, False)
        self._measure(np.arange(points.n))

    def cost(self) -> float:
        return float(self.first @ self.points.weights)

    def settle(self, max_iter: int) -> Self:
        """Go round the rows, swapping eagerly, until a whole round finds nothing."""
        shuffled = self.points.run.rng.permutation(self.points.n)
        batches = np.array_split(shuffled, -(-self.points.n // BATCH))
        scored = 0
        idle = 0  # batches scored since the last swap
        while idle < len(batches) and scored < max_iter * len(batches):
            # While swaps are rare, look further ahead.
            count = min(2 + idle // 4 * 2, len(batches), MOST_BATCHES)
            turn = [batches[(scored + i) % len(batches)] for i in range(count)]
            if not idle:
                by_cluster = self._by_cluster()
            idle = 0 if self._try_swaps(turn, by_cluster) else idle + count
            scored += count
        rounds = -(-scored // len(batches))
        self.ending = Ending(min(rounds, max_iter), converged=idle >= len(batches))
        return self

    def _by_cluster(self) -> ByCluster:
        order, starts = group(self.labels, len(self.medoids))
        values = self.values.take(order, axis=0)
        weights = self.points.weights[order]
        return ByCluster(values, weights, starts, self.first[order], self.second[order])

    def _try_swaps(self, batches: list[Ints], by_cluster: ByCluster) -> bool:
        """Give each medoid the best of these candidates, if that helps. Says whether any did."""

        def score(batch: Ints) -> Floats:
            return swap_costs(self.form, tiled(self.values[batch]), *by_cluster)[:, : len(batch)]

        changes, leaving = np.hstack(self.points.run.map(score, batches))
        candidates = np.concatenate(batches)
        helpful = np.flatnonzero(changes < -LEAST_GAIN * self.cost())
        helpful = helpful[changes[helpful].argsort(kind="stable")]
        _, best_for_each = np.unique(leaving[helpful], return_index=True)
        best_first = helpful[np.sort(best_for_each)]
        swapped = [self._swap(int(leaving[i]), candidates[i]) for i in best_first]
        return any(swapped)

    def _swap(self, position: int, row: int) -> bool:
        """Earlier swaps may have spoilt this one, so it is checked again."""
        self.points.run.check()
        pair = self.values[[self.medoids[position], row]]
        to_old, to_new = distance_table(self.form, self.tiles, pair, self.points.n)
        without_old = np.where(self.labels == position, self.second, self.first)
        change = (np.minimum(to_new, without_old) - self.first) @ self.points.weights
        if change >= -LEAST_GAIN * self.cost():
            return False
        self.medoids[position] = row
        self._measure(np.flatnonzero(np.minimum(to_old, to_new) <= self.second))
        return True

    def _measure(self, rows: Ints) -> None:
        """Find these rows' two nearest medoids."""
        medoids = self.values[self.medoids]
        for some in np.array_split(rows, len(rows) * len(medoids) // CELLS_AT_ONCE + 1):
            self.points.run.check()
            table = distance_table(self.form, tiled(self.values[some]), medoids, len(some))
            nearest = table.argmin(axis=0), np.arange(len(some))
            self.labels[some] = nearest[0]
            self.first[some] = table[nearest]
            table[nearest] = np.inf
            self.second[some] = table.min(axis=0)


def cost(points: Points, params: Restartable) -> Cost:
    size = _sample_size(points, params)
    pairs = _starts(size, params) * SWEEPS * size**2
    copies = SAMPLE_COPIES * FLOAT_BYTES * size * points.d
    return Cost(
        memory=ROW_BYTES * points.n + copies + kmeans.centers_memory(params.k, points),
        work=distance_work(pairs + points.n * params.k, points),
    )


ALGORITHM = Algorithm(
    name="kmedoids",
    params=Restartable,
    fit=fit,
    details=Medoids,
    cost=cost,
    cheaper_choice="algorithm=kmeans, a lower `effort`, or fewer features",
    merges_copies=True,
    sweep_rows=2_000,
)
