"""A model as it is stored: plain dicts, lists and arrays, in a file that joblib opens."""

import io
import pickle
from dataclasses import fields
from functools import cache
from typing import Any

import joblib
from pydantic import ConfigDict, TypeAdapter

from service.core.algorithms import ALGORITHMS
from service.core.clustering import Clustering
from service.core.metrics import METRICS
from service.core.types import FLOAT_BYTES
from service.errors import Damaged
from service.registry.model import Model
from service.registry.upgrade import FORMAT, Plain, upgraded
from service.schemas.options import FitOptions
from service.tables.recipe import Recipe

PICKLE_PROTOCOL = 5  # it writes arrays with no further copy
COPIES = 2  # of the arrays, while the file's buffer grows


def to_artifact(model: Model) -> bytes:
    # joblib opens any pickle. Its own writer is pure Python, and takes a sixth of a small fit.
    return pickle.dumps(to_plain(model), PICKLE_PROTOCOL)


def to_plain(model: Model) -> Plain:
    """What an artifact and an exported document both hold."""
    clustering = model.clustering
    plain = {
        "format": FORMAT,
        "options": model.options.all_given(),
        "recipe": model.recipe.to_plain(),
        "clustering": {
            "algorithm": clustering.algorithm.name,
            "metric": clustering.metric.name,
            "state": _to_plain(type(clustering.state), clustering.state),
            "weights": clustering.weights,
        },
        "details": _to_plain(type(model.details), model.details),
    }
    for field in fields(Model):
        if field.name not in plain:
            plain[field.name] = _to_plain(field.type, getattr(model, field.name))
    return plain


def from_artifact(data: bytes) -> Model:
    """Loading runs code, so only bytes whose hash the catalog knows may come here."""
    plain = upgraded(joblib.load(io.BytesIO(data)))
    clustering = plain["clustering"]
    algorithm = ALGORITHMS.get(clustering["algorithm"])
    if not algorithm:
        raise Damaged("The model's algorithm is from a later release. Upgrade Partita.")
    typed = {
        "options": FitOptions.model_construct(**plain["options"]),
        "recipe": Recipe.from_plain(plain["recipe"]),
        "clustering": Clustering(
            algorithm=algorithm,
            metric=METRICS[clustering["metric"]],
            state=_from_plain(algorithm.state, clustering["state"]),
            weights=clustering["weights"],
        ),
        "details": _from_plain(algorithm.details, plain["details"]),
    }
    for field in fields(Model):
        if field.name not in typed:
            typed[field.name] = _from_plain(field.type, plain[field.name])
    return Model(**typed)


def artifact_bytes(model: Model) -> int:
    """The memory that writing the artifact takes."""
    traced = sum(FLOAT_BYTES * step.size for step in model.trace or ())
    return COPIES * (model.clustering.state.nbytes + traced)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    """Of a tuple around the type, since only so can a dataclass be allowed to hold arrays."""
    return TypeAdapter(tuple[kind], config=ConfigDict(arbitrary_types_allowed=True))


def _to_plain(kind: Any, value: Any) -> Any:
    return _adapter(kind).dump_python((value,))[0]


def _from_plain(kind: Any, plain: Any) -> Any:
    return _adapter(kind).validate_python((plain,))[0]
