"""Choosing k, profiles, outliers and evaluation."""

import numpy as np
import pytest

from tests.data import blobs, codes, groups, noise
from tests.server import npy, ok


@pytest.mark.parametrize(("d", "k"), [(2, 2), (2, 17), (8, 43), (50, 6)])
def test_auto_widens_its_own_search(api, d, k):
    selection = api.select_k(blobs(60 * k, d, k, spread=1.5)[0])
    assert (selection["k"], selection["confidence"], selection["votes"]["elbow"]) == (k, "high", k)
    assert selection["candidates"][0]["k"] == 1


@pytest.mark.parametrize("d", [1, 2, 10])
def test_no_structure_is_k_one(api, d):
    for rows in (noise(400, d) * np.linspace(1, 3, d), np.random.default_rng(d).random((400, d))):
        assert api.select_k(rows)["k"] == 1


def test_the_end_of_the_range_makes_no_elbow(api):
    ks = [api.select_k(npy(noise(3000, 2, seed)), format="npy")["k"] for seed in range(6)]
    assert ks == [1] * 6


def test_a_stray_outlier_lowers_the_confidence_and_does_not_decide_k(api):
    X, truth = blobs()
    rows = [*X.tolist(), [5000, 5000]]
    selection, model = api.select_k(rows), api.fit(rows)
    assert (selection["k"], selection["confidence"], codes(selection)) == (
        3,
        "medium",
        ["stray_rows"],
    )
    assert groups(model["labels"]) == groups([*truth, 3])


@pytest.mark.parametrize(
    ("algorithm", "n", "count"),
    [("kmeans", 60_000, 3), ("kmeans", 990, 25), ("fuzzy_cmeans", 9000, 2), ("kmedoids", 4500, 2)],
)
def test_strays_never_displace_a_real_cluster(api, algorithm, n, count):
    X, truth = blobs(n)
    model = api.fit(
        npy(np.vstack([X, 1e5 * noise(count, 2)])), format="npy", algorithm=algorithm, k_max=8
    )
    assert model["selection"]["k"] == 3
    assert groups(model["labels"][:n]) == groups(truth)


def test_a_gaussian_tail_is_no_stray(api):
    for seed in range(8):
        assert codes(api.select_k(blobs(300, 1, 3, seed)[0])) == []


@pytest.mark.parametrize(
    ("rows", "k"),
    [
        (np.repeat([1, 2, 3, 101, 102, 103], 2)[:, None], 2),
        (np.repeat([[0, 0], [0, 9], [9, 0], [9, 9], [5, 20]], 40, axis=0), 5),
        ((40 + 10 * noise(2000, 1)).round(), 1),
        (np.random.default_rng(0).integers(5, size=(2000, 3)), 1),
        (noise(300, 2).repeat(10, axis=0), 1),
    ],
)
def test_repeated_rows_are_no_evidence_of_clusters(api, rows, k):
    assert api.select_k(rows)["k"] == k


def test_a_short_range_says_so(api):
    selection = api.select_k(blobs()[0], k_max=2)
    assert (selection["k"], codes(selection)) == (2, ["k_at_limit"])


def test_a_large_input_states_its_sample(api):
    X = blobs(100_000, 3, 4)[0]
    selection = api.select_k(npy(X), format="npy", k_max=6)
    assert (selection["k"], selection["sample_size"]) == (4, 20_000)
    assert selection["candidates"][0]["inertia"] == pytest.approx(X.var(0).sum() * len(X), rel=0.02)


def test_profiles_are_in_input_units(api):
    rng, rich = np.random.default_rng(0), np.arange(200) < 60
    X = np.column_stack([np.where(rich, 9e4, 3e4), np.where(rich, 10, 60), np.full(200, 40)])
    X += rng.normal(size=X.shape) * [3e3, 3, 5]
    model = api.fit(X, feature_names=["income", "spend", "age"], k=2)
    cluster = model["clusters"][1]
    assert set(cluster["description"].split(", ")) == {"high income", "low spend"}
    assert list(cluster["mean"].values()) == pytest.approx(X[rich].mean(0))
    assert list(cluster["deviation"].values()) == pytest.approx(X[rich].std(0))
    distances = np.array(api.predict(model, X)["distances"])[rich]
    assert cluster["typical_rows"] == distances.argsort()[:3].tolist()
    assert cluster["spread"] == pytest.approx(np.sqrt((distances**2).mean()))


def test_profiles_stay_small(api):
    model = api.fit(
        npy(noise(2048, 768).astype(np.float32)), format="npy", k=1024, effort="fast", store=False
    )
    assert len(str(model["clusters"])) < 1_000_000


def test_outliers_are_rows_far_from_their_centre(api):
    X = blobs(900)[0]
    flags = api.predict(api.fit(X, k=3), [*X.tolist(), [-9, -9]], include=["outliers"])["outliers"]
    assert flags[-1]
    assert np.mean(flags) < 0.02


def test_evaluate_gives_agreement_and_drift(api):
    X, truth = blobs(600)
    model = api.fit(X, k=3, feature_names=["a", "b"])

    def evaluate(rows, classes):
        records = [
            {"a": a, "b": b, "kind": "xyz"[c]}
            for (a, b), c in zip(rows.tolist(), classes, strict=True)
        ]
        return ok(api.send_rows(f"/v1/models/{model['id']}/evaluate", records, label_column="kind"))

    same, drifted = evaluate(X, truth), evaluate(X[truth > 0] + 2, truth[truth > 0])
    assert same["scores"] == pytest.approx(model["scores"])
    assert same["agreement"] == {"adjusted_rand_index": 1, "normalized_mutual_information": 1}
    assert (same["drift"]["share_shift"], same["drift"]["distance_ratio"]) == pytest.approx((0, 1))
    assert drifted["drift"]["share_shift"] == pytest.approx(1 / 3, abs=0.01)
    assert drifted["drift"]["distance_ratio"] == pytest.approx(5**0.5, rel=0.1)
