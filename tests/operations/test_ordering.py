"""`order_by` numbers a first fit's clusters, and later versions say when that no longer holds."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

from service.core.auto import OFFERS
from tests.data import codes
from tests.server import ok, problem, written

# Three groups, by falling size. Each column puts them in another order.
GROUP = np.repeat([0, 1, 2], [30, 20, 10])
NOISE = np.random.default_rng(0).normal(0, 0.1, (2, len(GROUP)))
DAYS = [date(2024, 1, 1) + timedelta(days) for days in np.array([40, 400, 4])[GROUP].tolist()]
FRAME = pl.DataFrame(
    {
        "a": np.array([20, 10, 0])[GROUP] + NOISE[0],
        "b": np.array([10, 0, 20])[GROUP] + NOISE[1],
        "load": np.array([1, 3, 2])[GROUP],
        "price": np.array(["5 kg", "70 kg", "6 kg"])[GROUP],
        "member": np.array(["yes", "no", "yes"])[GROUP],
        "joined": DAYS,
        "town": np.array(["Ely", "Ayr", "Rye"])[GROUP],
    }
)
CSV = FRAME.write_csv()
USUAL = {"k": 3, "columns": ["a", "b"]}


def labels_of_groups(model):
    return [model["labels"][row] for row in (0, 30, 50)]


@pytest.mark.parametrize("algorithm", OFFERS)
def test_every_algorithm_numbers_by_a_feature_and_its_options_repeat_that(api, algorithm):
    how = {"eps": 1} if algorithm == "dbscan" else {"k": 3}
    model = api.fit(CSV, algorithm=algorithm, columns=["a", "b"], order_by="B", **how)
    assert labels_of_groups(model) == [1, 0, 2]
    assert [round(each["mean"]["b"]) for each in model["clusters"]] == [0, 10, 20]
    assert api.predict(model, CSV)["labels"] == model["labels"]
    assert api.fit(CSV, **model["options"])["labels"] == model["labels"]


@pytest.mark.parametrize(
    ("column", "expected"),
    [("load", [0, 2, 1]), ("price", [0, 2, 1]), ("member", [1, 0, 2]), ("joined", [1, 2, 0])],
)
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_the_column_need_not_be_a_feature(api, column, expected, format):
    rows = CSV if format == "csv" else written(FRAME.write_parquet)
    model = api.fit(rows, format=format, order_by=column, weight_column="load", **USUAL)
    assert labels_of_groups(model) == expected


def test_headerless_rows_and_forms_take_it(api):
    X = FRAME.select("a", "b").to_numpy()
    assert labels_of_groups(api.fit(X, k=3, order_by="x0")) == [2, 1, 0]
    form = api.post("/v1/models", files={"file": ("t.csv", CSV)}, data=USUAL | {"order_by": "a"})
    assert labels_of_groups(ok(form)) == [2, 1, 0]


def test_means_are_weighted_and_skip_gaps(api):
    rows = "a,score,w\n0,0,9\n0,100,1\n5,20,1\n5,,50\n5,-999,1\n9,,1\n9,1,0\n"
    model = api.fit(rows, k=3, columns="a", order_by="score", weight_column="w", na_values=-999)
    assert model["labels"] == [0, 0, 1, 1, 1, 2, 2]
    assert "order_unknown" in codes(model)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["Ely", "Ayr"], '"Ely" is not a number'),
        (["01/02/2024", "03/04/2024"], "Write dates as"),
        (["2024-01-02", "2024-13-45"], '"2024-13-45" is not read as a date'),
        ([None, None], "It is empty"),
        ([[1, 2], [3, 4]], "It holds lists"),
        ([1, 1e200], "too large"),
    ],
)
def test_other_columns_are_refused(api, cells, cause):
    rows = [{"a": a, "other": cell} for a, cell in enumerate(cells)]
    detail = problem(api.try_fit(rows, k=2, columns=["a"], order_by="other"), 422)
    assert "`order_by`" in detail
    assert cause in detail


def test_an_unknown_column_is_refused(api):
    assert '`order_by` names "c"' in problem(api.try_fit(CSV, order_by="c", **USUAL), 422)


def test_later_versions_keep_their_labels_and_warn_if_the_order_is_gone(api):
    first = api.fit(CSV, name="ordered", order_by="load", **USUAL)
    same = api.fit(CSV, based_on="ordered")
    assert (same["options"]["order_by"], same["warnings"]) == ("load", [])
    turned = FRAME.with_columns(load=-pl.col("load")).write_csv()
    for options in ({"based_on": first["id"]}, first["options"] | {"name": "ordered"}):
        later = api.fit(turned, **options)
        assert later["labels"] == first["labels"]
        assert 'now run "2", "1", "0"' in later["warnings"][0]["message"]
    without = api.fit(FRAME.drop("load").write_csv(), based_on=first["id"])
    assert without["labels"] == first["labels"]
    assert "order_by" not in without["options"]
    assert "order_unknown" in codes(without)


def test_an_update_warns_once_a_feature_is_out_of_order(api):
    model = api.fit([[0, 0], [1, 50]], k=2, order_by="x0")
    path = f"/v1/models/{model['id']}/update"
    assert "order_changed" not in codes(ok(api.send_rows(path, [[1, 0]])))
    assert "order_changed" in codes(ok(api.send_rows(path, [[9, 0]])))
