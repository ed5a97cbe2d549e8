"""k-means: Lloyd (1982) from the best start that the search finds, or from a given one.

One feature needs no search: `line.py` finds its optimum. `bounded/` takes over where the clusters
break bounds on their sizes.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import methodcaller
from typing import Annotated, NamedTuple, Self, cast

import numpy as np

from service.core import bounded, line
from service.core.algorithms.contract import Algorithm, Details, Fit, distance_work
from service.core.algorithms.params import LloydParams, option
from service.core.bounded import Sizes
from service.core.declarations import integers
from service.core.lloyd import Ending, Lloyd
from service.core.metrics import EUCLIDEAN
from service.core.momentum import KMEANS_MOMENTUM
from service.core.partition import Partition
from service.core.rows import Blocks, Nearest, Points
from service.core.search import BUDGETS, LEAST_REDUCTION, LocalSearch, search
from service.core.seeding import SEEDINGS
from service.core.states import Means, State
from service.core.trace import Path
from service.core.types import FLOAT_BYTES, Cost, Floats, about
from service.errors import Notice

TRACED_STARTS = 10
TRACED_SAMPLE_ROWS = 2**14  # on which a traced fit compares its starts
TRACED_ROWS_A_CLUSTER = 32

# A whole fit costs about this many full passes, since bounds spare most rows later.
PASSES = {"fast": 3, "balanced": 10, "thorough": 10}
ROW_BYTES = 32  # a row's label, margin and distance in its block, and the label and distance joined
SEARCHED_COPIES = 2  # of the rows that are searched: as a sample, and as tiles
DRAFTS_ROW_BYTES = 128  # of a searched row, in the drafts that two starts and the best one hold
CENTER_COPIES = 25  # the centres and their sums, in each partition that the search keeps

NOT_EXACT = Notice(
    "not_exact",
    "A `source` is searched, so these clusters may fall a little short of the best. For the exact "
    "optimum of one feature, send its values in the request.",
)

Recenter = Callable[[Partition], Floats]


@dataclass(frozen=True, kw_only=True)
class KMeansParams(LloydParams):
    size_min: float | None = option(
        None, "The fewest rows in a cluster, or its least weight. Default: no bound.", ge=0
    )
    size_max: float | None = option(
        None, "The most rows in a cluster, or its greatest weight. Default: no bound.", gt=0
    )
    balance: float | None = option(
        None,
        "Each cluster's rows or weight lie within this share of the mean. 0 is as equal as can "
        "be. Default: no bound.",
        ge=0,
        le=1e6,
    )

    @property
    def sizes(self) -> Sizes:
        return Sizes(self.size_min, self.size_max, self.balance)

    def for_trial(self, k: int, economy: int) -> Self:
        """Trials run on samples, and look for the rows' own groups. So they have no bounds."""
        return replace(super().for_trial(k, economy), **vars(Sizes()))


@dataclass(frozen=True)
class Parted(Details):
    parted_rows: Annotated[
        Annotated[int, integers()] | None,
        about("With size bounds: the rows of the fit to which predict gives another label."),
    ] = None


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
    if not params.sizes:
        return replace(_fit_freely(points, params), details=Parted())
    assert isinstance(points, Points)
    problem = bounded.Problem(points, params.k, params.sizes)
    free = _fit_freely(points, params)
    if not params.trace and problem.is_met_by(free.nearest(points).labels):
        return replace(free, state=Means(free.state.centers, np.zeros(params.k)), details=Parted(0))
    return _fit_within(problem, free, cast(LloydParams, free.params))


def fit_trial(points: Points, params: LloydParams) -> Fit:
    """Where the search settles its drafts on every row, its best one will do, unpolished."""
    budget = BUDGETS[params.effort].divided(params.economy)
    is_whole = points.n <= LEAST_REDUCTION * budget.coreset_size(params.k)
    is_exact = params.k in (1, points.n) or _asks_for_exact(points, params)
    if is_exact or not is_whole or params.effort == "fast":
        return fit(points, params)
    lloyd = replace(_lloyd(points, params, Partition.means), momentum=KMEANS_MOMENTUM)
    effort = replace(budget.on_all, single_row_moves=False)
    draft = LocalSearch(points, params.k, lloyd, effort, params.init).best(params.n_init)
    return Fit(Means(draft.centers), params, assignment=Nearest(draft.labels, draft.raw))


def _fit_within(problem: bounded.Problem, free: Fit, params: LloydParams) -> Fit:
    """`free` is the fit with no bounds."""
    points = problem.points
    lloyd = _lloyd(points, params, methodcaller("means"))  # `Bounded` has its own
    if free.path:
        solved = problem.from_start(free.path.centers[0], lloyd, trace=True)
    elif params.start is not None:
        solved = problem.from_start(points.metric.embed(params.start), lloyd, trace=False)
    else:
        lloyd = replace(lloyd, momentum=KMEANS_MOMENTUM)
        solved = problem.searched(
            free.state.centers, lloyd, params.effort, params.init, params.n_init, params.tol
        )
    return Fit(
        state=solved.state,
        params=params,
        objective=points.weighted_sum(solved.rows.raw) * points.metric.cost_per_raw,
        ending=solved.ending,
        details=Parted(solved.parted_rows),
        notices=params.notices_of(solved.ending) + _about_parted(solved.parted_rows),
        path=solved.path,
        assignment=solved.rows,
    )


def _about_parted(rows: int) -> list[Notice]:
    if not rows:
        return []
    message = (
        f"To hold the bounds, {rows:,} of the rows got another label than predict would give them: "
        "equal rows that had to be parted, or weighted rows near a boundary. Use this fit's own "
        "labels for them."
    )
    return [Notice("parted_rows", message)]


def _fit_freely(points: Blocks, params: LloydParams) -> Fit:
    if not _asks_for_exact(points, params):
        return solve(points, params).as_fit(Means)
    if not isinstance(points, Points):
        fitted = solve(points, params).as_fit(Means)
        return replace(fitted, notices=[*fitted.notices, NOT_EXACT])
    state = Means(line.best_centers(points, params.k))
    nearest = state.assign(points)
    return Fit(
        state=state,
        params=replace(params, max_iter=params.most_iterations),
        objective=points.weighted_sum(nearest.raw),
        assignment=nearest,
        is_optimal=True,
    )


def _asks_for_exact(points: Blocks, params: LloydParams) -> bool:
    """A given start and a trace ask for Lloyd's own steps."""
    is_line = points.d == 1 and points.metric.name == EUCLIDEAN.name
    return is_line and params.k > 1 and params.start is None and not params.trace


def solve(points: Blocks, params: LloydParams, recenter: Recenter = Partition.means) -> Solution:
    lloyd = _lloyd(points, params, recenter)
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


def _lloyd(points: Blocks, params: LloydParams, recenter: Recenter) -> Lloyd:
    return Lloyd(params.most_iterations, params.least_shift(points), recenter)


def _best_seeds(points: Blocks, params: LloydParams, lloyd: Lloyd) -> Floats:
    """A trace is Lloyd's path alone, so it restarts where the search would relocate."""
    sample = points.sample(max(TRACED_SAMPLE_ROWS, TRACED_ROWS_A_CLUSTER * params.k))
    seed = SEEDINGS[params.init]
    starts = (seed(sample, params.k) for _ in range(params.n_init or TRACED_STARTS))
    return min(starts, key=lambda centers: lloyd(sample, centers).cost)


def cost(points: Points, params: LloydParams) -> Cost:
    free = _free_cost(points, params)
    if not params.sizes:
        return free
    within = bounded.cost(points, params.k, params.effort, params.n_init or 1)
    return Cost(free.memory + within.memory, free.work + within.work)


def _free_cost(points: Points, params: LloydParams) -> Cost:
    if not _asks_for_exact(points, params):
        return search_cost(points, params)
    return line.cost(points.n)


def search_cost(points: Points, params: LloydParams) -> Cost:
    """Of `solve`. The search copies at most a sample of the rows."""
    searched = min(points.n, LEAST_REDUCTION * BUDGETS[params.effort].coreset_size(params.k))
    copies = searched * (SEARCHED_COPIES * FLOAT_BYTES * points.d + DRAFTS_ROW_BYTES)
    return Cost(
        memory=ROW_BYTES * points.n + copies + centers_memory(params.k, points),
        work=distance_work(PASSES[params.effort] * points.n * params.k, points),
    )


def centers_memory(k: int, points: Points) -> int:
    """The bytes that a search for k centres takes, however few the rows."""
    return CENTER_COPIES * FLOAT_BYTES * k * points.d


ALGORITHM = Algorithm(
    name="kmeans",
    params=KMeansParams,
    fit=fit,
    fit_trial=fit_trial,
    state=Means,
    details=Parted,
    cost=cost,
    cheaper_choice="a smaller k, or a sample of the rows",
    streams=True,
)
