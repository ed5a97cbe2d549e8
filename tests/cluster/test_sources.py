"""Parquet files, streamed and on Dask."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from tests.data import blobs, codes
from tests.server import Server, ok, problem, until

X = blobs(120_000, 3, 5, spread=2)[0] * [1, 50, 1] + [0, 0, 1e6]
FRAME = pl.DataFrame(X, schema=["a", "b", "c"]).with_row_index("id")
FRAME = FRAME.with_columns(
    pl.when(pl.col("id") % 999 != 9).then("b"), w=pl.col("id") % 4, note=pl.lit("x")
)
START = {"initial_centers": X[:5].tolist(), "tol": 0, "weight_column": "w"}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("lake") / "root"
    for folder in ("rows/more", "leaky", "../root2"):
        (root / folder).mkdir(parents=True)
    FRAME[:70_000].write_parquet(root / "rows/a.parquet", row_group_size=20_000)
    FRAME[70_000:].select(FRAME.columns[::-1]).write_parquet(root / "rows/more/b.parquet")
    FRAME[:9].write_parquet(root / "../root2/secret.parquet")
    (root / "leaky/link.parquet").symlink_to(root / "../root2/secret.parquet")
    (root / "door").symlink_to(root / "../root2")
    return root


@pytest.fixture(scope="module")
def streaming(tmp_path_factory, root):
    with Server(
        tmp_path_factory.mktemp("server"), sources=root, output_root=root / "../out"
    ) as server:
        yield server.api
    assert not server.events("failure")


def fit(api, **options):
    return ok(api.post("/v1/models", json={"source": "rows"} | options))


def assert_as_in_memory(model, api, **options):
    FRAME.write_parquet(file := io.BytesIO())
    options |= {"initial_centers": str(options["initial_centers"])}
    expected = api.fit(file.getvalue(), format="parquet", **options)
    assert_allclose(model["centers"], expected["centers"], rtol=1e-9)
    assert model["inertia"] == pytest.approx(expected["inertia"], rel=1e-9)
    for key in ("n_iter", "n_rows", "features", "ignored_columns"):
        assert model[key] == expected[key]
    assert [each["weight"] for each in model["clusters"]] == [
        each["weight"] for each in expected["clusters"]
    ]
    assert codes(model) == codes(expected)


@pytest.mark.parametrize(
    "options",
    [{"scale": "standard"}, {"scale": "minmax"}, {"metric": "cosine", "scale": "standard"}],
)
def test_a_streamed_fit_is_the_fit_in_memory(streaming, options):
    assert_as_in_memory(fit(streaming, **START | options), streaming, **START | options)


def test_a_source_chooses_k_and_is_labelled(streaming, root):
    model = fit(streaming, exclude=["w"], name="lake")
    assert (model["k"], model["options"]["scale"], model["labels"]) == (5, "standard", None)
    job = streaming.finished(
        ok(streaming.post("/v1/jobs/predict", json={"source": str(root / "rows"), "model": "lake"}))
    )
    result = ok(streaming.get(f"/v1/jobs/{job['id']}/result"))
    labelled = pl.concat(map(pl.read_parquet, result["files"]), how="diagonal")
    assert labelled.select(FRAME.columns).equals(FRAME)
    assert np.bincount(labelled["cluster"]).tolist() == [each["size"] for each in model["clusters"]]
    assert (Path(result["output"]) / "_SUCCESS").exists()


@pytest.mark.parametrize(
    "source",
    [
        "../root2",
        "rows/../../root2/secret.parquet",
        "door",
        "door/absent",
        "leaky",
        "{}2",
        "file://{}/rows",
    ],
)
def test_nothing_outside_the_roots_is_opened(streaming, root, source):
    for path in ("/v1/models", "/v1/jobs/k-selection"):
        assert "outside" in problem(streaming.post(path, json={"source": source.format(root)}), 403)


def test_sources_are_off_by_default(api, root):
    assert "PARTITA_SOURCES" in problem(api.post("/v1/models", json={"source": str(root)}), 403)


def test_dask_agrees_even_if_a_worker_dies(tmp_path, root, dask):
    options = START | {"scale": "none"}
    with (
        Server(tmp_path, sources=root, dask_scheduler=dask.address) as server,
        ThreadPoolExecutor() as pool,
    ):
        assert fit(server.api, exclude=["w"])["k"] == 5
        assert_as_in_memory(calm := fit(server.api, **options), server.api, **options)

        def tasks_done():
            return sum(
                dask.client.run(lambda dask_worker: dask_worker.state.executed_count).values()
            )

        before, shaken = tasks_done(), pool.submit(fit, server.api, **options)
        until(lambda: tasks_done() > before + 12, pause=0)
        assert not shaken.done()
        dask.workers[0].kill()
        assert_allclose(shaken.result()["centers"], calm["centers"], rtol=1e-12)
        assert shaken.result()["n_iter"] == calm["n_iter"]
