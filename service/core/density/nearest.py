"""The nearest others of each wide row, by comparing all pairs: a k-d tree would skip none.

Where the processor multiplies bytes faster, the rows' codes give each a shortlist to be measured.
"""

from collections.abc import Iterator

import numpy as np

from service.core.kernels.codes import LENGTH
from service.core.kernels.lanes import MULTIPLIES_BYTES, SINGLES
from service.core.kernels.searches import NO_ROW
from service.core.kernels.wide_neighbors import (
    SHORTLIST,
    lowest_columns,
    measure_shortlists,
    shortlist_by_codes,
)
from service.core.rows.blocks import SCREENING_WORK, spans_of
from service.core.rows.codebook import LEAST_ROWS, MOST_FEATURES, Codebook, code_words
from service.core.run import Run
from service.core.types import Floats, Ints

TASK_SCORES = 2**21  # float32 scores that a thread holds at a time
TASK_ROWS = 256  # enough for a matrix product to run at full speed
MOST_RUNS = 15  # of rows, which are compared two at a time: eight pairs a round
SAFETY = 2  # a row off a shortlist is assumed to err at most so many times the worst one on it


def nearest_others(values: Floats, count: int, run: Run) -> Ints:
    """(n, count) rows, nearest first. Those that tie within float32's rounding may swap."""
    n, d = values.shape
    neighbors = np.full((n, count), NO_ROW, np.int32)
    if MULTIPLIES_BYTES and n >= LEAST_ROWS and d <= MOST_FEATURES:
        _search_by_codes(values, neighbors, run)
    _search_by_products(values, np.flatnonzero(neighbors[:, 0] == NO_ROW), neighbors, run)
    return neighbors


def _search_by_codes(values: Floats, neighbors: Ints, run: Run) -> None:
    """Leaves out the rows whose codes err so much that their shortlists may lack a neighbour."""
    n, count = neighbors.shape
    rough, listed = _shortlists(values, run)

    def decide(some: slice) -> None:
        raw = np.empty_like(rough[some])
        measure_shortlists(values, some.start, listed[some], raw)
        errors = np.abs(raw - rough[some]).max(axis=1)
        nearest = raw.argsort(axis=1, kind="stable")[:, :count]
        farthest = np.take_along_axis(raw, nearest[:, -1:], axis=1)[:, 0]
        is_sure = farthest + SAFETY * errors < rough[some, -1]
        neighbors[some][is_sure] = np.take_along_axis(listed[some], nearest, axis=1)[is_sure]

    run.map(decide, spans_of(n, TASK_ROWS))


def _shortlists(values: Floats, run: Run) -> tuple[Floats, Floats]:
    """Each row's (n, SHORTLIST) least squared distances by codes, and the rows at those."""
    n, d = values.shape
    numbers = np.arange(n + -n % SINGLES, dtype=np.int32)  # the last tile is filled with far rows
    codes = np.zeros((len(numbers), code_words(d)), np.int32)
    scales = np.zeros((3, len(numbers)), np.float32)
    scales[LENGTH] = np.inf
    excess = np.zeros(len(numbers), np.int32)

    def encode(some: slice) -> None:
        book = Codebook(values[some].astype(np.float64), origin=np.zeros(d))
        codes[some], scales[:, some], excess[some] = book.codes, book.scales, book.excess

    run.map(encode, spans_of(n, TASK_ROWS))
    raws, rows = np.full((2, len(numbers), SHORTLIST), np.inf)
    given = d, codes, scales, excess, raws, rows, np.full((1, len(numbers)), np.inf, np.float32)
    tiles = numbers.reshape(-1, SINGLES)
    runs = [each.ravel() for each in np.array_split(tiles, min(len(tiles), MOST_RUNS))]
    for pairs in _tournament(len(runs)):
        run.map(lambda pair: shortlist_by_codes(runs[pair[0]], runs[pair[1]], *given), pairs)
    return raws[:n], rows[:n]


def _tournament(players: int) -> Iterator[list[tuple[int, int]]]:
    """Rounds in which none plays twice, until each has met every other, and itself."""
    for total in range(players):
        pairs = [(one, (total - one) % players) for one in range(players)]
        yield [(one, other) for one, other in pairs if one <= other]


def _search_by_products(values: Floats, rows: Ints, neighbors: Ints, run: Run) -> None:
    if not len(rows):
        return
    n, d = values.shape
    half_squares = np.einsum("ij,ij->i", values, values) / 2

    def search(some: slice) -> None:
        asking = rows[some]
        scores = values[asking] @ values.T
        np.subtract(half_squares, scores, out=scores)  # rises with the distance
        scores[np.arange(len(asking)), asking] = np.inf
        found = np.empty((len(asking), neighbors.shape[1]), np.int32)
        lowest_columns(scores, found)
        neighbors[asking] = found

    task_rows = max(min(TASK_ROWS, TASK_SCORES // n, SCREENING_WORK // (n * d)), 1)
    run.map(search, spans_of(len(rows), task_rows))


def nearest_memory(n: int) -> int:
    """Beside the codes: the scores that the threads hold, or before those the shortlists."""
    return max(4 * Run.threads * min(TASK_SCORES, TASK_ROWS * n), 16 * SHORTLIST * n)
