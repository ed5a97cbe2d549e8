"""Loading, taking turns, and keeping files in step with the catalog."""

import errno
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sql

from service.budget import Claim, Memory
from service.errors import Cancelled, Damaged, Superseded
from service.registry.directory import BACKUP_LOCK, locked
from service.registry.faults import DiskFull
from service.registry.files import artifact_name
from service.registry.replies import Reply, Retry
from service.registry.schema import models
from service.registry.store import Overtaken
from service.registry.upkeep import Upkeep, remove_abandoned
from service.settings import Settings
from tests.registry.stores import add_job, add_model, files_in, new_model, opened, queue_of

DAY = 24 * 3600


@pytest.fixture
def registry(tmp_path):
    with opened(tmp_path) as registry:
        yield registry


def receipt(registry, key, keep_seconds=DAY):
    return Retry(registry, key, "fingerprint", keep_seconds)(Reply(b"rows"))


def at_once(count, work):
    start = threading.Barrier(count)

    def together():
        start.wait()
        return work()

    with ThreadPoolExecutor(count) as pool:
        return [pool.submit(together) for _ in range(count)]


@pytest.mark.parametrize("cache_bytes", [0, 2**20])
def test_many_requests_share_one_load(tmp_path, monkeypatch, cache_bytes):
    with opened(tmp_path, cache_bytes=cache_bytes) as registry:
        model = add_model(registry)
        read = registry.blobs.read
        reads = []

        def slow_read(name):
            reads.append(name)
            time.sleep(0.5)
            return read(name)

        monkeypatch.setattr(registry.blobs, "read", slow_read)
        loads = at_once(8, lambda: registry.get(model.id))
        assert [load.result().id for load in loads] == [model.id] * 8
        assert len(reads) == 1


def test_a_failed_load_is_not_remembered(tmp_path, registry):
    model = add_model(registry)
    path = tmp_path / artifact_name(model.id)
    whole = path.read_bytes()
    path.write_bytes(b"damaged")
    for load in at_once(4, lambda: registry.get(model.id)):
        assert isinstance(load.exception(), Damaged)
    path.write_bytes(whole)
    assert registry.get(model.id).id == model.id


def test_threads_that_take_turns_are_never_overtaken(registry):
    def publish():
        with registry.turn("shared"):
            return add_model(registry, "shared").version

    assert sorted(version.result() for version in at_once(8, publish)) == list(range(1, 9))
    assert not registry._turns


def test_only_the_same_name_waits_and_the_wait_can_be_given_up(registry):
    def give_up():
        raise Cancelled("The client left.")

    def take(name):
        with registry.turn(name, give_up):
            pass

    with ThreadPoolExecutor(1) as pool, registry.turn("a"), registry.turn(None):
        assert pool.submit(take, "b").exception() is None
        assert pool.submit(take, None).exception() is None
        assert isinstance(pool.submit(take, "a").exception(), Cancelled)


def test_lost_races_and_failed_commits_leave_no_file(tmp_path, registry):
    add_model(registry, "raced", receipt(registry, "first"))
    before = files_in(tmp_path)
    assert sorted(name.partition("/")[0] for name in before) == ["models", "replies"]
    with pytest.raises(Overtaken):
        registry.add(new_model("raced", 1), receipt(registry, "second"))
    with pytest.raises(Superseded):
        registry.add(new_model("raced", 2), receipt(registry, "first"))
    with pytest.raises(Superseded):
        queue_of(registry).submit({"id": "j_twin"}, b"rows", receipt(registry, "first"))
    with pytest.raises(sql.exc.IntegrityError):
        queue_of(registry).submit({"id": "j_incomplete"}, b"rows", receipt(registry, "third"))
    assert files_in(tmp_path) == before
    assert (
        Retry(registry, "second", "fingerprint", DAY).first_reply(Claim(Memory(Settings()))) is None
    )


def test_a_failed_write_leaves_no_part_even_during_a_backup(tmp_path, registry, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    add_model(registry)
    before = files_in(tmp_path)
    (tmp_path / BACKUP_LOCK).touch()
    monkeypatch.setattr(os, "fsync", no_room)
    with locked(tmp_path / BACKUP_LOCK, alone=True), pytest.raises(DiskFull):
        add_model(registry)
    assert {name for name in files_in(tmp_path) if name.startswith("models/")} == before


def test_orphans_go_at_the_second_sweep_and_nothing_else_does(tmp_path, registry):
    add_model(registry, receipt=receipt(registry, "kept"))
    add_job(queue_of(registry))
    needed = files_in(tmp_path)
    orphans = {"replies/r_orphan", "replies/r_half.partial", "requests/j_orphan"}
    for name in orphans:
        (tmp_path / name).write_bytes(b"rows")
    upkeep = Upkeep(registry, DAY)
    upkeep.sweep()
    assert files_in(tmp_path) == needed | orphans
    upkeep.sweep()
    assert files_in(tmp_path) == needed


def test_an_interrupted_delete_is_finished_or_forgotten(tmp_path, registry):
    deleted = add_model(registry)
    spared = add_model(registry)
    for model in (deleted, spared):
        with pytest.raises(KeyboardInterrupt), registry.files.removing(artifact_name(model.id)):
            raise KeyboardInterrupt
    registry.catalog.rows(models.delete().where(models.c.id == deleted.id).returning(models.c.id))
    upkeep = Upkeep(registry, DAY)
    upkeep.sweep()
    upkeep.sweep()
    assert files_in(tmp_path) == {artifact_name(spared.id)}


def test_a_sweep_spares_a_file_whose_commit_is_slow(tmp_path, registry):
    upkeep = Upkeep(registry, DAY)
    with registry.files.adding("models/m_slow.joblib", b"model"):
        upkeep.sweep()
        upkeep.sweep()
    assert files_in(tmp_path) == {"models/m_slow.joblib"}


def test_only_prune_removes_the_artifacts_of_another_catalog(tmp_path, registry):
    add_model(registry)
    foreign = tmp_path / "models/m_foreign.joblib"
    foreign.write_bytes(b"model")
    remove_abandoned(registry)
    os.utime(foreign, (0, 0))
    upkeep = Upkeep(registry, DAY)
    upkeep.sweep()
    upkeep.sweep()
    assert foreign.exists()
    remove_abandoned(registry)
    assert not foreign.exists()


def test_an_expired_reply_goes_and_its_model_stays(tmp_path, registry):
    model = add_model(registry, receipt=receipt(registry, "old", keep_seconds=-1))
    Upkeep(registry, DAY).expire()
    assert files_in(tmp_path) == {artifact_name(model.id)}
