"""The quick way through a CSV file in which every row has one cell for each column.

Threads split pieces of whole rows, and write the numbers straight into their columns.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import polars as pl

from service.core.kernels.cells import BLANK, FRACTION, GAP, TEXT, split_lines
from service.core.kernels.numerals import UNSURE
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.decimals import cast_numbers
from service.tables.read.pages import empty_columns, viewed
from service.tables.read.plain_numbers import NumberType, numbers_or_missing
from service.tables.read.reading import Text
from service.tables.read.sheet import Grid, Irregular, rows_with_cells
from service.tables.read.spans import SPAN_BYTES, Cells, empty_spans, number_column
from service.tables.read.unpacking import count_bytes
from service.tables.table import Pieces

# Text is shared among the threads in about so many pieces, within these sizes.
PIECES = 8
LEAST_PIECE_BYTES = 2**18
PIECE_BYTES = 2**21
LONGEST_PIECE = 2**25  # a piece grows until its quotes close; past this, they never do
ODD_CELL_BYTES = 80  # of a cell that is left to Polars: its place, span, text and number


class NotNumbers(Exception):
    """A column that starts with plain numbers goes on with something else."""


class _Piece(NamedTuple):
    start: int
    end: int
    lines: int  # more than its rows, if a quoted cell has a line break
    quotes: int


class _Numbers(NamedTuple):
    """Which columns are read as numbers, and where those go."""

    places: Ints  # (width,) in `values`, or -1 for text
    must_be_whole: Mask  # (width,)
    mark: str
    values: Floats  # (places, lines)


class _Part(NamedTuple):
    """What is left of a piece, once its numbers are in their columns."""

    rows: int
    kinds: Ints
    texts: dict[int, pl.Series]  # by position
    has_words: bool  # such as NA, among its numbers


class RegularFile:
    """Any method raises `Irregular` once it finds that the file is not regular."""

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

    def read(self, types: Sequence[NumberType | None], mark: str = ".") -> Grid | None:
        """Columns with a type as floats, and others as text. None if a cell is not of its type."""
        row = sum(FLOAT_BYTES if dtype else TEXT_CELL_BYTES for dtype in types)
        size = row * self.lines + (0 if all(types) else len(self.body))
        self.allowance.keep(size)
        try:
            return Grid(self._columns(types, mark), self._spell)
        except NotNumbers:
            self.allowance.give_back(size)
            return None
        except Irregular:
            self.allowance.give_back(size)
            raise

    def _cuts(self, start: int) -> Iterator[tuple[int, int]]:
        """Runs of whole lines."""
        size = min(max(len(self.body) // PIECES, LEAST_PIECE_BYTES), PIECE_BYTES)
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

    def _columns(self, types: Sequence[NumberType | None], mark: str) -> list[pl.Series]:
        are_numbers = [dtype is not None for dtype in types]
        places = np.where(are_numbers, np.cumsum(are_numbers) - 1, -1).astype(np.int32)
        values, columns = empty_columns(sum(are_numbers), self.lines)
        numbers = _Numbers(places, np.array([dtype is pl.Int64 for dtype in types]), mark, values)
        firsts = [0, *accumulate(piece.lines for piece in self.pieces[:-1])]
        placed = list(zip(self.pieces, firsts, strict=True))
        parts = self.allowance.run.map(lambda each: self._read_piece(numbers, *each), placed)
        n = 0
        for first, part in zip(firsts, parts, strict=True):
            if n < first:  # closes the gaps that pieces with fewer rows than lines have left
                values[:, n : n + part.rows] = values[:, first : first + part.rows]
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

    def _read_piece(self, numbers: _Numbers, piece: _Piece, first: int) -> _Part:
        with self._split(piece, numbers, first) as cells:
            if (cells.kinds[numbers.must_be_whole] & FRACTION).any():
                raise NotNumbers
            has_words = False
            if (cells.kinds[numbers.places >= 0] & TEXT).any():
                has_words = self._fill_in(numbers, first, cells)
            texts = {j: cells.trimmed(j) for j in np.flatnonzero(numbers.places < 0).tolist()}
        return _Part(len(cells.spans), cells.kinds, texts, has_words)

    def _fill_in(self, numbers: _Numbers, first: int, cells: Cells) -> bool:
        """Polars reads what the kernel left, such as +1, .5 and "2". Returns if any is a word."""
        values = numbers.values[:, first : first + len(cells.spans)]
        is_left = np.isnan(values)
        with self.allowance.holding(ODD_CELL_BYTES * int(np.count_nonzero(is_left))):
            places, rows = np.nonzero(is_left)
            positions = np.flatnonzero(numbers.places >= 0)[places]
            texts = cells.picked(rows, positions).trimmed(0)
            if numbers.mark == ",":
                odd = cast_numbers(texts, ",")
            else:
                odd = numbers_or_missing(texts, pl.Float64)
            whole = texts.filter(numbers.must_be_whole[positions])
            if odd is None or numbers_or_missing(whole, pl.Int64) is None:
                raise NotNumbers
            values[is_left] = odd.fill_null(GAP).to_numpy()
        return odd.count() < texts.count()

    def _spell(self, positions: Sequence[int]) -> Pieces:
        """These columns again, as the text that was sent."""
        places = np.full(self.width, -1, np.int32)
        none = _Numbers(places, places >= 0, ".", np.empty((0, 0)))
        for piece in self.pieces:
            with self._split(piece, none, 0) as cells:
                yield self.allowance.run.map(cells.trimmed, positions)

    @contextmanager
    def _split(self, piece: _Piece, numbers: _Numbers, first: int) -> Iterator[Cells]:
        """The piece's numbers go to `numbers`, from the row `first`."""
        start, end, lines, _ = piece
        size = 2 * (end - start) + (SPAN_BYTES + TEXT_CELL_BYTES) * lines * self.width
        with self.allowance.holding(size), viewed(self.body, start, end) as text:
            spans = empty_spans(lines, self.width)
            kinds = np.zeros(self.width, np.int32)
            marks = ord(self.separator), ord(numbers.mark)
            rows = split_lines(text, *marks, numbers.places, numbers.values, first, spans, kinds)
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
