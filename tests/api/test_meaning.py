"""What an answer says about each cluster, in the file's own units and words."""

import re
import sqlite3

import numpy as np
import pandas as pd
import pytest

from tests.server import ok


def customers(n=400, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": [f"C-{row:04}" for row in range(n)],
            "income": rng.lognormal(10.5, 1, n).round(2),
            "age": rng.integers(18, 80, n),
            "plan": rng.choice(["gold", "silver", "basic", "trial"], n),
            "member": rng.random(n) < 0.4,
        }
    )
    frame.loc[::11, "income"] = np.nan
    return frame


def fitted(api, frame, **options):
    return api.fit(frame.to_csv(index=False), **options)


def meeting(frame, text):
    """The rows that a rule picks when it is run as SQL."""
    where = re.sub(r"(?<=\d),(?=\d{3})", "", text).replace('"', "'")
    database = sqlite3.connect(":memory:")
    frame.to_sql("rows", database)
    picked = [row for (row,) in database.execute(f'SELECT "index" FROM rows WHERE {where}')]
    database.close()
    return frame.index.isin(picked)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 6},
        {"k": 4, "weight_column": "age"},
        {"k": 3, "metric": "cosine", "columns": ["income", "age"], "scale": "standard"},
        {"algorithm": "hdbscan", "min_cluster_size": 15},
    ],
)
def test_a_rule_run_on_the_file_gives_its_figures_and_extremes_are_the_files(api, options):
    frame = customers()
    model = fitted(api, frame, **options)
    weights = frame["age"] if "weight_column" in options else np.ones(len(frame))
    assert model["k"] > 1
    for cluster in model["clusters"]:
        own = np.array(model["labels"]) == cluster["label"]
        meets = meeting(frame, cluster["rule"]["text"])
        hits = weights @ (meets & own)
        assert cluster["rule"]["precision"] == pytest.approx(hits / (weights @ meets))
        assert cluster["rule"]["recall"] == pytest.approx(hits / (weights @ own))
        assert cluster["minimum"]["income"] == frame["income"][own].min()
        assert cluster["maximum"]["income"] == frame["income"][own].max()


def test_categories_and_flags_read_as_words(api):
    frame = pd.DataFrame({"plan": ["gold", "basic"] * 20, "member": ["yes", "no"] * 20})
    for column, descriptions, rules in [
        ("plan", {"plan is gold", "plan is basic"}, {'plan = "gold"', 'plan = "basic"'}),
        ("member", {"member is yes", "member is no"}, {"member is true", "member is false"}),
    ]:
        clusters = fitted(api, frame[[column]], k=2)["clusters"]
        assert {cluster["description"] for cluster in clusters} == descriptions
        assert {cluster["rule"]["text"] for cluster in clusters} == rules


def descriptions_of(model):
    return {cluster["description"] for cluster in model["clusters"]}


def test_tiers_of_one_column_are_described_by_their_ranges(api):
    model = api.fit("people\n0.123456789\n2\n36877\n39011.75\n8405837\n", k=3)
    assert descriptions_of(model) == {
        "people from 0.123457 to 2",
        "people from 36,877 to 39,011.8",
        "people is 8,405,837",
    }


def test_places_are_described_by_where_they_are(api):
    far = api.fit("lon,lat\n-118,33\n-118,37\n151,-36\n151,-32\n", k=2, metric="haversine")
    assert descriptions_of(far) == {"around 35.0°N, 118.0°W", "around 34.0°S, 151.0°E"}
    near = api.fit([[51.5, 1], [51.54, 1], [52, 2], [52.04, 2]], k=2, metric="haversine")
    assert descriptions_of(near) == {"around 51.520°N, 1.000°E", "around 52.020°N, 2.000°E"}


@pytest.mark.parametrize(("width", "options"), [(1, {}), (2, {"metric": "haversine"})])
def test_an_import_whose_profiles_lack_a_feature_is_still_described(api, width, options):
    model = api.fit([[x] * width for x in (0, 1, 50, 51)], k=2, **options)
    document = ok(api.get(f"/v1/models/{model['id']}/export"))
    for field in ("features", "means", "deviations", "contrasts", "filled_shares", "extremes"):
        array = document["profiles"][field]
        cut = np.reshape(array["values"], array["shape"])[..., :-1]
        array.update(shape=cut.shape, values=cut.ravel().tolist())
    assert len(descriptions_of(ok(api.post("/v1/models/import", json=document)))) == 2


def test_a_description_names_no_place_of_a_list(api):
    rows = [{"embedding": [x, -x, x]} for x in (0, 0.1, 5, 5.1)]
    assert descriptions_of(api.fit(rows, k=2)) == {
        "alike in embedding (cluster 0)",
        "alike in embedding (cluster 1)",
    }


def test_a_rule_asks_for_the_least_value_by_name(api):
    clusters = api.fit("kids\n" + "0\n1\n2\n" * 5, k=3)["clusters"]
    assert {"kids = 0", "kids > 1"} < {cluster["rule"]["text"] for cluster in clusters}


def test_no_threshold_is_a_rows_own_long_value(api):
    X = np.random.default_rng(0).standard_t(2, size=(300, 2))
    rules = [cluster["rule"]["text"] for cluster in api.fit(X, k=60)["clusters"]]
    assert not re.findall(r"\.\d{7,}", " ".join(rules))


def test_a_warning_counts_outlying_rows_as_the_report_does(api):
    [warning] = api.fit([[x] for x in [*range(30), 9000, 9001]], k=2, scale="none")["warnings"]
    assert "1 cluster to themselves" in warning["message"]
    assert "See row 31, row 32, where" in warning["message"]


@pytest.mark.parametrize("exponents", [(-300, 50), (-320, -301)])
def test_extreme_weights_overflow_nothing(server, api, exponents):
    rng = np.random.default_rng(0)
    weights = (10 ** rng.uniform(*exponents, 300)).tolist()
    before = server.events("warning")
    for options in ({"k": 3}, {"k": 3, "init": "random"}, {"k_max": 4}):
        api.fit(rng.random((300, 3)).tolist(), weights=weights, **options)
    assert server.events("warning") == before


def test_embeddings_have_no_rules(api):
    X = np.random.default_rng(0).normal(size=(60, 80))
    for rows in (X, [{"embedding": row} for row in X[:, :5].tolist()]):
        assert [cluster["rule"] for cluster in api.fit(rows, k=2)["clusters"]] == [None, None]


def test_a_wide_table_has_rules_in_its_telling_columns(api):
    X = np.random.default_rng(0).integers(5, size=(100, 90))
    X[:50, 85] += 100
    clusters = api.fit(X, k=2)["clusters"]
    assert {cluster["rule"]["text"] for cluster in clusters} == {"x85 > 50", "x85 <= 50"}


def test_no_two_descriptions_are_equal(api):
    line = api.fit([[x, 0] for x in (0, 1, 10, 11, 100, 101, 110, 111)], k=4)
    assert {cluster["description"] for cluster in line["clusters"]} == {
        "low x0 (x0 averages 0.5)",
        "low x0 (x0 averages 10.5)",
        "high x0 (x0 averages 100)",
        "high x0 (x0 averages 110)",
    }
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    rings = api.fit(np.vstack([ring, 3 * ring]), algorithm="dbscan", eps=0.5)
    assert [cluster["description"] for cluster in rings["clusters"]] == [
        "close to the average (cluster 0)",
        "close to the average (cluster 1)",
    ]


def test_typical_rows_have_their_ids_or_better_their_names(api):
    frame = customers()
    named = frame.assign(**{"Full Name": [f"Name {row}" for row in frame.index]})
    for rows, column in ((frame, "customer_id"), (named, "Full Name")):
        for options in ({}, {"columns": ["income", "age"]}):
            for cluster in fitted(api, rows, k=3, **options)["clusters"]:
                assert cluster["typical_names"] == rows[column][cluster["typical_rows"]].tolist()


@pytest.mark.parametrize("marks", [{}, {"sep": ";", "decimal": ","}])
def test_a_long_id_keeps_every_digit(api, marks):
    frame = customers().assign(customer_id=10**17 + 7 * np.arange(400))
    [cluster] = api.fit(frame.to_csv(index=False, **marks).encode(), format="csv", k=1)["clusters"]
    assert cluster["typical_names"] == [str(10**17 + 7 * row) for row in cluster["typical_rows"]]


def test_an_id_that_has_lost_digits_names_no_row(api):
    frame = customers().assign(customer_id=1e17 + 777 * np.arange(400))
    [cluster] = fitted(api, frame, k=1)["clusters"]
    assert cluster["typical_names"] == []


def test_names_are_short_and_neither_measurements_categories_nor_free_text(api):
    frame = customers()
    long = frame.assign(customer_id=frame["customer_id"] + "x" * 500)
    [cluster] = fitted(api, long, k=1)["clusters"]
    assert [len(name) for name in cluster["typical_names"]] == [43] * 3

    notes = frame.assign(note="a few words on customer " + frame.pop("customer_id"))
    [cluster] = fitted(api, notes, k=1, columns=["age"])["clusters"]
    assert cluster["typical_names"] == []


def test_a_sorted_category_of_many_levels_names_no_rows(api):
    frame = pd.DataFrame({"x": np.arange(1400) % 7, "kind": [f"k{i // 10}" for i in range(1400)]})
    [cluster] = fitted(api, frame, k=1)["clusters"]
    assert cluster["typical_names"] == []


def test_keep_text_false_stores_no_name(api):
    for keep_text in (True, False):
        model = fitted(api, customers(), k=2, keep_text=keep_text)
        artifact = api.get(f"/v1/models/{model['id']}/artifact").content
        assert bool(re.search(rb"C-0\d{3}", artifact)) == keep_text


def test_an_update_widens_extremes_and_drops_rules(api):
    model = api.fit([[1], [2], [10], [11]], k=2, name="meaning")
    updated = ok(api.send_rows(f"/v1/models/{model['id']}/update", [[12.5]]))
    ends = sorted((each["minimum"]["x0"], each["maximum"]["x0"]) for each in updated["clusters"])
    assert ends == [(1, 2), (10, 12.5)]
    assert [cluster["rule"] for cluster in updated["clusters"]] == [None, None]


def test_evaluate_names_the_column_that_drifted(api):
    model = fitted(api, customers(), k=3)
    later = customers(seed=1).assign(age=lambda frame: frame["age"] + 25)
    answer = ok(api.send_rows(f"/v1/models/{model['id']}/evaluate", later.to_csv(index=False)))
    worst, *rest = answer["drift"]["columns"]
    assert worst["name"] == "age"
    assert {column["name"] for column in rest} == {"income", "plan", "member"}
    assert worst["score"] > 1 > rest[0]["score"]


def test_keep_text_false_stores_no_word_of_a_column_left_out(api):
    for keep_text in (True, False):
        model = fitted(api, customers(), k=2, columns=["age"], keep_text=keep_text)
        artifact = api.get(f"/v1/models/{model['id']}/artifact").content
        assert (b"silver" in artifact) == keep_text
        assert "income" in model["clusters"][0]["others"]
