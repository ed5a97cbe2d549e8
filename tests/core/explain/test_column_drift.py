"""Drift by column: quiet on the same data, and loud on each kind of change."""

import numpy as np
import polars as pl
import pytest

from service.core.explain.column_drift import column_drifts, learn_baseline, rough_column_drifts
from service.core.metrics import EUCLIDEAN
from service.core.placing import place
from service.core.run import Run
from service.schemas.options import SelectOptions
from service.tables.recipe import learn
from service.tables.table import Table
from tests.core.fits import fit
from tests.tables.direct import allowance

CHANGES = {
    "level": pl.col("bell") + 0.7,
    "wider": pl.col("bell") * 2,
    "unit": pl.col("tail") * 100,
    "shares": pl.col("plan").replace("b", "a"),
    "flag": pl.col("flag") | (pl.col("bell") > 0),
    "blank": pl.col("count") * np.nan,
    "vector": pl.col("vector") + 1,
    "narrower": pl.col("bell") / 2,
    "unseen": pl.col("plan").replace("c", "new"),
    "gaps": pl.when(pl.col("bell") < 0.7).then("tail"),
}
FINER = {"narrower", "unseen", "gaps"}  # than means and deviations can show


def frame(n, seed):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "bell": rng.normal(size=n),
            "tail": rng.lognormal(sigma=2, size=n),
            "count": rng.poisson(0.3, n).astype(float),
            "flag": rng.random(n) < 0.1,
            "plan": rng.choice(list("abc"), n, p=[0.5, 0.35, 0.15]),
            "vector": rng.normal(size=(n, 3)),
        }
    )


def judge(fitted, is_rough=False):
    """A function from new rows to their columns' scores, worst first."""
    options = SelectOptions(columns=fitted.columns, categorical=["plan"])
    learnt, dataset = learn(Table(fitted.get_columns(), fitted.columns), options, allowance())
    recipe = learnt.recipe
    baseline = learn_baseline(place(dataset, EUCLIDEAN, Run()), recipe)
    found = fit(dataset.in_input_units, k=2, effort="fast")
    profiles = found.describe().profiles

    def scores(new, weights=None):
        dataset = recipe.transform(Table(new.get_columns(), new.columns)).dataset
        rows = place(dataset._replace(weights=weights), EUCLIDEAN, Run())
        if is_rough:
            drifts = rough_column_drifts(profiles, found.clustering.weights, rows, recipe)
        else:
            drifts = column_drifts(baseline, rows, recipe)
        return {each.name: each.score for each in drifts}

    return scores


@pytest.mark.parametrize("is_rough", [False, True])
@pytest.mark.parametrize("fitted_rows", [60, 20_000])
def test_fresh_rows_of_the_same_data_are_quiet(fitted_rows, is_rough):
    scores = judge(frame(fitted_rows, 0), is_rough)
    for seed, n in enumerate([1, 5, 30, 300, 100_000], 1):
        assert max(scores(frame(n, seed)).values()) < 1


@pytest.mark.parametrize(
    ("change", "is_rough"),
    [(each, False) for each in CHANGES] + [(each, True) for each in CHANGES if each not in FINER],
)
def test_only_the_changed_column_has_drifted(change, is_rough):
    fitted = frame(2000, 0)
    scores = judge(fitted, is_rough)(frame(2000, 1).with_columns(CHANGES[change]))
    assert sorted(scores) == sorted(fitted.columns)
    worst, second, *_ = scores
    assert worst == CHANGES[change].meta.output_name()
    assert scores[worst] > 1 > scores[second]


def test_with_many_rows_a_score_is_the_shift_in_tenths():
    fitted = frame(1500, 0)
    scores = judge(fitted)(pl.concat([fitted] * 20).with_columns(CHANGES["shares"]))
    assert scores["plan"] == pytest.approx(10 * (fitted["plan"] == "b").mean())


def test_weights_count():
    scores = judge(frame(2000, 0))
    new = frame(2000, 1)
    weights = np.where(new["bell"].to_numpy() > 0, 5.0, 1.0)
    assert scores(new, weights)["bell"] > 1
    assert scores(new, 0 * weights) == {}
