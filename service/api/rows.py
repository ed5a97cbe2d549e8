"""The routes that take rows. All go through one handler; the table below says how each differs."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from fastapi import Request, Response
from pydantic import BaseModel

from service.api.bodies import SMALL_BYTES, receive_upload
from service.api.state import Service
from service.core.algorithms import ALGORITHMS
from service.errors import Invalid, Superseded
from service.operations import fit, predict, update
from service.operations.context import Context
from service.operations.upload import Upload, Wanted, read_upload
from service.registry.model import Model
from service.registry.replies import Reply, Retry
from service.schemas import answers, options
from service.tables.formats import is_gzip

INLINE_WORK = 2**25  # body bytes times k: a predict of a millisecond or so
# The report is a page of ours with callers' words in it, so it may load and send nothing.
PAGE_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src data: blob:"
)


@dataclass(frozen=True)
class RowsRoute:
    name: str
    path: str
    summary: str
    options: type[options.ReadOptions]
    answer: type[BaseModel]
    example: dict[str, Any]
    operation: Callable[..., Reply] | None = None
    job: str | None = None  # the kind of job that it starts, in place of an operation
    status: int = 200
    other: Wanted = "json"  # the form of answer that it has besides JSON

    async def handle(self, request: Request) -> Response:
        request.scope["operation"] = self.name
        service: Service = request.app.state.service
        lane = service.light if self.operation is predict.predict or self.job else service.heavy
        lane.check_room()
        context, ref = service.context(), request.scope["path_params"].get("ref")
        try:
            upload = await receive_upload(request, context, self.other)
            if not service.ready.is_set():
                await service.ready.wait()
            model = service.registry.cached(ref) if self.operation is predict.predict else None
            if model and _is_quick(upload, model):
                return respond(
                    predict.predict(
                        read_upload(upload, options.PredictOptions, context.settings),
                        context,
                        model,
                    )
                )
            work = partial(self._perform, service, upload, context, ref)
            if self.status != 200 and (key := request.scope["header"].get(b"idempotency-key")):
                work = partial(_once, work, key, [self.name, ref], upload, context)
            return respond(await lane.run(work, request, context), self.status)
        finally:
            context.claim.release()

    def _perform(
        self, service: Service, upload: Upload, context: Context, ref: str | None
    ) -> Reply:
        if self.job:
            return service.jobs.submit(self.job, upload, context)
        assert self.operation
        about = (
            [ref if self.operation is update.update else service.registry.get(ref)] if ref else []
        )
        return self.operation(read_upload(upload, self.options, context.settings), context, *about)


def _is_quick(upload: Upload, model: Model) -> bool:
    """Whether handing the predict to a thread would take longer than doing it."""
    if (
        upload.format not in ("json", "npy")
        or is_gzip(upload.body)
        or "format" in dict(upload.fields)
    ):
        return False
    by_centers = not ALGORITHMS[model.clustering.algorithm].label
    return by_centers and len(upload.body) <= min(SMALL_BYTES, INLINE_WORK // len(model.labels))


def _once(
    work: Callable[[], Reply], key: bytes, route: list[Any], upload: Upload, context: Context
) -> Reply:
    if len(key) > 255:
        raise Invalid("An Idempotency-Key has at most 255 characters.")
    digest = hashlib.sha256(repr([route, upload.format, upload.fields, upload.wanted]).encode())
    digest.update(upload.body)
    keep_seconds = context.settings.keep_hours * 3600
    context.receipts = retry = Retry(context.registry, key.hex(), digest.hexdigest(), keep_seconds)
    try:
        return retry.first_reply() or work()
    except Superseded:
        if reply := retry.first_reply():
            return reply
        raise


def respond(reply: Reply, status: int = 200) -> Response:
    headers = {}
    if reply.created:
        headers["Location"] = (
            f"/v1/{'jobs' if reply.created.startswith('j_') else 'models'}/{reply.created}"
        )
    if reply.warnings:
        headers["Partita-Warnings"] = ", ".join(reply.warnings)
    if reply.media_type == "text/html":
        headers["Content-Security-Policy"] = PAGE_POLICY
    return Response(reply.body, status if reply.created else 200, headers or None, reply.media_type)


_ROWS = {"data": [[2, 10], [2, 5], [8, 4], [5, 8], [7, 5], [6, 4], [1, 2], [4, 9]]}
_FIT = _ROWS | {"k": 3, "name": "demo"}
_NEW = {"data": [[3, 9], [7, 4]]}
ROUTES = [
    RowsRoute(
        "predict",
        "/v1/models/{ref}/predict",
        "Assign rows to a model's clusters",
        options.PredictOptions,
        answers.Prediction,
        _NEW,
        predict.predict,
        other="csv",
    ),
    RowsRoute(
        "fit",
        "/v1/models",
        "Cluster rows, and store the model",
        options.FitOptions,
        answers.FittedModel,
        _FIT,
        fit.fit,
        status=201,
        other="csv",
    ),
    RowsRoute(
        "select_k",
        "/v1/k-selection",
        "Choose the number of clusters",
        options.SelectOptions,
        answers.Selection,
        _ROWS | {"k_max": 5},
        fit.select_k,
        other="html",
    ),
    RowsRoute(
        "evaluate",
        "/v1/models/{ref}/evaluate",
        "Score a model on new rows",
        options.EvaluateOptions,
        answers.Evaluation,
        _ROWS,
        predict.evaluate,
    ),
    RowsRoute(
        "update",
        "/v1/models/{ref}/update",
        "Move a model's centres by new rows, as its next version",
        options.UpdateOptions,
        answers.FittedModel,
        _NEW,
        update.update,
        status=201,
        other="csv",
    ),
    RowsRoute(
        "start_fit",
        "/v1/jobs/fit",
        "Fit as a job",
        options.FitOptions,
        answers.Job,
        _FIT,
        job="fit",
        status=202,
        other="csv",
    ),
    RowsRoute(
        "start_select_k",
        "/v1/jobs/k-selection",
        "Choose k as a job",
        options.SelectOptions,
        answers.Job,
        _ROWS,
        job="select_k",
        status=202,
        other="html",
    ),
    RowsRoute(
        "start_predict",
        "/v1/jobs/predict",
        "Predict as a job, or label Parquet files",
        options.BatchOptions,
        answers.Job,
        _NEW | {"model": "demo"},
        job="predict",
        status=202,
        other="csv",
    ),
]
