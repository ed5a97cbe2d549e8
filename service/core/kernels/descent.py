"""One start of the search: Lloyd, relocations, and single-row moves.

It is written once, for any rows that can settle centres. On `FewRows` it is compiled, and holds
no GIL. On others it runs as plain Python, between the same kernels.
"""

from typing import Annotated, NamedTuple, Protocol

import numpy as np

from service.core.kernels.compiler import (
    Array,
    Matrix,
    allocating,
    as_int,
    in_kernels,
    inner,
    kernel,
    record_type,
)
from service.core.kernels.drafts import Draft, FewRows, FewRowsType, any_rival, settle_few
from service.core.kernels.moves import find_partners, merge_cheapest, move_rows, split

# A split saves at most its cluster's cost. The factor leaves room for what neighbours then gain.
MERGE_TO_SPLIT = 5
SPLITS_AT_SMALL_K = 4  # a relocation splits up to k clusters, or up to this many
SPLIT_STEPS = 3  # of Lloyd within a relocation, to see what each new centre attracts
MOST_SWEEPS = 10  # of single-row moves; each moves far fewer rows than the last
SWEEPS_A_LIST = 4  # of the clusters that each row may join
DRAWS_A_RELOCATION = 2**24  # at most
WORK_BETWEEN_CHECKS = 2**28  # multiply-adds of measuring pairs singly: about a tenth of a second
PAIR_WORK = 16  # what a pair costs beyond its features, mostly in divisions


class Cancellable(Protocol):
    def check(self) -> None: ...


class Searched(Cancellable, Protocol):
    @property
    def values(self) -> Array: ...

    @property
    def weights(self) -> Array: ...

    @property
    def manhattan(self) -> bool: ...

    def settle(self, centers: Array, steps: int, momentum: float) -> Draft: ...

    def rivals(self, means: Array) -> Array: ...


class Descent(NamedTuple):
    """How far one start goes."""

    steps: int  # of Lloyd, after each move
    momentum: float
    relocations: int  # at most
    patience: int  # relocations in a row that may gain less than `least_gain`
    least_gain: float  # a share of the cost
    single_row_moves: bool


SearchedType = Annotated[Searched, record_type(FewRows)]
DescentType = Annotated[Descent, record_type(Descent)]


@kernel
def _go_on(rows: FewRowsType) -> None:
    """A start on few rows is over before it need be cancelled."""


@in_kernels(_go_on)
def _check(work: Cancellable) -> None:
    work.check()


@in_kernels(settle_few)
def _settle(rows: Searched, centers: Array, steps: int, momentum: float) -> Draft:
    return rows.settle(centers, steps, momentum)


@in_kernels(any_rival)
def _rivals(rows: Searched, means: Array) -> Array:
    return rows.rivals(means)


@inner
def _between_checks(centers: Array) -> int:
    """So many rows can be measured against all the centres."""
    one_row: int = len(centers) * (centers.shape[1] + PAIR_WORK)
    return 1 + WORK_BETWEEN_CHECKS // one_row


@allocating
def merged(
    work: Cancellable, centers: Array, masses: Array, k: int, manhattan: bool
) -> tuple[Array, float]:
    """Merge the cheapest pair until k centres are left (Equitz 1989). And the last merge's cost."""
    centers = centers.copy()
    masses = masses.copy()
    count = len(centers)
    costs = np.empty(count)
    partners = np.zeros(count, np.int32)
    steps = _between_checks(centers)
    for start in range(0, count, steps):
        _check(work)
        stop = min(start + steps, count)
        find_partners(centers, masses, manhattan, start, stop, costs, partners)
    cost = 0.0
    while count > max(k, 1):
        _check(work)
        count, cost = merge_cheapest(centers, masses, manhattan, count, k, steps, costs, partners)
    return centers[:k], cost


@inner
def could_pay(cheapest_merge: float, costs: Array) -> bool:
    """Not when the cheapest merge costs far more than a split of any cluster could gain."""
    for cost in costs:  # noqa: SIM110
        if cheapest_merge < MERGE_TO_SPLIT * cost:
            return True
    return False


@allocating
def _move_single_rows(rows: Searched, draft: Draft) -> Array:
    """Hartigan's (1975) moves, which leave optima that hold Lloyd. For squared distance only."""
    means, masses = draft.means.copy(), draft.masses.copy()
    labels, margins = draft.labels.copy(), draft.margins.copy()
    size = _between_checks(means)
    for sweep in range(MOST_SWEEPS):
        if sweep % SWEEPS_A_LIST == 0:
            rivals = _rivals(rows, means)
        moved = 0
        for start in range(0, len(labels), size):
            _check(rows)
            some = slice(start, start + size)
            about = labels[some], margins[some], rivals[some]
            moved += move_rows(rows.values[some], rows.weights[some], *about, means, masses)
        if not moved:
            break
    return means


def descend(
    rows: SearchedType, descent: DescentType, centers: Matrix, seed: int
) -> tuple[Draft, int]:
    """The best draft from this start, and the number of relocations that were tried.

    A relocation is a breath of breathing k-means (Fritzke 2020): split costly clusters, settle, and
    merge back down to k.
    """
    k = len(centers)
    best = _settle(rows, centers, descent.steps, descent.momentum)
    tried = failures = as_int(0)
    while tried < descent.relocations and failures < descent.patience:
        if not failures:
            _, cheapest = merged(rows, best.centers, best.masses, k - 1, rows.manhattan)
            if not could_pay(cheapest, best.costs):
                break
        tried += 1
        most = max(k, SPLITS_AT_SMALL_K)
        counter = seed + tried * DRAWS_A_RELOCATION
        more = split(rows.values, rows.weights, best.centers, best.labels, best.raw, most, counter)
        grown = _settle(rows, more, SPLIT_STEPS, 0.0)
        fewer, _ = merged(rows, grown.means, grown.masses, k, rows.manhattan)
        trial = _settle(rows, fewer, descent.steps, descent.momentum)
        failures = 0 if trial.cost < best.cost * (1 - descent.least_gain) else failures + 1
        best = trial if trial.cost < best.cost else best
    if descent.single_row_moves:
        trial = _settle(rows, _move_single_rows(rows, best), descent.steps, descent.momentum)
        best = trial if trial.cost < best.cost else best
    return best, tried


descend_in_kernel = kernel(descend)
