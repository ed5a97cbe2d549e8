"""Lloyd's plain steps, one after another, with no Python in between.

A step on few or narrow rows is over before Python could hand it to a thread. So all threads stay in
one kernel. Each takes the next piece of rows that is on offer, and whichever finishes a step's last
piece adds up the pieces in order, moves the centres, and offers the next step's pieces.
"""

from typing import Annotated, NamedTuple

import numpy as np

from service.core.kernels import atomics
from service.core.kernels.compiler import (
    Array,
    Matrix,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    OutTables,
    OutVector,
    Vector,
    allocating,
    kernel,
    record_type,
)
from service.core.kernels.sums import add_sums, drifts, means, relabel, review
from service.core.kernels.tiles import distance

# Places among the counters. The first three count pieces, over all steps.
OFFERED, TAKEN, FINISHED, N_ITER, HAS_SETTLED, HAS_ENDED = range(6)
COUNTERS = 6
PATIENCE = 2**21  # looks at the counters, about a millisecond, after which an idle thread leaves


class Shared(NamedTuple):
    """What the threads write. Down to `changed`, it is the state of a `Partition`."""

    centers: OutMatrix
    middles: OutMatrix
    drift: OutVector
    labels: OutIndices
    margins: OutVector
    sums: OutMatrix
    peaks: OutMatrix
    changed: OutIndices
    # By piece, what `relabel` returned in this step.
    counts: OutIndices
    clusters: OutIndexTable
    changes: OutTables
    counters: OutIndices


class Rule(NamedTuple):
    """A `Lloyd`, as kernels take it."""

    max_iter: int
    least_shift: float
    momentum: float
    spherical: bool


SharedType = Annotated[Shared, record_type(Shared)]
RuleType = Annotated[Rule, record_type(Rule)]


@kernel
def with_momentum(
    centers: Matrix, targets: Matrix, last_targets: Matrix, strength: float, spherical: bool
) -> Array:
    """Where the centres go next: past their targets, along the targets' own course.

    If that course runs against the step, the centres have overshot and go just to the targets
    (O'Donoghue and Candès 2015). All are (k, d).
    """
    k, d = centers.shape
    agreement = 0.0
    for c in range(k):
        for j in range(d):
            agreement += (targets[c, j] - centers[c, j]) * (targets[c, j] - last_targets[c, j])
    result = targets.copy()
    if agreement <= 0:
        return result
    for c in range(k):
        squares = 0.0
        for j in range(d):
            result[c, j] += strength * (targets[c, j] - last_targets[c, j])
            squares += result[c, j] ** 2
        if spherical and squares > 0:
            for j in range(d):
                result[c, j] /= np.sqrt(squares)
    return result


@kernel
def aim(
    centers: Matrix, middles: Matrix, last_middles: Matrix, n_iter: int, rule: RuleType
) -> Array:
    """The clusters' middles, or past them. A last step must land on them."""
    shift = 0.0
    for c in range(len(centers)):
        shift += distance(centers, c, middles, c, False)
    is_plain = not rule.momentum or n_iter == 1 or n_iter == rule.max_iter
    if is_plain or shift <= rule.least_shift:
        return middles.copy()
    return with_momentum(centers, middles, last_middles, rule.momentum, rule.spherical)


@kernel
def take_steps(X: Matrix, weights: Vector, rule: RuleType, until: int, shared: SharedType) -> bool:
    """Label the rows, then step until the centres settle, or a step needs more care, or `until`.

    Any number of threads may join in, at any time. Says whether the steps have ended. If not, this
    thread has given up waiting for one that is held up, and that one ends them.
    """
    counters = shared.counters
    pieces = len(shared.counts)
    looks = 0
    while looks < PATIENCE and not atomics.read(counters, HAS_ENDED):
        looks += 1
        ticket = atomics.read(counters, TAKEN)
        is_on_offer = ticket < atomics.read(counters, OFFERED)
        if not (is_on_offer and atomics.replace(counters, TAKEN, ticket, ticket + 1)):
            continue
        looks = 0
        _relabel_piece(X, weights, ticket % pieces, shared)
        if atomics.add(counters, FINISHED, 1) % pieces == 0:
            if _add_pieces(shared) and _move_centers(rule, until, shared):
                atomics.add(counters, OFFERED, pieces)
            else:
                atomics.add(counters, HAS_ENDED, 1)
    return bool(atomics.read(counters, HAS_ENDED))


@allocating
def _relabel_piece(X: Array, weights: Array, piece: int, shared: Shared) -> None:
    pieces = len(shared.counts)
    start = len(X) * piece // pieces
    stop = len(X) * (piece + 1) // pieces
    clusters, change = relabel(
        X[start:stop],
        weights[start:stop],
        shared.centers,
        shared.drift,
        False,
        shared.labels[start:stop],
        shared.margins[start:stop],
    )
    shared.counts[piece] = len(clusters)
    for slot in range(len(clusters)):
        shared.clusters[piece, slot] = clusters[slot]
        for j in range(change.shape[1]):
            shared.changes[piece, slot, j] = change[slot, j]


@allocating
def _add_pieces(shared: Shared) -> bool:
    """Says whether the sums give every cluster a sound mean."""
    for piece, count in enumerate(shared.counts):
        clusters = shared.clusters[piece, :count]
        add_sums(clusters, shared.changes[piece], shared.sums, shared.peaks, shared.changed)
    has_empty, has_cancelled = review(shared.sums, shared.peaks)
    return not (has_empty or has_cancelled)


@allocating
def _move_centers(rule: Rule, until: int, shared: Shared) -> bool:
    """Says whether they moved."""
    counters = shared.counters
    if counters[HAS_SETTLED] or counters[N_ITER] == until:
        return False
    middles = np.empty(shared.centers.shape)
    is_doubtful = means(shared.sums, shared.centers, rule.spherical, middles)
    if is_doubtful:
        return False
    counters[N_ITER] += 1
    targets = aim(shared.centers, middles, shared.middles, counters[N_ITER], rule)
    shift = drifts(shared.centers, targets, False, shared.drift)
    counters[HAS_SETTLED] = shift <= rule.least_shift
    for c in range(len(targets)):
        for j in range(targets.shape[1]):
            shared.centers[c, j] = targets[c, j]
            shared.middles[c, j] = middles[c, j]
    return shift > 0
