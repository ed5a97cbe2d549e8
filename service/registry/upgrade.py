"""Artifacts of earlier formats, brought up to the present one as they are loaded."""

from typing import Any

import numpy as np

from service.errors import Damaged

FORMAT = 2

Plain = dict[str, Any]


def upgraded(artifact: Plain) -> Plain:
    if artifact["format"] > FORMAT:
        raise Damaged(
            f"The model is stored in format {artifact['format']}, by a later release. Upgrade "
            "Partita."
        )
    return _from_format_1(artifact) if artifact["format"] == 1 else artifact


def _from_format_1(old: Plain) -> Plain:
    """Format 1 keeps much of a model as `facts`, which are fields of its answer."""
    facts = old["facts"]
    clustering = old["clustering"]
    ignored = {column["name"]: column["reason"] for column in facts["ignored_columns"]}
    changed = {
        "format": 2,
        "recipe": _recipe(old["recipe"]),
        "cluster_names": {},
        "is_auto_scaled": False,
        "ignored_columns": ignored,
        "norm": {"reaches": old["portraits"]["reaches"], "whitening": None},
        "ranges": None,
        "clustering": {
            "algorithm": clustering["algorithm"],
            "metric": clustering["metric"],
            "state": _state(clustering),
            "weights": clustering["masses"],
        },
        "details": _details(facts, old["labels"].tolist()),
        "stability": None,
        "rules": None,
        "typical_names": None,
        "baseline": None,
        "others": None,
        "overall": {"means": old["recipe"]["fills"], "others": {}},
        "topics": None,
        "profiles": old["portraits"] | {"filled_shares": None, "extremes": None},
    }
    return {**old, **facts, **changed}


def _recipe(old: Plain) -> Plain:
    """Format 1 describes, by their place, only the columns that are not plain numbers."""
    recipe = dict(old)
    described = recipe.pop("wides")
    kinds = [_kind(described.get(place, {})) for place in range(len(recipe["columns"]))]
    no_logs = None if recipe["offsets"] is None else np.zeros_like(recipe["offsets"])
    return recipe | {"kinds": kinds, "log_shifts": no_logs}


def _kind(described: Plain) -> Plain:
    if "levels" in described:
        return {"kind": "category", "levels": described["levels"]}
    if "length" in described:
        return {"kind": "vector", "length": described["length"]}
    return {"kind": "flag", "blank_is_false": False} if "truth" in described else {"kind": "number"}


def _state(clustering: Plain) -> Plain:
    """Format 1 has only arrays here, and calls the centres of a tree's nodes `centers` too."""
    state = {"centers": clustering["centers"]}
    for name, array in clustering["arrays"].items():
        state["node_centers" if name == "centers" else name] = array if array.ndim else float(array)
    return state


def _details(facts: Plain, labels: list[int]) -> Plain:
    """Format 1 has clusters by label here, where positions belong."""
    if facts["medoid_rows"]:
        by_label = dict(zip(sorted(labels), facts["medoid_rows"], strict=True))
        return {"medoid_rows": [by_label[label] for label in labels]}
    if facts["tree"]:
        positions = {label: position for position, label in enumerate(labels)}
        return {"tree": [node | {"label": positions.get(node["label"])} for node in facts["tree"]]}
    if facts["partition_coefficient"] is not None:
        return {"partition_coefficient": facts["partition_coefficient"]}
    return {}
