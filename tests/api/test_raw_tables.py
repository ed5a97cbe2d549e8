"""What a fit of a raw table says about its columns."""

import numpy as np
import pandas as pd
import pytest

from tests.data import groups
from tests.server import ok

RNG = np.random.default_rng(1)
IS_BIG = np.arange(300) < 100
SHOPS = pd.DataFrame(
    {
        "shop_id": np.arange(300) * 3 + 1001,
        "sales": RNG.lognormal(6 + 4 * IS_BIG, 0.5).round(2),
        "staff": RNG.normal(8 + 20 * IS_BIG, 2).round(1),
        "floor": RNG.normal(300, 40, 300).round(1),
        "rating": RNG.normal(3 + IS_BIG, 0.2).round(2),
        "format": np.where(IS_BIG | (RNG.random(300) < 0.1), "Mall", "Kiosk"),
        "owner": ["".join(RNG.choice(list("abcdefgh"), 9)) for _ in range(300)],
    }
)
SHOPS.loc[3, "sales"] = np.nan
CSV = SHOPS.to_csv(index=False)


def test_age_is_not_drowned_by_money(api):
    ages = [22, 23, 24, 22, 67, 68, 66, 67]
    incomes = [40, 55, 65, 80] * 2
    savings = [20, 28, 12, 20, 20, 12, 28, 20]
    rows = np.column_stack([ages, incomes, savings]) * [1, 1000, 1000]
    model = api.fit(rows, feature_names=["age", "income", "savings"], k=2)
    assert groups(model["labels"]) == [0] * 4 + [1] * 4


def test_robust_scaling_counts_weights(api):
    model = api.fit("x,w\n0,5\n10,1\n20,1\n30,1\n", k=1, scale="robust", weight_column="w")
    assert model["inertia"] == pytest.approx(6.08)


def test_the_recipe_tells_all_that_was_done(api):
    model = api.fit(CSV, k=2, categorical="format", column_weights='{"Staff": 2}')
    features = []
    for step in model["recipe"]:
        cells = SHOPS[step["column"]].to_numpy()[:, None]
        values = (cells == step["levels"] if step["levels"] else cells).astype(float)
        values = np.where(np.isnan(values), step["fills"], values)
        if step["log"]:
            values = np.log1p(values / step["log_shift"])
        features.append((values - step["offsets"]) / step["divisors"])
    by_cluster = pd.DataFrame(np.hstack(features)).groupby(np.array(model["labels"]))
    centers = by_cluster.transform("mean")
    assert ((by_cluster.obj - centers) ** 2).sum(axis=None) == pytest.approx(model["inertia"])

    between = np.add.reduceat(centers.var().to_numpy(), range(5))
    assert [step["influence"] for step in model["recipe"]] == pytest.approx(between / between.sum())
    assert [step["weight"] for step in model["recipe"]] == [1, 2, 1, 1, 1]
    assert model["options"]["log_columns"] == ["sales"]


def test_means_are_plain_and_follow_an_update(api):
    model = api.fit(CSV, k=2)
    assert groups(model["labels"]) == groups(IS_BIG.tolist())
    sales = SHOPS.sales.groupby(np.array(model["labels"]))
    assert [each["mean"]["sales"] for each in model["clusters"]] == pytest.approx(sales.mean())
    deviations = [each["deviation"]["sales"] for each in model["clusters"]]
    assert deviations == pytest.approx(sales.std(ddof=0))

    richer = SHOPS.assign(sales=SHOPS.sales * 1.5).to_csv(index=False)
    updated = ok(api.send_rows(f"/v1/models/{model['id']}/update", richer))
    means = [each["mean"]["sales"] for each in updated["clusters"]]
    assert means == pytest.approx(1.25 * sales.mean(), rel=0.002)


@pytest.mark.parametrize("options", [{"exclude": "rating"}, {"columns": ["sales", "staff"]}])
def test_columns_left_out_are_profiled_but_ids_and_names_are_not(api, options):
    model = ok(api.get(f"/v1/models/{api.fit(CSV, k=2, **options)['id']}"))
    small, big = (cluster["others"] for cluster in model["clusters"])
    assert small.keys() - {"floor"} == {"rating", "format"}
    assert big["rating"] == pytest.approx(SHOPS.rating[IS_BIG].mean())
    assert big["format"] == {"Mall": 1}
    shares = SHOPS.format[~IS_BIG].value_counts(normalize=True).to_dict()
    assert small["format"] == pytest.approx(shares)


def test_long_levels_that_start_alike_keep_their_own_shares(api):
    start = "I would recommend this shop to a friend "
    answers = [f"{start}without any doubt"] * 3 + [f"{start}only at a pinch"]
    text = "x,answer\n" + "".join(f"{x},{answer}\n" for x in (0.5, 9.5) for answer in answers * 5)
    for cluster in api.fit(text, k=2, columns="x")["clusters"]:
        assert cluster["others"]["answer"] == {f"{start}... (1)": 0.25, f"{start}... (2)": 0.75}


def test_a_large_tables_other_columns_come_from_a_sample(api):
    side = np.arange(120_000) % 2
    rows = np.column_stack([side + RNG.random(120_000) / 9, RNG.normal(5 * side)])
    model = api.fit(rows, k=2, exclude=["x1"])
    assert sorted(each["others"]["x1"] for each in model["clusters"]) == pytest.approx(
        [0, 5], abs=0.03
    )


def test_a_large_files_other_columns_come_from_a_sample(api):
    text = "x,rank,side\n" + "0.5,2.5,left\n9.5,7.5,right\n" * 30_000
    others = [each["others"] for each in api.fit(text, k=2, exclude="rank")["clusters"]]
    assert sorted(others, key=lambda each: each["rank"]) == [
        {"rank": 2.5, "side": {"left": 1}},
        {"rank": 7.5, "side": {"right": 1}},
    ]


@pytest.mark.parametrize("odd", ["inf", "-inf", "1e999"])
def test_a_left_out_column_with_an_infinite_cell_has_no_means(api, odd):
    text = f"x,ratio,rank\n0.4,{odd},2.5\n" + "0.5,1.5,2.5\n9.5,3.5,7.5\n" * 10
    model = api.fit(text, k=2, columns="x")
    assert [each["others"] for each in model["clusters"]] == [{"rank": 2.5}, {"rank": 7.5}]


def test_an_excluded_list_of_any_length_refuses_nothing(api):
    rows = [{"size": i / 3, "embedding": [0.5] * 20_000} for i in range(4)]
    assert api.fit(rows, k=2, exclude=["embedding"])["features"] == ["size"]


def test_resolved_options_repeat_the_fit_and_an_empty_list_can_be_sent(api):
    first = api.fit(CSV, k=3, categories="all")
    again = api.fit(CSV, **first["options"])
    assert (again["labels"], again["recipe"]) == (first["labels"], first["recipe"])
    assert api.fit(CSV, k=2, log_columns="")["options"]["log_columns"] == []


def test_a_description_names_a_category_once(api):
    model = api.fit(CSV, k=2, columns=["format", "floor"], column_weights='{"floor": 0.01}')
    descriptions = [cluster["description"] for cluster in model["clusters"]]
    assert descriptions == ["format is Kiosk", "format is Mall"]
