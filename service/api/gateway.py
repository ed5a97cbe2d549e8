"""What surrounds every request: its id, the guard, errors, the metrics and the log line."""

import asyncio
import random
import re
import time

from fastapi import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from service.api import metrics, problems
from service.api.guard import PREDICT, Guard
from service.api.routes import ROUTES
from service.api.rows import handle
from service.errors import Cancelled, PartitaError
from service.logs import log, log_failure
from service.settings import Settings

_USABLE_ID = re.compile(rb"[\w.:-]{1,64}")


class Gateway:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self.guard = app, Guard(settings)
        self.predict = next(route for route in ROUTES if route.name == "predict")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started, status = time.perf_counter(), 0
        scope["header"] = headers = dict(scope["headers"])
        request_id = headers.get(b"x-request-id")
        if not request_id or not _USABLE_ID.fullmatch(request_id):
            request_id = b"%016x" % random.getrandbits(64)

        async def sending(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] += [
                    (b"x-request-id", request_id),
                    (b"x-content-type-options", b"nosniff"),
                ]
            await send(message)

        try:
            self.guard.check(scope, headers)
            if scope["method"] == "POST" and (path := PREDICT.fullmatch(scope["path"])):
                # FastAPI's middleware and router would add a third to a one-row predict.
                scope["app"], scope["path_params"] = self.app, {"ref": path[1]}
                response = await handle(self.predict, Request(scope, receive))
                await response(scope, receive, sending)
            else:
                await self.app(scope, receive, sending)
        except Exception as error:
            if not isinstance(error, PartitaError):
                log_failure(error, request_id=request_id.decode())
            if not status:
                await problems.respond(error)(scope, receive, sending)
        except asyncio.CancelledError:  # the deadline for draining has passed
            if not status:
                await problems.respond(Cancelled("The service is stopping. Try again."))(
                    scope, receive, sending
                )
        # The route's name, never its path: a path holds the caller's words.
        operation = scope.get("operation") or getattr(scope.get("route"), "name", "none")
        seconds = time.perf_counter() - started
        metrics.timer(operation, status).observe(seconds)
        log(
            "request",
            request_id=request_id.decode(),
            operation=operation,
            status=status,
            ms=round(seconds * 1e3, 2),
        )
