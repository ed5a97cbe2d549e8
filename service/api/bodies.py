"""Receiving a request's body within the limits."""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from fastapi import Request
from python_multipart.multipart import parse_options_header

from service.api.spare import Spare
from service.api.spool import Spool
from service.errors import Cancelled, PartitaError, TooLarge
from service.operations.context import Context
from service.schemas.options import FormatName
from service.tables.read import MEDIA_TYPES, Body, check_length

LARGE_BYTES = 2**19
SPOOLED_BYTES = 2**25


class ContentType(NamedTuple):
    media_type: str
    format: FormatName | None
    charset: str | None
    boundary: bytes  # of a multipart body


@lru_cache(256)
def content_type(header: bytes) -> ContentType:
    name, parameters = parse_options_header(header)
    media_type = name.decode("latin-1").lower()
    charset = parameters.get(b"charset", b"").decode("latin-1") or None
    boundary = parameters.get(b"boundary", b"")
    return ContentType(media_type, MEDIA_TYPES.get(media_type), charset, boundary)


def declared_length(request: Request) -> int:
    """0 for a chunked body."""
    return int(request.scope["header"].get(b"content-length", 0))


async def small_body(request: Request, context: Context, most_bytes: int) -> bytes:
    """For a route that takes no rows."""
    body = bytearray()

    def write(chunk: bytes) -> None:
        body.extend(chunk)
        if max(len(body), declared_length(request)) > most_bytes:
            raise TooLarge(f"The body is past this route's limit of {most_bytes:,} bytes.")

    await Inflow(request, None, context).feed(write)
    return bytes(body)


class Buffer:
    """Collects a body of at most `max_size` bytes, or of any size if that is 0.

    The rows of an npy body are used in place, without a copy. So a large one is collected in
    NumPy's memory, whose huge pages make the fit faster. A long CSV body, which may be several
    times the size of its numbers, is spooled.
    """

    def __init__(self, spare: Spare, format: FormatName | None = None, max_size: int = 0) -> None:
        self.spare = spare
        self.format = format
        self.max_size = max_size
        self.stream: io.BytesIO | Spool = io.BytesIO()
        self.array: memoryview | None = None
        self.size = 0

    def write(self, chunk: Body) -> None:
        end = self.size + len(chunk)
        # Not before the bytes have come: a declared length alone must cost no memory.
        if self.size <= LARGE_BYTES < end:
            self._make_room()
        if self.array is None:
            self.stream.write(chunk)
        else:
            self.array[self.size : end] = chunk
        self.size = end

    def _make_room(self) -> None:
        start = self.stream.getvalue()
        if self.format == "npy" and self.max_size:
            self.array = self.spare.take(self.max_size)
            self.array[: self.size] = start
            self.stream = io.BytesIO()
            return
        may_be_long = not 0 < self.max_size <= SPOOLED_BYTES
        if self.format in ("csv", "tsv") and may_be_long:
            self.stream = Spool()
        else:  # untouched pages, where a growing stream would leave its smaller blocks resident
            self.stream = io.BytesIO(bytes(self.max_size))
        self.stream.write(start)

    def body(self) -> Body:
        if self.array is not None:
            return self.array[: self.size]
        if isinstance(self.stream, io.BytesIO):
            self.stream.truncate()
        return self.stream.getvalue()


class Inflow:
    """A body as it arrives. Bytes are claimed once they have come, so a slow sender holds few.

    protocol.py keeps the deadlines.
    """

    def __init__(self, request: Request, format: FormatName | None, context: Context) -> None:
        self.request = request
        self.format = format
        self.context = context
        self.spare: Spare = request.scope["service"].spare
        self.received = 0
        self.has_more = True
        self.declared = declared_length(request)
        check_length(self.declared, format, context.settings)
        context.claim.check(self.declared)

    async def feed(self, write: Callable[[bytes], object]) -> None:
        """Passes each piece to `write`, until the body ends."""
        while self.has_more:
            write(await self._next_piece())

    async def whole(self) -> Body:
        """The server's protocol writes the later pieces itself, which saves two copies of each."""
        first = await self._next_piece()
        if not self.has_more:
            return first
        buffer = Buffer(self.spare, self.format, self.declared)
        buffer.write(first)
        scope = self.request.scope

        def take(piece: bytes) -> bool:
            try:
                self._admit(len(piece))
            except PartitaError:  # the piece comes as a message instead, and is refused there
                del scope["take_body"]
                return False
            buffer.write(piece)
            return True

        scope["take_body"] = take
        try:
            await self.feed(buffer.write)
        finally:  # the scope outlives the request, and must not keep its body alive
            scope.pop("take_body", None)
        return buffer.body()

    async def _next_piece(self) -> bytes:
        message = await self.request.receive()
        if message["type"] != "http.request":
            raise Cancelled("The client left.")
        piece: bytes = message["body"]
        self._admit(len(piece))
        self.has_more = message["more_body"]
        return piece

    def _admit(self, size: int) -> None:
        check_length(self.received + size, self.format, self.context.settings)
        self.context.claim.grow(size)
        self.received += size
