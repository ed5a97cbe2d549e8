"""Errors as RFC 9457 problems. This is the one place where they get a status."""

import re
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from service import errors
from service.operations.upload import invalid_options

MEDIA_TYPE = "application/problem+json"
STATUSES: dict[type[Exception], int] = {
    errors.Malformed: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.Unsupported: 415,
    errors.Invalid: 422,
    errors.Busy: 429,
    errors.Cancelled: 503,
    errors.Unavailable: 503,
}
_HEADERS = {
    401: {"WWW-Authenticate": "Bearer"},
    429: {"Retry-After": "1"},
    503: {"Retry-After": "2"},
}


def problem_of(error: Exception) -> dict[str, Any]:
    if isinstance(error, RequestValidationError):
        error = invalid_options([each | {"loc": each["loc"][1:]} for each in error.errors()[:20]])
    kind, status, faults = "about:blank", 500, []
    detail = "Partita failed, through no fault of the request. The log has the details."
    if isinstance(error, errors.PartitaError):
        kind = "urn:partita:" + re.sub(r"\B[A-Z]", r"-\g<0>", type(error).__name__).lower()
        status = next(STATUSES[each] for each in type(error).__mro__ if each in STATUSES)
        detail = str(error)
        faults = [fault._asdict() for fault in error.faults[:20]]
    elif isinstance(error, HTTPException):
        status, detail = error.status_code, f"{error.detail}. The routes are listed at /docs."
    return {
        "type": kind,
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "errors": faults,
    }


def respond(error: Exception) -> Response:
    problem = problem_of(error)
    headers = getattr(error, "headers", None) or _HEADERS.get(problem["status"])
    return Response(orjson.dumps(problem), problem["status"], headers, MEDIA_TYPE)


async def handle(_: Request, error: Exception) -> Response:
    return respond(error)
