"""When Lloyd's steps are left to one kernel, and how the threads share them there."""

from functools import partial

import numpy as np

from service.core.kernels.steps import COUNTERS, OFFERED, Rule, Shared, take_steps
from service.core.rows import Blocks, Points
from service.core.rows.blocks import ROW_WORK, SCREENING_WORK, one_or_even
from service.core.types import Floats

# Past either of these, Python's part of a step is under a twentieth.
SHORT_ROWS = 2**17
SHORT_WORK = 2**29  # multiply-adds
BOOKKEEPING_WORK = 600  # what a step costs for each row beside its distances, in multiply-adds
LEAST_SHARED_WORK = 6e6  # about 40 microseconds: shorter steps are done before a thread has woken
PIECE_ROWS = 2**12  # about; each piece lays out the centres again
FEW_PIECES = 4


def step_work(points: Blocks, k: int) -> int:
    return points.n * k * (points.d + ROW_WORK)


def has_short_steps(points: Blocks, k: int) -> bool:
    """The kernel is compiled only for squared distances in float64."""
    if not isinstance(points, Points) or points.metric.manhattan:
        return False
    is_short = points.n <= SHORT_ROWS and step_work(points, k) <= SHORT_WORK
    return is_short and points.values.dtype == np.float64


def steps_between_checks(points: Blocks, k: int) -> int:
    return SCREENING_WORK // max(step_work(points, k), 2**20)


def count_pieces(points: Points, k: int) -> int:
    """By the shape alone, so that the number of threads cannot change an answer."""
    if (
        points.n < PIECE_ROWS // 4
        or step_work(points, k) + BOOKKEEPING_WORK * points.n < LEAST_SHARED_WORK
    ):
        return 1
    return one_or_even(max(points.n // PIECE_ROWS, FEW_PIECES))


def shared_state(
    points: Points, centers: Floats, middles: Floats, sums: Floats, peaks: Floats
) -> Shared:
    """The kernel changes `sums`, `peaks`, and the blocks' labels and margins in place."""
    k = len(centers)
    pieces = count_pieces(points, k)
    labels, margins = points.room()
    counters = np.zeros(COUNTERS, np.int32)
    counters[OFFERED] = pieces
    return Shared(
        centers=centers.copy(),
        middles=middles.copy(),
        drift=np.zeros(k),
        labels=labels,
        margins=margins,
        sums=sums,
        peaks=peaks,
        changed=np.empty(k, np.int32),
        counts=np.empty(pieces, np.int32),
        clusters=np.empty((pieces, k), np.int32),
        changes=np.empty((pieces, *sums.shape)),
        counters=counters,
    )


def step_together(points: Points, rule: Rule, until: int, shared: Shared) -> None:
    run = points.run
    run.check()
    join = partial(take_steps, points.values, points.weights, rule, until, shared)
    helpers = run.ask_for_help(join, len(shared.counts))
    has_ended = join()
    for helper in helpers:
        if not helper.cancel() and not has_ended:  # otherwise it has nothing more to write
            helper.result()
