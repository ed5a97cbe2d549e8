"""`size_min`, `size_max` and `balance`, through the API."""

import numpy as np
import pytest

from tests.data import blobs, codes, noise
from tests.server import ok, problem

X = np.exp(noise(240, 2))
QUICK = {"effort": "fast"}


def sizes(model):
    return [cluster["size"] for cluster in model["clusters"]]


def test_a_stored_model_predicts_each_row_as_the_fit_labelled_it(api):
    model = api.fit(X, k=4, balance=0, include=["distances"], **QUICK)
    assert sizes(model) == np.bincount(model["labels"]).tolist() == [60] * 4
    assert model["parted_rows"] == 0
    prediction = api.predict(model, X)
    assert prediction["labels"] == model["labels"]
    assert np.allclose(prediction["distances"], model["distances"])
    assert model["inertia"] == pytest.approx(np.square(model["distances"]).sum())
    assert api.predict(model, X[7:8])["labels"] == model["labels"][7:8]
    assert api.fit(X, **model["options"])["labels"] == model["labels"]


def test_copies_are_parted_beside_rows_that_do_not_count(api):
    rows = [[0, 0]] * 30 + [[5, 5]] * 10 + [[None, None], [5, 6]]
    model = api.fit(rows, k=2, size_max=20, weights=[1] * 41 + [0])
    assert np.bincount(model["labels"][:40]).tolist() == [20, 20]
    assert [cluster["weight"] for cluster in model["clusters"]] == [20, 20]
    assert model["labels"][40] == -1
    assert model["parted_rows"] == 10
    assert "parted_rows" in codes(model)


def test_a_labelled_file_holds_the_bounds(api):
    text = "x,y\n" + "0,0\n" * 30 + "5,5\n" * 10
    answer = api.try_fit(text, k=2, balance=0, headers={"accept": "text/csv"})
    assert np.bincount([int(line[-1]) for line in answer.text.split()[1:]]).tolist() == [20, 20]


def test_bounds_are_inherited(api):
    first = api.fit(X, k=4, balance=0.05, **QUICK)
    second = api.fit(X[:200], based_on=first["id"])
    assert second["options"]["balance"] == 0.05
    assert 48 <= min(sizes(second)) <= max(sizes(second)) <= 52
    assert np.mean(np.equal(first["labels"][:200], second["labels"])) > 0.85
    assert "balance" not in api.fit(X, based_on=first["id"], algorithm="ward")["options"]


def test_every_step_of_a_trace_holds_the_bounds(api):
    model = api.fit(X, initial_centers=X[:3].tolist(), size_min=70, trace=True)
    for step in model["trace"]:
        assert np.bincount(step["labels"]).min() >= 70
    assert min(sizes(model)) >= 70


def test_breaks_follow_the_bounds(api):
    values = X[:, :1]
    model = api.fit(values, k=4, balance=0, **QUICK)
    assert np.bincount(np.searchsorted(model["breaks"], values[:, 0])).tolist() == [60] * 4


def test_bounds_narrow_the_choice_of_k(api):
    rows, _ = blobs(240, 2, 6)
    selection = api.select_k(rows, size_max=25, size_min=20, **QUICK)
    assert [candidate["k"] for candidate in selection["candidates"]] == [10, 11, 12]
    assert min(sizes(api.fit(np.vstack([rows, [[900, 900]]]), size_min=70, **QUICK))) >= 70


def test_a_chosen_k_rises_until_the_rows_pack(api):
    # They sum to 40, but no row fits beside one of 17.
    options = {"weights": [17, 7, 6, 5, 5], "size_max": 20, **QUICK}
    rows = [[0, 0], [0, 1], [50, 0], [50, 1], [51, 0]]
    model = api.fit(rows, **options)
    assert (model["selection"]["k"], model["k"], model["options"]["k"]) == (2, 3, 3)
    assert max(cluster["weight"] for cluster in model["clusters"]) <= 20
    assert "k_raised" in codes(model)
    for fixed in {"k": 2}, {"k_max": 2}:
        assert "No way was found" in problem(api.try_fit(rows, **fixed, **options), 422)


def test_a_row_that_fills_a_cluster_by_weight_is_no_outlier(api):
    model = api.fit(X, k=4, weights=[100] + [1] * 239, balance=0, **QUICK)
    assert min(sizes(model)) == 1
    assert "outlier_cluster" not in codes(model)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"k": 3, "size_max": 50}, "3 x 50 at most is only 150"),
        ({"k_max": 3, "size_max": 50}, "3 x 50 at most is only 150"),
        ({"size_min": 241}, "1 x 241 at least"),
        ({"size_min": 9e6, "size_max": 8}, "9,000,000, above `size_max`"),
        ({"balance": 0, "metric": "manhattan"}, "metric=manhattan"),
        ({"balance": 0, "algorithm": "kmedians"}, "kmedians cannot use `balance`"),
        ({"size_max": 90, "algorithm": "auto"}, "auto cannot use `size_max`"),
    ],
)
def test_refusals(api, options, words):
    assert words in problem(api.try_fit(X, **options), 422)


def test_an_update_and_a_source_are_refused_by_name(api):
    ok(api.try_fit(X, k=3, size_min=1, name="bounded", **QUICK))
    assert "`size_min`" in problem(api.send_rows("/v1/models/bounded/update", X), 422)
    job = {"source": "/rows", "k": 3, "balance": 0}
    assert "`balance`=0 needs the rows" in problem(api.post("/v1/models", json=job), 422)
