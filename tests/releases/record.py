"""Keeps a data directory, and what it answered, as the fixture of a new stored format.

Run `python -m tests.releases.record` once for each format. Never rewrite an older one.
"""

import json
import shutil
import tempfile
from pathlib import Path

from service.core.algorithms import ALGORITHMS
from service.registry.model import FORMAT
from tests.data import EIGHT, blobs, noise
from tests.server import Server, npy, ok

if __name__ == "__main__":
    target, X = Path(__file__).with_name(f"format-{FORMAT}"), blobs(24)[0].round(2).tolist()
    records = [{"a": a, "b": b, "c": "xy"[a > 9], "e": [a, b]} for a, b in X]
    with tempfile.TemporaryDirectory() as folder:
        with Server(Path(folder), keep_hours=1e6) as server:
            api, requests = server.api, []

            def ask(method, url, json=None, **more):
                requests.append({"method": method, "url": url, "json": json, **more})

            fits = {name: (X, {"algorithm": name}) for name in ALGORITHMS} | {
                "globe": (X, {"k": 3, "metric": "haversine", "trace": True, "tags": {"a": "b"}}),
                "table": (records, {"k": 3, "categorical": ["c"], "scale": "robust"}),
            }
            for name, (rows, options) in fits.items():
                api.fit(rows, name=name, **options)
                ask("GET", f"/v1/models/{name}")
                body = {"data" if rows is X else "records": rows[:6], "include": ["outliers"]}
                ask("POST", f"/v1/models/{name}/predict", body)
            ok(api.put("/v1/models/kmeans/aliases/prod"))
            ok(api.send_rows("/v1/models/kmeans/update", X[:3]))
            ask("GET", "/v1/models/kmeans@prod")
            api.delete(f"/v1/models/{api.fit(EIGHT, k=2, name='deleted')['id']}")
            ask("POST", "/v1/models", {"data": EIGHT, "k": 2}, headers={"idempotency-key": "kept"})
            job = api.finished(ok(api.send_rows("/v1/jobs/k-selection", X)))
            ask("GET", f"/v1/jobs/{job['id']}")
            ask("GET", f"/v1/jobs/{job['id']}/result")
            ask("GET", "/v1/models?name=kmeans")
            exchanges = [(request, ok(api.request(**request))) for request in requests]
            slow = {"format": "npy", "k": 9, "effort": "thorough", "n_init": 400}
            unfinished = ok(api.send_rows("/v1/jobs/fit", npy(noise(200, 4)), **slow))
        shutil.copytree(server.data, target / "data", ignore=shutil.ignore_patterns("changed"))
    (target / "answers.json").write_text(
        json.dumps({"exchanges": exchanges, "unfinished_job": unfinished})
    )
