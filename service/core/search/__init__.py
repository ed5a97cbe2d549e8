"""The search for a better optimum than Lloyd's alone.

Few rows are searched directly. Many get a pilot fit, which guides the drawing of a coreset, and the
coreset is searched in their place. Where the budget affords no search even of that, the start is
made in two levels.
"""

from service.core.block_labels import Checkpoint
from service.core.lloyd import Lloyd
from service.core.partition import Partition
from service.core.rows import Blocks, Points
from service.core.search.budgets import BUDGETS, Budget
from service.core.search.local import LocalSearch, affordable_relocations, by_cost
from service.core.search.moves import could_improve
from service.core.search.sampling import coreset, pilot_fit
from service.core.search.two_level import rough_partition
from service.core.types import InitName

__all__ = ["BUDGETS", "LEAST_REDUCTION", "Budget", "LocalSearch", "by_cost", "search"]

LEAST_REDUCTION = 3  # a coreset repays its pilot fit only if the rows are this many times more
PILOT_ERROR = 2  # by chance, a sample has a cheaper merge and a costlier cluster than all rows
MOST_SEEDING_WORK = 2**25  # k^2 d, at which seeding all centres together takes about 50 ms


def search(
    points: Blocks, k: int, lloyd: Lloyd, budget: Budget, init: InitName, starts: int | None
) -> Partition:
    """The best partition found, for Lloyd to finish on every row. Until then it may be rough.

    `starts` insists on that many restarts. None leaves their number to the budget.
    """
    if k == 1:
        return Partition(points, points.metric.project(points.moments.means[None]))

    size = budget.coreset_size(k)
    if isinstance(points, Points) and not starts and _is_beyond_search(points, k, size, budget):
        return rough_partition(points, k, lloyd, init)

    if isinstance(points, Points) and points.n <= LEAST_REDUCTION * size:
        on_all = LocalSearch(points, k, lloyd, budget.on_all, init)
        is_slow_to_seed = k * k * points.d >= max(MOST_SEEDING_WORK, budget.on_all.work)
        start = rough_partition(points, k, lloyd, init).centers if is_slow_to_seed else None
        return Partition(points, on_all.best(starts, start).centers)

    pilot = pilot_fit(points, int(min(k, budget.pilot_centers)), lloyd, init)
    pilot_has_k = len(pilot.centers) == k
    if pilot_has_k and not starts and not could_improve(points, pilot, by=PILOT_ERROR):
        whole = Partition(points, pilot.centers)
        whole.middles = lloyd.recenter(whole)  # k-medians keeps those of unchanged clusters
        whole.move_to(whole.middles)
        if not could_improve(points, whole):  # the sample may have missed some far rows
            return whole
        checkpoint = whole.checkpoint
    else:
        checkpoint = Checkpoint.at(points, pilot.centers)

    on_coreset = LocalSearch(coreset(points, checkpoint, size), k, lloyd, budget.on_coreset, init)
    first = checkpoint.centers if pilot_has_k else None
    return Partition(points, on_coreset.best(starts, first).centers)


def _is_beyond_search(points: Points, k: int, size: int, budget: Budget) -> bool:
    """Whether the rows or the centres are many, and a coreset of `size` affords no relocation."""
    is_large = points.n > LEAST_REDUCTION * size or k * k * points.d > MOST_SEEDING_WORK
    relocations = affordable_relocations(budget.on_coreset, min(size, points.n), points.d, k)
    return is_large and not relocations
