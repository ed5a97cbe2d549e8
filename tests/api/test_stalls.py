"""No request stalls the others, and no failure goes unseen."""

import gzip
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import pytest
import uvicorn

from service.api.app import create_app
from service.api.gateway import Gateway
from service.api.protocol import Protocol
from service.budget import Claim
from service.operations import predict
from service.registry.store import Registry
from service.settings import Settings
from tests.data import EIGHT, noise
from tests.server import Api, Server, free_port, npy, ok, problem, until
from tests.wire import Wire

BUDGET = 2**27


class Inside:
    """A server in this process, so that a test can take its threads and its memory."""

    def __init__(self, folder):
        settings = Settings(data_dir=folder, memory_bytes=BUDGET, concurrency=1)
        with closing(Registry(settings)) as registry:
            registry.catalog.migrate()
        self.app = create_app(settings)
        self.port = free_port()
        gateway = Gateway(self.app, settings)
        protocol = partial(Protocol, settings)
        config = uvicorn.Config(gateway, port=self.port, http=protocol, ws="none", log_config=None)
        self.uvicorn = uvicorn.Server(config)
        self.thread = threading.Thread(target=self.uvicorn.run)
        self.api = Api(base_url=f"http://127.0.0.1:{self.port}", timeout=60, trust_env=False)

    @property
    def service(self):
        return self.app.state.service

    @contextmanager
    def all_memory_taken(self):
        until(lambda: not self.service.memory.reserved)
        with Claim(self.service.memory).holding(BUDGET):
            yield


@pytest.fixture(scope="module")
def inside(tmp_path_factory):
    inside = Inside(tmp_path_factory.mktemp("inside"))
    inside.thread.start()
    try:
        until(lambda: inside.uvicorn.started)
        inside.api.fit(noise(500, 2), k=100, name="centres")
        inside.api.fit(noise(20_000, 2), algorithm="dbscan", eps=0.1, name="rows")
        yield inside
    finally:
        inside.api.close()
        inside.uvicorn.should_exit = True
        inside.thread.join()


def test_one_row_predicts_need_no_shared_threads_or_memory(inside):
    api = inside.api
    service = inside.service
    with ExitStack() as stack:
        finish = threading.Event()
        stack.callback(finish.set)
        for lane in [*service.lanes.values(), service.downloads]:
            for _ in range(2):
                lane.pool.submit(finish.wait)
            stack.callback(setattr, lane, "capacity", lane.capacity)
            lane.capacity = 0
        stack.enter_context(inside.all_memory_taken())
        problem(api.try_predict("centres", noise(40_000, 2)), 429)
        for name in ("centres", "rows"):
            model_id = service.registry.find(name).id
            service.registry.set_alias(model_id, "new")  # what was cached is looked up again
            for row in ([[0, 0]], [[0, 0]], "0,0\n", gzip.compress(b"0,0\n")):
                assert len(api.predict(f"{name}@new", row)["labels"]) == 1
        ok(api.get("/readyz"))


def test_downloads_are_refused_while_others_hold_the_memory(inside):
    api = inside.api
    job = api.finished(ok(api.send_rows("/v1/jobs/predict", noise(30_000, 2), model="centres")))
    paths = ["/v1/models/rows/report", "/v1/models/rows/artifact", f"/v1/jobs/{job['id']}/result"]
    with inside.all_memory_taken():
        for path in paths:
            problem(api.get(path), 503)
    assert [api.get(path).status_code for path in paths] == [200] * 3


def test_a_body_is_claimed_as_it_arrives(inside):
    memory = inside.service.memory
    with Wire(inside).ask("POST /v1/models?format=npy", f"Content-Length: {BUDGET}") as wire:
        wire.send(bytes(10**6))
        until(lambda: memory.reserved == 10**6)
    until(lambda: not memory.reserved)


def test_large_work_stays_off_the_event_loop(inside, monkeypatch):
    threads = []

    def to_json(answer, plain=predict.to_json):
        threads.append(threading.current_thread())
        return plain(answer)

    def runs_on_loop(rows, **options):
        threads.clear()
        for _ in range(3):  # a model is looked up anew about once a second
            inside.api.predict("centres", rows, **options)
        return inside.thread in threads

    monkeypatch.setattr(predict, "to_json", to_json)
    assert until(lambda: runs_on_loop(noise(1000, 2)))
    assert not runs_on_loop(noise(1000, 2), include=["all_distances"])
    assert not runs_on_loop(npy(noise(100_000, 2).astype("int8")), format="npy")
    assert not runs_on_loop([{"x0": 0, "x1": 0}] * 1000)


def test_the_quick_path_answers_as_the_ordinary_one(inside):
    rows = noise(2000, 2)
    one, all_ = (
        inside.api.predict("centres", each, include=["all_distances"]) for each in (rows[:1], rows)
    )
    assert one["labels"] == all_["labels"][:1]
    assert one["all_distances"][0] == pytest.approx(all_["all_distances"][0])


def test_a_panic_is_a_logged_500(inside, monkeypatch, capfd):
    class Panic(BaseException):
        """As Polars' is."""

    def panic(*_):
        raise Panic

    monkeypatch.setattr(inside.service.registry, "get", panic)
    problem(inside.api.try_predict("absent", EIGHT), 500)
    problem(inside.api.get("/v1/models/absent"), 500)
    assert capfd.readouterr().err.count('"event":"failure","error":"Panic"') == 2


def test_a_failure_while_warming_up_ends_the_process(tmp_path):
    program = (
        "from service.core.kernels import compiler; compiler.compile_all = lambda: 1 / 0;"
        "from service.cli import main; main()"
    )
    server = Server(tmp_path, command=[sys.executable, "-c", program]).start(wait=False)
    try:
        assert server.process.wait(120) != 0
    finally:
        server.__exit__()
    assert [event["error"] for event in server.events("failure")] == ["ZeroDivisionError"]
