"""The OpenAPI document, shaped so that generated clients work.

They cannot handle several body types on one operation, so each route that takes rows shows as JSON
only, with a twin at `/file`. They send every default, so request schemas declare none.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, create_model

from service.api.guard import OPEN
from service.api.negotiation import MEDIA_TYPE_OF, PROBLEM_TYPE
from service.api.parameters import IdempotencyKey, Ref
from service.api.responses import success_status
from service.operations.table import Operation
from service.operations.upload import Wanted
from service.schemas.answers import Problem
from service.schemas.options import ReadOptions, Rows

Json = dict[str, Any]
TEXT = {"schema": {"type": "string"}}
BYTES = {"schema": {"type": "string", "format": "binary"}}
BINARY = {"application/octet-stream": BYTES}
_SCHEMAS = "#/components/schemas/"
_PROBLEMS = {
    400: "The body is malformed.",
    401: "A valid API key is needed.",
    403: "The key, `Host`, `Origin` or `source` is not allowed.",
    404: "There is no such model, alias or job.",
    406: "`Accept` rules out every type that the answer comes in.",
    408: "The request arrived too slowly.",
    409: "What is stored does not allow this.",
    413: "The request is past a limit.",
    415: "The body's format is unknown.",
    422: "The rows or options cannot be used.",
    429: "The queue is full. See `Retry-After`.",
    503: "Memory, the disk or the database cannot serve now. See `Retry-After`.",
}
_PROBLEMS_OF_A_BODY = (400, 408, 415)
_PROBLEMS_OF_HEALTH_CHECKS = (401, 403, 503)


def json_route(operation: Operation) -> Json:
    """FastAPI's arguments for the route that shows the operation with a JSON body."""

    def signature(body: _request_class(operation.options)) -> None: ...  # type: ignore[valid-type]

    content = {"application/json": {"example": operation.example}}
    return _route(operation, signature) | {
        "path": operation.path,
        "operation_id": operation.name,
        "summary": operation.summary,
        "openapi_extra": {"requestBody": {"content": content}},
    }


def file_route(operation: Operation) -> Json:
    """The same for its twin, which shows a file as the body and the options in the query."""

    def signature() -> None: ...

    return _route(operation, signature) | {
        "path": f"{operation.path}/file",
        "operation_id": f"{operation.name}_file",
        "summary": f"{operation.summary}, from a file",
        "openapi_extra": {
            "parameters": _query_parameters(operation.options),
            "requestBody": {"required": True, "content": BINARY},
        },
    }


def content_of(forms: Iterable[Wanted]) -> Json:
    """FastAPI fills in JSON's schema. It comes first, where openapi-generator looks for a type."""
    media_types = [MEDIA_TYPE_OF[form] for form in forms if form != "json"]
    others = {each: TEXT if each.startswith("text/") else BYTES for each in media_types}
    return {"application/json": {}, **others}


def _takes_ref(ref: Ref) -> None: ...


def _takes_idempotency_key(key: IdempotencyKey) -> None: ...


def _route(operation: Operation, signature: Callable[..., None]) -> Json:
    """FastAPI reads the signatures of the endpoint and the dependencies, and never calls them."""
    status = success_status(operation)
    is_job = operation.creates == "job"
    answer = {
        "description": "The answer.",
        "content": content_of(() if is_job else operation.forms),
    }
    responses: dict[int, Json] = {status: answer}
    dependencies = []
    if "{ref}" in operation.path:
        dependencies.append(Depends(_takes_ref))
    if operation.creates:
        dependencies.append(Depends(_takes_idempotency_key))
        responses[status] = answer | {"headers": {"Location": TEXT}}
    if "store" in operation.options.model_fields and not is_job:
        responses[200] = answer | {"model": operation.answer, "description": "With `store=false`."}
    return {
        "endpoint": signature,
        "dependencies": dependencies,
        "tags": ["jobs" if is_job else "models"],
        "status_code": status,
        "response_model": operation.answer,
        "responses": responses,
    }


@cache
def _request_class(options: type[ReadOptions]) -> type[BaseModel]:
    name = options.__name__.replace("Options", "Request")
    return create_model(name, __base__=(options, Rows))


def _query_parameters(options: type[ReadOptions]) -> list[Json]:
    """FastAPI would show each as nullable, and objects as objects. A query can hold neither."""
    parameters = []
    for name, about in options.model_json_schema()["properties"].items():
        schema, *_null = about["anyOf"]
        description = about["description"]
        if options.spellings()[name] == "json":
            schema = {"type": "string"}
            description += " As JSON text."
        parameters.append(
            {"name": name, "in": "query", "description": description, "schema": schema}
        )
    return parameters


def document(app: FastAPI) -> Json:
    spec = get_openapi(
        title=app.title,
        version=app.version,
        description=app.description,
        routes=app.routes,
        separate_input_output_schemas=False,
    )
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            _add_problems(path, operation)
            operation["security"] = [] if OPEN.fullmatch(path) else [{}, {"bearer": []}]

    # openapi-generator merges the members of an anyOf, but tells those of a oneOf apart.
    result = spec["paths"]["/v1/jobs/{id}/result"]["get"]["responses"]["200"]["content"]
    result["application/json"]["schema"] = {"oneOf": result["application/json"]["schema"]["anyOf"]}

    problem = {PROBLEM_TYPE: {"schema": {"$ref": _SCHEMAS + Problem.__name__}}}
    components = {
        "schemas": _schemas(spec["components"]["schemas"]),
        "responses": {
            f"Problem{status}": {"description": text, "content": problem}
            for status, text in _PROBLEMS.items()
        },
        "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
    }
    spec["paths"] = _without_titles(spec["paths"])
    spec["components"] = _without_titles(components)
    return spec


def _add_problems(path: str, operation: Json) -> None:
    if "requestBody" in operation:
        statuses = list(_PROBLEMS)
    elif path.startswith("/v1"):
        statuses = [status for status in _PROBLEMS if status not in _PROBLEMS_OF_A_BODY]
    else:
        statuses = list(_PROBLEMS_OF_HEALTH_CHECKS)
    for status in statuses:
        operation["responses"][str(status)] = {"$ref": f"#/components/responses/Problem{status}"}


def _schemas(generated: Json) -> Json:
    """FastAPI's schemas, with `Problem` in place of its own errors, and no defaults."""
    schemas = {name: schema for name, schema in generated.items() if "ValidationError" not in name}
    problem = Problem.model_json_schema(ref_template=_SCHEMAS + "{model}")
    schemas |= problem.pop("$defs")
    schemas[Problem.__name__] = problem
    for schema in schemas.values():
        for about in schema.get("properties", {}).values():
            about.pop("default", None)
    return dict(sorted(schemas.items()))


def _without_titles(node: Any) -> Any:
    """Generators name a class after each title, and those of fields collide."""
    if isinstance(node, list):
        return [_without_titles(each) for each in node]
    if isinstance(node, dict):
        return {
            key: _without_titles(value)
            for key, value in node.items()
            if not (key == "title" and isinstance(value, str))
        }
    return node
