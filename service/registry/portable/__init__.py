"""A model as one JSON document, which holds what its artifact holds and can run no code."""

import codecs
from collections.abc import Callable
from typing import Any

import orjson

from service.core.run import Run
from service.registry.artifact import to_plain
from service.registry.model import Model
from service.registry.portable.arrays import with_arrays_read, with_arrays_written
from service.registry.portable.places import refusal
from service.registry.portable.reader import Reader
from service.registry.upgrade import FORMAT, upgraded
from service.tables.allowance import Allowance
from service.tables.read.unpacking import count_bytes

TYPE = "partita-model"
FIRST_FORMAT = 2  # that any release has exported

# What reading takes, as Python's objects: parsed, with its arrays read, and as a model.
TEXT_COPIES = 6
VALUE_BYTES = 128
CONTAINER_BYTES = 512


def to_document(model: Model, claim: Callable[[int], None]) -> bytes:
    """`claim` is told of the memory that each array is about to take."""
    document = {"type": TYPE} | with_arrays_written(to_plain(model), claim)
    return orjson.dumps(document, option=orjson.OPT_NON_STR_KEYS)


def from_document(text: bytes, run: Run) -> Model:
    """Safe for any bytes. Raises `Invalid`, with the place, unless they are a sound model."""
    plain = upgraded(with_arrays_read(_parsed(text), run))
    del plain["type"], plain["format"]
    model: Model = Reader(run).read(Model, plain, ())
    return model


def reading_bytes(text: bytes, allowance: Allowance) -> int:
    """The memory that `from_document` takes."""
    values, containers = (
        sum(count_bytes(text, mark, allowance) for mark in marks) for marks in (",:", "[{")
    )
    return TEXT_COPIES * len(text) + VALUE_BYTES * values + CONTAINER_BYTES * containers


def _parsed(text: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(text.removeprefix(codecs.BOM_UTF8))  # which some editors add
    except orjson.JSONDecodeError as error:
        where = f"line {error.lineno:,}, column {error.colno:,}"
        problem = f"it is not strict JSON in UTF-8 at {where} ({error.msg})"
        raise refusal((), problem) from None
    if not isinstance(document, dict) or document.get("type") != TYPE:
        raise refusal(("type",), f'it must be "{TYPE}"')
    format = document.get("format")
    if type(format) is not int or format < FIRST_FORMAT:
        raise refusal(("format",), f"it must be a whole number from {FIRST_FORMAT}")
    if format > FORMAT:
        raise refusal(("format",), f"{format} is from a later release, so upgrade Partita")
    return document
