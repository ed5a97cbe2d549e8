"""What a release stored opens whole, and goes on to answer as that release did."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from service.registry.artifact import from_artifact
from tests.data import EIGHT
from tests.releases.record import plotted
from tests.server import Server, ok

FOLDER = Path(__file__).parents[1] / "releases"
RELEASES = sorted(FOLDER.glob("format-*"))


def assert_contains(answer, old, place):
    """Later releases may add fields."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_contains(answer[key], value, f"{place}.{key}")
    elif isinstance(old, list):
        assert len(answer) == len(old), place
        for number, (new, value) in enumerate(zip(answer, old, strict=True)):
            assert_contains(new, value, f"{place}[{number}]")
    elif isinstance(old, float):
        assert answer == pytest.approx(old, rel=1e-9, abs=1e-9), place
    else:
        assert answer == old, place


def reword_descriptions(answer):
    """The release described all features as it did numbers: "high kind=Web, low open, low lat"."""
    for cluster in answer.get("clusters", ()):
        if "description" not in cluster:
            continue
        if answer["options"]["metric"] == "haversine":
            cluster["description"] = reworded_place(*cluster["mean"].values())
        else:
            phrases = [
                reworded(each, cluster["mean"]) for each in cluster["description"].split(", ")
            ]
            cluster["description"] = ", ".join(dict.fromkeys(filter(None, phrases)))


def reworded_place(latitude, longitude):
    north = f"{abs(latitude):.1f}°{'S' if latitude < 0 else 'N'}"
    east = f"{abs(longitude):.1f}°{'W' if longitude < 0 else 'E'}"
    return f"around {north}, {east}"


def reworded(phrase, means):
    """None for a level that a cluster lacks, which is no longer said."""
    side, feature = phrase.split(" ", 1)
    if "[" in feature:
        return f"alike in {feature.partition('[')[0]}"
    if feature == "open":
        return f"open is {'yes' if side == 'high' else 'no'}"
    if "=" in feature:
        verb = " is " if means[feature] >= 0.95 else " is mostly "
        return feature.replace("=", verb) if side == "high" else None
    return phrase


def forget_reworded_warnings(refit):
    """The release counted outlying rows from 0."""
    for warning in refit["warnings"]:
        if warning["code"] == "outlier_cluster":
            del warning["message"]


def forget_order_of_ties(refit):
    """Some features are collinear. Which of them a new fit names first is down to rounding."""
    for cluster in refit["clusters"]:
        del cluster["description"]
        for contrast in cluster["distinctive"]:
            contrast.clear()


def nested(tree, number=0):
    """Siblings go by their inertia: which of them a new fit puts first is down to chance."""
    node = tree[number]
    children = [nested(tree, child) for child in node["children"] or ()]
    return node | {"children": sorted(children, key=lambda child: child["inertia"])}


def leave_fills_out_of_profiles(request, refit):
    """The release counted a missing cell's fill in its cluster's mean and deviation."""
    if "sales" not in refit["features"]:
        return
    rows = request["json"]["records"]
    sales = np.array([row["sales"] for row in rows], float)
    weights = np.array([row.get(refit["options"].get("weight_column"), 1) for row in rows])
    for cluster in refit["clusters"]:
        own = (np.array(refit["labels"]) == cluster["label"]) & ~np.isnan(sales)
        if own.any():
            mean = np.average(sales[own], weights=weights[own])
            variance = np.average((sales[own] - mean) ** 2, weights=weights[own])
            cluster["mean"]["sales"], cluster["deviation"]["sales"] = mean, variance**0.5


def forget_unweighted_quartiles(refit):
    """The release left weights out of `scale=robust`, so only what is in input units stands."""
    if refit["options"]["scale"] == "robust" and "weight_column" in refit["options"]:
        for scaled in ("inertia", "objective", "scores"):
            del refit[scaled]
        for cluster in refit["clusters"]:
            del cluster["spread"], cluster["typical_rows"]
        for kept in refit["changes"]["kept"]:
            del kept["shift"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_data_directory_opens_whole(tmp_path, release):
    shutil.copytree(release / "data", tmp_path / "data")
    answers = json.loads((release / "answers.json").read_text())
    uses = json.loads((release / "uses.json").read_text())
    with Server(tmp_path) as server:
        api = server.api
        for number, (request, old) in enumerate(answers["exchanges"] + uses["exchanges"]):
            answer = ok(api.request(**request))
            if "based_on" in (request["json"] or ()):
                if old["tree"]:
                    old["tree"] = nested(old["tree"])
                    answer["tree"] = nested(answer["tree"])
                forget_reworded_warnings(old)
                forget_order_of_ties(old)
                forget_unweighted_quartiles(old)
                leave_fills_out_of_profiles(request, old)
            reword_descriptions(old)
            assert_contains(answer, old, f"{number} {request['url']}")
        for url, charts in uses["reports"].items():
            assert_contains(plotted(api, url), charts, url)
        assert api.finished(answers["unfinished_job"])["state"] == "succeeded"
        assert api.fit(EIGHT, k=2, name="deleted")["version"] == 2


def test_a_released_model_of_one_feature_has_breaks():
    """0.1.0 fitted it, with k=3 and scale=standard, to 3, 4, 6, 21, 22, 26, 70, 74, 75, 79."""
    model = from_artifact((FOLDER / "one-feature-1.joblib").read_bytes())
    assert model.breaks == pytest.approx([(13 / 3 + 23) / 2, (23 + 74.5) / 2], rel=1e-12)
