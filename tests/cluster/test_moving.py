"""The documented move from the embedded store to PostgreSQL."""

import re
from pathlib import Path

import polars as pl

from tests.data import blobs
from tests.server import Server, ok, problem, until

PAGE = Path(__file__).parents[2] / "docs" / "exporting.md"
X = blobs(120, 2, 3)[0]


def test_every_ref_answers_as_before(tmp_path, postgres):
    pl.DataFrame(X).write_parquet(tmp_path / "rows.parquet")
    embedded = Server(tmp_path / "old", sources=tmp_path).start(wait=False)
    with Server(tmp_path / "new", database_url=postgres.new_database()) as shared:
        try:
            until(embedded.is_ready)
            old = embedded.api
            for step in range(3):
                old.fit(X + step / 10, k=3, name="segments", tags={"step": str(step)})
            ok(old.send_rows("/v1/models/segments/update", X + 1))
            old.delete("/v1/models/segments:2")
            ok(old.put("/v1/models/segments:3/aliases/prod"))
            ok(old.patch("/v1/models/segments:3", json={"cluster_names": {"0": "Savers"}}))
            ok(old.post("/v1/models", json={"source": "rows.parquet", "k": 3, "name": "lake"}))
            unnamed = old.fit(X, algorithm="hdbscan")

            [script] = re.findall(r"```python\n(# Copy every model.*?)```", PAGE.read_text(), re.S)
            script = script.replace("http://localhost:8000", embedded.url)
            script = script.replace("http://localhost:8001", shared.url)
            assert "localhost" not in script
            for _ in range(2):  # a second run adds nothing
                exec(script, {})

            new = shared.api
            assert len(ok(new.get("/v1/models"))["models"]) == 5
            for ref in ("segments", "segments:1", "segments@prod", "lake", unnamed["id"]):
                for ask in (
                    lambda api, ref=ref: ok(api.get(f"/v1/models/{ref}")),
                    lambda api, ref=ref: api.predict(ref, X, include=["names", "outlier_scores"]),
                ):
                    ids = dict.fromkeys(["id", "model_id", "report_url"])
                    assert ask(new) | ids == ask(old) | ids
            problem(new.get("/v1/models/segments:2"), 404)
            assert new.fit(X, k=3, name="segments")["version"] == 5
        finally:
            embedded.__exit__()
