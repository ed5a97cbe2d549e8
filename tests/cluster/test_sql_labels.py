"""Exported SQL gives predict's labels, on SQLite, DuckDB and PostgreSQL."""

import itertools
import math
from contextlib import closing

import numpy as np
import pytest

from tests.data import blobs, noise
from tests.databases import (
    AWKWARD,
    DuckDB,
    PostgreSQL,
    SQLite,
    export,
    name_clusters,
    quote,
    records_of,
)


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def db(request):
    if request.param == "postgres":
        database = PostgreSQL(request.getfixturevalue("postgres").new_database())
    else:
        database = SQLite() if request.param == "sqlite" else DuckDB()
    with closing(database):
        yield database


@pytest.fixture(scope="module")
def fit(server):
    """Each model is fitted once, and serves every database."""
    models = {}

    def fitted(rows, **options):
        key = repr((rows, options))
        if key not in models:
            models[key] = server.api.fit(rows, **options)
        return models[key]

    return fitted


@pytest.fixture
def labels_of(api, db):
    def labels(model, records, types=None):
        db.create("t", records, types)
        names, rows = db.run(export(api, model, db.dialect))
        assert names[len(records[0]) :] == ["cluster"]
        return [row[-1] for row in rows]

    return labels


@pytest.fixture
def agree(api, labels_of):
    def check(model, records, types=None):
        expected = api.predict(model, records)["labels"]
        assert labels_of(model, records, types) == expected
        return expected

    return check


def customers(n, seed):
    """Without groups, so that any wrong step moves some rows."""
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, n).tolist(),
        "balance": (rng.lognormal(6, 2, n) * rng.choice([-1, 1, 1, 1], n)).tolist(),
        "plan": rng.choice(["Basic", "Plus", "Pro"], n).tolist(),
        "member": (rng.random(n) < 0.4).tolist(),
        "renews": rng.choice(["Yes", "no"], n).tolist(),
    }
    return [
        {name: cells[row] if rng.random() > 0.1 else None for name, cells in columns.items()}
        for row in range(n)
    ]


@pytest.mark.parametrize(
    "options",
    [
        {"column_weights": {"age": 2, "plan": 0.5}},
        {"metric": "cosine", "scale": "standard"},
        {"balance": 0},
        {"algorithm": "kmedoids", "metric": "manhattan"},
        {"algorithm": "fuzzy_cmeans"},
        {"algorithm": "bisecting"},
        *(
            {"algorithm": "gaussian_mixture", "covariance": form}
            for form in ("diagonal", "tied", "full")
        ),
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_the_whole_recipe_under_each_rule(fit, agree, options):
    rows = customers(120, seed=0)
    columns = {"columns": list(rows[0]), "categorical": ["plan"], "log_columns": ["balance"]}
    model = fit(rows, k=6, **columns, **options)
    new = customers(100, seed=1)
    for row, plan in zip(new, itertools.cycle([" PRO\r\n", "Gold", "n/a", "plus", "", "Basic"])):
        row["plan"] = plan
    labels = agree(model, [*new, dict.fromkeys(rows[0])])
    assert labels[-1] == -1
    assert len(set(labels)) > 4


@pytest.mark.parametrize("algorithm", ["kmedoids", "bisecting"])
def test_a_tie_goes_where_predict_sends_it(fit, agree, algorithm):
    corners = np.array([[0, 0]] * 2 + [[0, 4]] * 5 + [[4, 0]] * 3 + [[4, 4]] * 4)
    model = fit(records_of(corners), k=4, algorithm=algorithm, scale="none")
    agree(model, records_of(np.array(list(itertools.product(range(5), repeat=2)))))


def test_ties_that_only_rounding_breaks(fit, agree):
    answers = np.random.default_rng(0).permuted(np.tile(np.arange(300) % 5, (19, 1)), axis=1).T
    rows = records_of(answers)
    agree(fit(rows, k=5, algorithm="kmedians", scale="standard"), rows)


def test_labels_follow_an_earlier_version(api, fit, agree):
    X, _ = blobs(k=4)
    first = fit(records_of(X), k=4)
    rest = X[np.array(api.predict(first, records_of(X))["labels"]) > 0]
    model = fit(records_of(rest), k=3, based_on=first["id"])
    assert set(agree(model, records_of(X))) == {1, 2, 3}


def test_places_on_the_globe(fit, agree, labels_of):
    places = np.random.default_rng(0).uniform([-90, -180], [90, 360], (200, 2))
    rows = records_of(places, ["lat", "lon"])
    model = fit(rows, k=7, metric="haversine")
    assert agree(model, [*rows, {"lat": 10.0, "lon": None}])[-1] == -1
    assert labels_of(model, [{"lat": 91.0, "lon": 0.0}]) == [None]


def test_vectors_under_cosine(fit, agree, labels_of):
    rows = [{"embedding": vector} for vector in noise(100, 11).tolist()]
    model = fit(rows, k=4, metric="cosine")
    odd = [[0.0] * 11, None, [None, *noise(1, 10)[0].tolist()]]
    assert agree(model, [*rows, *({"embedding": each} for each in odd)])[-3:-1] == [-1, -1]
    assert labels_of(model, [{"embedding": [1.0] * 10}, {"embedding": [1.0] * 12}]) == [None] * 2


def test_sqlite_reads_any_text_among_vectors(api, fit):
    model = fit([{"embedding": vector} for vector in noise(9, 2).tolist()], k=1)
    labels = {"[1, 2.5]": 0, "": -1, " NA": -1, "null": -1, "[1,": None, '[1, "two"]': None}
    with closing(SQLite()) as db:
        db.create("t", [{"embedding": text} for text in labels])
        assert dict(db.run(export(api, model, "sqlite"))[1]) == labels


def test_integers_neither_overflow_nor_round(fit, agree):
    rng = np.random.default_rng(0)
    rows = [
        {"big": int(rng.integers(-(2**62), 2**62)), "small": int(rng.integers(-32768, 32767))}
        for _ in range(100)
    ]
    rows.append({"big": -(2**63), "small": -32768})
    for scale in ("none", "standard"):
        agree(fit(rows, k=5, scale=scale, columns=["big", "small"]), rows, {"small": "SMALLINT"})


@pytest.mark.parametrize(("size", "scale"), [(1e90, "none"), (1e90, "auto"), (1e-90, "standard")])
def test_huge_and_tiny_numbers(fit, agree, size, scale):
    rows = records_of(noise(60, 2) * size)
    model = fit(rows, k=4, scale=scale)
    agree(model, rows + records_of(np.array([[5e-324, 0], [1e-200, -1e-300], [1e100, -1e100]])))


def test_tiny_numbers_beside_a_centre_at_zero(fit, agree):
    model = fit(records_of(np.array([[0.0], [0.0], [5.0]])), k=2, scale="none")
    agree(model, records_of(np.array([[1e-200], [4.0]])))


@pytest.mark.parametrize("algorithm", ["kmeans", "bisecting"])
def test_a_row_that_predict_refuses_gets_null(fit, labels_of, algorithm):
    model = fit(records_of(blobs()[0]), k=3, algorithm=algorithm, missing="error")
    cells = [(1.0, "2"), (math.inf, "2"), (1e200, "2"), (None, "2"), (1.0, "two"), (1.0, "1e999")]
    labels = labels_of(model, records_of(np.array(cells, object)))
    assert labels[0] >= 0
    assert labels[1:] == [None] * 5


def test_nan_and_codes_are_missing(api, fit, labels_of):
    rows = records_of(noise(100, 2))
    model = fit(rows, k=5, na_values=["-200", "unknown"])
    expected = api.predict(model, [row | {"c0": None} for row in rows])["labels"]
    for cells in ([math.nan, -200.0], ["Unknown", "-200.0", " ", "NA"]):
        marked = [row | {"c0": cell} for row, cell in zip(rows, itertools.cycle(cells))]
        assert labels_of(model, marked) == expected


@pytest.mark.parametrize(
    "spell",
    [
        lambda x: f" {x:.3e}",
        lambda x: f"${x:,.2f}" if x > 0 else f"(${-x:,.2f})",
        lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda x: f"{x / 1e5:.1f}%",
        lambda x: f"{x:,.1f} kg",
        lambda x: f"Rp {abs(x):,.0f}".replace(",", "."),
    ],
)
def test_numbers_kept_as_text(fit, agree, spell):
    rows = [{"amount": spell(x), "other": y} for x, y in (noise(80, 2) * 1e6).tolist()]
    assert len(set(agree(fit(rows, k=6, columns=["amount", "other"]), rows))) == 6


def test_flags_of_any_type(api, fit, labels_of):
    rows = [{"on": row % 2 == 0, "ticked": "x" if row % 3 else None} for row in range(12)]
    model = fit(rows, k=4)
    expected = api.predict(model, rows)["labels"]
    assert len(set(expected)) == 4
    for no, yes in [(False, True), (0, 1), (0.0, 1.0), ("No", " YES")]:
        spelt = [row | {"on": yes if row["on"] else no} for row in rows]
        assert labels_of(model, spelt) == expected


def test_awkward_categories(fit, agree):
    rows = [{"kind": level} for level in AWKWARD]
    model = fit(rows, k=len(rows), categorical=["kind"])
    others = ["éclair", "ÉCLAIR", "E\u0301clair", "über", " IT'S\t", "\xa0東京"]
    assert len(set(agree(model, rows + [{"kind": other} for other in others]))) == len(rows)


@pytest.mark.parametrize(
    ("levels", "stored"),
    [
        ([1, 2, 30], [1.0, 2.0, 30.0]),
        ([0.5, 1.25, 3.0], ["0.50", "1.25", "3.00"]),
        (["1.1", "1.10", "007", "7"], ["1.1", "1.10", "007", "7"]),
        (["EU", "NA", "APAC"], ["eu", "NA", "APAC"]),
        (["Yes", "No"], [True, False]),
        ([True, False], [True, False]),
    ],
)
def test_categories_as_a_loader_may_type_them(api, fit, labels_of, levels, stored):
    rows = [{"kind": level} for level in levels]
    model = fit(rows, k=len(rows), categorical=["kind"])
    expected = api.predict(model, rows)["labels"]
    assert labels_of(model, [{"kind": cell} for cell in stored]) == expected


def test_awkward_column_names(fit, agree):
    ours = ["source", "found", "value", "__label", "___x0", "__least", "key"]
    names = [*AWKWARD, *ours, "é" * 100, "no\xa0break"]
    rows = records_of(noise(60, len(names)), names)
    agree(fit(rows, k=4, columns=names), rows)


def test_names_that_differ_by_case(fit, db, agree):
    names = ["a", "A"] if db.dialect == "postgres" else ["é", "É"]
    rows = records_of(noise(60, 2), names)
    agree(fit(rows, k=4), rows)


@pytest.mark.parametrize("name", ['A.b"; DROP TABLE t; --', "__texts"])
def test_any_table_with_its_rows_unchanged_and_names_added(api, fit, db, name):
    rows = [{"x": x, "cluster": "old"} for x in range(len(AWKWARD) + 1)]
    model = fit(rows, k=len(rows), columns=["x"])
    names = dict(enumerate(each.replace("\n", " ") for each in AWKWARD))
    name_clusters(api, model, names)
    table = f"shop.{quote(name)}"
    db.create(table, rows)
    columns, found = db.run(export(api, model, db.dialect, table=table))
    assert columns == ["x", "cluster", "cluster_2", "cluster_name"]
    labels = api.predict(model, rows)["labels"]
    assert found == [(x, "old", label, names.get(label)) for x, label in enumerate(labels)]


def test_it_makes_a_view_with_a_column_of_ones_own_naming(api, fit, db):
    model = fit([{"x": 1}, {"x": 2}], k=1)
    db.create("viewed", [{"x": 5, "cluster": 7}])
    query = export(api, model, db.dialect, table="viewed", column="segment")
    db.connection.execute(f"CREATE VIEW segments AS {query}")
    assert db.run("SELECT * FROM segments") == (["x", "cluster", "segment"], [(5, 7, 0)])


@pytest.mark.parametrize(("k", "d"), [(200, 2), (2, 300)])
def test_many_clusters_or_features(fit, agree, k, d):
    rows = records_of(noise(k + 10, d))
    agree(fit(rows, k=k), rows)


def test_a_tree_as_deep_as_it_has_leaves(fit, agree):
    rows = records_of(4.0 ** np.arange(120)[:, None])
    model = fit(rows, k=120, algorithm="bisecting", scale="none", columns=["c0"])
    assert len(set(agree(model, rows))) == 120
