"""The quick way through a CSV file in which every row has one cell for each column.

Threads split pieces of whole rows, and write the numbers straight into their columns.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from service.core.kernels.cells import BLANK, GAP, TEXT, split_lines
from service.core.kernels.numerals import UNSURE
from service.core.types import FLOAT_BYTES, Floats, Ints
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.decimals import cast_numbers
from service.tables.read.pages import empty_columns, viewed
from service.tables.read.plain_numbers import numbers_or_missing
from service.tables.read.reading import Text
from service.tables.read.sheet import Grid, Irregular, rows_with_cells
from service.tables.read.spans import SPAN_BYTES, Cells, empty_spans, number_column
from service.tables.read.unpacking import count_bytes, piece_bytes
from service.tables.table import Pieces

LONGEST_PIECE = 2**25  # a piece grows until its quotes close; past this, they never do
ODD_CELL_BYTES = 80  # its place, its span, and itself as text and as a number
_NO_NUMBERS = np.empty((0, 0))


class NotNumbers(Exception):
    """A column that starts with plain numbers goes on with something else."""


class _Piece(NamedTuple):
    start: int
    end: int
    lines: int  # more than its rows, if a quoted cell has a line break
    quotes: int


class _Part(NamedTuple):
    """What is left of a piece, once its numbers are in their columns."""

    rows: int
    kinds: Ints
    texts: dict[int, pl.Series]  # by position
    has_words: bool  # such as NA, among its numbers


class RegularFile:
    """Raises `Irregular` wherever the file turns out not to be."""

    def __init__(
        self, body: Text, start: int, separator: str, width: int, allowance: Allowance
    ) -> None:
        """The rows begin at the byte `start`."""
        self.body = body
        self.separator = separator
        self.width = width
        self.allowance = allowance
        self.pieces = _outside_quotes(allowance.run.map(self._counted, list(self._cuts(start))))
        self.lines = sum(piece.lines for piece in self.pieces)
        if not self.lines:
            raise Irregular
        allowance.check_shape(self.lines, width)

    def read(self, as_numbers: list[bool], mark: str = ".") -> Grid | None:
        """Some columns as numbers, and the others as text. None if they are not all numbers."""
        row = sum(FLOAT_BYTES if is_number else TEXT_CELL_BYTES for is_number in as_numbers)
        size = row * self.lines + (0 if all(as_numbers) else len(self.body))
        self.allowance.keep(size)
        try:
            return Grid(self._columns(as_numbers, mark), self._spell)
        except NotNumbers:
            self.allowance.give_back(size)
            return None
        except Irregular:
            self.allowance.give_back(size)
            raise

    def _cuts(self, start: int) -> Iterator[tuple[int, int]]:
        """Runs of whole lines."""
        size = piece_bytes(len(self.body))
        while start < len(self.body):
            end = self.body.find(b"\n", start + size, start + LONGEST_PIECE) + 1 or len(self.body)
            if end - start > LONGEST_PIECE:
                raise Irregular
            yield start, end
            start = end

    def _counted(self, cut: tuple[int, int]) -> _Piece:
        with viewed(self.body, *cut) as text:
            lines = count_bytes(text[:-1], "\n", self.allowance) + 1
            has_quotes = self.body.find(b'"', *cut) >= 0
            quotes = count_bytes(text, '"', self.allowance) if has_quotes else 0
        return _Piece(*cut, lines, quotes)

    def _columns(self, as_numbers: list[bool], mark: str) -> list[pl.Series]:
        places = np.where(as_numbers, np.cumsum(as_numbers) - 1, -1).astype(np.int32)
        numbers, columns = empty_columns(sum(as_numbers), self.lines)
        firsts = [0, *accumulate(piece.lines for piece in self.pieces[:-1])]
        read = partial(self._read_piece, mark, places, numbers)
        parts = self.allowance.run.map(read, list(zip(self.pieces, firsts, strict=True)))
        n = 0
        for first, part in zip(firsts, parts, strict=True):
            if n < first:  # closes the gaps that pieces with fewer rows than lines have left
                numbers[:, n : n + part.rows] = numbers[:, first : first + part.rows]
            n += part.rows
        has_gaps = np.bitwise_or.reduce([part.kinds for part in parts]) & (BLANK | TEXT) > 0
        series = [
            number_column(columns[place][:n], has_gaps[position])
            if place >= 0
            else pl.concat(part.texts[position] for part in parts)
            for position, place in enumerate(places.tolist())
        ]
        if any(part.has_words for part in parts) and rows_with_cells(series) is not None:
            raise NotNumbers  # a row of NA would pass for an empty one
        return series

    def _read_piece(
        self, mark: str, places: Ints, numbers: Floats, placed: tuple[_Piece, int]
    ) -> _Part:
        piece, first = placed
        with self._split(piece, mark, places, numbers, first) as cells:
            rows = len(cells.spans)
            has_words = False
            if (cells.kinds[places >= 0] & TEXT).any():
                has_words = self._fill_in(numbers[:, first : first + rows], cells, places, mark)
            texts = {j: cells.trimmed(j) for j in np.flatnonzero(places < 0).tolist()}
        return _Part(rows, cells.kinds, texts, has_words)

    def _fill_in(self, numbers: Floats, cells: Cells, places: Ints, mark: str) -> bool:
        """Polars reads what the kernel left, such as +1, .5 and "2". Returns if any is a word."""
        is_left = np.isnan(numbers)
        with self.allowance.holding(ODD_CELL_BYTES * int(np.count_nonzero(is_left))):
            left_places, rows = np.nonzero(is_left)
            texts = cells.picked(rows, np.flatnonzero(places >= 0)[left_places]).trimmed(0)
            odd = (
                cast_numbers(texts, mark) if mark == "," else numbers_or_missing(texts, pl.Float64)
            )
            if odd is None:
                raise NotNumbers
            numbers[is_left] = odd.fill_null(GAP).to_numpy()
        return odd.count() < texts.count()

    def _spell(self, positions: Sequence[int]) -> Pieces:
        all_text = np.full(self.width, -1, np.int32)
        for piece in self.pieces:
            with self._split(piece, ".", all_text, _NO_NUMBERS, 0) as cells:
                yield self.allowance.run.map(cells.trimmed, positions)

    @contextmanager
    def _split(
        self, piece: _Piece, mark: str, places: Ints, numbers: Floats, first: int
    ) -> Iterator[Cells]:
        size = (
            2 * (piece.end - piece.start)
            + (SPAN_BYTES + TEXT_CELL_BYTES) * piece.lines * self.width
        )
        with self.allowance.holding(size), viewed(self.body, piece.start, piece.end) as text:
            spans = empty_spans(piece.lines, self.width)
            kinds = np.zeros(self.width, np.int32)
            marks = ord(self.separator), ord(mark)
            rows = split_lines(text, *marks, places, numbers, first, spans, kinds)
            if rows == UNSURE:
                raise Irregular
            yield Cells(text, spans[:rows], kinds)


def _outside_quotes(cuts: list[_Piece]) -> list[_Piece]:
    """A piece that ends within a quoted cell takes in the next."""
    pieces: list[_Piece] = []
    for cut in cuts:
        if pieces and pieces[-1].quotes % 2:
            start, _, lines, quotes = pieces.pop()
            cut = _Piece(start, cut.end, lines + cut.lines, quotes + cut.quotes)
        if cut.end - cut.start > LONGEST_PIECE:
            raise Irregular
        pieces.append(cut)
    return pieces
