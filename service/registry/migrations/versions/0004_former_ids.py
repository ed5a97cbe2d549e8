"""Find an imported model by the id that it had on its former server."""

from alembic import op
from sqlalchemy import Column, String

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("models", Column("former_id", String))
    op.create_index("ix_models_former_id", "models", ["former_id"])
