"""The labels that a block keeps for a `Partition`, and what is measured from them.

These functions run wherever their block is held. Only their results travel.
"""

from functools import reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from service.core.kernels import sums as kernels
from service.core.kernels.codes import SHAVE
from service.core.kernels.nearest import own_distances
from service.core.rows import Block, Blocks, Nearest, Points
from service.core.rows.blocks import (
    ONES,
    SCREENING_WORK,
    find_nearest,
    nearest_in_block,
    spans_by_work,
)
from service.core.rows.codebook import Codebook, codebook_for
from service.core.types import Floats, Ints

NO_STEP = -1

_steps = count()


class Checkpoint(NamedTuple):
    """What a block needs in order to know its labels, or to find them again."""

    centers: Floats
    manhattan: bool
    step: int  # unique to these centres
    codebook: Codebook | None = None

    @staticmethod
    def at(points: Blocks, centers: Floats) -> "Checkpoint":
        """A new step, which no block has labels for yet."""
        if isinstance(points, Points):
            points.room()
        manhattan = points.metric.manhattan
        return Checkpoint(
            centers, manhattan, next(_steps), codebook_for(points.n, centers, manhattan)
        )


class Change(NamedTuple):
    """What one step did to the sums of some blocks."""

    clusters: Ints  # (m,)
    sums: Floats  # (m, d + 2), to be added to those clusters' sums
    has_totals: bool  # a block had no labels, so it gave its whole sums
    has_updates: bool  # a block had labels, so it gave only the rows that moved

    def merged(self, other: "Change") -> "Change":
        clusters = np.union1d(self.clusters, other.clusters)
        sums = np.zeros((len(clusters), self.sums.shape[1]))
        for change in (self, other):
            sums[clusters.searchsorted(change.clusters)] += change.sums
        return Change(
            clusters,
            sums,
            has_totals=self.has_totals or other.has_totals,
            has_updates=self.has_updates or other.has_updates,
        )


class FarRows(NamedTuple):
    values: Floats  # (m, d), farthest first
    raw: Floats  # (m,) raw distances

    def merged(self, other: "FarRows", most: int) -> "FarRows":
        raw = np.concatenate([self.raw, other.raw])
        kept = largest(raw, most)
        return FarRows(np.concatenate([self.values, other.values])[kept], raw[kept])


def largest(values: Floats, most: int) -> Ints:
    """Where the largest values above 0 stand, largest first. Ties keep their order."""
    places = np.flatnonzero(values > 0)
    if len(places) > most:
        places = np.flatnonzero(values >= np.partition(values, -most)[-most])
    return places[np.argsort(-values[places], kind="stable")[:most]]


def relabel(
    block: Block,
    checkpoint: Checkpoint,
    drift: Floats,
    last_step: int,
    newcomers: Floats | None = None,
) -> Change:
    """`newcomers` are the places of any centres that had no rows, and whose moves `drift` omits."""
    has_labels = block.step == last_step
    block.step = block.raw = None  # a cancel below leaves no half-done labels in use
    if not has_labels:
        block.forget_labels()
    elif newcomers is not None:
        _narrow_margins(block, checkpoint, newcomers)
    spans = spans_by_work(block.n, checkpoint.centers, SCREENING_WORK)
    if len(spans) == 1:
        change = _relabel_rows(block, checkpoint, drift, has_labels)
    else:
        pieces = (_relabel_rows(piece, checkpoint, drift, has_labels) for piece in block.cut(spans))
        change = reduce(Change.merged, pieces)
    block.step = checkpoint.step
    return change


def _narrow_margins(block: Block, checkpoint: Checkpoint, newcomers: Floats) -> None:
    """No row's margin may be more than its own centre's lead over the nearest newcomer."""
    own = own_distances(block.values, block.labels, checkpoint.centers, checkpoint.manhattan)
    other = nearest_in_block(block, newcomers, checkpoint.manhattan, None).raw
    if not checkpoint.manhattan:
        own, other = np.sqrt(own), np.sqrt(other)
    np.minimum(block.margins, other * SHAVE - own, out=block.margins)


def _relabel_rows(block: Block, checkpoint: Checkpoint, drift: Floats, has_labels: bool) -> Change:
    centers, manhattan, _, codebook = checkpoint
    values, weights, labels, margins = block.values, block.weights, block.labels, block.margins
    if codebook:
        rows = kernels.doubtful_rows(drift, labels, margins)
        found = codebook.nearest(values, rows)
        clusters, sums = kernels.recount(
            values, weights, len(centers), rows, *found, labels, margins
        )
    else:
        clusters, sums = kernels.relabel(
            values, weights, centers, drift, manhattan, labels, margins
        )
    return Change(clusters, sums, not has_labels, has_labels)


def labels_of(block: Block, checkpoint: Checkpoint) -> Ints:
    centers, manhattan, step, codebook = checkpoint
    if block.step != step:
        block.make_room()
        block.step = block.raw = None
        find_nearest(block, centers, manhattan, codebook, block.labels, block.margins)
        block.step = step
    return block.labels


def whole_sums(block: Block, checkpoint: Checkpoint) -> Change:
    """Of all the block's rows, and not only those that moved."""
    rows = np.arange(block.n, dtype=np.int32)
    labels = labels_of(block, checkpoint)
    found = kernels.sum_rows(block.values, rows, block.weights, labels, len(checkpoint.centers))
    return Change(*found, has_totals=True, has_updates=False)


def nearest(block: Block, checkpoint: Checkpoint) -> Nearest:
    labels = labels_of(block, checkpoint)
    if block.raw is None:
        block.raw = own_distances(block.values, labels, checkpoint.centers, checkpoint.manhattan)
    return Nearest(labels, block.raw)


def costs(block: Block, checkpoint: Checkpoint) -> Floats:
    labels, raw = nearest(block, checkpoint)
    return kernels.totals(labels, raw, block.weights, len(checkpoint.centers))


def masses_and_costs(block: Block, checkpoint: Checkpoint) -> Floats:
    labels = labels_of(block, checkpoint)
    masses = kernels.totals(labels, block.weights, ONES[: block.n], len(checkpoint.centers))
    return np.array([masses, costs(block, checkpoint)])


def measure(block: Block, checkpoint: Checkpoint, whole: Nearest) -> Floats:
    """As `costs`, and the block's rows are put in `whole`."""
    whole.put(block.span, nearest(block, checkpoint))
    block.raw = whole.raw[block.span]
    return costs(block, checkpoint)


def moments(block: Block, checkpoint: Checkpoint) -> Floats:
    return kernels.moments(
        block.values, block.weights, labels_of(block, checkpoint), checkpoint.centers
    )


def farthest(block: Block, checkpoint: Checkpoint, targets: Floats, most: int) -> FarRows:
    raw = own_distances(block.values, labels_of(block, checkpoint), targets, checkpoint.manhattan)
    rows = largest(raw, most)
    return FarRows(block.values[rows], raw[rows])
