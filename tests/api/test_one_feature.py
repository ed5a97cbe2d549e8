"""One column gets its natural breaks, which label values as predict does."""

import numpy as np
import pytest

from tests.data import codes
from tests.server import ok

INCOMES = np.random.default_rng(0).lognormal(10, 1, 300).round(2)


def records(values):
    return [{"income": value} for value in values.tolist()]


def assert_breaks_label_as_predict(api, model):
    breaks = np.array(model["breaks"])
    values = np.concatenate([INCOMES, breaks, np.nextafter(breaks, np.inf), [-1e9, 1e9]])
    rising = np.array([each["label"] for each in model["clusters"]])
    rising = rising[np.ravel(model["centers"]).argsort()]
    expected = rising[breaks.searchsorted(values)].tolist()
    assert api.predict(model, records(values))["labels"] == expected


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": "robust"}, {"log_columns": ["income"]}, {"algorithm": "kmedians"}],
    ids=str,
)
def test_breaks_are_in_input_units(api, options):
    model = api.fit(records(INCOMES), k=5, **options)
    assert_breaks_label_as_predict(api, model)
    assert ok(api.get(f"/v1/models/{model['id']}"))["breaks"] == model["breaks"]


def test_breaks_follow_an_update(api):
    model = api.fit(records(INCOMES), k=4)
    updated = ok(api.send_rows(f"/v1/models/{model['id']}/update", records(2 * INCOMES)))
    assert updated["breaks"] != model["breaks"]
    assert_breaks_label_as_predict(api, updated)


def test_two_features_have_no_breaks(api):
    assert api.fit(INCOMES.reshape(-1, 2), k=2)["breaks"] is None


def test_a_lone_skewed_column_is_clustered_as_it_is_and_the_answer_says_so(api):
    model = api.fit(records(INCOMES), k=5)
    assert model["breaks"] == api.fit(INCOMES[:, None], k=5)["breaks"]
    assert not model["recipe"][0]["log"]
    assert "skewed_column" in codes(model)
    assert "skewed_column" not in codes(api.fit(records(INCOMES), k=5, log_columns=[]))


def test_a_refit_is_exact_though_the_old_centres_are_nearly_as_good(api):
    base = api.fit([[0], [10], [21]], k=2)
    refit = api.fit([[0], [10], [19.9]], based_on=base["id"])
    assert refit["breaks"] == pytest.approx([7.475])
    assert "based_on" not in refit["options"]


def test_breaks_hold_under_bounds_on_size(api):
    model = api.fit(records(INCOMES), k=5, balance=0, order_by="income")
    assert_breaks_label_as_predict(api, model)
    assert model["labels"] == np.searchsorted(model["breaks"], INCOMES).tolist()
    assert np.bincount(model["labels"]).tolist() == [60] * 5
