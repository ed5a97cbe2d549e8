"""Small models of every sort, each with rows that it can read."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.mixture.covariances import FORMS
from tests.data import blobs, topics
from tests.server import npy

X, TRUTH = blobs(90, 2, 3, spread=2)
X += 3
LONG = "q" * 100_001
WIDE = blobs(90, 4, 3, spread=2)[0]


class Case(NamedTuple):
    rows: Any
    options: dict[str, Any]

    def send(self, api, path, **options):
        as_file = {"format": "npy"} if isinstance(self.rows, bytes) else {}
        return api.send_rows(path, self.rows, **as_file, **options)

    def fit(self, api, **options):
        answer = self.send(api, "/v1/models", **self.options | options)
        assert answer.is_success, answer.text
        return answer.json()


def customers():
    """A column of every kind, with gaps, and some that are left out."""
    return [
        {
            "id": f"C-{row:03}",
            "income": None if row % 17 == 0 else round(100 * 1.3**x, 2),
            "weight": f"{60 + y:.1f} kg",
            "plan": ["basic", 'plus "2"', "größte"][group],
            "member": bool(row % 2),
            "taste": [x, y],
            "dtype": row % 5,
            "shape": "round" if row % 3 else "flat",
        }
        for row, ((x, y), group) in enumerate(zip(X.tolist(), TRUTH.tolist(), strict=True))
    ]


def tickets():
    vectors, truth = topics(60, 2)
    texts = ["my card has still not arrived today", "please refund this double payment now"]
    return [
        {"embedding": vector[:40].round(3).tolist(), "text": f"{texts[group]} number {row}"}
        for row, (vector, group) in enumerate(zip(vectors, truth, strict=True))
    ]


def _by(algorithm, **options):
    return {"algorithm": algorithm} | ({"k": 3} if ALGORITHMS[algorithm].takes_k else {}) | options


EVERY_COLUMN = ["income", "weight", "plan", "member", "taste"]
CASES = {
    **{
        f"{name}-{metric}": Case(X, _by(name, metric=metric))
        for name, algorithm in ALGORITHMS.items()
        for metric in algorithm.metrics
    },
    **{f"{name}-single": Case(npy(WIDE.astype(np.float32)), _by(name)) for name in ALGORITHMS},
    **{form: Case(WIDE, _by("gaussian_mixture", covariance=form)) for form in FORMS},
    "kinds": Case(customers(), {"k": 3, "columns": EVERY_COLUMN, "log_columns": ["income"]}),
    "text": Case(tickets(), {"k": 2, "text_column": "text", "metric": "cosine"}),
    "traced": Case([*X.tolist(), [None, None]], {"k": 3, "trace": True}),
    "chosen": Case(WIDE, {"algorithm": "auto"}),
    "repeated": Case(X[:3].repeat(9, axis=0), {}),
    "line": Case(X[:, :1], {"k": 3}),
    "bounded": Case(X, {"k": 4, "balance": 0, "order_by": "x1"}),
    "long-name": Case([{LONG: LONG + level} for level in "abab"], {"categorical": [LONG[:1000]]}),
    "nul-name": Case(
        [{"a\0": 10.0**x, "b\0": "c\0d"[group:]} for x, group in zip(X[:, 0], TRUTH, strict=True)],
        {"k": 3, "log_columns": ["a\0"], "categorical": ["b\0"]},
    ),
    "infinite-other": Case(
        [{"x": x, "ratio": y if row else "inf"} for row, (x, y) in enumerate(X.tolist())],
        {"k": 3, "columns": ["x"]},
    ),
    "one": Case(X[:1], {"k": 1, "algorithm": "ward"}),
    "noise": Case(X, {"algorithm": "dbscan", "eps": 1e-6}),
    "constant": Case(WIDE * [1, 1, 1, 0], _by("gaussian_mixture", covariance="full")),
    "huge": Case(X * 1e98, {"k": 3, "weights": [1e50] * len(X)}),
    "tiny": Case(X * 1e-99, _by("gaussian_mixture")),
}


@cache
def exported(api, name):
    """A case's document. Its model is fitted once, for all the tests."""
    return api.get(f"/v1/models/{CASES[name].fit(api)['id']}/export").raise_for_status().text
