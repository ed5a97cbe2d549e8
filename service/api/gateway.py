"""What surrounds every request: its id, the guard, its memory, errors, metrics and the log line."""

import asyncio
import random
import re
import select
import time
from functools import cached_property, lru_cache

from fastapi import FastAPI, Request, Response
from starlette.types import Message, Receive, Scope, Send

from service.api import metrics, problems
from service.api.batches import SMALL_ANSWER_BYTES, Batch
from service.api.guard import Guard
from service.api.protocol import connection_of
from service.api.rows import RowsRoute
from service.api.state import Service
from service.budget import Claim
from service.errors import Cancelled, PartitaError
from service.logs import line_of, log_failure, write_lines
from service.settings import Settings

LOG_DELAY_SECONDS = 0.01  # so that a busy server writes many requests' lines at once
_USABLE_ID = re.compile(rb"[\w.:-]{1,64}")


class Gateway:
    """Adds `service`, `context` and `header`, the headers as a dict, to each request's scope."""

    def __init__(self, app: FastAPI, settings: Settings) -> None:
        self.app = app
        self.guard = Guard(settings)
        self.rows_routes = [route for route in app.routes if isinstance(route, RowsRoute)]
        self.rows_route_of = lru_cache(256)(self._rows_route_of)

    @cached_property
    def service(self) -> Service:
        """The app makes it at start-up, before any request."""
        return self.app.state.service  # type: ignore[no-any-return]

    @cached_property
    def lines(self) -> Batch:
        """Of the log. A pipe keeps so many bytes together, whatever other workers write."""
        return Batch(write_lines, select.PIPE_BUF, LOG_DELAY_SECONDS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)  # its whole lifespan
            self.lines.flush()
            return
        started = time.perf_counter()
        headers = dict(scope["headers"])
        context = self.service.new_context()
        scope["service"] = self.service
        scope["context"] = context
        scope["header"] = headers
        request_id = _request_id(headers)
        outflow = Outflow(send, request_id, context.claim)
        try:
            self.guard.check(scope, headers)
            # Rows go straight to their route: FastAPI's layers add a third to a one-row predict.
            if scope["method"] == "POST" and (found := self.rows_route_of(scope["path"])):
                route, scope["path_params"] = found
                scope["route"] = route
                response = await route.serve(Request(scope, receive))
                await outflow.respond(response, scope, receive)
            else:
                await self.app(scope, receive, outflow.send)
        except BaseException as error:  # a panic in Polars is no `Exception`
            await outflow.fail(error, scope, receive)
        finally:
            context.claim.release()
        # The route's name, never its path: a path holds the caller's words.
        operation = getattr(scope.get("route"), "name", "none")
        seconds = time.perf_counter() - started
        status = scope.get("sent_status", outflow.status)  # the protocol answers slow uploads
        metrics.timer(operation, status).observe(seconds)
        facts = {
            "request_id": request_id.decode(),
            "operation": operation,
            "status": status,
            "ms": round(seconds * 1e5) / 100,
        }
        self.lines.write(line_of("request", facts))

    def _rows_route_of(self, path: str) -> tuple[RowsRoute, dict[str, str]] | None:
        """With the path's parameters."""
        for route in self.rows_routes:
            if match := route.path_regex.match(path):
                return route, match.groupdict()
        return None


def _request_id(headers: dict[bytes, bytes]) -> bytes:
    given = headers.get(b"x-request-id")
    if given and _USABLE_ID.fullmatch(given):
        return given
    return b"%016x" % random.getrandbits(64)


class Outflow:
    """One answer on its way out. Its bytes stay claimed until they are sent or dropped."""

    def __init__(self, send: Send, request_id: bytes, claim: Claim) -> None:
        self._send = send
        self.request_id = request_id
        self.headers = [(b"x-request-id", request_id), (b"x-content-type-options", b"nosniff")]
        self.claim = claim
        self.status = 0  # until the answer starts

    async def respond(self, response: Response, scope: Scope, receive: Receive) -> None:
        if connection_of(scope).answer_at_once(scope, response, self.headers):
            self.status = response.status_code
        else:
            await response(scope, receive, self.send)

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            message["headers"] += self.headers
        elif len(message.get("body", b"")) > SMALL_ANSWER_BYTES and not message.get("more_body"):
            self.claim.settle(len(message["body"]))
            await self._send(message | {"more_body": True})  # type: ignore[operator]
            # The server takes a further message only once the client has read this one, or is gone.
            message = {"type": "http.response.body"}
        await self._send(message)

    async def fail(self, error: BaseException, scope: Scope, receive: Receive) -> None:
        if isinstance(error, asyncio.CancelledError):  # the deadline for draining has passed
            error = Cancelled("The service is stopping. Try again.")
        if not isinstance(error, PartitaError):
            log_failure(error, request_id=self.request_id.decode())
        if not self.status:
            await problems.respond(error, Request(scope))(scope, receive, self.send)
