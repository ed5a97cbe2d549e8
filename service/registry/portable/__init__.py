"""A model as one JSON document, which holds what its artifact holds and can run no code."""

import orjson

from service.registry.artifact import to_plain
from service.registry.model import Model
from service.registry.portable.arrays import with_arrays_written
from service.tables.allowance import Allowance

TYPE = "partita-model"


def to_document(model: Model, allowance: Allowance) -> bytes:
    document = {"type": TYPE} | with_arrays_written(to_plain(model), allowance)
    return orjson.dumps(document, option=orjson.OPT_NON_STR_KEYS)
