"""A real server process, for tests and benchmarks."""

import io
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import httpx
import numpy as np
import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=30, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited too long"
        time.sleep(pause)
    return result


def written(write, **options):
    write(file := io.BytesIO(), **options)
    return file.getvalue()


def npy(array):
    return written(np.save, arr=array)


def ok(response):
    assert response.is_success, response.text
    return response.json()


def problem(response, status):
    assert response.status_code == status, response.text[:500]
    assert response.headers["content-type"] == "application/problem+json"
    assert response.json()["status"] == status
    return response.json()["detail"]


class Api(httpx.Client):
    def send_rows(self, path, rows, format="csv", headers=None, **options):
        """Text or bytes go as a file, a list of dicts as records, and anything else as data."""
        if isinstance(rows, str | bytes):
            params = options | {"format": format}
            return self.post(path, content=rows, params=params, headers=headers)
        rows = rows.tolist() if isinstance(rows, np.ndarray) else rows
        key = "records" if rows and isinstance(rows[0], dict) else "data"
        return self.post(path, json={key: rows} | options, headers=headers)

    def try_fit(self, rows, **options):
        return self.send_rows("/v1/models", rows, **options)

    def fit(self, rows, **options):
        return ok(self.try_fit(rows, **options))

    def try_predict(self, model, rows, **options):
        ref = model if isinstance(model, str) else model["id"]
        return self.send_rows(f"/v1/models/{ref}/predict", rows, **options)

    def predict(self, model, rows, **options):
        return ok(self.try_predict(model, rows, **options))

    def select_k(self, rows, **options):
        return ok(self.send_rows("/v1/k-selection", rows, **options))

    def job(self, job):
        return ok(self.get(f"/v1/jobs/{job['id']}"))

    def finished(self, job, seconds=90):
        until(lambda: self.job(job)["state"] not in ("queued", "running"), seconds)
        return self.job(job)


class Server:
    def __init__(self, folder, *arguments, command=(sys.executable, "-m", "service"), **settings):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port, self.log = folder, free_port(), folder / "server.log"
        self.data = folder / "data"
        self.command = [*command, "serve", "--port", str(self.port), *arguments]
        self.env = {name: value for name, value in os.environ.items() if "PARTITA_" not in name}
        self.env |= {"PYTHONWARNINGS": "error::RuntimeWarning", "PARTITA_DATA_DIR": str(self.data)}
        self.env |= {f"PARTITA_{name.upper()}": str(value) for name, value in settings.items()}
        self.url = f"http://127.0.0.1:{self.port}"
        self.api = Api(base_url=self.url, timeout=300, trust_env=False)

    def start(self, wait=True):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(self.command, env=self.env, cwd=self.folder, stderr=log)
        if wait:
            until(self.is_ready, 180)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return self.api.get("/readyz").status_code == 200

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(60)

    def events(self, kind):
        lines = [line for line in self.log.read_text().splitlines() if line.startswith("{")]
        return [event for event in map(json.loads, lines) if event["event"] == kind]

    def metric(self, name):
        lines = self.api.get("/metrics").text.splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith(f"partita_{name}"))

    def memory(self, field="VmHWM"):
        """The peak of resident memory, in bytes. Linux only."""
        with open(f"/proc/{self.process.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith(field))

    def workers(self):
        return psutil.Process(self.process.pid).children()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.api.close()
        self.stop()
