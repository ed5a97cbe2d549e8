"""Any model comes back from its document exactly as it was."""

import codecs
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, get_args, get_origin

import numpy as np
import pytest

from service.core.algorithms import ALGORITHMS
from service.core.declarations import Numbers
from service.core.run import Run
from service.registry.artifact import from_artifact, to_plain
from service.registry.model import Model
from service.registry.portable import from_document, to_document
from service.registry.portable.arrays import MOST_SPELT, with_arrays_read, with_arrays_written
from service.schemas.options import Extra
from service.tables.recipe.kinds import KINDS
from tests.registry.portable.fits import CASES, exported
from tests.server import ok

RELEASED = sorted((Path(__file__).parents[2] / "releases").glob("format-*/data/models/*"))


def strictly(text):
    return json.loads(text, parse_constant=pytest.fail)


def assert_same(new, old, place="model"):
    if isinstance(old, dict):
        assert new.keys() == old.keys(), place
        for key in old:
            assert_same(new[key], old[key], f"{place}.{key}")
    elif isinstance(old, list):
        for number, (one, other) in enumerate(zip(new, old, strict=True)):
            assert_same(one, other, f"{place}[{number}]")
    elif isinstance(old, np.ndarray):
        np.testing.assert_array_equal(new, old, place, strict=old.dtype.kind == "f")
    else:
        assert new == old, place


@pytest.mark.parametrize("name", CASES)
def test_a_copy_is_the_same_model_and_answers_alike(api, name):
    case = CASES[name]
    document = exported(api, name)
    model = strictly(document)
    copy = ok(api.post("/v1/models/import", content=document))
    urls = [f"/v1/models/{each['id']}" for each in (model, copy)]

    def assert_alike(ask):
        old, new = map(ask, urls)
        assert old.is_success, old.text
        assert new.text.replace(copy["id"], model["id"]) == old.text

    is_soft = copy["algorithm"] in ("fuzzy_cmeans", "gaussian_mixture")
    include = [extra for extra in get_args(Extra) if is_soft or extra != "memberships"]
    assert_alike(api.get)
    assert api.get(f"{urls[1]}/export").text.replace(copy["id"], model["id"]) == document
    assert_alike(lambda url: case.send(api, f"{url}/predict", include=include))
    assert_alike(lambda url: case.send(api, f"{url}/evaluate"))


def as_in_javascript(text):
    """Which has one kind of number, and spells a whole one without a point."""
    number = float(text)
    return int(number) if number.is_integer() and 0 < abs(number) < 1e21 else number


@pytest.mark.parametrize("name", ["kinds", "huge", "chosen"])
def test_a_document_may_pass_through_other_tools(api, name):
    text = exported(api, name).encode()
    rewritten = json.dumps(json.loads(text, parse_float=as_in_javascript), sort_keys=True, indent=2)
    saved = codecs.BOM_UTF8 + rewritten.replace("\n", "\r\n").encode()
    new, old = (to_plain(from_document(each, Run())) for each in (saved, text))
    assert_same(new, old)


@pytest.mark.parametrize("artifact", RELEASED, ids=lambda path: path.stem)
def test_a_released_model_survives_export(api, artifact):
    model = from_artifact(artifact.read_bytes())
    document = to_document(model, Run().claim)
    assert_same(to_plain(from_document(document, Run())), to_plain(model))
    ok(api.post("/v1/models/import", content=document, params={"name": f"was-{model.id}"}))


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("size", [0, MOST_SPELT, MOST_SPELT + 2])
def test_every_float_keeps_its_bits(dtype, size):
    values = np.frombuffer(np.random.default_rng(0).bytes(size * 8), dtype)[:size].copy()
    values[np.isnan(values)] = np.nan
    values[:4] = [-0.0, np.inf, -np.inf, np.finfo(dtype).smallest_subnormal][:size]
    array = values.reshape(-1, 2).T
    written = strictly(json.dumps(with_arrays_written(array, Run().claim)))
    assert ("base64" in written) == (size > MOST_SPELT)
    assert with_arrays_read(written, Run()).tobytes() == array.tobytes()


def undeclared_arrays(hint, place):
    if get_origin(hint) is Annotated and isinstance(get_args(hint)[1], Numbers):
        return []
    if np.ndarray in (hint, get_origin(hint)):
        return [place]
    if isinstance(hint, type) and is_dataclass(hint):
        inner = [(field.type, f"{hint.__name__}.{field.name}") for field in fields(hint)]
    else:
        named_tuple = getattr(hint, "_fields", None) and hint.__annotations__.values()
        inner = [(each, place) for each in named_tuple or get_args(hint)]
    return [found for each in inner for found in undeclared_arrays(*each)]


def test_every_stored_array_declares_its_shape_and_range():
    own = [kind for each in ALGORITHMS.values() for kind in (each.state, each.details)]
    found = {place for kind in (Model, *own, *KINDS) for place in undeclared_arrays(kind, "")}
    assert not found, "annotate them, as service/core/declarations.py shows"
