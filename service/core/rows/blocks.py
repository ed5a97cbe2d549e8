"""A block of weighted rows, and the work that is done on one block.

The blocks depend on the data's shape alone, and their results are always combined in order, so no
answer depends on the number of threads.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from service.core.kernels import draws, sums, tiles
from service.core.kernels.nearest import nearest, own_distances
from service.core.rows.codebook import Codebook
from service.core.run import Run
from service.core.types import Floats, Ints, Moments

BLOCK_CELLS = 2**17  # 1 MB, about a core's cache
# Threads lose time whenever they hand over the GIL, so a long table has larger blocks.
AMPLE_BLOCKS = 16
MOST_BLOCK_CELLS = 2**20
LEAST_BLOCK_ROWS = 2**11  # enough to repay laying out the centres for each block
MOST_BLOCK_ROWS = 2**15  # so that narrow rows are shared among threads too

ROW_WORK = 8  # what comparing a row with a centre costs beyond its features, in multiply-adds
# Multiply-adds that a kernel may do before a cancel is looked for: a few tenths of a second.
SCREENING_WORK = 2**33  # in float32
EXACT_WORK = 2**30  # in float64

MOST_SCANNED_CENTERS = 2**8  # of one feature. Past this, a binary search among them is quicker

_ROW_NUMBERS = np.arange(MOST_BLOCK_ROWS, dtype=np.int32)
ONES = np.ones(MOST_BLOCK_ROWS)
_NO_LABELS = np.empty(0, np.int32)


def even_spans(n: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(n * i // count for i in range(count + 1))]


def spans_of(n: int, most_rows: int) -> list[slice]:
    """As few equal spans as will hold n rows."""
    return even_spans(n, math.ceil(n / most_rows))


def one_or_even(count: int) -> int:
    """A count of equal pieces of work, rounded down so that two threads end together."""
    return max(count - count % 2, 1)


def paired_spans(n: int, most_rows: int) -> list[slice]:
    """As `spans_of`, but one or an even number of them."""
    if n <= most_rows:
        return [slice(0, n)]
    return even_spans(n, one_or_even(math.ceil(n / most_rows) + 1))


def spans(n: int, d: int) -> list[slice]:
    """The blocks of an (n, d) table."""
    if n <= LEAST_BLOCK_ROWS:
        return [slice(0, n)] if n else []
    cells = min(max(n * d / AMPLE_BLOCKS, BLOCK_CELLS), MOST_BLOCK_CELLS)
    rows = min(max(math.ceil(cells / d), LEAST_BLOCK_ROWS), MOST_BLOCK_ROWS)
    return paired_spans(n, rows)


def spans_by_work(n: int, others: Floats, most_work: int) -> Sequence[slice]:
    """Cut n rows so that measuring a span against all the `others` takes at most this work."""
    count, d = others.shape
    work = n * count * (d + ROW_WORK)
    if work <= most_work:
        return [slice(0, n)]
    return even_spans(n, min(math.ceil(work / most_work), n))


@dataclass
class Block:
    start: int  # its first row's number among all rows
    values: Floats  # (n, d)
    weights: Floats  # (n,)
    run: Run  # to be checked during long work on this one block
    # What a partition leaves here between steps, each (n,), and the step that it is true of.
    labels: Ints = field(default_factory=lambda: _NO_LABELS)
    margins: Floats = field(init=False)
    raw: Floats | None = None
    step: int | None = None

    def __post_init__(self) -> None:
        self.n = len(self.values)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.n)

    def make_room(self) -> None:
        if len(self.labels) != self.n:  # `Points` gives its blocks room itself
            self.labels = np.empty(self.n, np.int32)
            self.margins = np.empty(self.n)

    def forget_labels(self) -> None:
        self.make_room()
        self.labels.fill(sums.UNCOUNTED)
        self.margins.fill(0)

    def cut(self, spans: Sequence[slice]) -> Iterator["Block"]:
        """Views of these rows and of their labels, with a look for a cancel before each."""
        for rows in spans:
            self.run.check()
            piece = Block(self.start + rows.start, self.values[rows], self.weights[rows], self.run)
            piece.labels = self.labels[rows]
            piece.margins = self.margins[rows]
            yield piece


class Nearest(NamedTuple):
    labels: Ints
    raw: Floats  # squared or Manhattan distances

    @staticmethod
    def empty(n: int) -> "Nearest":
        return Nearest(np.empty(n, np.int32), np.empty(n))

    def put(self, rows: slice, part: "Nearest") -> None:
        self.labels[rows] = part.labels
        self.raw[rows] = part.raw


def nearest_in_block(
    block: Block, centers: Floats, manhattan: bool, codebook: Codebook | None
) -> Nearest:
    k, d = centers.shape
    if d == 1 and k > MOST_SCANNED_CENTERS:
        return _nearest_on_line(block.values, centers, manhattan)
    labels = np.empty(block.n, np.int32)
    find_nearest(block, centers, manhattan, codebook, labels, np.empty(block.n))
    return Nearest(labels, own_distances(block.values, labels, centers, manhattan))


def find_nearest(
    block: Block,
    centers: Floats,
    manhattan: bool,
    codebook: Codebook | None,
    labels: Ints,
    margins: Floats,
) -> None:
    """Fill in each row's label and margin."""
    for rows in spans_by_work(block.n, centers, SCREENING_WORK):
        block.run.check()
        numbers = _ROW_NUMBERS[rows]
        if codebook:
            labels[rows], margins[rows] = codebook.nearest(block.values, numbers)
        else:
            nearest(block.values, numbers, centers, manhattan, labels[rows], margins[rows])


def _nearest_on_line(values: Floats, centers: Floats, manhattan: bool) -> Nearest:
    """The nearer of the two centres around each value, and the lower number of a tie."""
    places, numbers = np.unique(centers, return_index=True)
    above = places.searchsorted(values[:, 0])
    around = numbers.astype(np.int32).take([above - 1, above], mode="clip")
    first = around.min(axis=0)
    second = around.max(axis=0)
    to_first = own_distances(values, first, centers, manhattan)
    to_second = own_distances(values, second, centers, manhattan)
    return Nearest(np.where(to_second < to_first, second, first), np.minimum(to_first, to_second))


@np.errstate(invalid="ignore", over="ignore")  # callers find bad values by their moments
def block_moments(block: Block) -> Moments:
    """Taken about the heaviest row, so that a large offset costs no precision."""
    origin = block.values[block.weights.argmax()].astype(np.float64)
    mass = block.weights.sum()
    labels = np.zeros(block.n, np.int32)
    first, second = sums.moments(block.values, block.weights, labels, origin[None])[:, 0] / mass
    return Moments(mass, origin + first, np.maximum(second - first * first, 0))


@np.errstate(invalid="ignore", over="ignore")
def pooled(*parts: Moments) -> Moments:
    """The moments of all the parts' rows together (Chan, Golub and LeVeque 1979)."""
    masses, means, variances = map(np.array, zip(*parts, strict=True))
    shares = masses / masses.sum()
    offsets = means - means[0]
    offset = shares @ offsets
    variance = shares @ (variances + (offsets - offset) ** 2)
    return Moments(float(masses.sum()), means[0] + offset, variance)


def draw(block: Block, chances: Floats, seed: float) -> tuple[Ints, Floats]:
    """Take each row with its chance. Returns those taken, and their weights over their chances."""
    return draws.draw_rows(chances, block.weights, int(seed * 2**53) + block.start)


def distance_table(form: int, tiled: Floats, others: Floats, n: int) -> Floats:
    """(others, n), for n rows in tiles."""
    table = np.empty((len(others), len(tiled) * tiled.shape[2]))
    tiles.pairwise(form, tiled, others, table)
    return table[:, :n]


def group(labels: Ints, k: int) -> tuple[Ints, Ints]:
    """Row numbers sorted by cluster, and where each of the k clusters starts among them."""
    return sums.sort_by_label(np.ascontiguousarray(labels, np.int32), k)
