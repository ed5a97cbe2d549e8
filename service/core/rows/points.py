"""All the rows of a fit. `Points` holds them in memory; files and Dask are `Blocks` too."""

import copy
import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from operator import add, iadd
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from service.core.kernels import sums, tiles
from service.core.kernels.nearest import own_distances
from service.core.metrics import EUCLIDEAN, Metric
from service.core.rows.blocks import (
    BLOCK_CELLS,
    EXACT_WORK,
    ONES,
    ROW_WORK,
    Block,
    Nearest,
    block_moments,
    distance_table,
    draw,
    even_spans,
    nearest_in_block,
    one_or_even,
    pooled,
    spans,
    spans_by_work,
)
from service.core.rows.codebook import codebook_for
from service.core.run import Run
from service.core.types import Floats, Ints, Moments

Item = TypeVar("Item")
Result = TypeVar("Result")
Merge = Callable[[Result, Result], Result]

MOST_PARTS = 8
LEAST_PART_ROWS = 8  # for each cluster, to repay making and merging a part's table
# Of one pass for one centre. Smaller fits are mostly Python, and two threads that hand each other
# the GIL are slower than one.
LEAST_SIDE_BY_SIDE_WORK = 24_000

_NO_WEIGHTS = np.empty(0)


class Blocks(ABC):
    """What k-means needs of its rows. Every weight is positive."""

    n: int
    d: int
    metric: Metric
    run: Run
    known_moments: Moments | None = None

    @abstractmethod
    def stream(
        self, merge: Merge[Result], work: Callable[..., Result], *arguments: Any, cells: int
    ) -> Iterator[Result]:
        """`work(block, *arguments)` for each block, in order, with few results alive at once.

        Neighbours' results may arrive joined by `merge`, in groups that depend on the data alone.
        `cells` is about how many numbers one result holds.
        """

    def under(self, run: Run) -> Self:
        """The same rows, for other work."""
        same = copy.copy(self)
        same.run = run
        return same

    def reduce(
        self,
        merge: Merge[Result],
        work: Callable[..., Result],
        *arguments: Any,
        cells: int = BLOCK_CELLS,
    ) -> Result:
        """All the results of `stream`, merged in order into one."""
        return functools.reduce(merge, self.stream(merge, work, *arguments, cells=cells))

    def map(self, work: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Every block's result, in order. Their memory grows with the rows, so prefer `reduce`."""
        return self.reduce(iadd, _in_list, work, *arguments, cells=1)

    @property
    def moments(self) -> Moments:
        # Not `cached_property`: on Python 3.11 its lock makes other requests wait for this one.
        if self.known_moments is None:
            self.known_moments = self._measure_moments()
        return self.known_moments

    def _measure_moments(self) -> Moments:
        return self.reduce(pooled, block_moments, cells=2 * self.d)

    def gather(self, choose: Callable[..., tuple[Ints, Floats]], *arguments: Any) -> "Points":
        """The rows that `choose(block, *arguments)` numbers, with the weights that it gives."""
        pieces = self.reduce(_extend, _take, choose, *arguments, cells=1)
        values, weights = map(np.concatenate, zip(*pieces, strict=True))
        return Points(values, weights, self.metric, self.run)

    def sample(self, size: int) -> "Points":
        """About `size` rows, drawn in proportion to weight."""
        return self.gather(_by_weight, size / self.moments.mass, self.run.rng.random())


class Piece(NamedTuple):
    """The rows that were chosen from one block."""

    values: Floats
    weights: Floats


def _in_list(block: Block, work: Callable[..., Result], *arguments: Any) -> list[Result]:
    return [work(block, *arguments)]


def _take(block: Block, choose: Callable[..., Any], *arguments: Any) -> list[Piece]:
    rows, weights = choose(block, *arguments)
    return [Piece(block.values[rows], weights)]


def _extend(pieces: list[Piece], more: list[Piece]) -> list[Piece]:
    pieces.extend(piece for piece in more if len(piece.weights))
    return pieces


def _by_weight(block: Block, rate: float, seed: float) -> tuple[Ints, Floats]:
    return draw(block, block.weights * rate, seed)


def gathered(values: NDArray[Any], rows: Ints, run: Run) -> NDArray[Any]:
    """`values[rows]`, on all threads."""
    result = np.empty((len(rows), *values.shape[1:]), values.dtype)

    def copy_rows(span: slice) -> None:
        # NumPy buffers the output in its default mode.
        values.take(rows[span], axis=0, out=result[span], mode="clip")

    run.map(copy_rows, even_spans(len(rows), result.size // BLOCK_CELLS + 1))
    return result


class Room(NamedTuple):
    labels: Ints
    margins: Floats


class Points(Blocks):
    """(n, d) values in C order, with (n,) weights, or None if each weighs 1."""

    def __init__(
        self,
        values: Floats,
        weights: Floats | None,
        metric: Metric = EUCLIDEAN,
        run: Run | None = None,
    ) -> None:
        self.values = values
        self.given_weights = weights
        self.metric = metric
        self.run = run or Run()
        self.n, self.d = values.shape
        self.blocks = [self._block(rows) for rows in spans(self.n, self.d)]
        self._room: Room | None = None

    def under(self, run: Run) -> Self:
        same = super().under(run)
        same.blocks = [same._block(block.span) for block in self.blocks]
        same._room = None
        return same

    def room(self) -> Room:
        """Where all the blocks keep their labels and margins.

        A large array gets huge pages. The page faults of many small ones take as long as a pass.
        """
        if self._room is None:
            self._room = Room(np.empty(self.n, np.int32), np.empty(self.n))
            for block in self.blocks:
                block.labels = self._room.labels[block.span]
                block.margins = self._room.margins[block.span]
        return self._room

    def _block(self, rows: slice) -> Block:
        values = self.values[rows]
        weights = ONES[: len(values)] if self.given_weights is None else self.given_weights[rows]
        return Block(rows.start, values, weights, self.run)

    def stream(
        self, merge: Merge[Result], work: Callable[..., Result], *arguments: Any, cells: int
    ) -> Iterator[Result]:
        if len(self.blocks) == 1:  # a search of few rows makes thousands of passes
            self.run.check()
            return iter([work(self.blocks[0], *arguments)])
        return self.run.stream(lambda block: work(block, *arguments), self.blocks, cells)

    def map(self, work: Callable[..., Result], *arguments: Any) -> list[Result]:
        return self.run.map(lambda block: work(block, *arguments), self.blocks)

    def fit_each(self, fit: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Fits of rows like these, in the items' order: side by side, unless the rows are few."""
        if self.n * (self.d + ROW_WORK) >= LEAST_SIDE_BY_SIDE_WORK:
            return self.run.map(fit, items)
        return [self.run.map(fit, [item])[0] for item in items]

    def _measure_moments(self) -> Moments:
        return pooled(*self.map(block_moments))  # quicker at once than in pairs

    @functools.cached_property
    def weights(self) -> Floats:
        return np.ones(self.n) if self.given_weights is None else self.given_weights

    def like(self, values: Floats, weights: Floats | None) -> "Points":
        """Other rows, in the same space and for the same work."""
        return Points(values, weights, self.metric, self.run)

    def take(self, rows: Ints) -> Self:
        """A copy of these rows, with their weights."""
        values = gathered(self.values, rows, self.run)
        weights = None if self.given_weights is None else self.given_weights[rows]
        return type(self)(values, weights, self.metric, self.run)

    def gather(self, choose: Callable[..., tuple[Ints, Floats]], *arguments: Any) -> "Points":
        """The rows are copied once, by all threads."""
        rows, weights = zip(*self.map(choose, *arguments), strict=True)
        numbers = [block.start + each for block, each in zip(self.blocks, rows, strict=True)]
        values = self.take(np.concatenate(numbers)).values
        return Points(values, np.concatenate(weights), self.metric, self.run)

    def rows(self, numbers: Any) -> Floats:
        """These rows' values in float64, as centres must be."""
        return np.asarray(self.values[numbers], np.float64)

    def sample(self, size: int) -> "Points":
        if self.n > size and self.given_weights is not None:
            return super().sample(size)
        return self.thin(size)

    def thin(self, size: int) -> Self:
        """At most `size` rows, each as likely as any other and with its own weight."""
        if self.n <= size:
            return self
        return self.take(np.sort(self.run.rng.choice(self.n, size, replace=False, shuffle=False)))

    def nearest(self, centers: Floats) -> Nearest:
        manhattan = self.metric.manhattan
        codebook = codebook_for(self.n, centers, manhattan)
        return self.assign_by(nearest_in_block, centers, manhattan, codebook)

    def assign_by(self, work: Callable[..., Nearest], *arguments: Any) -> Nearest:
        """`work(block, *arguments)` for all rows."""
        if len(self.blocks) == 1:
            self.run.check()
            return work(self.blocks[0], *arguments)
        whole = Nearest.empty(self.n)
        self.map(lambda block: whole.put(block.span, work(block, *arguments)))
        return whole

    def raw_distances(self, centers: Floats) -> Floats:
        """(k, n)."""
        table = np.empty((len(centers), self.n))

        def fill(block: Block) -> None:
            tiled = tiles.tiled(block.values)
            for some in spans_by_work(len(centers), block.values, EXACT_WORK):
                self.run.check()
                distances = distance_table(self.metric.raw_form, tiled, centers[some], block.n)
                table[some, block.span] = distances

        self.map(fill)
        return table

    def moments_about(self, labels: Ints, origins: Floats) -> Floats:
        """(2, k, d) weighted sums of x - origin, and of its square, by label."""

        def about(rows: slice, weights: Floats) -> Floats:
            return sums.moments(self.values[rows], weights, labels[rows], origins)

        return functools.reduce(add, self.by_parts(len(origins), about, cells=2 * origins.size))

    def parts(self, k: int) -> list[slice]:
        """For a pass that makes a table of k clusters, which is too large for every block."""
        count = min(len(self.blocks), MOST_PARTS, self.n // (LEAST_PART_ROWS * max(k, 1)))
        return even_spans(self.n, one_or_even(count))

    def by_parts(
        self, k: int, work: Callable[[slice, Floats], Result], cells: int
    ) -> Iterator[Result]:
        """`work(rows, weights)` for each part, in order. If all weigh 1, `weights` is empty."""
        weights = _NO_WEIGHTS if self.given_weights is None else self.given_weights
        return self.run.stream(lambda rows: work(rows, weights[rows]), self.parts(k), cells)

    def weighted_sum(self, values: Floats) -> float:
        """Of (n,) values."""
        return float(values.sum() if self.given_weights is None else values @ self.given_weights)

    def cluster_means(self, labels: Ints) -> Floats:
        """(k, d), for labels 0 to k-1, none of them unused. Rows labelled -1 are left out."""
        bins = np.add(labels, 1, dtype=np.intp)  # the first is for those left out
        masses = np.bincount(bins, self.given_weights)[1:]
        members = np.empty(1 + len(masses), np.intp)  # any one row of each cluster
        members[bins] = np.arange(self.n)
        origins = self.rows(members[1:])
        offsets = self.moments_about(labels, origins)[0] / masses[:, None]
        return self.metric.project(origins + offsets)

    def raw_to_own(self, labels: Ints, centers: Floats) -> Floats:
        """Each row's raw distance to the centre of its label; NaN for -1."""
        if not len(centers):
            return np.full(self.n, np.nan)

        def measure(block: Block) -> Floats:
            own = labels[block.span]
            raw = own_distances(block.values, np.maximum(own, 0), centers, self.metric.manhattan)
            return np.where(own < 0, np.nan, raw)

        return np.concatenate(self.map(measure))
