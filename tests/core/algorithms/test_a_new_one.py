"""A new algorithm is one file and one line. Run as a program, this file serves with one more."""

import sys
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import Algorithm, Details, Fit
from service.core.algorithms.params import KParams, option
from service.core.declarations import places, reals
from service.core.rows import Nearest
from service.core.states import State
from service.core.types import Cost, Floats


@dataclass(frozen=True, kw_only=True)
class BandParams(KParams):
    axis: int | None = option(None, "For `bands`: the feature to cut. Default: the widest.", ge=0)


@dataclass(frozen=True)
class Bands(State):
    axis: Annotated[int, places(among="d")]
    cuts: Annotated[Floats, reals("k-1")]

    def assign(self, points):
        labels = self.cuts.searchsorted(points.values[:, self.axis]).astype(np.int32)
        return Nearest(labels, points.raw_to_own(labels, self.centers))


@dataclass(frozen=True)
class Gaps(Details):
    narrowest_gap: float | None


def fit(points, params):
    """Cuts one feature at its k - 1 widest gaps."""
    axis = int(np.ptp(points.values, axis=0).argmax()) if params.axis is None else params.axis
    values = np.unique(points.values[:, axis])
    gaps = np.diff(values)
    widest = np.sort(np.argsort(-gaps, kind="stable")[: params.k - 1])
    cuts = values[widest] + gaps[widest] / 2
    labels = cuts.searchsorted(points.values[:, axis]).astype(np.int32)
    return Fit(
        state=Bands(points.cluster_means(labels), axis, cuts),
        params=replace(params, axis=axis),
        details=Gaps(float(gaps[widest].min()) if len(widest) else None),
    )


ALGORITHM = Algorithm(
    name="bands",
    params=BandParams,
    fit=fit,
    state=Bands,
    details=Gaps,
    metrics=("euclidean",),
    cost=lambda points, params: Cost(memory=32 * points.n, work=100 * points.n),
)

ROWS = [[0, 0], [1, 20], [10, 1], [11, 21], [12, 2]]


def test_it_gets_everything_from_its_own_file(tmp_path):
    from tests.api import test_contract as contract
    from tests.server import Server, ok, problem

    with Server(tmp_path, command=[sys.executable, __file__]) as server:
        api = server.api
        assert "`axis`" in problem(api.try_fit(ROWS, algorithm="bands", axis=-1), 422)
        assert "which is for bands" in problem(api.try_fit(ROWS, axis=0), 422)
        assert "bands cannot use `tol`" in problem(api.try_fit(ROWS, algorithm="bands", tol=0), 422)

        schemas = ok(api.get("/openapi.json"))["components"]["schemas"]
        for request in ("FitRequest", "SelectRequest"):
            assert "the feature to cut" in schemas[request]["properties"]["axis"]["description"]
        assert "narrowest_gap" in schemas["Model"]["properties"]
        assert "bands" in schemas["Model"]["properties"]["algorithm"]["enum"]

        widest = api.fit(ROWS, algorithm="bands", k=2)
        assert (widest["options"]["axis"], widest["narrowest_gap"]) == (1, 18)
        across = api.fit("".join(f"{x},{y}\n" for x, y in ROWS), algorithm="bands", k=2, axis=0)
        assert across["labels"] == [1, 1, 0, 0, 0]
        refit = api.fit([*ROWS, [2, 5], [3, 5]], based_on=across["id"])
        assert (refit["options"]["axis"], refit["labels"]) == (0, [1, 1, 0, 0, 0, 1, 1])
        assert api.fit(ROWS, based_on=across["id"], algorithm="kmeans")["narrowest_gap"] is None

        export = f"/v1/models/{across['id']}/export"
        copy = ok(api.post("/v1/models/import", content=api.get(export).content))
        assert api.predict(copy, [[5.4, -99], [5.6, 99]])["labels"] == [1, 0]
        assert "cannot be SQL" in problem(api.get(export, params={"format": "sql"}), 422)

        server.stop()
        server.start()
        assert api.predict(across, [[5.4, -99], [5.6, 99]])["labels"] == [1, 0]
        assert (
            "<dt>Narrowest gap</dt><dd>9</dd>" in api.get(f"/v1/models/{across['id']}/report").text
        )

        options = {"algorithm": "bands", "k": 3}
        contract.test_the_stored_model_predicts_the_fits_labels(api, options, contract.X)
        contract.test_resolved_options_repeat_the_fit(api, options)
        contract.test_clusters_are_numbered_by_falling_size(api, options)
        contract.test_an_empty_row_is_in_no_cluster(api, options)
    assert not server.events("failure")


if __name__ == "__main__":
    ALGORITHMS["bands"] = ALGORITHM  # the one line

    from service.cli import main

    main()
