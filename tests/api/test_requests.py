"""How options and rows arrive, and what a bad request is told."""

import gzip
import json

import pytest

from tests.data import EIGHT, blobs, noise
from tests.server import npy, ok, problem

JSON = {"content-type": "application/json"}
CSV = "x,y\n" + "".join(f"{x},{y}\n" for x, y in EIGHT)


def test_options_come_in_json_a_form_or_the_query(api):
    start, tags = [[2, 10], [5, 8]], {"team": "a&b"}
    texts = {
        "initial_centers": json.dumps(start),
        "tags": json.dumps(tags),
        "columns": ["x", "y"],
        "trace": "true",
    }
    answers = [
        api.post("/v1/models", json={"data": EIGHT, "feature_names": ["x", "y"]}, params=texts),
        api.post("/v1/models", files={"file": ("Rows.CSV", CSV)}, data=texts),
        api.post(
            "/v1/models", files={"file": ("rows.csv.gz", gzip.compress(CSV.encode()))}, params=texts
        ),
        api.post("/v1/models", content=CSV, headers={"content-type": "text/csv"}, params=texts),
        api.post("/v1/models/file", content=iter([CSV.encode()]), params=texts | {"format": "csv"}),
    ]
    expected = api.fit(EIGHT, initial_centers=start)["centers"]
    for answer in answers:
        model = ok(answer)
        assert (model["centers"], model["tags"], model["features"]) == (expected, tags, ["x", "y"])
        assert (answer.status_code, answer.headers["location"]) == (
            201,
            f"/v1/models/{model['id']}",
        )


def test_store_false_keeps_nothing(api):
    answer = api.try_fit(EIGHT, k=2, store=False, name="unkept")
    assert (answer.status_code, answer.json()["id"], len(answer.json()["labels"])) == (200, None, 8)
    problem(api.get("/v1/models/unkept"), 404)


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ('{"data": [[1, NaN]]}', 400, "character 15"),
        ('{"data": [[1e999]]}', 400, "character"),
        ('{"data": [[1, 2]], "k": 1', 400, "not valid JSON"),
        ('{"data": [[1, 2], [3, true]]}', 422, "data[1][1]"),
        ('{"data": [["x"]]}', 422, "data[0][0]"),
        ('{"data": [[1, 2], [3], [4, 5, 6]]}', 422, "data[1]"),
        ('{"data": [[1, [2]], [3, 4]]}', 422, "data[0][1]"),
        ('{"data": [[1e200], [-1e200]], "k": 1}', 422, "data[0][0]"),
        ('{"data": [[1e-200], [2e-200]], "k": 2}', 422, "differ too little"),
        ('{"data": []}', 422, "no rows"),
        ('{"data": [[]]}', 422, "no rows"),
        ('{"data": [[null]]}', 422, "no value"),
        ('{"k": 2}', 422, "no rows"),
        ("[[1, NaN]]", 400, "character 6"),
        ("3", 422, "must be an object"),
        ('{"data": [[1]], "records": [{"a": 1}]}', 422, "either"),
        ('{"data": [[1]], "feature_names": ["a", "b"]}', 422, "feature_names"),
        ('{"records": [{"a": 1}, 2]}', 422, "Record 2"),
        ('{"records": [{"a": 1}, {"a": 2}, {"a": true}]}', 422, "records[2]"),
    ],
)
@pytest.mark.parametrize("padding", [0, 2000], ids=["tiny", "long enough for the fast path"])
def test_bad_rows_are_told_their_place(api, body, status, words, padding):
    answer = api.post("/v1/models", content=body + " " * padding, headers=JSON)
    assert words in problem(answer, status)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": True}, "`k`"),
        ({"k": 0}, "`k`"),
        ({"k": 10_001}, "PARTITA_MAX_K"),
        ({"max_iters": 3}, "`max_iter`"),
        ({"eps": 1}, "kmeans cannot use `eps`"),
        ({"algorithm": "dbscan", "k": 2}, "dbscan cannot use `k`"),
        ({"algorithm": "kmedians", "metric": "cosine"}, "It takes manhattan"),
        ({"algorithm": "fuzzy_cmeans", "fuzziness": 1}, "`fuzziness`"),
        ({"k": 2, "k_max": 4}, "`k_max`"),
        ({"k_min": 5, "k_max": 4}, "above k_max"),
        ({"k_min": 9}, "only 8 distinct"),
        ({"k": 2, "initial_centers": [[1, 1]]}, "1 `initial_centers`"),
        ({"initial_centers": [[1]]}, "needs 2 values"),
        ({"weights": [1]}, "1 weights for 8 rows"),
        ({"weights": [0] * 8}, "No row counts"),
        ({"weights": [-1] * 8}, "`weights.0`"),
        ({"name": "m_0123"}, "as ids do"),
        ({"name": "a/b"}, "`name`"),
        ({"columns": ["z"]}, '"x0", "x1"'),
        ({"metric": "haversine", "scale": "standard"}, "Leave `scale` out"),
    ],
)
def test_bad_options_are_named(api, options, words):
    assert words in problem(api.try_fit(EIGHT, **options), 422)


def test_an_option_may_be_repeated_but_not_contradicted(api):
    assert ok(api.post("/v1/models?k=2&k=2", json={"data": EIGHT, "k": 2}))["k"] == 2
    assert "twice" in problem(api.post("/v1/models?k=3", json={"data": EIGHT, "k": 2}), 422)
    assert "twice" in problem(
        api.post("/v1/models?k=3", files={"file": ("a.csv", CSV)}, data={"k": 2}), 422
    )


def test_a_bare_curl_is_told_the_header(api):
    form = {"content-type": "application/x-www-form-urlencoded"}
    assert "Content-Type: application/json" in problem(
        api.post("/v1/models", content="{}", headers=form), 415
    )


def test_broken_forms(api):
    assert "named `file`" in problem(api.post("/v1/models", files={"data": ("a.csv", CSV)}), 422)
    headers = {"content-type": "multipart/form-data; boundary=b"}
    cut = '--b\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n1,2\n3,4'
    assert "cut short" in problem(api.post("/v1/models", content=cut, headers=headers), 400)


def test_errors_do_not_echo_the_input(api):
    for answer in (
        api.try_fit([["x" * 99]] * 100_000),
        api.try_fit(EIGHT, **{f"{i}" * 999: 1 for i in range(99)}),
    ):
        problem(answer, 422)
        assert len(answer.content) < 8000
        assert len(answer.json()["errors"]) == 20


def test_unknown_routes_are_problems_too(api):
    problem(api.get("/v2"), 404)
    problem(api.patch("/v1/models"), 405)
    assert "`page_size`" in problem(api.get("/v1/models?page_size=0"), 422)


@pytest.mark.parametrize("indent", [None, 1])
def test_long_json_reads_as_npy_does(api, indent):
    X = blobs(40_000, 4)[0]
    X[30_000, 1], X[5, 0] = float("nan"), 1e20
    rows = (
        json.dumps(X.tolist(), indent=indent)
        .replace("NaN", "null")
        .replace("1e+20", "1" + "0" * 20)
    )
    decoy = json.dumps({"a": '"data": [[1]]'})
    body = f'{{"tags": {decoy}, "data": {rows}, "initial_centers": {X[:3].tolist()}}}'
    model = ok(api.post("/v1/models", content=body, headers=JSON))
    assert (
        model["centers"]
        == api.fit(npy(X), format="npy", initial_centers=str(X[:3].tolist()))["centers"]
    )


@pytest.mark.parametrize("bad", [[1.0], [1, "x"], [1, [2]], 7])
def test_a_late_fault_in_long_json_is_placed(api, bad):
    rows = noise(60_000, 2).tolist()
    rows[41_234] = bad
    assert "data[41234]" in problem(api.try_fit(rows, k=2), 422)


def test_long_records_read_as_data_does(api):
    X = blobs(30_000)[0]
    records = [
        {"a": a, "b": b, "note": "}, {" if i > 20_000 else None}
        for i, (a, b) in enumerate(X.tolist())
    ]
    assert api.fit(records, k=3, scale="none")["centers"] == api.fit(X, k=3)["centers"]


def test_a_long_trace_keeps_only_centres(api):
    model = api.fit(noise(2001, 2), k=3, trace=True)
    assert len(model["trace"]) == model["n_iter"] > 2
    assert model["trace"][-1] == {
        "iteration": model["n_iter"],
        "distances": None,
        "labels": None,
        "centers": model["centers"],
    }


def test_a_raw_body_of_no_known_type_is_read_by_its_file_name(api):
    headers = {
        "content-type": "application/octet-stream",
        "content-disposition": 'attachment; filename="rows.ndjson"',
    }
    answer = api.post("/v1/models/file?k=2", content='{"a": 1}\n{"a": 9}\n', headers=headers)
    assert ok(answer)["features"] == ["a"]
