"""The SQL catalog, on SQLite or PostgreSQL. Times are seconds since 1970."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Integer, String, Table

from service.errors import Unavailable

MIGRATIONS = Path(__file__).parent / "migrations"
metadata = sql.MetaData()

models = Table(
    "models",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("name", String),
    Column("version", Integer),
    Column("tags", sql.JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("algorithm", String, nullable=False),
    Column("k", Integer, nullable=False),
    Column("n_rows", BigInteger, nullable=False),
    Column("sha256", String, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    sql.UniqueConstraint("name", "version"),
    sqlite_autoincrement=True,
)
# A name's row outlives its models, so that no version or label is ever given twice.
names = Table(
    "names",
    metadata,
    Column("name", String, primary_key=True),
    Column("last_version", Integer, nullable=False),
    Column("next_label", Integer, nullable=False),
)
aliases = Table(
    "aliases",
    metadata,
    Column("name", String, primary_key=True),
    Column("alias", String, primary_key=True),
    Column("model_id", String, sql.ForeignKey("models.id"), nullable=False, index=True),
)
jobs = Table(
    "jobs",
    metadata,
    Column("id", String, primary_key=True),
    Column("kind", String, nullable=False),
    Column("request", sql.JSON, nullable=False),
    Column("state", String, nullable=False, index=True),
    Column("progress", Double, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("leased_until", Double, nullable=False),
    Column("reply", sql.JSON),
    Column("error", sql.JSON),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)
retries = Table(
    "retries",
    metadata,
    Column("key", String, primary_key=True),
    Column("fingerprint", String, nullable=False),
    Column("reply", sql.JSON, nullable=False),
    Column("expires_at", Double, nullable=False),
)


class Catalog:
    def __init__(self, url: sql.URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if self.is_sqlite:
            self.engine = sql.create_engine(url, connect_args={"timeout": 30}, max_overflow=-1)
            sql.event.listen(self.engine, "connect", _configure_sqlite)
        else:
            patience = {"connect_timeout": 3, "tcp_user_timeout": 10_000}
            url = url.set(drivername="postgresql+psycopg")
            self.engine = sql.create_engine(url, connect_args=patience, pool_pre_ping=True)

    @contextmanager
    def transaction(self) -> Iterator[sql.Connection]:
        try:
            with self.engine.begin() as connection:
                yield connection
        except (sql.exc.OperationalError, sql.exc.InterfaceError, sql.exc.TimeoutError) as error:
            full = any(
                words in str(error) for words in ("disk is full", "No space left", "disk I/O")
            )
            cause = "The database" + ("'s disk is full or failing" if full else " is unreachable")
            raise Unavailable(f"{cause}. Try again shortly.") from error

    def rows(self, query: sql.Executable) -> list[sql.Row[Any]]:
        with self.transaction() as connection:
            return list(connection.execute(query))

    def first(self, query: sql.Executable) -> sql.Row[Any] | None:
        return next(iter(self.rows(query)), None)

    def upsert(self, table: Table) -> Any:
        from sqlalchemy.dialects import postgresql, sqlite

        return (sqlite if self.is_sqlite else postgresql).insert(table)

    def migrate(self) -> None:
        """Replicas that start together take turns. Alembic is imported only if there is work."""
        newest = max(path.stem.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        with suppress(Unavailable, sql.exc.ProgrammingError):
            if self.rows(sql.text("SELECT version_num FROM alembic_version")) == [(newest,)]:
                return
        from alembic import command, config

        with self.transaction() as connection:
            connection.exec_driver_sql(
                "BEGIN IMMEDIATE" if self.is_sqlite else "SELECT pg_advisory_xact_lock(7278482)"
            )
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")


def _configure_sqlite(connection: Any, _: object) -> None:
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON"):
        connection.execute(f"PRAGMA {pragma}")
