"""The catalog's tables, as the newest migration leaves them. Times are seconds since 1970."""

import sqlalchemy as sql
from sqlalchemy import BigInteger, Column, Double, Integer, String, Table

metadata = sql.MetaData()

models = Table(
    "models",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("id", String, nullable=False, unique=True),
    Column("former_id", String, index=True),  # of an imported model, where it came from
    Column("name", String),
    Column("version", Integer),
    Column("tags", sql.JSON, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("algorithm", String, nullable=False),
    Column("k", Integer, nullable=False),
    Column("n_rows", BigInteger, nullable=False),
    Column("sha256", String, nullable=False),
    Column("bytes", BigInteger, nullable=False),
    Column("cluster_names", sql.JSON, nullable=False, server_default="{}"),
    Column("edits", Integer, nullable=False, server_default="0"),  # of its tags and those names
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
    Column("attempt", Integer, nullable=False),  # only rises, so it tells each lease from the last
    Column("failures", Integer, nullable=False, server_default="0"),  # faults and crashes
    Column("waits", Integer, nullable=False, server_default="0"),  # times it found no memory free
    Column("leased_until", Double, nullable=False),
    Column("reply", sql.JSON),
    Column("error", sql.JSON),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
)
# The first answer to each request that came with an idempotency key.
retries = Table(
    "retries",
    metadata,
    Column("key", String, primary_key=True),
    Column("fingerprint", String, nullable=False),
    Column("reply", sql.JSON, nullable=False),
    Column("expires_at", Double, nullable=False),
)
