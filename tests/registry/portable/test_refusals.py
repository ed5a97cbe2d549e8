"""A bad document is a 422 that names the place, and nothing is stored."""

import json
import pickle
from functools import reduce
from operator import getitem

import pytest

from tests.registry.portable.fits import exported
from tests.server import problem

GONE = object()
STATE = "clustering.state"


def array(dtype, shape, values):
    return {"dtype": dtype, "shape": shape, "values": values}


def nested(depth):
    return [nested(depth - 1)] if depth else []


# The model, what is changed, its new value, and the start of what the error says after "At".
DAMAGE = [
    ("kinds", "type", "workbook", "`type`"),
    ("kinds", "format", 1, "`format`"),
    ("kinds", "format", 99, "`format`: 99 is from a later release"),
    ("kinds", "id", "../catalog", "`id`"),
    ("kinds", "name", "m_name", "`name`"),
    ("kinds", "extra", 1, "`extra`: there is no such field"),
    ("kinds", "norm", GONE, "`norm`: it is missing"),
    ("kinds", "n_rows", "90", "`n_rows`: it must be a number"),
    ("kinds", "n_rows", 2**63, "`n_rows`"),
    ("kinds", "converged", 1, "`converged`"),
    ("kinds", "created_at", 1e18, "`created_at`"),
    ("kinds", "warnings", nested(50), "`warnings[0][0]"),
    ("kinds", "tags", {"a": "\0"}, "`tags.a`"),
    ("kinds", "tags", {"a": array("int64", [1], [1])}, "`tags`: an array does not belong"),
    ("kinds", "cluster_names", {"7": "Savers"}, "`cluster_names`"),
    ("kinds", "cluster_names", {"0": "S" * 101}, "`cluster_names.0`"),
    ("kinds", "cluster_names", {"0": " "}, "`cluster_names`: a name cannot be blank"),
    ("kinds", "labels.values", [0, 1, 1], "`labels`: no two"),
    ("kinds", "labels.values", [0, 1, 2.5], "`labels.values[2]`"),
    ("kinds", "labels.values", [0, 1], "`labels`: 2 values do not fill the shape [3]"),
    ("kinds", "labels", array("int64", [2], [0, 1]), "`labels`: its shape is [2]"),
    ("kinds", "labels", array("float64", [3], [0, 1, 2]), "`labels`: it takes integers"),
    ("kinds", "labels.dtype", "object", "`labels.dtype`"),
    ("kinds", "labels", {"dtype": "int64", "shape": [3], "base64": "AAAA"}, "`labels.base64`"),
    ("kinds", "labels.shape", [2**30, 2**30, 2**30], "`labels`: 3 values do not fill"),
    ("kinds", "next_label", 2, "`next_label`"),
    ("kinds", "others", [{}], "`others`: its shape is [1]"),
    ("kinds", "recipe.na_values", ["x"] * 101, "`recipe.na_values`"),
    ("kinds", "recipe.kinds.1.suffix", "g" * 401, "`recipe.kinds[1].suffix`"),
    ("kinds", "recipe.fills.values.1", "3", "`recipe.fills.values[1]`: input should be a valid"),
    ("kinds", "recipe.kinds.0.kind", "date", "`recipe.kinds[0].kind`"),
    ("kinds", "recipe.kinds.2.levels", ["a", "a", "b"], "`recipe.kinds[2].levels`"),
    ("kinds", "recipe.kinds.4.length", 10**12, "`recipe.kinds`: they make"),
    ("kinds", "recipe.divisors.values.1", 0, "`recipe.divisors[1]`: 0.0 is not from"),
    ("kinds", "recipe.divisors", None, "`recipe.offsets`"),
    ("kinds", "profiles.features.values.0", 8, "`profiles.features[0][0]`: 8 is not from 0 to 7"),
    ("kinds", "norm.reaches.values", ["NaN"] * 3, "`norm.reaches`"),
    ("kinds", f"{STATE}.centers.values.9", "NaN", f"`{STATE}.centers[1][1]`: nan"),
    ("kinds", f"{STATE}.centers.values.0", 1e200, f"`{STATE}.centers[0][0]`"),
    ("kinds", "clustering.algorithm", "os.system", "`clustering.algorithm`"),
    ("full", "clustering.metric", "manhattan", "`clustering.metric`"),
    ("kinds", "options.algorithm", "ward", "`options.algorithm`"),
    ("kinds", "options.eps", 1.0, "`options`: kmeans cannot use `eps`"),
    ("kinds", "options.scale", GONE, "`options.scale`"),
    ("kinds", "options.store", False, "`options.store`"),
    ("kinds", "options.column_weights", {"age": 2}, "`options`: `column_weights` names"),
    ("kinds", "overall.others", {}, "`others`: each figure needs"),
    ("kinds", "n_rows", 1, "`n_rows`: it must be at least"),
    ("chosen", "selection.candidates.0.inertia", 1e308, "`selection.candidates[0].inertia`"),
    ("traced", "sketch.rows.values.0", 91, "`sketch.rows`"),
    ("kmeans-haversine", "clustering.metric", "cosine", f"`{STATE}.centers`: they do not suit"),
    ("kmeans-cosine", f"{STATE}.centers.values.0", 5.0, f"`{STATE}.centers`: under cosine"),
    ("dbscan-single", f"{STATE}.labels.values.0", 50, f"`{STATE}.labels[0]`"),
    ("dbscan-single", f"{STATE}.rows.values.0", 1e39, f"`{STATE}.rows[0][0]`: inf"),
    ("bisecting-single", f"{STATE}.first_children.values.1", 1, f"`{STATE}.first_children`"),
    ("ward-single", "details.tree.0.children", [0, 1], "`details.tree`"),
    ("kmedoids-single", "details.medoid_rows", [1], "`details.medoid_rows`"),
    ("fuzzy_cmeans-single", f"{STATE}.fuzziness", 1.0, f"`{STATE}.fuzziness`"),
    ("full", f"{STATE}.whiteners.values.0", 0.0, f"`{STATE}.whiteners`: a 0 on a diagonal"),
    ("full", f"{STATE}.whiteners.values.1", 1.0, f"`{STATE}.whiteners`: each must be a lower"),
    ("full", f"{STATE}.whiteners", array("float64", [1, 1, 4], [1] * 4), f"`{STATE}.whiteners`"),
]


def refused(server, content):
    stored = set((server.data / "models").iterdir())
    answer = server.api.post("/v1/models/import", content=content)
    detail = problem(answer, 422)
    assert f"At `{answer.json()['errors'][0]['place']}`" in detail
    assert set((server.data / "models").iterdir()) == stored
    return detail


@pytest.mark.parametrize(("name", "path", "value", "error"), DAMAGE, ids=[d[1] for d in DAMAGE])
def test_damage_is_named(server, name, path, value, error):
    document = json.loads(exported(server.api, name))
    *steps, last = [int(step) if step.isdigit() else step for step in path.split(".")]
    node = reduce(getitem, steps, document)
    if value is GONE:
        del node[last]
    else:
        node[last] = value
    assert f"At {error}" in refused(server, json.dumps(document))


def test_only_strict_json_is_read(server):
    text = exported(server.api, "kinds")
    with_nan = json.dumps(json.loads(text) | {"inertia": float("nan")})
    for content in ("", text[:-9], with_nan, "[" * 10**5, pickle.dumps(json.loads(text))):
        assert "At `document`: it is not strict JSON" in refused(server, content)
    assert "line 3, column 1" in refused(server, '{\n  "type": "partita-model"\n"format": 2}')
