"""The quick way through a CSV file in which every row has one cell for each column."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass

import polars as pl

from service.core.types import FLOAT_BYTES
from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.long_columns import joined
from service.tables.read.sheet import Grid, Irregular
from service.tables.read.unpacking import count_bytes
from service.tables.table import Pieces

PIECE_BYTES = 2**23
PIECE_CELLS = 2**20  # binds where cells are short, and so take far more memory than their text
LONGEST_PIECE = 2**25  # a piece grows until its quotes close; past this, they never do
PIECE_COPIES = 4  # of a piece's text and cells, while it is parsed and trimmed
_ODD_CELL = r'^\s+"|\r'  # Polars keeps a quote that follows a space, and a stray return


@dataclass(frozen=True)
class RegularFile:
    body: bytes
    start: int  # the byte at which the data starts
    separator: str
    width: int
    most_rows: int
    allowance: Allowance

    def read(self, as_numbers: list[bool], mark: str = ".") -> Grid | None:
        """Some columns as numbers, and the others as text. None if the file cannot be read so."""
        size = self._size(as_numbers)
        self.allowance.keep(size)
        try:
            frames = (self._checked(piece, as_numbers, mark) for piece in self._pieces())
            columns = joined(frames, self.most_rows)
        except (pl.exceptions.PolarsError, Irregular):
            self.allowance.give_back(size)
            return None
        return Grid(columns, self._spell) if columns else None

    def _spell(self, positions: Sequence[int]) -> Pieces:
        for piece in self._pieces():
            with self._parsing(piece):
                texts = self._parsed(piece, [False] * self.width)[:, positions]
                yield _trimmed(texts).get_columns()

    def _size(self, as_numbers: list[bool]) -> int:
        """The most bytes that such columns take."""
        row = sum(FLOAT_BYTES if is_number else TEXT_CELL_BYTES for is_number in as_numbers)
        return row * self.most_rows + (0 if all(as_numbers) else len(self.body))

    def _parsing(self, piece: bytes) -> AbstractContextManager[None]:
        cells = self.most_rows * self.width * len(piece) // len(self.body)
        return self.allowance.holding(PIECE_COPIES * len(piece) + 2 * TEXT_CELL_BYTES * cells)

    def _pieces(self) -> Iterator[bytes]:
        """Whole rows under a header of numbers. A piece ends at a line end outside quotes."""
        header = self.separator.join(f'"{position}"' for position in range(self.width))
        header_line = f"{header}\n".encode()
        cells = max(self.most_rows * self.width, 1)
        size = min(PIECE_BYTES, PIECE_CELLS * len(self.body) // cells)
        start = self.start
        while start < len(self.body):
            end = start
            quotes = 0
            while end == start or (quotes % 2 and end < len(self.body)):
                further = self._line_end(end + size if end == start else end)
                if further - start > LONGEST_PIECE:
                    raise Irregular
                if self.body.find(b'"', end, further) >= 0:
                    quotes += self.body.count(b'"', end, further)
                end = further
            yield b"".join([header_line, memoryview(self.body)[start:end]])
            start = end

    def _line_end(self, start: int) -> int:
        self.allowance.run.check()
        return self.body.find(b"\n", start) + 1 or len(self.body)

    def _parsed(self, piece: bytes, as_numbers: list[bool], mark: str = ".") -> pl.DataFrame:
        schema = {
            str(position): pl.Float64 if is_number else pl.String
            for position, is_number in enumerate(as_numbers)
        }
        return pl.read_csv(
            piece, separator=self.separator, schema=schema, decimal_comma=mark == ","
        )

    def _checked(self, piece: bytes, as_numbers: list[bool], mark: str) -> pl.DataFrame:
        with self._parsing(piece):
            frame = self._parsed(piece, as_numbers, mark)
            if mark == "," and b"." in piece and self._count_outside_text(".", piece, frame):
                raise Irregular  # Polars would take the point for a decimal mark too
            if frame[:, -1].has_nulls() and self._has_short_rows(piece, frame):
                raise Irregular
            if all(as_numbers):
                return frame
            if any(frame.select(pl.col(pl.String).str.contains(_ODD_CELL).any()).row(0)):
                raise Irregular
            return _trimmed(frame)

    def _has_short_rows(self, piece: bytes, frame: pl.DataFrame) -> bool:
        """Polars pads a short row without a word, so the separators are counted."""
        between = self._count_outside_text(self.separator, piece, frame)
        ending = piece[len(piece.rstrip(b"\r\n")) :]
        empty_lines = max(ending.count(b"\n") - 1, 0)
        full_lines = 1 + len(frame) - empty_lines  # the header is one
        return between != full_lines * (self.width - 1)

    def _count_outside_text(self, character: str, piece: bytes, frame: pl.DataFrame) -> int:
        inside = frame.select(pl.col(pl.String).str.count_matches(character, literal=True))
        everywhere = count_bytes(piece, character, self.allowance)
        return everywhere - sum(int(counts.sum()) for counts in inside)


def _trimmed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
