"""Opening, migrating and probing the embedded catalog."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from service.distributed.storage import creating
from service.errors import Forbidden
from service.registry import health
from service.registry.faults import DiskFull, Misconfigured
from service.registry.health import Probe
from service.registry.migrate import MIGRATIONS, VERSION_TABLE
from service.registry.schema import metadata
from service.registry.upgrade import FORMAT
from tests.registry.stores import add_model, fault_of, opened, queue_of, released_store


def run_sql(folder, script):
    with closing(sqlite3.connect(folder / "catalog.sqlite")) as connection:
        connection.executescript(script)


def test_a_released_catalog_gets_our_version_table_and_todays_columns(tmp_path):
    folder = released_store(tmp_path / "data")
    for _ in range(2):
        with opened(folder) as registry, registry.catalog.transaction() as connection:
            context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
            assert compare_metadata(context, metadata) == []
            assert registry.size()[0] == len(list(folder.glob("models/*")))
            assert queue_of(registry).unfinished() == 1


def test_the_changelog_names_todays_format_and_revision():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text()
    revision = ScriptDirectory(MIGRATIONS).get_current_head()
    assert f"artifact format {FORMAT}, under catalog revision {revision}." in changelog


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("CREATE TABLE jobs (title)", r"another program's tables .*\(jobs\)"),
        (
            f"CREATE TABLE {VERSION_TABLE} AS SELECT '9999' AS version_num",
            "revision 9999, from a later release",
        ),
    ],
)
def test_a_catalog_that_is_not_ours_to_change_is_refused(tmp_path, script, cause):
    run_sql(tmp_path, script)
    with pytest.raises(Misconfigured, match=cause), opened(tmp_path):
        pass


def test_start_up_names_a_damaged_file_a_bad_url_and_an_old_sqlite(tmp_path, monkeypatch):
    (tmp_path / "catalog.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(Misconfigured, match="damaged"), opened(tmp_path):
        pass
    for url in ("nonsense", "mysql://127.0.0.1/partita", "postgresql://127.0.0.1:port/partita"):
        with pytest.raises(Misconfigured, match="must read"), opened(tmp_path, database_url=url):
            pass
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(Misconfigured, match=r"needs 3\.35"), opened(tmp_path):
        pass


def test_a_locked_database_is_not_ready_but_serves(tmp_path, monkeypatch):
    with opened(tmp_path) as registry:
        model = add_model(registry)
        assert fault_of(registry.catalog.check) is None
        monkeypatch.setattr(health, "PATIENCE_SECONDS", 0.2)
        with closing(sqlite3.connect(tmp_path / "catalog.sqlite")) as other:
            other.execute("BEGIN IMMEDIATE")
            assert "does not answer" in fault_of(registry.catalog.check)
            assert registry.load(model.id).id == model.id


def test_an_unusable_artifact_folder_is_not_ready(tmp_path):
    (tmp_path / "file").touch()
    with opened(tmp_path, artifact_url=str(tmp_path / "file" / "folder")) as registry:
        assert "Not a directory" in fault_of(registry.blobs.check)


def test_a_full_disk_is_ready():
    def check():
        raise DiskFull

    assert fault_of(check) is None


def test_polling_runs_one_check_even_if_that_hangs(monkeypatch):
    monkeypatch.setattr(health, "PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(health, "FRESH_SECONDS", 60)
    checks = []
    answer = threading.Event()

    def check():
        checks.append(1)
        answer.wait()

    async def poll():
        probe = Probe("database", check)
        assert {await probe.fault() for _ in range(50)} == {"The database does not answer."}
        answer.set()
        while await probe.fault():
            await asyncio.sleep(0.01)
        assert {await probe.fault() for _ in range(50)} == {None}

    asyncio.run(poll())
    assert len(checks) == 1


def test_an_unknown_kind_of_url_does_not_become_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Misconfigured, match="gs://"), opened(tmp_path, artifact_url="gs://a/b"):
        pass
    with pytest.raises(Forbidden, match="gs://"), creating("gs://a/b"):
        pass
    assert not list(tmp_path.glob("gs*"))
