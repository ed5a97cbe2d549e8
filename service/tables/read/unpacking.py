"""From a body as it was sent to plain bytes: gzip, character sets, and pieces of whole lines."""

import codecs
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from isal import igzip, isal_zlib

from service.core.types import Ints
from service.errors import Invalid, Malformed
from service.phrases import quoted
from service.tables.allowance import Allowance
from service.tables.read.reading import Body, Reading, Text

STEP_BYTES = 2**20
_BUFFER_BYTES = 2**15
_COUNTED_BYTES = 2**18  # at a time, so that the comparison stays in cache
_ZIP_MAGIC = b"PK\x03\x04"  # so that of xlsx too
_UTF16_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def is_gzip(body: Body) -> bool:
    return body[:2] == b"\x1f\x8b"


class _Stream(io.RawIOBase):
    """A body as a file, with no copy. Each read listens for a cancel, whatever it unpacks to."""

    def __init__(self, body: Body, allowance: Allowance) -> None:
        self.body = body
        self.run = allowance.run
        self.at = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.run.check()
        piece = self.body[self.at : self.at + len(buffer)]
        buffer[: len(piece)] = piece
        self.at += len(piece)
        return len(piece)


def as_file(body: Body, allowance: Allowance) -> io.BufferedReader:
    return io.BufferedReader(_Stream(body, allowance), _BUFFER_BYTES)


def _inflating(body: Body, allowance: Allowance) -> Iterator[bytes]:
    try:
        with igzip.open(as_file(body, allowance)) as stream:
            while piece := stream.read(STEP_BYTES):
                yield piece
    except (OSError, EOFError, isal_zlib.IsalError) as error:
        raise Malformed(f"The gzip body is damaged: {error}.") from None


def inflated(body: Body, check_length: Callable[[int], None], allowance: Allowance) -> Body:
    """The length is counted first, without keeping anything, so a refusal costs no memory."""
    if not is_gzip(body):
        return body
    length = 0
    for piece in _inflating(body, allowance):
        length += len(piece)
        check_length(length)
        allowance.keep(len(piece))
    plain = io.BytesIO()
    plain.writelines(_inflating(body, allowance))
    return plain.getvalue()


@contextmanager
def as_utf8(body: Body, reading: Reading) -> Iterator[Text]:
    """A text file in UTF-8. Bytes that turn out not to be text are refused while it is read."""
    text = bytes(body) if isinstance(body, memoryview) else body
    if text[:4] == _ZIP_MAGIC:
        raise Malformed("The body is a workbook or an archive, not text. Send xlsx as xlsx.")
    charset = reading.options.charset or ("UTF-16" if text[:2] in _UTF16_MARKS else "UTF-8")
    try:
        yield text if charset.upper() == "UTF-8" else _recoded(text, charset, reading.allowance)
    except UnicodeError:
        raise Malformed(
            f"The file is not {charset} text. Set `charset` to its encoding, such as "
            "`windows-1252` or `utf-16`, or save it as UTF-8."
        ) from None


def _recoded(body: Text, charset: str, allowance: Allowance) -> bytes:
    try:
        text = io.TextIOWrapper(as_file(body, allowance), charset, newline="")
    except LookupError:
        raise Invalid(f"`charset` is {quoted(charset)}, which is no text encoding.") from None
    recoded = io.BytesIO()
    while piece := text.read(STEP_BYTES).encode():
        allowance.keep(len(piece))
        recoded.write(piece)
    return recoded.getvalue()


def has_byte_order_mark(body: Body) -> bool:
    return bytes(body[:3]).startswith((codecs.BOM_UTF8, *_UTF16_MARKS))


def text_start(body: Text) -> int:
    """Past any byte-order mark."""
    return len(codecs.BOM_UTF8) if body[:3] == codecs.BOM_UTF8 else 0


def count_bytes(body: Body | Ints, character: str, allowance: Allowance) -> int:
    data = np.frombuffer(body, np.uint8)
    count = 0
    for start in range(0, len(data), _COUNTED_BYTES):
        allowance.run.check()
        count += int(np.count_nonzero(data[start : start + _COUNTED_BYTES] == ord(character)))
    return count


def end_of_lines(body: Text, start: int, size: int) -> int:
    """Where a piece of whole lines ends: within `size` bytes of `start`, or as soon after."""
    for low in range(start, len(body) - size, size):
        last = body.rfind(b"\n", low, low + size)
        if last < 0:
            last = body.rfind(b"\r", low, low + size)
        if last >= 0:
            return last + (2 if body[last : last + 2] == b"\r\n" else 1)
    return len(body)
