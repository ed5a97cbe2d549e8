"""Rows as a search sees them: something that settles centres into a draft."""

from dataclasses import replace

import numpy as np

from service.core.kernels.descent import Searched
from service.core.kernels.drafts import Draft, FewRows, packed
from service.core.lloyd import Lloyd
from service.core.rows import Points
from service.core.rows.blocks import ROW_WORK
from service.core.types import Floats, Ints

MOST_TILED_WORK = 2**22  # of a pass, in multiply-adds. Past it, margins and threads repay Python
# For single-row moves, the centres are dealt into so many shares, and a row may join the nearest of
# each. It misses its second nearest centre only if that falls in the same share as its own.
RIVALS = 8
LEAST_SHARE = 8  # centres in each
LEAST_LISTED_CELLS = 2**13  # k x d. Below it, trying every centre is as quick


def searched(points: Points, k: int, lloyd: Lloyd) -> Searched:
    takes_means = lloyd.takes_means and not points.metric.manhattan
    if takes_means and points.n * k * (points.d + ROW_WORK) <= MOST_TILED_WORK:
        values = np.asarray(points.values, np.float64)
        tiles, origin, scale = packed(values, np.arange(points.n, dtype=np.int32))
        return FewRows(
            values=_read_only(values),
            weights=_read_only(points.weights),
            tiles=_read_only(tiles),
            origin=_read_only(origin),
            scale=scale,
            least_shift=float(lloyd.least_shift),
            spherical=points.metric.spherical,
        )
    return AnyRows(points, lloyd)


def _read_only(array: Floats) -> Floats:
    """Within a record, Numba takes only the very type that was compiled."""
    view = array.view()
    view.setflags(write=False)
    return view


class AnyRows:
    """Settled by `Lloyd` itself."""

    def __init__(self, points: Points, lloyd: Lloyd) -> None:
        self.points = points
        self.lloyd = lloyd
        self.values = points.values
        self.weights = points.weights
        self.manhattan = points.metric.manhattan

    def settle(self, centers: Floats, steps: int, momentum: float) -> Draft:
        lloyd = replace(self.lloyd, max_iter=steps, momentum=momentum, may_leave_empty=True)
        found = lloyd(self.points, self.points.metric.project(centers))
        return Draft(
            cost=found.cost,
            centers=found.centers,
            means=found.means(),
            masses=found.masses.copy(),
            costs=found.costs,
            labels=found.rows.labels,
            raw=found.rows.raw,
            margins=self.points.room().margins.copy(),
        )

    def rivals(self, means: Floats) -> Ints:
        """(n, some) clusters that each row might join: the nearest of each random share of them.

        That takes one screened pass. With few or narrow centres there is no list.
        """
        if len(means) < LEAST_SHARE * RIVALS or means.size < LEAST_LISTED_CELLS:
            return np.empty((self.points.n, 0), np.int32)
        shares = np.array_split(
            self.points.run.rng.permutation(len(means)).astype(np.int32), RIVALS
        )
        return np.column_stack([each[self.points.nearest(means[each]).labels] for each in shares])

    def check(self) -> None:
        self.points.run.check()
