"""The warning `out_of_range`."""

import numpy as np
import pytest

from tests.data import codes, noise
from tests.server import ok

NAMES = ["income", "spend", "born", "change"]


def customers(n, seed):
    """Positive and skewed; often 0; far from 0; and on both sides of 0."""
    rng = np.random.default_rng(seed)
    spend = rng.exponential(300, n).round() * (rng.random(n) < 0.7)
    columns = [rng.lognormal(10.8, 0.6, n), spend, rng.integers(1940, 2000, n), rng.normal(size=n)]
    return np.column_stack(columns)


def warned(api, model, rows):
    warnings = api.predict(model, rows, feature_names=NAMES)["warnings"]
    return [each["message"].split('"')[1] for each in warnings if each["code"] == "out_of_range"]


@pytest.fixture(scope="module", params=["auto", "none"])
def model(server, request):
    return server.api.fit(customers(600, 0), feature_names=NAMES, k=3, scale=request.param)


def test_fitted_and_ordinary_rows_pass(api, model):
    fitted = customers(600, 0)
    extreme = fitted[[*np.abs(fitted).argmin(0), *np.abs(fitted).argmax(0)]]
    new = customers(5000, 1)
    for rows in (fitted, new, new[new[:, 1] == 0], *extreme[:, None], *new[:20, None]):
        assert warned(api, model, rows) == []


@pytest.mark.parametrize("factor", [100, 0.001])
@pytest.mark.parametrize("name", NAMES)
def test_a_column_in_another_unit_is_named(api, model, name, factor):
    rows = customers(200, 2)
    rows[:, NAMES.index(name)] *= factor
    rows[:10, NAMES.index(name)] = np.nan
    assert warned(api, model, np.where(np.isnan(rows), None, rows)) == [name]


@pytest.mark.parametrize("factor", [100, 0.001])
def test_one_row_is_enough_where_that_is_evident(api, model, factor):
    assert warned(api, model, [[50_000 * factor, 200, 1970 * factor, 0.5]]) == ["income", "born"]


def test_the_message_is_in_input_units(api):
    model = api.fit("x,y\n10,0\n20,1\n30,5\n", k=2)
    [warning] = api.predict(model, "x,y\n2000,1\n")["warnings"]
    assert warning["message"].startswith(
        '"x" has values such as 2000, unlike those of the fit, which ran from 10 to 30.'
    )


def test_a_segment_of_small_values_passes_but_tiny_ones_are_called_so(api):
    months = np.append([0] + [1] * 20, np.arange(2, 102))[:, None]
    model = api.fit(months, feature_names=["months"], k=2, scale="standard")
    assert codes(api.predict(model, [[1]] * 20)) == []
    [warning] = api.predict(model, [[0.04]] * 20)["warnings"]
    assert warning["message"].startswith(
        '"months" has mostly tiny values, such as 0.04, unlike those of the fit, which had a '
        "median size of 42."
    )


@pytest.mark.parametrize("sign", [1, -1])
def test_a_flipped_sign_is_named_until_an_update_brings_it(api, sign):
    amounts = sign * np.arange(1.0, 51)[:, None]
    model = api.fit(amounts, k=2)
    assert codes(api.predict(model, np.vstack([amounts, -amounts[:3]]))) == []
    assert codes(api.predict(model, -amounts)) == ["out_of_range"]
    updated = ok(api.send_rows(f"/v1/models/{model['id']}/update", -amounts))
    assert codes(api.predict(updated, -amounts)) == []


def test_many_columns_share_one_warning(api):
    assert (
        codes(api.predict(api.fit(noise(50, 40), k=2), noise(50, 40) * 1000))
        == ["out_of_range"] * 9
    )


def test_filled_gaps_are_not_taken_for_tiny_values(api):
    X = noise(300, 2)
    model = api.fit(X - X.mean(axis=0), k=2)
    assert codes(api.predict(model, [[None, 1]] * 20)) == ["missing_filled"]


def test_a_constant_has_no_range(api):
    model = api.fit("x,year\n1,2024\n2,2024\n9,2024\n", k=2, columns=["x", "year"])
    assert codes(api.predict(model, "x,year\n1,2025\n")) == []


def test_evaluate_and_update_warn_and_an_update_widens_the_range(api):
    path = f"/v1/models/{api.fit([[1], [2], [3]], k=1)['id']}"
    assert codes(ok(api.send_rows(f"{path}/evaluate", [[50]]))) == ["out_of_range"]
    updated = ok(api.send_rows(f"{path}/update", [[50]]))
    assert codes(updated) == ["out_of_range"]
    assert codes(api.predict(updated, [[1], [50]])) == []
