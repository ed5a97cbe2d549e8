"""The application, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version

from fastapi import Depends, FastAPI
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from starlette.exceptions import HTTPException

from service.api import exports, health, imports, jobs, models, problems, spec
from service.api.negotiation import check_accept
from service.api.pages import page_routes
from service.api.rows import rows_routes
from service.api.state import Service
from service.errors import PartitaError
from service.settings import Settings

DESCRIPTION = """Send rows; get clusters, a stored model and predictions.

The [upload page](/) clusters a file with no code. To send a file from here, use a route that ends
in `/file`. Every model has a report at its `report_url`: once you have run the example of
`POST /v1/models`, open [its report](/v1/models/demo/report).

Every route that takes rows also takes a multipart form with the part `file`, or a raw CSV, TSV,
NDJSON, Parquet, Arrow, xlsx or npy body under its own media type, with options in the query.
"""


def create_app(settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        service = Service(settings)
        app.state.service = service
        service.start()
        yield
        await run_in_threadpool(service.stop)

    app: FastAPI = FastAPIOffline(
        title="Partita",
        version=version("partita"),
        description=DESCRIPTION,
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        static_url="/static",  # Swagger UI, for our own page of docs
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys(
            [HTTPException, RequestValidationError, PartitaError, Exception], problems.handle
        ),
    )
    app.router.routes.extend(rows_routes())
    for router in (models.router, exports.router, imports.router, jobs.router):
        app.include_router(router, dependencies=[Depends(check_accept)])
    app.include_router(health.router)  # a probe reads the status, whatever it says it accepts
    app.router.routes.extend(page_routes())
    app.openapi = cache(lambda: spec.document(app))  # type: ignore[method-assign]
    return app
