"""Who may call, and what the logs and metrics tell."""

import subprocess
import sys

import pytest

from service.api.guard import Guard
from service.errors import Forbidden, Unauthorized
from service.settings import Settings
from tests.data import EIGHT
from tests.server import Server, ok, problem, until


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "localhost.evil.example"},
        {"host": "evil.example@localhost"},
        {"origin": "https://evil.example"},
        {"origin": "http://localhost:1"},
        {"origin": "null"},
    ],
)
def test_foreign_names_are_refused(api, headers):
    assert "PARTITA_ALLOWED_HOSTS" in problem(api.try_fit(EIGHT, k=2, headers=headers), 403)


def test_its_own_pages_may_call(server, api):
    api.fit(EIGHT, k=2, headers={"host": f"localhost:{server.port}", "origin": server.url})


def test_a_remembered_pass_admits_no_other_request():
    guard = Guard(Settings(api_keys="weak:predict"))
    scope = {"path": "/v1/models/m/predict", "server": ("127.0.0.1", 80)}
    headers = {b"host": b"localhost", b"authorization": b"Bearer weak"}
    guard.check(scope, headers)
    for name in (b"host", b"origin", b"authorization"):
        with pytest.raises((Forbidden, Unauthorized)):
            guard.check(scope, headers | {name: b"other"})
    with pytest.raises(Forbidden):
        guard.check(scope | {"path": "/v1/models"}, headers)


def test_long_headers_are_not_remembered():
    guard = Guard(Settings())
    header = bytes(2**20)
    holders = sys.getrefcount(header)
    guard.check({"path": "/healthz", "server": ("127.0.0.1", 80)}, {b"authorization": header})
    assert sys.getrefcount(header) == holders


def test_another_address_needs_keys_or_a_choice(tmp_path):
    server = Server(tmp_path, "--host", "0.0.0.0")
    refusal = subprocess.run(
        server.command, env=server.env, capture_output=True, text=True, timeout=30
    )
    assert (refusal.returncode, "PARTITA_API_KEYS" in refusal.stderr) == (1, True)


def test_keys_and_allowed_hosts(tmp_path):
    with Server(tmp_path, api_keys="full, weak:predict", allowed_hosts="partita") as server:
        api = server.api
        for token in ("", "Bearer", "Bearer wrong", "Basic full", "Bearer weak:predict"):
            answer = api.get("/v1/models", headers={"authorization": token})
            assert "API key" in problem(answer, 401)
            assert answer.headers["www-authenticate"] == "Bearer"
        problem(api.get("/metrics"), 401)
        model = api.fit(
            EIGHT, k=2, headers={"authorization": "Bearer full", "host": "partita:8000"}
        )
        api.headers["authorization"] = "Bearer weak"
        assert api.predict(model, EIGHT)["labels"] == model["labels"]
        problem(api.try_fit(EIGHT, k=2), 403)
        problem(api.get(f"/v1/models/{model['id']}/artifact"), 403)
        problem(api.delete(f"/v1/models/{model['id']}"), 403)


def test_logs_have_a_request_id_and_no_user_data(server, api):
    api.fit("secret_column\n1\n2\n", k=1, name="secret-name", tags='{"a": "secret"}')
    api.try_predict("secret-name", "secret_column\nsecret\n", headers={"x-request-id": "trace-7"})
    assert len(ok(answer := api.get("/v1/models/secret-name"))) and answer.headers["x-request-id"]
    lines = until(
        lambda: [line for line in server.events("request") if line["request_id"] == "trace-7"]
    )
    assert (lines[0]["operation"], lines[0]["status"]) == ("predict", 422)
    assert "secret" not in server.log.read_text() + api.get("/metrics").text


def test_metrics_count_requests_and_the_registry(server, api):
    names = "registry_models", "registry_bytes", 'request_duration_seconds_count{operation="fit"'
    before = [server.metric(name) for name in names]
    model = api.fit(EIGHT, k=2)
    size = len(api.get(f"/v1/models/{model['id']}/artifact").content)
    assert [server.metric(name) - old for name, old in zip(names, before, strict=True)] == [
        1,
        size,
        1,
    ]
