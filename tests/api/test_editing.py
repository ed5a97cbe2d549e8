"""Naming clusters and editing tags."""

import csv
import io
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import numpy as np
import openpyxl
import polars as pl
import pytest

from service.tables.write import FILE_FORMS
from tests.data import blobs
from tests.server import Server, ok, problem

ROWS = [[0, 0], [0, 1], [1, 0], [50, 50], [50, 51], [0, 100]]  # labelled 0, 0, 0, 1, 1, 2
TABLE = "x,y\n0,0\n50,50\n0,100\n"


def try_edit(api, model, **edits):
    return api.patch(f"/v1/models/{model['id']}", json=edits)


def names_of(model):
    return {cluster["label"]: cluster["name"] for cluster in model["clusters"]}


@pytest.fixture
def model(api):
    return api.fit(ROWS, k=3, feature_names=["x", "y"], name=f"n{uuid4().hex}", tags={"a": "1"})


def test_an_edit_merges_and_leaves_the_artifact_alone(api, model):
    path = f"/v1/models/{model['id']}"
    artifact = api.get(f"{path}/artifact").content
    assert api.predict(model, ROWS, include=["names"])["names"] == [None] * 6

    ok(try_edit(api, model, cluster_names={0: " Savers ", 1: "B", 2: "C"}, tags={"b": "2"}))
    edited = ok(try_edit(api, model, cluster_names={1: None, 2: ""}, tags={"a": None, "c": ""}))
    assert names_of(edited) == {0: "Savers", 1: None, 2: None}
    assert edited["tags"] == {"b": "2", "c": ""}
    assert ok(api.get(path)) == edited
    [listed] = ok(api.get("/v1/models", params={"name": model["name"]}))["models"]
    assert listed["tags"] == edited["tags"]
    assert api.get(f"{path}/artifact").content == artifact


def test_predictions_have_names_on_request(api, model):
    ok(try_edit(api, model, cluster_names={0: "Savers", 2: "Żubry"}))
    rows = [[0, 0], [50, 50], [0, 100], [None, None]]
    assert "names" not in api.predict(model, rows)
    assert api.predict(model, rows, include=["names"])["names"] == ["Savers", None, "Żubry", None]


def test_files_have_the_names_as_text_and_can_be_sent_back(api, model):
    def labelled(form):
        headers = {"Accept": FILE_FORMS[form].media_type}
        return api.send_rows(f"/v1/models/{model['id']}/predict", TABLE, headers=headers).content

    assert labelled("csv").splitlines()[0] == b"x,y,cluster"
    ok(try_edit(api, model, cluster_names={0: "=1+1", 2: 'a,"b"'}))
    names = ["=1+1", None, 'a,"b"']
    assert pl.read_parquet(labelled("parquet"))["cluster_name"].to_list() == names
    cells = openpyxl.load_workbook(io.BytesIO(labelled("xlsx"))).active["D"][1:]
    assert [cell.value for cell in cells] == names
    assert cells[0].data_type == "s"
    rows = csv.DictReader(io.StringIO(labelled("csv").decode()))
    assert [row["cluster_name"] for row in rows] == ["'=1+1", "", 'a,"b"']
    refit = ok(api.send_rows("/v1/models", labelled("csv"), k=2, categories="all"))
    assert refit["features"] == ["x", "y"]


def test_names_follow_their_labels_into_later_versions(api):
    name = f"n{uuid4().hex}"
    X, truth = blobs(600, 2, 3, spread=0.1)[:2]
    first = api.fit(X, k=3, name=name)
    groups = {label: f"group {group}" for label, group in zip(first["labels"], truth, strict=True)}
    ok(try_edit(api, first, cluster_names=groups))

    later = np.vstack([X[truth != 0], X[truth == 0] + 1000])
    second = api.fit(later, k=3, name=name, include=["names"])
    assert second["names"] == [f"group {group}" for group in truth[truth != 0]] + [None] * sum(
        truth == 0
    )
    third = ok(api.post(f"/v1/models/{name}/update", json={"data": later.tolist()}))
    assert names_of(third) == names_of(second)
    assert names_of(api.fit(X, based_on=first["id"])) == groups

    ok(try_edit(api, third, cluster_names=dict.fromkeys(names_of(third), "renamed")))
    assert names_of(ok(api.get(f"/v1/models/{name}:2"))) == names_of(second)


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ({"cluster_names": {0: "fine", 7: "x"}}, "no cluster 7. Its labels are 0, 1, 2."),
        ({"cluster_names": {-1: "noise"}}, "no cluster -1"),
        ({"cluster_names": {"first": "x"}}, "cluster_names.first"),
        ({"cluster_names": {0: "x" * 101}}, "100 characters"),
        ({"cluster_names": {0: "a\nb"}}, "one line"),
        ({"cluster_names": ["x"]}, "cluster_names"),
        ({"cluster_name": {0: "x"}}, "the nearest is `cluster_names`"),
        ({"k": 2}, "only `cluster_names` and `tags`"),
        ({"cluster_names": {0: "fine"}, "tags": dict.fromkeys(range(64), "x")}, "65 tags"),
    ],
)
def test_a_bad_edit_names_its_cause_and_changes_nothing(api, model, edits, cause):
    before = ok(api.get(f"/v1/models/{model['id']}"))
    assert cause in problem(try_edit(api, model, **edits), 422)
    assert ok(api.get(f"/v1/models/{model['id']}")) == before


def test_a_body_that_is_no_edit_is_refused(api, model):
    path = f"/v1/models/{model['id']}"
    assert "JSON" in problem(api.patch(path, content=b"{"), 400)
    problem(api.patch(path, content=b" " * 2**22), 413)
    problem(api.patch("/v1/models/nobody", json={}), 404)


def test_racing_edits_all_count_on_every_worker_and_outlive_a_restart(tmp_path):
    count = 12
    expected = {label: f"name {label}" for label in range(count)}
    with Server(tmp_path, "--workers", "2") as server:
        api = server.api
        model = api.fit([[row] for row in range(count)], k=count)

        def name(label):
            ok(try_edit(api, model, cluster_names={label: expected[label]}))
            return names_of(ok(api.get(f"/v1/models/{model['id']}")))[label]

        with ThreadPoolExecutor(count) as pool:
            assert list(pool.map(name, expected)) == list(expected.values())
        server.stop()
        server.start()
        assert names_of(ok(server.api.get(f"/v1/models/{model['id']}"))) == expected
