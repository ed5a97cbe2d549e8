"""Where in a document a value stands, and the error that names that place."""

from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from service.errors import Fault, Invalid
from service.phrases import shortened

Place = tuple[str | int, ...]  # keys and indices, from the top


def refusal(place: Place, problem: str) -> Invalid:
    steps = (f"[{step}]" if isinstance(step, int) else f".{shortened(step)}" for step in place)
    path = "".join(steps).removeprefix(".") or "document"
    message = (
        f"The model cannot be imported. At `{path}`: {problem}. Send the document as "
        "`GET /v1/models/{ref}/export` gave it."
    )
    return Invalid(message, [Fault(path, problem)])


def validated(adapter: TypeAdapter[Any], value: Any, place: Place) -> Any:
    """By Pydantic's strict rules for JSON, under which a list is a tuple and "3" can be a key."""
    try:
        return adapter.validate_json(orjson.dumps(value), strict=True)
    except orjson.JSONEncodeError:
        raise refusal(place, "an array does not belong here") from None
    except ValidationError as error:
        first = error.errors(include_input=False, include_url=False)[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise refusal(place + first["loc"], problem[0].lower() + problem[1:]) from None
