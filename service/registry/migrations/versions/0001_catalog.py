"""The first catalog."""

import sqlalchemy as sql
from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, String

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "models",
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
    op.create_table(
        "names",
        Column("name", String, primary_key=True),
        Column("last_version", Integer, nullable=False),
        Column("next_label", Integer, nullable=False),
    )
    op.create_table(
        "aliases",
        Column("name", String, primary_key=True),
        Column("alias", String, primary_key=True),
        Column("model_id", String, sql.ForeignKey("models.id"), nullable=False, index=True),
    )
    op.create_table(
        "jobs",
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
    op.create_table(
        "retries",
        Column("key", String, primary_key=True),
        Column("fingerprint", String, nullable=False),
        Column("reply", sql.JSON, nullable=False),
        Column("expires_at", Double, nullable=False),
    )
