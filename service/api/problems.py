"""Errors as RFC 9457 problems. This is the one place where they get a status."""

import re
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException

from service import errors
from service.api.negotiation import PROBLEM_TYPE, accept_header, wants_a_page
from service.api.pages import problem_page
from service.operations.upload import invalid_options

MAX_FAULTS = 20  # enough to show a pattern, and it keeps an error small
STATUSES: dict[type[Exception], int] = {
    errors.Malformed: 400,
    errors.Unauthorized: 401,
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.NotAcceptable: 406,
    errors.TooSlow: 408,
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


def problem_of(error: BaseException) -> dict[str, Any]:
    if isinstance(error, RequestValidationError):
        # FastAPI starts each place with `query` or `path`.
        found = [each | {"loc": each["loc"][1:]} for each in error.errors()[:MAX_FAULTS]]
        error = invalid_options(found)
    if isinstance(error, errors.PartitaError):
        kind = type(error)
        status = next(STATUSES[each] for each in kind.__mro__ if each in STATUSES)
        hyphenated = re.sub(r"\B[A-Z]", r"-\g<0>", kind.__name__).lower()
        faults = [fault._asdict() for fault in error.faults[:MAX_FAULTS]]
        own_fields = {"type": f"urn:partita:{hyphenated}", "errors": faults}
        return _problem(status, str(error)) | own_fields
    if isinstance(error, HTTPException):
        return _problem(error.status_code, f"{error.detail}. The routes are listed at /docs.")
    detail = "Partita failed, through no fault of the request. The log has the details."
    return _problem(500, detail)


def _problem(status: int, detail: str) -> dict[str, Any]:
    return {
        "type": "about:blank",
        "title": HTTPStatus(status).phrase,
        "status": status,
        "detail": detail,
        "errors": [],
    }


def respond(error: BaseException, request: Request | None = None) -> Response:
    """JSON, unless a browser has opened the address."""
    problem = problem_of(error)
    if request and request.method == "GET" and wants_a_page(accept_header(request)):
        response = problem_page(problem, request.scope["path"])
    else:
        response = Response(orjson.dumps(problem), problem["status"], media_type=PROBLEM_TYPE)
    headers = error.headers if isinstance(error, HTTPException) else _HEADERS.get(problem["status"])
    response.headers.update(headers or {})
    return response


async def handle(request: Request, error: Exception) -> Response:
    """FastAPI's exception handler."""
    response = respond(error, request)
    if response.status_code == 405:
        response.headers["Allow"] = ", ".join(sorted(_methods_of_path(request)))
    return response


def _methods_of_path(request: Request) -> set[str]:
    """FastAPI would name only those of the first route with the path."""
    methods: set[str] = set()
    for route in iter_route_contexts(request.scope["router"].routes):
        if route.path_regex.match(request.scope["path"]):
            methods |= route.methods or {"GET"}  # the static files are a mount, which lists none
    if "GET" in methods:
        methods.add("HEAD")
    return methods
