"""What a release stored opens whole, and goes on to answer as that release did."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.data import EIGHT
from tests.releases.record import plotted
from tests.server import Server, ok

RELEASES = sorted((Path(__file__).parents[1] / "releases").glob("format-*"))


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


def forget_reworded_descriptions(answer):
    """The release described all features as it did numbers: "high kind=Web, low open, low lat"."""
    for cluster in answer.get("clusters", ()):
        is_place = answer["options"]["metric"] == "haversine"
        text = cluster.get("description", "")
        if text and (is_place or re.search(r"[=\[]|\b(open|b)\b", text)):
            del cluster["description"]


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
            if "based_on" in (request["json"] or ()):
                forget_reworded_warnings(old)
                forget_order_of_ties(old)
                forget_unweighted_quartiles(old)
                leave_fills_out_of_profiles(request, old)
            forget_reworded_descriptions(old)
            assert_contains(ok(api.request(**request)), old, f"{number} {request['url']}")
        for url, charts in uses["reports"].items():
            assert_contains(plotted(api, url), charts[:2], url)  # 0.1.0 recorded more charts
        assert api.finished(answers["unfinished_job"])["state"] == "succeeded"
        assert api.fit(EIGHT, k=2, name="deleted")["version"] == 2
