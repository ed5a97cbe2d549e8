"""Parquet files, streamed and on Dask."""

import io
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pyarrow import parquet

from service.errors import Conflict
from tests.cluster.lake import parquet_bytes, parts_of, read, rows, write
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


def test_a_source_is_ordered_by_a_feature_and_one_feature_is_not_called_exact(streaming):
    model = fit(streaming, k=4, columns=["b"], order_by="b")
    ends = [-np.inf, *model["breaks"], np.inf]
    assert all(
        ends[j] < each["mean"]["b"] < ends[j + 1] for j, each in enumerate(model["clusters"])
    )
    assert "not_exact" in codes(model)
    asked = {"source": "rows", "k": 4, "columns": ["b"], "order_by": "a"}
    assert '`order_by` cannot name "a"' in problem(streaming.post("/v1/models", json=asked), 422)


def test_a_source_chooses_k_and_is_labelled(streaming, root):
    model = fit(streaming, exclude=["w"], name="lake")
    assert (model["k"], model["options"]["scale"], model["labels"]) == (5, "mixed", None)
    result = result_of(streaming, label(streaming, str(root / "rows"), "lake"))
    labelled = pl.concat(map(pl.read_parquet, result["files"]), how="diagonal")
    assert labelled.select(FRAME.columns).equals(FRAME)
    assert np.bincount(labelled["cluster"]).tolist() == [each["size"] for each in model["clusters"]]
    assert (Path(result["output"]) / "_SUCCESS").exists()


def label(api, source, model):
    """The job, once it has ended."""
    return api.finished(ok(api.post("/v1/jobs/predict", json={"source": source, "model": model})))


def result_of(api, job):
    return ok(api.get(f"/v1/jobs/{job['id']}/result"))


def test_the_labelled_copy_has_the_sources_paths_and_partitions(streaming, root):
    files = {"cluster=a/n=1/000000_0": rows(1.0, 2.0), "cluster=b/n=9/p.parquet": rows(8.0, 9.0)}
    files["cluster=c/n=9/empty.parquet"] = parquet_bytes({"x": np.empty(0)})
    write(root / "hive", files | {"README": b"Rows."})
    model = fit(streaming, source="hive", k=2)
    assert model["features"] == ["x", "n"]
    assert "files_left_out" in codes(model)
    unnamed = streaming.fit([[1], [2], [8], [9]], k=2)
    for each in (model, unnamed):
        result = result_of(streaming, label(streaming, "hive", each["id"]))
        assert result["files"] == [f"{result['output']}/{name}" for name in files]
        assert "files_left_out" in codes(result)
        copy = parquet.read_table(result["output"]).to_pydict()
        assert copy["n"] == [1, 1, 9, 9]
        assert copy["cluster"] == ["a", "a", "b", "b"]
        assert copy["cluster_2"] in ([0, 0, 1, 1], [1, 1, 0, 0])


def test_numbers_of_different_types_are_read_alike(streaming, root):
    write(root / "types", {"a.parquet": rows(1, 3), "b.parquet": rows(100.5, 101.5)})
    assert sorted(fit(streaming, source="types", k=2)["centers"]) == [[2], [101]]


@pytest.mark.parametrize(
    "other",
    [{"y": [1.0]}, {"x": ["high"]}, {"x": [[1.0, 2.0]]}, {"x": np.array(["2026"], "M8[ms]")}],
)
def test_a_file_that_does_not_fit_is_named_and_nothing_is_left(streaming, root, other):
    write(root / "mixed", {"a.parquet": rows(1.5, 3, 9), "b/c.parquet": parquet_bytes(other)})
    response = streaming.post("/v1/models", json={"source": "mixed", "k": 2})
    assert "b/c.parquet" in problem(response, 422)
    before = set(root.glob("../out/*"))
    job = label(streaming, "mixed", streaming.fit([{"x": 1}, {"x": 9}], k=2)["id"])
    assert "b/c.parquet" in job["error"]["detail"]
    assert set(root.glob("../out/*")) == before


def test_columns_in_doubtful_order_are_not_taken_by_position(streaming, root):
    one = parquet_bytes({"a": [1.0], "b": [2.0]})
    write(root / "swapped", {"1.pq": one, "2.pq": parquet_bytes({"b": [2.0], "a": [1.0]})})
    job = label(streaming, "swapped", streaming.fit([[1, 2], [2, 1]], k=2)["id"])
    assert "by position" in job["error"]["detail"]


def test_an_unwritable_output_root_fails_the_job_with_its_cause(streaming, root):
    out = root / "../out"
    out.mkdir(exist_ok=True)
    kept = out.rename(root / "../kept")
    out.write_text("A file stands where the folder should.")
    job = label(streaming, "rows", streaming.fit([{"a": 1}, {"a": 9}], k=2)["id"])
    out.unlink()
    kept.rename(out)
    assert job["state"] == "failed"
    assert "Not a directory" in job["error"]["detail"]
    assert "PARTITA_OUTPUT_ROOT" in job["error"]["detail"]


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


def test_a_dask_worker_reports_a_changed_file(tmp_path, dask):
    write(tmp_path, {"a.parquet": rows(1.0)})
    parts = parts_of(".", tmp_path)
    assert dask.client.submit(read, parts, pure=False).result().to_pydict() == {"x": [1]}
    write(tmp_path, {"a.parquet": rows(2.0, 3.0)})
    with pytest.raises(Conflict, match="changed or removed"):
        dask.client.submit(read, parts, pure=False).result()


def test_dask_agrees_even_if_a_worker_dies(tmp_path, root, dask):
    """It comes last, since it leaves the cluster a worker short."""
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


def test_labelled_files_take_include_and_warn_of_ranges(streaming, root):
    write(root / "strange", {"a.parquet": rows(1.0, 2.0, 900.0)})
    model = streaming.fit("x\n1\n2\n3\n", k=1)
    asked = {"source": "strange", "model": model["id"], "include": ["outliers"]}
    job = streaming.finished(ok(streaming.post("/v1/jobs/predict", json=asked)))
    result = result_of(streaming, job)
    copy = parquet.read_table(result["output"]).to_pydict()
    assert list(copy) == ["x", "cluster", "distance", "outlier"]
    assert copy["outlier"] == [False, False, True]
    assert codes(result) == ["out_of_range"]
    refit = fit(streaming, source="strange", based_on=model["id"])
    assert refit["changes"]["based_on"] == model["id"]
    assert "include" in problem(
        streaming.post("/v1/models", json={"source": "strange", "include": ["outliers"]}), 422
    )


def test_labelled_files_have_the_clusters_names(streaming, root):
    write(root / "named", {"a.parquet": rows(1.0, 2.0), "b.parquet": rows(90.0)})
    model = streaming.fit("x\n1\n2\n90\n", k=2)
    ok(streaming.patch(f"/v1/models/{model['id']}", json={"cluster_names": {0: "Low"}}))
    result = result_of(streaming, label(streaming, "named", model["id"]))
    copy = parquet.read_table(result["output"]).to_pydict()
    assert list(copy) == ["x", "cluster", "cluster_name", "distance"]
    assert copy["cluster_name"] == ["Low", "Low", None]
