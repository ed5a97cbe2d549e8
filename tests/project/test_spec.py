"""The OpenAPI document: it is current, the service keeps to it, and generated clients work."""

import importlib
import io
import json
import os
import subprocess
import sys
from pathlib import Path

from tests.data import EIGHT
from tests.server import Server, ok, until

HERE = Path(__file__).parent
SPEC = HERE.parents[1] / "openapi" / "openapi.json"
TOOLS = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, env=TOOLS, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout + done.stderr


def test_the_file_is_current(api):
    assert json.loads(SPEC.read_text()) == ok(api.get("/openapi.json")), "run `make openapi`"


def test_requests_declare_no_defaults():
    schemas = json.loads(SPEC.read_text())["components"]["schemas"]
    assert not [
        name for name, about in schemas["FitRequest"]["properties"].items() if "default" in about
    ]


def test_schemathesis_finds_nothing(tmp_path):
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance"
    )
    with Server(tmp_path) as server:
        server.api.fit(EIGHT, k=3, name="demo")
        ok(server.api.put("/v1/models/demo/aliases/kept"))
        options = (
            "--seed",
            "1",
            "--max-examples",
            "40",
            "--phases",
            "examples,fuzzing",
            "--checks",
            checks,
        )
        run("schemathesis", "run", str(SPEC), "--url", server.url, *options, cwd=tmp_path)
    assert not server.events("failure")


def test_a_generated_python_client(server, tmp_path, monkeypatch):
    run("openapi-python-client", "generate", "--path", SPEC, "--fail-on-warning", cwd=tmp_path)
    monkeypatch.syspath_prepend(tmp_path / "partita-client")
    models, types = (
        importlib.import_module(f"partita_client.{name}") for name in ("models", "types")
    )

    with importlib.import_module("partita_client").Client(server.url) as client:

        def call(operation, *path, **arguments):
            module = importlib.import_module(f"partita_client.api.{operation}")
            return module.sync(*path, client=client, **arguments)

        request = models.FitRequest(
            data=EIGHT, k=3, name="python", algorithm=models.FitRequestAlgorithmType0.KMEDOIDS
        )
        model = call("models.fit", body=request)
        assert (model.algorithm, len(model.medoid_rows)) == ("kmedoids", 3)
        file = types.File(io.BytesIO(b"a;b;c\n1;2;3\n9;8;7\n"))
        uploaded = call(
            "models.fit_file", body=file, format_=models.FitFileFormat.CSV, k=2, columns=["a", "c"]
        )
        assert uploaded.features == ["a", "c"]
        assert call("models.get_model", "python:1").centers == model.centers
        assert (
            call("models.predict", "python", body=models.PredictRequest(data=EIGHT)).labels
            == model.labels
        )
        assert call("models.select_k", body=models.SelectRequest(data=EIGHT, k_max=4)).k == 3
        assert call("models.get_model", "absent").status == 404
        job = call("jobs.start_fit", body=models.FitRequest(data=EIGHT, k=2))
        until(lambda: call("jobs.get_job", job.id).state == "succeeded")
        assert len(call("jobs.get_job_result", job.id).labels) == 8


def test_a_generated_typescript_client(server, tmp_path, need):
    tsc, node, _ = need("tsc"), need("node"), need("java")
    run(
        "openapi-generator-cli",
        "generate",
        "-i",
        SPEC,
        "-g",
        "typescript-fetch",
        "-o",
        "client",
        cwd=tmp_path,
    )
    (tmp_path / "main.ts").write_text((HERE / "client.ts").read_text().replace("BASE", server.url))
    run(tsc, "--strict", "--target", "es2022", "--module", "commonjs", "main.ts", cwd=tmp_path)
    assert json.loads(run(node, "main.js", cwd=tmp_path)) == {
        "algorithm": "kmedoids",
        "features": ["a", "c"],
        "version": 1,
        "predicted": True,
        "k": 3,
        "jobLabels": 8,
    }
