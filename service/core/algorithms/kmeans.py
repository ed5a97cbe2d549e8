"""k-means: Lloyd (1982) from the best start that the search finds, or from a given one.

One feature needs no search: `line.py` finds its optimum.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.core import line
from service.core.algorithms.contract import Algorithm, Fit, distance_work
from service.core.algorithms.params import LloydParams
from service.core.lloyd import Ending, Lloyd
from service.core.metrics import EUCLIDEAN
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Blocks, Points
from service.core.search import BUDGETS, LEAST_REDUCTION, search
from service.core.seeding import SEEDINGS
from service.core.states import Means, State
from service.core.trace import Path
from service.core.types import FLOAT_BYTES, Cost, Floats
from service.errors import Notice

TRACED_STARTS = 10
TRACED_SAMPLE_ROWS = 2**14  # on which a traced fit compares its starts
TRACED_ROWS_A_CLUSTER = 32

# A whole fit costs about this many full passes, since bounds spare most rows later.
PASSES = {"fast": 3, "balanced": 10, "thorough": 10}
ROW_BYTES = 32  # a row's label, margin and distance in its block, and the label and distance joined
SEARCHED_COPIES = 2  # of the rows that are searched: as a sample, and as tiles
CENTER_COPIES = 25  # the centres and their sums, in each partition that the search keeps

NOT_EXACT = Notice(
    "not_exact",
    "A `source` is searched, so these clusters may fall a little short of the best. For the exact "
    "optimum of one feature, send its values in the request.",
)

Recenter = Callable[[Partition], Floats]


class Solution(NamedTuple):
    partition: Partition
    ending: Ending
    params: LloydParams
    path: Path | None

    def as_fit(self, state: type[State]) -> Fit:
        partition = self.partition
        points = partition.points
        return Fit(
            state=state(partition.centers),
            params=self.params,
            objective=partition.cost * points.metric.cost_per_raw,
            ending=self.ending,
            notices=self.params.notices_of(self.ending),
            path=self.path,
            assignment=partition.rows if isinstance(points, Points) else None,
        )


def fit(points: Blocks, params: LloydParams) -> Fit:
    if not _asks_for_exact(points, params):
        return solve(points, params).as_fit(Means)
    if not isinstance(points, Points):
        fitted = solve(points, params).as_fit(Means)
        return replace(fitted, notices=[*fitted.notices, NOT_EXACT])
    partition = Partition(points, line.best_centers(points, params.k))
    params = replace(params, max_iter=params.most_iterations)
    solution = Solution(partition, Ending(n_iter=1, converged=True), params, path=None)
    return replace(solution.as_fit(Means), is_optimal=True)


def _asks_for_exact(points: Blocks, params: LloydParams) -> bool:
    """A given start and a trace ask for Lloyd's own steps."""
    is_line = points.d == 1 and points.metric.name == EUCLIDEAN.name
    return is_line and params.k > 1 and params.start is None and not params.trace


def solve(points: Blocks, params: LloydParams, recenter: Recenter = Partition.means) -> Solution:
    least_shift = params.tol * points.moments.variances.mean()
    lloyd = Lloyd(params.most_iterations, least_shift, recenter)
    if params.start is not None:
        partition = Partition(points, points.metric.embed(params.start))
    elif params.trace:
        partition = Partition(points, _best_seeds(points, params, lloyd))
    else:
        budget = BUDGETS[params.effort].divided(params.economy)
        lloyd = replace(lloyd, momentum=KMEANS_MOMENTUM)
        if params.tol and not params.max_iter:
            affordable = budget.finish_work / (points.n * params.k * points.d)
            lloyd = replace(lloyd, max_iter=int(np.clip(affordable, 1, lloyd.max_iter)))
        partition = search(points, params.k, lloyd, budget, params.init, params.n_init)
    path = Path(partition.centers, points.run) if params.trace else None
    ending = replace(lloyd, watch=path.add if path else None).settle(partition)
    return Solution(partition, ending, replace(params, max_iter=lloyd.max_iter), path)


def _best_seeds(points: Blocks, params: LloydParams, lloyd: Lloyd) -> Floats:
    """A trace is Lloyd's path alone, so it restarts where the search would relocate."""
    sample = points.sample(max(TRACED_SAMPLE_ROWS, TRACED_ROWS_A_CLUSTER * params.k))
    seed = SEEDINGS[params.init]
    starts = (seed(sample, params.k) for _ in range(params.n_init or TRACED_STARTS))
    return min(starts, key=lambda centers: lloyd(sample, centers).cost)


def cost(points: Points, params: LloydParams) -> Cost:
    if not _asks_for_exact(points, params):
        return search_cost(points, params)
    memory, work = line.cost(points.n)
    labelling = distance_work(points.n * params.k, points)
    return Cost(max(memory, ROW_BYTES * points.n), work + labelling)


def search_cost(points: Points, params: LloydParams) -> Cost:
    """Of `solve`. The search copies at most a sample of the rows."""
    budget = BUDGETS[params.effort]
    searched = min(
        points.n, LEAST_REDUCTION * max(budget.coreset_rows, budget.rows_per_cluster * params.k)
    )
    copies = SEARCHED_COPIES * FLOAT_BYTES * searched * points.d
    return Cost(
        memory=ROW_BYTES * points.n + copies + centers_memory(params.k, points),
        work=distance_work(PASSES[params.effort] * points.n * params.k, points),
    )


def centers_memory(k: int, points: Points) -> int:
    """The bytes that a search for k centres takes, however few the rows."""
    return CENTER_COPIES * FLOAT_BYTES * k * points.d


ALGORITHM = Algorithm(
    name="kmeans",
    params=LloydParams,
    fit=fit,
    state=Means,
    cost=cost,
    cheaper_choice="a smaller k, or a sample of the rows",
    streams=True,
)
