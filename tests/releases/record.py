"""Keeps a data directory, and what it answered, as the fixture of a stored format.

`python -m tests.releases.record NAME` records with whichever Partita is installed. It only adds
what the fixture lacks: nothing that a release wrote is ever written again.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np

from service.registry.artifact import from_artifact
from service.report.charts import CURVES
from service.report.plane import Plane
from tests.data import EIGHT, blobs, noise
from tests.server import Server, npy, ok

X = blobs(24)[0].round(2).tolist()
FOR_EVER = {"keep_hours": 1e6}
VOLATILE = ("id", "created_at", "report_url", "model_id")


def records(shift=0):
    """Rows with a column of every kind, places, weights and a missing cell."""
    return [
        {
            "shop_id": 100 + i,
            "lat": round(2 * a + shift, 2),
            "lon": round((170 + b + shift + 180) % 360 - 180, 2),
            "sales": None if i == 5 else round(900 * (a + shift) + 5000),
            "kind": ["Mall", "kiosk", "Web"][int(a > 6) + int(b > 6)],
            "open": b > 6,
            "embedding": [a + shift, b],
            "people": 1 + i % 4,
        }
        for i, (a, b) in enumerate(X)
    ]


def fits(api):
    """By name: the options of each stored model."""
    spec = ok(api.get("/openapi.json"))["components"]["schemas"]
    place = {"columns": ["lat", "lon"], "metric": "haversine", "weight_column": "people"}
    mixed = {"columns": ["sales", "open", "embedding", "kind"], "categorical": ["kind"]}
    return {
        algorithm: mixed | {"algorithm": algorithm, "scale": "standard"}
        for algorithm in spec["Model"]["properties"]["algorithm"]["enum"]
    } | {
        "places": place | {"k": 3, "trace": True, "tags": {"a": "b"}},
        "depots": place | {"k": 3, "algorithm": "kmedoids"},
        "towns": place | {"algorithm": "dbscan", "eps": 500},
        "shops": mixed | {"k": 3, "scale": "robust", "weight_column": "people", "na_values": ["?"]},
        "topics": {"k": 2, "columns": ["embedding"], "metric": "cosine"},
    }


def record_store(target):
    with tempfile.TemporaryDirectory() as folder:
        with Server(Path(folder), **FOR_EVER) as server:
            api, requests = server.api, []

            def ask(method, url, json=None, **more):
                requests.append({"method": method, "url": url, "json": json, **more})

            for name, options in fits(api).items():
                api.fit(records(), name=name, **options)
                ask("GET", f"/v1/models/{name}")
                body = {"records": records(1)[:8], "include": ["outliers", "all_distances"]}
                ask("POST", f"/v1/models/{name}/predict", body)
            ok(api.put("/v1/models/kmeans/aliases/prod"))
            ok(api.send_rows("/v1/models/kmeans/update", records(1)[:3]))
            ask("GET", "/v1/models/kmeans@prod")
            api.delete(f"/v1/models/{api.fit(EIGHT, k=2, name='deleted')['id']}")
            ask("POST", "/v1/models", {"data": EIGHT, "k": 2}, headers={"idempotency-key": "kept"})
            job = api.finished(ok(api.send_rows("/v1/jobs/k-selection", X)))
            ask("GET", f"/v1/jobs/{job['id']}")
            ask("GET", f"/v1/jobs/{job['id']}/result")
            ask("GET", "/v1/models?name=kmeans")
            exchanges = [(request, ok(api.request(**request))) for request in requests]
            slow = {"format": "npy", "k": 9, "effort": "thorough", "n_init": 100}
            unfinished = ok(api.send_rows("/v1/jobs/fit", npy(noise(200, 4)), **slow))
        ignored = shutil.ignore_patterns("changed", "reserve", "*.lock")
        shutil.copytree(server.data, target / "data", ignore=ignored)
    answers = {"exchanges": exchanges, "unfinished_job": unfinished}
    (target / "answers.json").write_text(json.dumps(answers))


def plotted(api, url):
    """The figures behind a model's report, as the series of the first release's charts."""
    assert "Made by Partita" in api.get(f"{url}/report").text
    model = from_artifact(api.get(f"{url}/artifact").content)
    labels = model.labels[model.order].tolist()
    contrasts = model.profiles.charted_contrasts[model.order].T.round(2)
    return [
        *rows_and_centers(model),
        {"x": labels, "z": contrasts.tolist()},
        {"x": labels, "y": model.profiles.sizes[model.order].tolist()},
        *silhouettes(model),
        *curves(model),
    ]


def rows_and_centers(model):
    plane = Plane(model)
    for x, y in (plane.points.T, plane.centers.T):
        if plane.has_input_units:
            x, y = plane.in_input_units(x, 0), plane.in_input_units(y, 1)
        if plane.is_map:
            x = (x + 180) % 360 - 180
        yield {"x": x.tolist(), "y": y.tolist()}


def silhouettes(model):
    """Falling steps for each cluster, side by side. The last step has both its ends."""
    sketch = model.sketch
    is_known = ~np.isnan(sketch.silhouettes)
    labels = model.public(sketch.labels)
    start = 0
    for label in np.unique(labels[is_known]):
        steps = sorted(sketch.silhouettes[is_known & (labels == label)].tolist(), reverse=True)
        yield {"x": list(range(start, start + len(steps) + 1)), "y": [*steps, steps[-1]]}
        start += len(steps)


def curves(model):
    candidates = model.selection.candidates if model.selection else []
    for measure in CURVES:
        if known := [each for each in candidates if getattr(each, measure) is not None]:
            yield {"x": [each.k for each in known], "y": [getattr(each, measure) for each in known]}


def rows_like(model):
    """Rows much like those of the model's fit."""
    if model["features"] == ["x0", "x1"]:
        return {"data": [[a + 0.5, b] for a, b in X]}
    if "a" in model["features"]:
        return {"records": [{"a": a + 0.5, "b": b, "c": "xy"[a > 9], "e": [a, b]} for a, b in X]}
    return {"records": records(0.5)}


def record_uses(target):
    """What the stored models go on to do: reports, evaluations, updates, refits and imports."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(target / "data", Path(folder, "data"))
        with Server(Path(folder), **FOR_EVER) as server:
            api, reports, exchanges = server.api, {}, []
            for summary in ok(api.get("/v1/models"))["models"]:
                if not summary["name"]:
                    continue
                url = f"/v1/models/{summary['id']}"
                model = ok(api.get(url))
                reports[url] = plotted(api, url)
                rows = rows_like(model)
                bodies = {f"{url}/evaluate": rows}
                if model["algorithm"] == "kmeans":
                    bodies[f"{url}/update"] = rows | {"decay": 0.5}
                bodies["/v1/models"] = rows | {"based_on": model["id"]}
                copy = f"copy-of-{model['id']}"
                bodies[f"/v1/models/import?name={copy}"] = ok(api.get(f"{url}/export"))
                bodies[f"/v1/models/{copy}/predict"] = rows
                for path, body in bodies.items():
                    answer = ok(api.post(path, json=body))
                    lasting = {key: answer[key] for key in answer if key not in VOLATILE}
                    exchanges.append(({"method": "POST", "url": path, "json": body}, lasting))
    (target / "uses.json").write_text(json.dumps({"reports": reports, "exchanges": exchanges}))


if __name__ == "__main__":
    fixture = Path(__file__).with_name(sys.argv[1])
    if not (fixture / "answers.json").exists():
        record_store(fixture)
    if not (fixture / "uses.json").exists():
        record_uses(fixture)
