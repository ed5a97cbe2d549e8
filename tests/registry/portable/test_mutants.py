"""A damaged document is refused, or else its model works. `MUTANTS` sets how many are tried."""

import copy
import json
import os
import random
from collections import defaultdict

from tests.registry.portable.fits import CASES, exported
from tests.server import ok, problem

MUTANTS = int(os.environ.get("MUTANTS", 120))
NUMBERS = [0, 1, -1, 2, 3, -2, 7, 1000, 2**31 - 1, 2**31, 2**53, 2**63, -(2**63), 2**64]
REALS = [0.0, -0.0, 0.5, 1.0, -1.0, 5e-324, 1e-300, 1e-30, 1e39, 1e100, 1e110, -1e110, 1e170, 1e308]
WORDS = ["", "NaN", "Infinity", "-Infinity", "x0", "\0", "(", "<b>", "float32", "int64", "x" * 2000]
NAMES = ["kmeans", "dbscan", "ward", "cosine", "haversine", "manhattan", "flag", "number", "error"]
ANYTHING = [None, True, False, [], {}, [[]], [None], {"": {}}, *NUMBERS, *REALS, *WORDS]


def spots(node, path=()):
    """Each container, a key in it, and the field that this is: its path without the indices."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            field = (*path, key if isinstance(key, str) else "*")
            yield field, (node, key)
            yield from spots(node[key], field)


def resized(array, rng):
    """With another shape, which its values fill."""
    shape = array["shape"] or [1]
    axis = rng.randrange(len(shape))
    shape[axis] = rng.choice([0, 1, max(shape[axis] - 1, 0), shape[axis] + 1])
    size = 1
    for length in shape:
        size *= length
    return array | {"shape": shape, "values": ((array["values"] or [0]) * size)[:size]}


def like(value, rng):
    """Another value of its type, which no check of types can catch."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return rng.choice([value + 1, value - 1, *NUMBERS])
    if isinstance(value, float):
        return rng.choice([-value, *REALS])
    if isinstance(value, str):
        return rng.choice(WORDS + NAMES)
    if isinstance(value, list):
        return rng.choice([[], value[:1], value[:-1], value + value[-1:], value[::-1]])
    if isinstance(value, dict) and {"shape", "values"} <= value.keys() and value["values"]:
        alike = [like(value["values"][0], rng)] * len(value["values"])
        return rng.choice([value | {"values": alike}, resized(copy.deepcopy(value), rng)])
    return None


def mutate(document, others, rng):
    """Changes one field. Each is as likely as any other, however many values it has."""
    by_field = defaultdict(list)
    for field, spot in spots(document):
        by_field[field].append(spot)
    field = rng.choice([each for each in by_field if "shape" not in each or rng.random() < 0.1])
    node, key = rng.choice(by_field[field])
    way = rng.choices(["like", "anything", "transplant", "delete"], [6, 2, 2, 1])[0]
    if way == "delete":
        del node[key]
        return field, way
    if way == "transplant":
        donors = [spot for each, spot in spots(rng.choice(others)) if each == field]
        donor, its_key = rng.choice(donors or [(node, key)])
        node[key] = copy.deepcopy(donor[its_key])
    else:
        node[key] = like(node[key], rng) if way == "like" else copy.deepcopy(rng.choice(ANYTHING))
    return field, str(node[key])[:200]


def uses(api, model, case):
    url = f"/v1/models/{model['id']}"
    include = ["names", "outliers", "outlier_scores", "all_distances"]
    yield case.send(api, f"{url}/predict", include=include)
    yield case.send(api, f"{url}/predict", include=["memberships"])
    yield case.send(api, f"{url}/evaluate")
    yield case.send(api, f"{url}/update")
    yield case.send(api, "/v1/models", based_on=model["id"], store=False)
    yield api.get(f"{url}/report")
    yield api.get(f"{url}/export")
    yield api.get(f"{url}/export", params={"format": "sql", "dialect": "sqlite", "table": "t"})


def test_a_mutant_is_refused_or_works(api):
    rng = random.Random(MUTANTS)
    names = [name for name in CASES if "-" not in name or name.endswith("single")]
    names += ["kmeans-haversine", "dbscan-cosine", "kmedoids-manhattan"]
    documents = [json.loads(exported(api, name)) for name in names]
    failures = []
    imported = 0
    for _ in range(MUTANTS):
        name = rng.choice(names)
        document = json.loads(exported(api, name))
        changes = [mutate(document, documents, rng) for _ in range(rng.choice([1, 1, 1, 2]))]
        answer = api.post("/v1/models/import", content=json.dumps(document))
        if answer.status_code == 422:
            assert "At `" in problem(answer, 422), changes
            continue
        imported += 1
        answers = [answer, *uses(api, ok(answer), CASES[name])] if answer.is_success else [answer]
        failed = [each.url.path for each in answers if each.status_code not in (200, 201, 422)]
        if failed:
            failures.append((name, changes, failed))
    assert not failures, "\n".join(map(str, failures))
    assert MUTANTS / 10 < imported < MUTANTS / 2
