"""Offers to upgrade, and clients that are slow to send or to read."""

import asyncio
import json
import re
import select
import socket
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import uvicorn
import uvloop
from fastapi import Response
from uvicorn.server import ServerState

from service.api.protocol import Patience, Protocol
from service.settings import Settings
from tests.data import EIGHT, noise
from tests.server import Server, npy, ok, until
from tests.wire import Wire

H2C = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
PREDICT = "POST /v1/models/two/predict?format=npy"
CHUNKED = "Transfer-Encoding: chunked"
ROWS = noise(200_000, 2)


@pytest.fixture(scope="module")
def strict(tmp_path_factory):
    folder = tmp_path_factory.mktemp("strict")
    with Server(folder, stall_seconds=1, min_bytes_per_second=1000) as server:
        server.api.fit(noise(100, 2), k=2, name="two")
        yield server
    assert not server.events("failure")


def chunked(body, size=70_000):
    pieces = [body[start : start + size] for start in range(0, len(body), size)]
    return b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in [*pieces, b""])


def test_an_offer_to_upgrade_is_ignored_on_every_request_of_a_connection(strict):
    with Wire(strict) as wire:
        for body in (npy(ROWS[:1]), npy(ROWS)):
            expected = strict.api.try_predict("two", body, format="npy").content
            assert wire.ask(PREDICT, *H2C, body=body).answer() == (200, expected)
            assert wire.ask(PREDICT, *H2C, CHUNKED, body=chunked(body)).answer() == (200, expected)
            assert wire.ask("GET /healthz", *H2C).answer()[0] == 200
        wire.ask(PREDICT, *H2C, "Expect: 100-continue", "Connection: close", body=body)
        assert wire.answer() == (200, expected)


def test_javas_default_client(server, need, tmp_path):
    subprocess.run(
        [need("javac"), "-d", tmp_path, Path(__file__).with_name("Client.java")], check=True
    )
    output = subprocess.check_output([need("java"), "-cp", tmp_path, "Client", server.url])
    model, prediction = map(json.loads, output.splitlines())
    assert model["labels"] == [0, 0, 1]
    assert prediction["labels"] == [1, 0]


@pytest.mark.parametrize(
    ("rates", "is_dropped"),
    [
        ([100] * 99, False),
        ([0, 0, 0, 400] * 30, False),
        ([10**9, 0, 0, 0, 0, 0], True),
        ([50] * 10, True),
    ],
    ids=["steady", "bursts", "stalls after a fast start", "half the least rate"],
)
def test_patience(rates, is_dropped):
    patience = Patience(Settings(stall_seconds=5, min_bytes_per_second=100))
    left = []
    for rate in rates:
        patience.spend(1, rate)
        left.append(patience.seconds)
    assert (min(left) <= 0) == is_dropped


def test_unfinished_requests_time_out(strict):
    with Wire(strict) as head, Wire(strict) as small, Wire(strict) as pieces, Wire(strict) as mute:
        assert head.ask("GET /healthz").answer()[0] == 200
        head.send(b"POST /v1/models HTTP/1.1\r\nHo")
        small.ask(PREDICT, "Content-Length: 9", body=b"1")
        pieces.ask(PREDICT, CHUNKED, body=b"1\r\nx\r\n")
        for wire in (head, small, pieces):
            status, body = wire.answer()
            assert status == 408
            assert "PARTITA_STALL_SECONDS" in json.loads(body)["detail"]
        assert mute.socket.recv(1) == b""
    until(lambda: not strict.metric("reserved_bytes"))
    until(lambda: [event["status"] for event in strict.events("request")].count(408) == 2)


def test_a_trickle_times_out(strict):
    with Wire(strict).ask(PREDICT, "Content-Length: 300") as wire:
        for _ in range(299):
            if select.select([wire.socket], [], [], 0.1)[0]:
                break
            with suppress(ConnectionError):
                wire.send(b"x")
        else:
            pytest.fail("the trickle was let through")
        assert wire.answer()[0] == 408


def test_a_slow_upload_above_the_least_rate_arrives(strict):
    body = npy(ROWS[:2000])
    with Wire(strict).ask(PREDICT, f"Content-Length: {len(body)}") as wire:
        for start in range(0, len(body), 2000):  # longer than the stall limit in all
            wire.send(body[start : start + 2000])
            time.sleep(0.1)
        assert wire.answer()[0] == 200


def test_endless_headers_are_refused(strict):
    with Wire(strict).send(b"GET /healthz HTTP/1.1\r\nCookie: ") as wire:
        assert wire.send(b"x" * 2**20).answer() == (400, b"The request's headers are too long.")


def test_an_unread_answer_is_claimed_until_it_is_dropped(strict):
    rows = npy(noise(500_000, 2))
    size = len(strict.api.try_predict("two", rows, format="npy").content)
    with Wire(strict).ask(PREDICT, body=rows) as wire:
        until(lambda: strict.metric("reserved_bytes") == size)
        until(lambda: not strict.metric("reserved_bytes"))
        assert strict.events("slow_client")[-1]["direction"] == "download"
        assert wire.socket.recv(12) == b"HTTP/1.1 200"
    ok(strict.api.try_predict("two", EIGHT))


def test_an_answer_without_a_body_is_sent_whether_or_not_the_connection_stays(strict):
    for connection in ("keep-alive", "close"):
        with Wire(strict) as wire:
            wire.ask("HEAD /nothing", f"Connection: {connection}")
            head = wire.socket.recv(2**16)
        assert head.startswith(b"HTTP/1.1 404")
        assert head.endswith(b"\r\n\r\n")


def test_pipelined_requests_are_answered_in_order(strict):
    with Wire(strict) as wire:
        wire.send(
            b"HEAD /nothing HTTP/1.1\r\n\r\nGET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n"
        )
        answers = b"".join(iter(lambda: wire.socket.recv(2**16), b""))
    assert re.findall(rb"HTTP/1.1 (\d+)", answers) == [b"404", b"200"]


def test_an_answer_reaches_a_client_that_has_stopped_sending():
    async def answer():
        config = uvicorn.Config(Response(b"answer"), log_config=None)
        protocol = partial(
            Protocol, Settings(), config=config, server_state=ServerState(), app_state={}
        )
        ours, theirs = socket.socketpair()
        ours.sendall(b"GET / HTTP/1.1\r\n\r\n")
        ours.shutdown(socket.SHUT_WR)
        with ours:
            await asyncio.get_running_loop().connect_accepted_socket(protocol, theirs)
            return await asyncio.to_thread(ours.recv, 2**16)

    assert uvloop.run(answer()).endswith(b"answer")


def test_an_idle_connection_is_closed_at_its_own_limit():
    async def app(scope, receive, send):
        await Response(b"answer")(scope, receive, send)

    async def seconds_until_closed():
        config = uvicorn.Config(app, timeout_keep_alive=0.3, log_config=None)
        settings = Settings().model_copy(update={"stall_seconds": 0.1})
        protocol = partial(
            Protocol, settings, config=config, server_state=ServerState(), app_state={}
        )
        loop = asyncio.get_running_loop()
        ours, theirs = socket.socketpair()
        started = time.monotonic()
        with ours:
            ours.sendall(b"GET / HTTP/1.1\r\n\r\n")
            await loop.connect_accepted_socket(protocol, theirs)
            reader, writer = await asyncio.open_connection(sock=ours)
            assert (await asyncio.wait_for(reader.read(), 30)).endswith(b"answer")
            writer.close()
        return time.monotonic() - started

    assert asyncio.run(seconds_until_closed()) >= 0.3


def test_an_answer_sent_at_once_is_the_one_that_uvicorn_would_send(strict):
    def answer(connection):
        with Wire(strict).ask(PREDICT, connection, "X-Request-Id: a", body=npy(ROWS[:1])) as wire:
            lines = wire.socket.recv(2**16).split(b"\r\n")
        return [line for line in lines if not line.startswith((b"date", b"connection"))]

    assert answer("Connection: keep-alive") == answer("Connection: close")


def test_pipelined_predicts_each_get_their_own_answer(strict):
    bodies = [npy(ROWS[:n]) for n in (1, 2, 3)]
    head = f"{PREDICT} HTTP/1.1\r\nContent-Length: %d\r\n\r\n".encode()
    with Wire(strict).send(b"".join(head % len(body) + body for body in bodies)) as wire:
        answers = b""
        while answers.count(b'"warnings"') < len(bodies):
            answers += wire.socket.recv(2**16)
    labels = re.findall(rb'"labels":(\[.*?\])', answers)
    assert [len(json.loads(each)) for each in labels] == [1, 2, 3]
