"""What an imported model is called, and how it joins a name's versions."""

import gzip
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.data import EIGHT, blobs, codes, noise
from tests.server import Server, ok, problem

X = blobs(120, 2, 3)[0]
KEY = {"authorization": "Bearer full"}


@pytest.fixture(scope="module")
def other(tmp_path_factory):
    """A second server, with keys and tight limits."""
    limits = {"max_json_bytes": 2**20, "max_features": 4, "max_k": 4, "max_categories": 2}
    settings = limits | {"api_keys": "full,weak:predict", "memory_bytes": 2**25 + 2**23}
    with Server(tmp_path_factory.mktemp("other"), **settings) as server:
        server.api.headers.update(KEY)
        yield server.api
    assert not server.events("failure")


def export(api, model):
    return api.get(f"/v1/models/{model['id']}/export").content


def send(api, document, headers=None, **query):
    return api.post("/v1/models/import", content=document, params=query, headers=headers)


def test_it_keeps_its_names_tags_and_report_and_is_a_base(api, other):
    model = api.fit(X, k=3, name="whole", tags={"team": "a"}, trace=True)
    edits = {"cluster_names": {"1": "Savers <b>"}, "tags": {"dtype": "x", "shape": "y"}}
    model = ok(api.patch("/v1/models/whole", json=edits))
    answer = send(other, export(api, model))
    copy = answer.json()
    assert (answer.status_code, answer.headers["location"]) == (201, f"/v1/models/{copy['id']}")
    assert copy == model | {"id": copy["id"], "report_url": copy["report_url"]}
    old, new = (each.get("/v1/models/whole/report").text for each in (api, other))
    assert new.replace(copy["id"], model["id"]) == old

    for path, options in [("/v1/models/whole/update", {}), ("/v1/models", {"based_on": "whole"})]:
        old, new = (ok(each.send_rows(path, X + 0.5, **options)) for each in (api, other))
        assert (new["centers"], new["clusters"]) == (old["centers"], old["clusters"])
        assert new["clusters"][1]["name"] == "Savers <b>"
    updated = ok(api.get("/v1/models/whole"))
    assert ok(send(other, export(api, updated), name="updated"))["centers"] == updated["centers"]


def test_versions_and_ids_are_kept_where_they_are_free(api, other):
    first, _, third = (api.fit(X, k=3, name="gaps") for _ in range(3))
    copies = [ok(send(other, export(api, each))) for each in (first, third, first)]
    assert [copy["version"] for copy in copies] == [1, 3, 4]
    assert ok(other.get(f"/v1/models/{first['id']}"))["id"] == copies[0]["id"]
    assert other.fit(X, k=3, name="gaps")["version"] == 5
    renamed = ok(send(other, export(api, third), name="renamed"))
    assert (renamed["name"], renamed["version"]) == ("renamed", 1)


def test_a_copy_beside_its_original_does_not_take_its_id(api):
    model = api.fit(EIGHT, k=2)
    copy = ok(send(api, export(api, model)))
    assert (copy["name"], copy["version"]) == (None, None)
    api.delete(f"/v1/models/{model['id']}")
    problem(api.get(f"/v1/models/{model['id']}"), 404)


def test_labels_are_never_changed_and_a_new_meaning_is_warned_of(api, other):
    versions = [api.fit(X + step / 10, k=3, name="staging") for step in range(4)]
    for skipping in (versions[0], versions[1], versions[3]):
        assert codes(ok(send(other, export(api, skipping), name="live"))) == []

    stranger = api.fit(X[:, ::-1] + 100, k=2)
    copy = ok(send(other, export(api, stranger), name="live"))
    assert (copy["version"], codes(copy)) == (4, ["labels_from_elsewhere"])
    assert other.predict("live", X[:, ::-1] + 100)["labels"] == stranger["labels"]
    assert other.fit(X + 900, k=2, name="live")["changes"]["added"][0] >= 3


def test_racing_imports_all_count_and_a_retry_counts_once(api, other):
    document = export(api, api.fit(EIGHT, k=2, name="racing"))
    with ThreadPoolExecutor(4) as pool:
        copies = pool.map(lambda _: ok(send(other, document)), range(4))
    assert sorted(copy["version"] for copy in copies) == [1, 2, 3, 4]
    key = {"idempotency-key": "import"}
    assert ok(send(other, document, key)) == ok(send(other, document, key))
    assert "different request" in problem(send(other, document, key, name="another"), 422)


def test_it_comes_as_gzip_or_in_a_form(api):
    document = export(api, api.fit(EIGHT, k=2))
    assert ok(send(api, gzip.compress(document)))["k"] == 2
    form = {"files": {"file": ("model.json", document)}, "data": {"name": "formed"}}
    assert ok(api.post("/v1/models/import", **form))["name"] == "formed"
    assert "`name`" in problem(send(api, document, name="m_1"), 422)
    assert "no such option" in problem(send(api, document, version=3), 422)


def test_sql_claims_memory_for_the_names_that_it_repeats(other):
    model = other.fit([{"x" * 400_000: x} for x in (1.5, 2.5)], k=1)
    answer = other.get(f"/v1/models/{model['id']}/export", params={"format": "sql"})
    assert "PARTITA_MEMORY_BYTES" in problem(answer, 413)


def test_keys_and_limits_hold(api, other):
    model = api.fit(EIGHT, k=2)
    weak = {"authorization": "Bearer weak"}
    problem(send(other, export(api, model), weak), 403)
    problem(other.get(f"/v1/models/{model['id']}/export", headers=weak), 403)

    vectors = noise(4, 4).tolist()
    colours = api.fit("c\nred\ngreen\nblue\n", k=2, categorical="c")
    for document, status, setting in [
        (export(api, api.fit(noise(9, 5), k=2)), 413, "MAX_FEATURES"),
        (export(api, api.fit(EIGHT, k=5)), 422, "MAX_K"),
        (export(api, colours), 422, "MAX_CATEGORIES"),
        (export(api, api.fit([{"v" * 10**5: row} for row in vectors], k=4)), 413, "MEMORY_BYTES"),
        (b" " * 2**21, 413, "MAX_JSON_BYTES"),
        (gzip.compress(b" " * 2**21), 413, "MAX_JSON_BYTES"),
        (b"[" + b"[]," * 300_000 + b"[]]", 413, "MEMORY_BYTES"),
    ]:
        assert f"PARTITA_{setting}" in problem(send(other, document), status)
