"""What uvicorn's HTTP/1.1 protocol lacks, and an ASGI application cannot supply.

- Deadlines for a request's head, its body and its answer, which only the socket's owner can keep.
- Ignoring an offer to upgrade. Java's HttpClient and `curl --http2` make one, and httptools then
  skips the body. uvicorn's h11 protocol reads it, but takes 60% more time for a one-row predict.
- Handing a large body straight to its reader, which saves two copies: 15% of an npy upload's time.
- Sending a short answer in one step, and setting no timer for each request.

This leans on uvicorn's internals, so pyproject.toml pins its version, and
tests/api/test_protocol.py tries each part.
"""

import asyncio
import time
import weakref
from typing import Any

import httptools
from starlette.responses import Response
from starlette.types import Scope
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from service.api import problems
from service.api.batches import SMALL_ANSWER_BYTES, Outlet
from service.errors import TooSlow
from service.logs import log
from service.settings import Settings

Headers = list[tuple[bytes, bytes]]

MAX_HEAD_BYTES = 2**20  # httptools itself would keep any amount
CHECKS_PER_STALL = 10  # so a deadline is kept to within a tenth


class Patience:
    """How much longer to wait for a client: a stall limit and a least rate in one rule.

    Waiting uses it up. Bytes that move earn it back, up to the stall limit.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.seconds = settings.stall_seconds

    def renew(self) -> None:
        self.seconds = self.settings.stall_seconds

    def spend(self, seconds: float, bytes_moved: int) -> None:
        earned = bytes_moved / self.settings.min_bytes_per_second
        self.seconds = min(self.seconds - seconds + earned, self.settings.stall_seconds)


class Protocol(HttpToolsProtocol):
    """One for each connection. A request finds it with `connection_of`."""

    def __init__(self, settings: Settings, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.settings = settings
        self.patience = Patience(settings)
        self.check_seconds = min(settings.stall_seconds, self.timeout_keep_alive) / CHECKS_PER_STALL
        self.idle_since: float | None = None  # the last answer, if nothing has come after it
        self.begun: Any = None  # the scope of the last request that has begun to arrive
        self.head_bytes = 0
        self.received = 0  # bytes since the last check
        self.unsent = 0  # bytes at the last check

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.app_state = {"connection": weakref.proxy(self)}
        self.outlet = Outlet(transport)
        self.transport = self.outlet  # type: ignore[assignment]
        self.next_check = self.loop.call_later(self.check_seconds, self._check_pace)

    def connection_lost(self, exc: Exception | None) -> None:
        self.next_check.cancel()
        super().connection_lost(exc)

    def eof_received(self) -> None:
        """The transport closes next, but a client that has only stopped sending still reads."""
        self.outlet.flush()

    def data_received(self, data: bytes) -> None:
        self.idle_since = None
        self.received += len(data)
        try:
            self._parse(data)
        except httptools.HttpParserError:
            self.send_400_response("The request is not valid HTTP/1.1.")
            return
        if self.scope is not self.begun:
            self.begun = self.scope
            self.head_bytes = 0
            self.patience.renew()
        if self._is_in_head():
            self.head_bytes += len(data)
            if self.head_bytes > MAX_HEAD_BYTES:
                self.send_400_response("The request's headers are too long.")

    def _is_in_head(self) -> bool:
        """uvicorn makes a request's scope when its head begins, and its cycle when that ends."""
        return self.begun is not (self.cycle and self.cycle.scope)

    def _parse(self, data: bytes) -> None:
        """A request that offers an upgrade is parsed again without it (RFC 9110, section 7.8)."""
        while True:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as offer:
                if not self._should_upgrade():  # CONNECT, which the routes refuse
                    return
                end_of_head = offer.args[0]
                data = self._head_without_upgrade() + data[end_of_head:]
                self.parser = httptools.HttpRequestParser(self)
                self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn

    def _should_upgrade(self) -> bool:
        """While this holds, uvicorn starts no request from the head that it has parsed."""
        return any(name == b"upgrade" for name, _ in self.headers)

    def _head_without_upgrade(self) -> bytes:
        version = self.parser.get_http_version().encode()
        lines = [b"%s %s HTTP/%s" % (self.parser.get_method(), self.url, version)]
        lines += [b"%s: %s" % (name, value) for name, value in self.headers if name != b"upgrade"]
        return b"\r\n".join(lines) + b"\r\n\r\n"

    def on_body(self, body: bytes) -> None:
        scope: Any = self.scope
        if "take_body" in scope and scope["take_body"](body):  # see `Inflow.whole`
            self.flow.pause_reading()  # one piece for each turn of the loop, so others get theirs
            self.loop.call_soon(self.flow.resume_reading)
        else:
            super().on_body(body)

    def answer_at_once(self, scope: Scope, response: Response, more_headers: Headers) -> bool:
        """Whether it could: with a short answer, on a connection that stays and awaits no other."""
        cycle = self.cycle
        is_plain = cycle.scope is scope and cycle.keep_alive and not self.flow.write_paused
        if not is_plain or len(response.body) > SMALL_ANSWER_BYTES:
            return False
        self._write(response, more_headers)
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def _write(self, response: Response, more_headers: Headers) -> None:
        headers = self.server_state.default_headers + response.raw_headers + more_headers
        head = b"\r\n".join(map(b": ".join, headers))
        status_line = STATUS_LINE[response.status_code]
        self.outlet.write(b"%b%b\r\n\r\n%b" % (status_line, head, bytes(response.body)))

    def on_response_complete(self) -> None:
        """As uvicorn's, but it is `_check_pace` that closes an idle connection."""
        if self.transport.is_closing():
            return
        self.flow.resume_reading()
        if self.pipeline:
            self._start_asgi_task(*self.pipeline.pop())
        else:
            self.idle_since = time.monotonic()

    def _check_pace(self) -> None:
        """One timer for each connection costs far less than one for each request."""
        self.next_check = self.loop.call_later(self.check_seconds, self._check_pace)
        unsent = self.transport.get_write_buffer_size()
        if unsent > self.unsent:  # more has been answered
            self.patience.renew()
        elif unsent:
            self.patience.spend(self.check_seconds, self.unsent - unsent)
        elif self._waits_for_request():
            self.patience.spend(self.check_seconds, self.received)
        self.unsent = unsent
        self.received = 0
        if self.patience.seconds <= 0:
            self._drop()
        elif self.idle_since and time.monotonic() > self.idle_since + self.timeout_keep_alive:
            self.transport.close()

    def _waits_for_request(self) -> bool:
        """Whether it is the client's turn to send. An idle connection has a limit of its own."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete:
            return self.idle_since is None
        held_back = self.flow.read_paused or cycle.waiting_for_100_continue
        return cycle.more_body and not held_back

    def _drop(self) -> None:
        """The request sees that its client has left, and gives back what it holds."""
        if self.unsent:
            log("slow_client", direction="download")
        elif self._is_in_head() or (self.cycle and not self.cycle.response_started):
            log("slow_client", direction="upload")
            self._answer_too_slow()
            self.transport.close()
            return
        self.transport.abort()

    def _answer_too_slow(self) -> None:
        error = TooSlow(
            f"The request paused for {self.settings.stall_seconds:g} seconds "
            f"(PARTITA_STALL_SECONDS), or came at under {self.settings.min_bytes_per_second:,} "
            "bytes a second (PARTITA_MIN_BYTES_PER_SECOND). Send it again."
        )
        response = problems.respond(error)
        self._write(response, [(b"connection", b"close")])
        scope: Any = self.scope
        scope["sent_status"] = response.status_code  # for the gateway's log and metrics


def connection_of(scope: Scope) -> Protocol:
    return scope["state"]["connection"]  # type: ignore[no-any-return]
