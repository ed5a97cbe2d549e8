"""What an operator can set. Every field is also a `PARTITA_*` variable."""

from pydantic import Field
from pydantic_settings import BaseSettings, SettingsConfigDict


class Limits(BaseSettings):
    """Bounds on one request, each checked before the memory is spent."""

    model_config = SettingsConfigDict(env_prefix="PARTITA_", frozen=True)

    max_json_bytes: int = Field(256 * 2**20, gt=0)
    max_body_bytes: int = Field(2 * 2**30, gt=0)
    max_cells: int = Field(100_000_000, gt=0)
    max_features: int = Field(10_000, gt=0)
    max_k: int = Field(10_000, gt=0)
    max_categories: int = Field(100, gt=0)
    max_trace_rows: int = Field(2_000, ge=0)
    max_work: float = Field(2e13, gt=0)
