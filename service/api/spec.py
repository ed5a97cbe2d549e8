"""The OpenAPI document, shaped so that generated clients work.

They cannot handle several body types on one operation, so each route that takes rows shows as JSON
only, with a twin at `/file`. They send every default, so request schemas declare none.
"""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import create_model
from pydantic.json_schema import models_json_schema

from service.api.guard import OPEN
from service.api.models import REF
from service.api.problems import MEDIA_TYPE
from service.api.routes import ROUTES, RowsRoute
from service.operations.upload import JSON_TEXT
from service.schemas.answers import Problem
from service.schemas.options import ReadOptions, Rows

Json = dict[str, Any]
_SCHEMAS = "#/components/schemas/"
_TEXT = {"schema": {"type": "string"}}
_OTHER_FORMS = {"csv": {"text/csv": _TEXT}, "html": {"text/html": _TEXT}, "json": {}}
_PROBLEMS = {
    400: "The body is malformed.",
    401: "A valid API key is needed.",
    403: "The key, `Host`, `Origin` or `source` is not allowed.",
    404: "There is no such model, alias or job.",
    409: "What is stored does not allow this.",
    413: "The request is past a limit.",
    415: "The body's format is unknown.",
    422: "The rows or options cannot be used.",
    429: "The queue is full. See `Retry-After`.",
    503: "Memory, the disk or the database cannot serve now. See `Retry-After`.",
}
_WITHOUT_BODY = (401, 403, 404, 409, 422, 503)
_RETRY_KEY: Json = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A retry with the same key gets the first answer.",
    "schema": {"type": "string", "maxLength": 255},
}


def _request_name(options: type[ReadOptions]) -> str:
    return options.__name__.replace("Options", "Request")


def _query(options: type[ReadOptions]) -> list[Json]:
    parameters = []
    for name, about in options.model_json_schema()["properties"].items():
        schema, description = about["anyOf"][0], about["description"]
        if name in JSON_TEXT:
            schema, description = {"type": "string"}, f"{description} As JSON text."
        parameters.append(
            {"name": name, "in": "query", "description": description, "schema": schema}
        )
    return parameters


def _operations(route: RowsRoute) -> Json:
    content = {"application/json": {"schema": {"$ref": _SCHEMAS + route.answer.__name__}}}
    answer = {
        "description": "The answer.",
        "content": content | ({} if route.job else _OTHER_FORMS[route.other]),
    }
    responses: Json = {str(route.status): answer}
    parameters = [
        {
            "name": "ref",
            "in": "path",
            "required": True,
            "description": REF,
            "example": "demo",
            **_TEXT,
        }
    ] * ("{ref}" in route.path)
    if route.status != 200:
        responses[str(route.status)] = answer | {"headers": {"Location": _TEXT}}
        parameters.append(_RETRY_KEY)
    if not route.job and "store" in route.options.model_fields:
        responses["200"] = answer | {"description": "With `store=false`."}
    as_json = {
        "schema": {"$ref": _SCHEMAS + _request_name(route.options)},
        "example": route.example,
    }
    as_file = {"schema": {"type": "string", "format": "binary"}}

    def operation(name: str, summary: str, more: list[Json], content: Json) -> Json:
        about = {
            "operationId": name,
            "summary": summary,
            "tags": ["jobs" if route.job else "models"],
        }
        body = {"requestBody": {"required": True, "content": content}}
        return about | {"parameters": parameters + more, **body, "responses": dict(responses)}

    return {
        route.path: operation(route.name, route.summary, [], {"application/json": as_json}),
        f"{route.path}/file": operation(
            f"{route.name}_file",
            f"{route.summary}, from a file",
            _query(route.options),
            {"application/octet-stream": as_file},
        ),
    }


def _schemas() -> Json:
    kinds = dict.fromkeys(route.options for route in ROUTES)
    requests = [create_model(_request_name(kind), __base__=(kind, Rows)) for kind in kinds]
    classes: list[Any] = [*requests, *(route.answer for route in ROUTES), Problem]
    modes: list[Any] = [(each, "validation") for each in classes]
    schemas = models_json_schema(modes, ref_template=_SCHEMAS + "{model}")[1]["$defs"]
    for schema in schemas.values():
        for about in schema["properties"].values():
            about.pop("default", None)
    return dict(schemas)


def _without_titles(node: Any) -> Any:
    """Generators name a class after each title, and those of fields collide."""
    if isinstance(node, dict):
        return {
            key: _without_titles(value)
            for key, value in node.items()
            if key != "title" or not isinstance(value, str)
        }
    return list(map(_without_titles, node)) if isinstance(node, list) else node


def document(app: FastAPI) -> Json:
    spec = get_openapi(
        title=app.title, version=app.version, description=app.description, routes=app.routes
    )
    paths: Json = {}
    for route in sorted(ROUTES, key=lambda route: route.name != "fit"):
        paths |= {path: {"post": operation} for path, operation in _operations(route).items()}
    for path, operations in spec["paths"].items():
        paths.setdefault(path, {}).update(operations)
    for path, operations in paths.items():
        for operation in operations.values():
            without_body = _WITHOUT_BODY if path.startswith("/v1") else (401, 403, 503)
            statuses = _PROBLEMS if "requestBody" in operation else without_body
            operation["responses"] |= {
                str(status): {"$ref": f"#/components/responses/Problem{status}"}
                for status in statuses
            }
            operation["security"] = [] if OPEN.fullmatch(path) else [{}, {"bearer": []}]
    # openapi-generator merges the members of an anyOf, but tells those of a oneOf apart.
    result = paths["/v1/jobs/{id}/result"]["get"]["responses"]["200"]["content"]
    result["application/json"]["schema"] = {"oneOf": result["application/json"]["schema"]["anyOf"]}
    result |= _OTHER_FORMS["csv"] | _OTHER_FORMS["html"]
    schemas = {
        name: schema
        for name, schema in spec["components"]["schemas"].items()
        if "ValidationError" not in name
    }
    problem = {MEDIA_TYPE: {"schema": {"$ref": _SCHEMAS + "Problem"}}}
    components = {
        "schemas": dict(sorted((schemas | _schemas()).items())),
        "responses": {
            f"Problem{status}": {"description": text, "content": problem}
            for status, text in _PROBLEMS.items()
        },
        "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
    }
    return spec | dict(_without_titles({"paths": paths, "components": components}))
