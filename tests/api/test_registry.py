"""Names, versions, aliases, stable labels, updates and retries."""

import io
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import joblib
import numpy as np
import pytest
from sklearn.datasets import make_circles

from tests.data import EIGHT, blobs, codes, column, noise
from tests.server import Server, npy, ok, problem


@pytest.fixture
def name():
    return f"n{uuid4().hex}"


def at_once(count, work):
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(work, range(count)))


def test_refs_aliases_and_deletes(api, name):
    first, second = (api.fit(EIGHT, k=k, name=name) for k in (2, 3))
    assert ok(api.put(f"/v1/models/{name}:1/aliases/prod"))["aliases"] == ["prod"]
    refs = {name: second, f"{name}:1": first, f"{name}@prod": first, second["id"]: second}
    assert all(api.predict(ref, EIGHT)["model_id"] == model["id"] for ref, model in refs.items())
    assert "prod" in problem(api.delete(f"/v1/models/{name}:1"), 409)
    ok(api.put(f"/v1/models/{name}/aliases/prod"))
    assert api.predict(f"{name}@prod", EIGHT)["version"] == 2
    assert api.delete(f"/v1/models/{name}:1").status_code == 204
    problem(api.try_predict(first, EIGHT), 404)
    assert api.delete(f"/v1/models/{name}/aliases/prod").status_code == 204
    problem(api.delete(f"/v1/models/{name}/aliases/prod"), 404)
    assert api.delete(f"/v1/models/{name}").status_code == 204
    third = api.fit(EIGHT, k=1, name=name)
    assert third["version"] == 3
    assert third["labels"][0] > max(second["labels"])


def test_concurrent_fits_get_distinct_versions_and_pages_hold_each_once(api, name):
    fits = at_once(9, lambda _: api.fit(EIGHT, k=3, name=name))
    assert sorted(model["version"] for model in fits) == list(range(1, 10))
    assert all(model["labels"] == fits[0]["labels"] for model in fits)
    versions, token = [], ""
    while token is not None:
        page = ok(api.get("/v1/models", params={"name": name, "page_size": 4, "page_token": token}))
        versions, token = (
            versions + [model["version"] for model in page["models"]],
            page["next_page_token"],
        )
    assert versions == list(range(9, 0, -1))
    assert ok(api.get("/v1/models", params={"name": name, "algorithm": "dbscan"}))["models"] == []


def test_labels_survive_a_refit_on_a_resample(api, name):
    X = blobs(3000, 2, 15, spread=2)[0]
    first = api.fit(X, k=15, name=name)
    resample = X[np.random.default_rng(0).integers(3000, size=3000)]
    second = api.fit(resample[:, ::-1], feature_names=["x1", "x0"], k=15, name=name, seed=1)
    assert np.mean(np.equal(api.predict(second, X[:, ::-1])["labels"], first["labels"])) > 0.99
    assert (second["changes"]["added"], second["changes"]["removed"]) == ([], [])


def test_changes_say_what_moved_appeared_and_vanished(api, name):
    first = api.fit(column([0, 0, 0, 10, 10, 20]), k=3, name=name)
    second = api.fit(column([1, 20, 20, 90, 90, 90]), k=3, name=name)
    assert second["labels"] == [0, 2, 2, 3, 3, 3]
    kept = [{"label": 0, "shift": 1}, {"label": 2, "shift": 0}]
    assert second["changes"] == {
        "based_on": first["id"],
        "kept": kept,
        "added": [3],
        "removed": [1],
    }
    prediction = api.predict(name, [[20]], include=["all_distances"])
    assert (prediction["cluster_labels"], prediction["all_distances"]) == ([0, 2, 3], [[19, 0, 70]])
    assert api.fit(column([0, 50, 10]), based_on=first["id"], name=name)["labels"] == [0, 4, 1]


@pytest.mark.parametrize("options", [{"algorithm": "spectral", "k": 2}, {"algorithm": "dbscan"}])
def test_rings_keep_their_labels(api, name, options):
    seen = set()
    for seed in range(5):
        api.fit(
            make_circles(600, noise=0.02, factor=0.4, random_state=seed)[0], name=name, **options
        )
        seen.add(tuple(api.predict(name, [[1, 0], [0.4, 0]])["labels"]))
    assert seen in ({(0, 1)}, {(1, 0)})


def test_a_new_category_or_a_changed_constant_keeps_the_labels(api, name):
    options = {"k": 2, "name": name, "categorical": ["c"]}
    api.fit("x,year,c\n0,100,a\n1,100,a\n9,100,b\n", **options)
    assert api.fit("x,year,c\n9,130,b\n8,130,new\n0,130,a\n", **options)["labels"] == [1, 1, 0]


def test_update_uses_the_models_weight_column(api, name):
    api.fit("x,w\n0,1\n", k=1, name=name, weight_column="w")
    assert ok(api.send_rows(f"/v1/models/{name}/update", "x,w\n8,3\n"))["centers"] == [[6]]


def test_other_features_are_not_matched(api, name):
    api.fit(column([0, 0, 9]), k=2, name=name)
    second = api.fit(EIGHT, k=2, name=name)
    assert ("labels_not_matched" in codes(second), set(second["labels"])) == (True, {2, 3})


def test_based_on_supplies_options_and_features(api):
    base = api.fit("a,b,c\n1,1,7\n2,1,3\n9,8,5\n", k=2, columns=["b", "a"], scale="minmax", seed=4)
    model = api.fit(
        "C,A,B,d\n1,9,9,1\n2,1,1,5\n3,8,9,2\n", based_on=base["id"], algorithm="kmedoids"
    )
    assert (model["features"], model["labels"], model["algorithm"]) == (
        ["B", "A"],
        [1, 0, 1],
        "kmedoids",
    )
    assert (model["options"]["scale"], model["options"]["seed"]) == ("minmax", 4)


@pytest.mark.parametrize(("decay", "center"), [(None, 3), (0.5, 4), (0, 7)])
def test_update_is_a_running_mean(api, name, decay, center):
    api.fit(column([0, 2, 100]), k=2, name=name, scale="standard")
    model = ok(api.send_rows(f"/v1/models/{name}/update", [[7]], decay=decay))
    assert np.ravel(model["centers"]) == pytest.approx([center, 100])
    assert (model["version"], model["labels"], [each["size"] for each in model["clusters"]]) == (
        2,
        [0],
        [3, 1],
    )


def test_updates_that_race_all_count(api, name):
    api.fit([[0]], k=1, name=name)
    at_once(7, lambda _: ok(api.send_rows(f"/v1/models/{name}/update", [[8]])))
    assert ok(api.get(f"/v1/models/{name}"))["centers"] == [[pytest.approx(7)]]


def test_a_large_update_lands_beside_a_stream_of_small_ones(tmp_path):
    X = noise(400_000, 20)
    with Server(tmp_path, memory_bytes=256 * 2**20) as server, ThreadPoolExecutor() as pool:
        api, path = server.api, "/v1/models/busy/update"
        api.fit(X[:100], k=4, name="busy")
        large = pool.submit(api.send_rows, path, npy(X), format="npy")
        small = 0
        while not large.done() and small < 2000:
            ok(api.send_rows(path, X[:1]))
            small += 1
        assert ok(large.result())["version"] <= small + 2 < 2000
        assert ok(api.get("/v1/models/busy"))["n_rows"] == 100 + len(X) + small


def test_only_means_can_be_updated(api):
    model = api.fit(EIGHT, k=2, algorithm="kmedoids")
    assert "based_on" in problem(api.send_rows(f"/v1/models/{model['id']}/update", EIGHT), 422)


@pytest.mark.parametrize("path", ["/v1/models", "/v1/models/{}/update", "/v1/jobs/fit"])
def test_a_retry_gets_the_first_answer(api, name, path):
    api.fit(EIGHT, k=2, name=name)
    options = {} if "update" in path else {"k": 2, "name": name}
    key = {"idempotency-key": name}
    answers = at_once(5, lambda _: api.send_rows(path.format(name), EIGHT, headers=key, **options))
    answers.append(api.send_rows(path.format(name), EIGHT, headers=key, **options))
    assert (
        len({(each.status_code, each.headers["location"], each.content) for each in answers}) == 1
    )
    if "jobs" in path:
        api.finished(ok(answers[0]))
    assert ok(api.get(f"/v1/models/{name}"))["version"] == 2
    assert "different request" in problem(
        api.send_rows(path.format(name), EIGHT[1:], headers=key, **options), 422
    )


@pytest.mark.parametrize("algorithm", ["kmeans", "bisecting", "dbscan", "fuzzy_cmeans", "kmedoids"])
def test_an_artifact_holds_only_plain_values(api, algorithm):
    model = api.fit(blobs()[0], algorithm=algorithm)

    def kinds(value):
        children = (
            value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        )
        return {type(value)}.union(*map(kinds, children))

    artifact = joblib.load(io.BytesIO(api.get(f"/v1/models/{model['id']}/artifact").content))
    assert artifact["format"] == 2
    assert kinds(artifact) <= {dict, list, str, int, float, bool, type(None), np.ndarray}


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:]]
)
def test_a_damaged_artifact_fails_alone(server, api, name, damage):
    sound, damaged = api.fit(EIGHT, k=2), api.fit(EIGHT, k=2, name=name)
    path = server.data / "models" / f"{damaged['id']}.joblib"
    path.write_bytes(damage(path.read_bytes()))
    assert "damaged" in problem(api.try_predict(damaged, EIGHT), 409)
    assert api.predict(sound, EIGHT)["labels"] == sound["labels"]
    assert api.fit(EIGHT, k=2, name=name)["version"] == 2
    assert api.delete(f"/v1/models/{damaged['id']}").status_code == 204


def test_a_stored_model_links_to_its_report(api):
    model = api.fit(EIGHT, k=2)
    assert model["id"] in api.get(model["report_url"]).text
    assert api.fit(EIGHT, k=2, store=False)["report_url"] is None
