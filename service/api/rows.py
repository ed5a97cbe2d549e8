"""The routes that take rows: two for each operation in the table, with one handler."""

from collections.abc import Callable, Coroutine
from functools import partial
from typing import Any

from fastapi import Request, Response
from fastapi.routing import APIRoute

from service.api import spec
from service.api.bodies import declared_length
from service.api.negotiation import accept_header, wanted_form
from service.api.responses import Answer, success_status
from service.api.state import Service
from service.api.uploads import receive_upload
from service.operations import idempotency, quick
from service.operations.context import Context
from service.operations.table import OPERATIONS, Operation
from service.operations.upload import Upload
from service.registry.replies import Reply


class RowsRoute(APIRoute):
    """FastAPI describes the route from `declaration`, but `serve` reads the request itself."""

    def __init__(self, operation: Operation, declaration: dict[str, Any]) -> None:
        self.operation = operation
        self.success_status = success_status(operation)
        super().__init__(name=operation.name, methods=["POST"], **declaration)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        return self.serve

    async def serve(self, request: Request) -> Response:
        operation = self.operation
        service: Service = request.scope["service"]
        context: Context = request.scope["context"]
        lane = service.lanes[operation.lane]
        wanted = wanted_form(accept_header(request), operation.forms)
        if declared_length(request) > quick.MAX_BODY_BYTES:
            lane.check_room()  # spares a long upload that would be refused
        upload = await receive_upload(request, context, wanted)
        await service.ready.wait()

        reply = None
        if operation.has_quick_path and quick.may_be_small(upload):
            reply = await self._try_quick_path(upload, request)
        if reply is None:
            reply = await lane.run(self._work(upload, request), request, context)
        return Answer(reply, self.success_status)

    async def _try_quick_path(self, upload: Upload, request: Request) -> Reply | None:
        service: Service = request.scope["service"]
        model = service.registry.cached(request.scope["path_params"]["ref"])
        attempt = partial(service.quick_path.attempt, self.operation, upload, model)
        if model and quick.is_instant(upload, model):
            return attempt()
        return await service.quick.run(attempt, request, request.scope["context"])

    def _work(self, upload: Upload, request: Request) -> Callable[[], Reply]:
        operation = self.operation
        service: Service = request.scope["service"]
        context: Context = request.scope["context"]
        if operation.creates == "job":
            work = partial(service.jobs.submit, operation, upload, context)
        else:
            work = partial(operation.run, upload, context)
        key = request.scope["header"].get(b"idempotency-key")
        if key and operation.creates:
            return partial(idempotency.once, work, key, operation.name, upload, context)
        return work


def rows_routes() -> list[RowsRoute]:
    return [
        RowsRoute(operation, declare(operation))
        for operation in OPERATIONS
        for declare in (spec.json_route, spec.file_route)
    ]
