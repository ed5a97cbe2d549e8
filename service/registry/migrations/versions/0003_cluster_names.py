"""Keep the names of a model's clusters, and count its edits."""

from alembic import op
from sqlalchemy import JSON, Column, Integer

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("models", Column("cluster_names", JSON, nullable=False, server_default="{}"))
    op.add_column("models", Column("edits", Integer, nullable=False, server_default="0"))
