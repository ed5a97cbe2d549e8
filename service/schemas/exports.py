"""The options of an export."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

DialectName = Literal["postgres", "sqlite", "duckdb", "bigquery", "snowflake"]


class ExportOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    format: Literal["json", "sql"] = Field(
        "json", description="`json` holds the whole model. `sql` labels a table's rows."
    )
    dialect: DialectName | None = Field(None, description="For `sql`. Default: `postgres`.")
    table: str | None = Field(
        None,
        description="For `sql`: such as `shop.customers`. Default: the model's name, or `data`.",
        max_length=1000,
    )
    column: str | None = Field(
        None,
        description="For `sql`: the name of the labels' column. Default: `cluster`.",
        pattern=r"^[A-Za-z][A-Za-z0-9_]{0,49}$",
    )
