"""Small writes, gathered until the event loop's turn ends, or for a moment longer.

Fewer system calls, made together, save a busy server an eighth of a one-row predict's time.
"""

import asyncio
from collections.abc import Callable
from functools import partial

SMALL_ANSWER_BYTES = 2**16  # a connection buffers this much without making the sender wait


class Batch:
    """Passes on whole pieces in order, joined to at most `most_bytes`. Only the loop calls it."""

    def __init__(
        self, send: Callable[[bytes], object], most_bytes: int, seconds: float = 0
    ) -> None:
        self.send = send
        self.most_bytes = most_bytes
        loop = asyncio.get_running_loop()
        self.call_later = partial(loop.call_later, seconds) if seconds else loop.call_soon
        self.waiting = b""

    def write(self, piece: bytes) -> None:
        if len(self.waiting) + len(piece) > self.most_bytes:
            self.flush()
        if len(piece) > self.most_bytes:
            self.send(piece)
            return
        if not self.waiting:
            self.call_later(self.flush)
        self.waiting += piece

    def flush(self) -> None:
        if waiting := self.waiting:
            self.waiting = b""
            self.send(waiting)


class Outlet(Batch):
    """A connection's transport, on which an answer's head and body share a packet."""

    def __init__(self, transport: asyncio.Transport) -> None:
        def send(data: bytes) -> None:
            if not transport.is_closing():
                transport.write(data)

        super().__init__(send, SMALL_ANSWER_BYTES)
        self.transport = transport
        self.is_closing = transport.is_closing
        self.get_write_buffer_size = transport.get_write_buffer_size
        self.abort = transport.abort

    def close(self) -> None:
        self.flush()
        self.transport.close()
