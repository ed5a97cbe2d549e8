"""A backup is whole or absent, and a restore destroys nothing."""

import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from service.errors import Conflict, Damaged, Invalid, NotFound
from service.registry import backup as backups
from service.registry.backup import CHECKSUMS, back_up, restore
from service.registry.directory import CATALOG
from service.registry.faults import Misconfigured
from service.registry.files import artifact_name
from service.registry.store import Arrival
from service.registry.upkeep import Upkeep
from service.settings import Settings
from tests.registry.stores import (
    add_job,
    add_model,
    files_in,
    new_model,
    opened,
    queue_of,
    released_store,
)


def at(folder):
    return Settings(data_dir=folder)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files}


@pytest.fixture
def backup(tmp_path):
    """Of a store with one model, named "saved"."""
    with opened(tmp_path / "first") as registry:
        add_model(registry, "saved")
    back_up(at(tmp_path / "first"), tmp_path / "backup")
    return tmp_path / "backup"


@pytest.fixture
def occupied(tmp_path):
    """A store with one model, named "present"."""
    with opened(tmp_path / "occupied") as registry:
        add_model(registry, "present")
    return tmp_path / "occupied"


def test_a_released_store_is_copied_whole_and_left_unmigrated(tmp_path):
    data = released_store(tmp_path / "data")
    before = contents(data)
    back_up(at(data), tmp_path / "backup")
    assert before.items() <= contents(data).items()
    assert restore(at(tmp_path / "restored"), tmp_path / "backup", replace=False) is None
    assert files_in(tmp_path / "restored") == files_in(data)
    with opened(tmp_path / "restored") as registry:
        assert queue_of(registry).unfinished() == 1


def test_edits_and_former_ids_are_restored(tmp_path):
    """The catalog alone holds them."""
    model = new_model()
    edits = {"cluster_names": {0: "Savers"}, "tags": {"team": "growth"}}
    with opened(tmp_path / "data") as registry:
        registry.add(model, arrival=Arrival("m_former", follows=0))
        registry.edit(model, lambda present: replace(present, **edits))
    back_up(at(tmp_path / "data"), tmp_path / "backup")
    restore(at(tmp_path / "restored"), tmp_path / "backup", replace=False)
    with opened(tmp_path / "restored") as registry:
        restored = registry.load("m_former")
    assert restored.id == model.id
    assert {"cluster_names": restored.cluster_names, "tags": restored.tags} == edits


def test_what_is_deleted_during_a_backup_is_still_in_it(tmp_path, monkeypatch):
    data = tmp_path / "data"
    snapshot = backups._snapshot_catalog
    with opened(data) as registry:
        queue = queue_of(registry)
        model = add_model(registry)
        job_id = add_job(queue)

        def snapshot_then_delete(*folders):
            snapshot(*folders)
            registry.delete(model.id)
            queue.cancel(job_id)

        monkeypatch.setattr(backups, "_snapshot_catalog", snapshot_then_delete)
        back_up(at(data), tmp_path / "backup")
        upkeep = Upkeep(registry, 3600)
        upkeep.sweep()
        upkeep.sweep()
    assert files_in(tmp_path / "backup") == {artifact_name(model.id), f"requests/{job_id}"}
    assert not files_in(data)


def test_a_damaged_store_gives_no_backup(tmp_path, occupied):
    [artifact] = occupied.glob("models/*")
    artifact.write_bytes(b"damaged")
    with pytest.raises(Damaged, match=f"{artifact.name} fails its checksum"):
        back_up(at(occupied), tmp_path / "backup")
    assert list(tmp_path.iterdir()) == [occupied]


def test_refusals(tmp_path, backup):
    with pytest.raises(Conflict, match="already exists"):
        back_up(at(tmp_path / "first"), backup)
    with pytest.raises(NotFound, match="no store"):
        back_up(at(tmp_path / "absent"), tmp_path / "new")
    with pytest.raises(NotFound, match="not a backup"):
        restore(at(tmp_path / "new"), tmp_path / "first", replace=False)
    with pytest.raises(Invalid, match="itself"):
        restore(at(backup), backup, replace=True)
    for elsewhere in ({"database_url": "postgresql://"}, {"artifact_url": "s3://bucket"}):
        settings = Settings(data_dir=tmp_path / "first", **elsewhere)
        with pytest.raises(Invalid, match="pg_dump"):
            back_up(settings, tmp_path / "new")
        with pytest.raises(Invalid, match="pg_dump"):
            restore(settings, backup, replace=True)
    assert not (tmp_path / "new").exists()


def test_an_existing_store_is_refused_or_moved_aside(backup, occupied):
    with pytest.raises(Conflict, match="--replace"):
        restore(at(occupied), backup, replace=False)
    with opened(occupied), pytest.raises(Conflict, match="is running"):
        restore(at(occupied), backup, replace=True)
    aside = restore(at(occupied), backup, replace=True)
    with opened(occupied) as restored, opened(aside) as replaced:
        assert restored.size()[0] == 1
        assert restored.get("saved").name == "saved"
        assert replaced.get("present").name == "present"


def keep_lines(backup, wanted):
    lines = (backup / CHECKSUMS).read_text().splitlines(keepends=True)
    (backup / CHECKSUMS).write_text("".join(line for line in lines if wanted in line))


DAMAGES = {
    "a changed model": lambda backup: next(backup.glob("models/*")).write_bytes(b"damaged"),
    "a changed catalog": lambda backup: (backup / "catalog.sqlite").write_bytes(b""),
    "a missing model": lambda backup: shutil.rmtree(backup / "models"),
    "an unlisted model": lambda backup: keep_lines(backup, "catalog"),
    "an unlisted catalog": lambda backup: keep_lines(backup, "models"),
    "a name outside": lambda backup: (backup / CHECKSUMS).write_text("0" * 64 + "  models/../x"),
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_backup_changes_nothing(backup, occupied, damage):
    DAMAGES[damage](backup)
    before = contents(occupied)
    with pytest.raises(Damaged):
        restore(at(occupied), backup, replace=True)
    assert contents(occupied) == before


def test_no_service_starts_on_half_a_restore(backup, occupied, monkeypatch):
    rename = Path.rename

    def interrupted(path, target):
        if target == occupied / "models":
            raise KeyboardInterrupt
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "rename", interrupted)
        restore(at(occupied), backup, replace=True)
    with pytest.raises(Conflict, match="interrupted"), opened(occupied):
        pass
    restore(at(occupied), backup, replace=True)
    with opened(occupied) as registry:
        assert registry.get("saved").name == "saved"


def prune(folder, *arguments):
    command = [sys.executable, "-m", "service", "prune", "--data-dir", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_prune_leaves_a_released_store_unmigrated(tmp_path):
    data = released_store(tmp_path / "data")
    before = files_in(data)
    assert "Deleted" in prune(data, "--older-than", "0s").stdout
    assert files_in(data) < before
    with closing(sqlite3.connect(data / CATALOG)) as catalog:
        assert catalog.execute("SELECT * FROM alembic_version").fetchall() == [("0001",)]


def test_a_later_releases_store_is_neither_copied_nor_pruned(tmp_path, occupied):
    with closing(sqlite3.connect(occupied / CATALOG)) as catalog, catalog:
        catalog.execute("UPDATE partita_version SET version_num = '9999'")
    with pytest.raises(Misconfigured, match="later release"):
        back_up(at(occupied), tmp_path / "backup")
    assert "later release" in prune(occupied, "--keep", "0").stderr
    assert len(files_in(occupied)) == 1
