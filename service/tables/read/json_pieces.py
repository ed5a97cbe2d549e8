"""JSON in pieces of whole values, so that no one parse takes long or much memory."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np
import orjson

from service.core.types import Ints
from service.errors import Fault, Malformed, TooLarge
from service.tables.allowance import Allowance

WINDOW_BYTES = 2**19
WINDOWS_AT_ONCE = 16  # that the threads share
MOST_VALUES = 2**18  # in one row or option, since that is parsed in one call
# Measured on nested empty lists, the worst case. Long text costs only a few copies of itself.
_PARSED_PER_BYTE = 60
_TEXT_COPIES = 6
STRING = rb'"(?:[^"\\]++|\\.)*+"'
_CASE_BIT = 0x20  # with it set, a square bracket reads as a brace


class Piece(NamedTuple):
    """Whole members of an array or an object, without its brackets."""

    start: int
    end: int  # at the comma that follows, or at the closing bracket
    is_last: bool
    containers: int  # the arrays and objects inside, at any depth


def malformed(position: int, problem: str) -> Malformed:
    place = f"character {position + 1}"
    message = (
        f"The body is not valid JSON at {place}: {problem}. JSON has no NaN, infinity, comments or "
        "trailing commas; write null for a missing value."
    )
    return Malformed(message, [Fault(place, problem)])


def loads(text: bytes, offset: int) -> Any:
    """`offset` is where the text stands in the body."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise malformed(offset + error.pos, error.msg) from None


def parsing(length: int, allowance: Allowance) -> AbstractContextManager[None]:
    """Claims what it takes to parse a piece of that many bytes."""
    return allowance.holding(_PARSED_PER_BYTE * min(length, WINDOW_BYTES) + _TEXT_COPIES * length)


class _Window:
    """The brackets in some JSON text. Those inside strings do not count."""

    def __init__(self, text: bytes, depth: int, in_string: bool) -> None:
        if b"\\" in text:
            # An escape that is cut in two is left for the next window.
            text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            text = text[:-1] if len(text) > 1 and text.endswith(b"\\") else text
        self.text = text
        self._codes = np.frombuffer(text, np.uint8)
        self._in_string = in_string
        self._quotes = np.flatnonzero(self._codes == ord('"')) if b'"' in text else np.empty(0, int)
        folded = self._codes | _CASE_BIT
        self.brackets = self._outside(np.flatnonzero((folded == ord("{")) | (folded == ord("}"))))
        self.opens = folded[self.brackets] == ord("{")
        # The depth before the first bracket, and then after each.
        self.depths = np.append(depth, np.where(self.opens, 1, -1)).cumsum()
        self.ends_in_string = in_string != bool(len(self._quotes) % 2)

    def _outside(self, positions: Ints) -> Ints:
        if not len(self._quotes):
            return positions[:0] if self._in_string else positions
        return np.asarray(positions[self._quotes.searchsorted(positions) % 2 == self._in_string])

    def commas(self) -> Ints:
        return self._outside(np.flatnonzero(self._codes == ord(",")))

    def closing(self) -> int | None:
        """The bracket that closes the outermost container."""
        below = np.flatnonzero(self.depths[1:] < 0)
        return int(self.brackets[below[0]]) if len(below) else None

    def last_joint(self) -> int | None:
        """A late comma between two members of the outermost container."""
        openings = self.brackets[self.opens & (self.depths[1:] == 1)]
        if len(openings):  # the quick way: the comma just before the last member's bracket
            before = self.text[: openings[-1]].rstrip()
            if before.endswith(b","):
                return len(before) - 1
        commas = self.commas()
        joints = commas[self.depths[self.brackets.searchsorted(commas)] == 0]
        return int(joints[-1]) if len(joints) else None

    def containers_before(self, end: int) -> int:
        return int(np.count_nonzero(self.opens[: self.brackets.searchsorted(end)]))


def next_piece(body: bytes, start: int, allowance: Allowance) -> Piece:
    """About a window of members, or one that is longer. `start` is where a member starts."""
    at = start
    depth = values = containers = 0
    in_string = False
    while at < len(body):
        allowance.run.check()
        window = _Window(body[at : at + WINDOW_BYTES], depth, in_string)
        closing = window.closing()
        end = window.last_joint() if closing is None else closing
        if end is not None:
            containers += window.containers_before(end)
            return Piece(start, at + end, closing is not None, containers)
        containers += window.containers_before(len(window.text))
        values += len(window.commas())
        if values + containers > MOST_VALUES:
            raise too_many_values(start)
        at += len(window.text)
        depth = int(window.depths[-1])
        in_string = window.ends_in_string
    return Piece(start, len(body), True, containers)


def too_many_values(start: int) -> TooLarge:
    return TooLarge(
        f"From character {start + 1:,}, one row or option holds more than {MOST_VALUES:,} values. "
        "Send the rows as a list with one item for each row."
    )


def array_pieces(body: bytes, start: int, allowance: Allowance) -> Iterator[tuple[Piece, bytes]]:
    """Each piece of an array after the bracket or comma at `start`, as an array of its own too."""
    piece = Piece(start, start, False, 0)
    while not piece.is_last:
        piece = next_piece(body, piece.end + 1, allowance)
        with parsing(piece.end - piece.start, allowance):
            closing = body[piece.end : piece.end + 1] if piece.is_last else b"]"
            text = b"".join([b"[", memoryview(body)[piece.start : piece.end], closing])
            is_only = piece.is_last and body.startswith(b"[", piece.start - 1)
            if not is_only and text[1:].lstrip() == b"]":
                raise malformed(piece.end, "a comma has no value beside it")
            yield piece, text
