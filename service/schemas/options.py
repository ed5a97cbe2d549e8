"""What a request may ask for. None means "left out"; each description states the default.

The schemas declare no defaults, because generated clients would send every one of them.
"""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
)

from service.core.types import AlgorithmName, EffortName, InitName, MethodName, MetricName

FormatName = Literal["json", "csv", "tsv", "ndjson", "parquet", "arrow", "xlsx", "npy"]
ScaleName = Literal["auto", "none", "standard", "minmax", "robust"]
Extra = Literal["memberships", "all_distances", "outliers"]


def _not_an_id(name: str) -> str:
    if name.startswith("m_") or not name.strip("."):
        raise ValueError("a name cannot start with m_, as ids do, or be only dots")
    return name


Name = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$"), AfterValidator(_not_an_id)
]
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=1, le=1_000_000)]
Number = Annotated[float, Field(ge=-1e100, le=1e100)]


def _spelt(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def option(description: str, **constraints: Any) -> Any:
    return Field(None, description=description, **constraints)


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self, *names: str) -> dict[str, Any]:
        """The options that were set, out of `names` or of all."""
        values = ((name, getattr(self, name, None)) for name in names or type(self).model_fields)
        return {name: value for name, value in values if value is not None}


class ReadOptions(Options):
    """How to turn a file into a table."""

    format: FormatName | None = option("The file's format. Default: from its type or name.")
    charset: Text | None = option("A text file's encoding. Default: UTF-8.")
    delimiter: str | None = option(
        "What separates a CSV file's cells: one character, or `tab`. Default: from the file.",
        pattern=r"^([\t !#-~]|tab|\\t)$",
    )
    decimal: Annotated[str, StringConstraints(pattern=r"^[.,]$")] | None = option(
        "The decimal mark in numbers written as text, `.` or `,`. Default: from the file."
    )
    header: bool | None = option("Whether the first row names the columns. Default: from the file.")
    skip_rows: int | None = option(
        "Rows to skip above the table. Default: from the file.", ge=0, le=100
    )
    na_values: list[Annotated[Text, BeforeValidator(_spelt)]] | None = option(
        "Values that mean missing, besides empty cells, `NA`, `n/a` and the like. The model "
        "keeps them.",
        max_length=100,
    )
    sheet: Text | None = option("A workbook's sheet. Default: the first with a table of numbers.")
    keep_totals: bool | None = option("Cluster rows that look like totals too. Default: false.")


class WeightOptions(ReadOptions):
    weights: list[Annotated[float, Field(ge=0, le=1e50)]] | None = option(
        "One for each row. A weight of 3 counts as three rows, and 0 as none. Default: all 1.",
        fail_fast=True,
    )
    weight_column: Text | None = option("The column that holds the weights.")


class SelectOptions(WeightOptions):
    """What a fit and a choice of k share."""

    algorithm: AlgorithmName | None = option("Default: `kmeans`.")
    metric: MetricName | None = option("Default: `euclidean`; for `kmedians`, `manhattan`.")
    k_min: Count | None = option("The lowest k to try. Default: 1.")
    k_max: Count | None = option("The highest k to try. Default: 128, or what the rows support.")
    method: MethodName | None = option("How to choose k. Default: `auto`, which weighs them all.")
    effort: EffortName | None = option(
        "How hard to search for a better optimum. Default: `balanced`."
    )
    init: InitName | None = option("Default: `kmeans_pp`. `random` is the textbook start.")
    n_init: int | None = option("Independent starts. Default: by `effort`.", ge=1, le=1000)
    max_iter: Count | None = option("Default: 300; fewer for `effort=fast` on large inputs.")
    tol: float | None = option(
        "Stop when the summed squared centre shift is this share of the mean feature variance. 0 "
        "runs until no label changes. Default: 0.0001.",
        ge=0,
        le=1e6,
    )
    seed: int | None = option("The same request gives the same answer. Default: 0.", ge=0, le=2**53)
    scale: ScaleName | None = option(
        "Default: `auto`, which standardises named columns that are evidently in different units."
    )
    columns: list[Text] | None = option("The features. Default: the numeric columns.", min_length=1)
    exclude: list[Text] | None = option("Columns that are not features.")
    categorical: list[Text] | None = option("Columns to encode with one feature for each value.")
    missing: Literal["mean", "error"] | None = option(
        "What to do with missing cells. Default: `mean`."
    )
    fuzziness: float | None = option(
        "For `fuzzy_cmeans`. Default: 2, lower if centres merge.", gt=1, le=100
    )
    n_neighbors: int | None = option(
        "For `spectral`. Default: from the number of rows.", ge=1, le=1000
    )
    source: Text | None = option(
        "A Parquet file or folder under a root that the operator lists, in place of rows."
    )


Tags = Annotated[dict[Annotated[Text, Field(max_length=128)], Text], Field(max_length=64)]


class FitOptions(SelectOptions):
    k: Count | None = option("The number of clusters. Default: the service chooses.")
    initial_centers: list[Annotated[list[Number], Field(fail_fast=True)]] | None = option(
        "Plain Lloyd from these centres, in input units. Sets k and the clusters' order.",
        min_length=1,
        fail_fast=True,
    )
    eps: float | None = option(
        "For `dbscan`: the neighbourhood's radius, after scaling. Default: from the data.",
        gt=0,
        le=1e100,
    )
    min_samples: Count | None = option("For `dbscan`: rows within `eps` of a core row. Default: 5.")
    trace: bool | None = option(
        "Record every iteration. A traced fit is plain Lloyd from the best of `n_init` starts. "
        "Default: false."
    )
    name: Name | None = option("Makes this fit the next version of that name.")
    tags: Tags | None = option("Your own notes on the model.")
    based_on: Text | None = option(
        "A model whose options and features are the defaults, and whose labels are kept."
    )
    store: bool | None = option("False returns the result and keeps nothing. Default: true.")


class PredictOptions(ReadOptions):
    include: list[Extra] | None = option("What to add to the labels and distances.")


class BatchOptions(PredictOptions):
    model: Text | None = option("Required: the model's id, `NAME`, `NAME:3` or `NAME@alias`.")
    source: Text | None = option(
        "A Parquet file or folder under a root that the operator lists, in place of rows. The "
        "labelled rows are written under the operator's output root."
    )


class EvaluateOptions(WeightOptions):
    label_column: Text | None = option("A column of known classes, to compare the clusters with.")


class UpdateOptions(WeightOptions):
    decay: float | None = option(
        "The share of its weight that the past keeps: 1 is the plain running mean, and 0 forgets "
        "the past. Default: 1.",
        ge=0,
        le=1,
    )
    tags: Tags | None = option("Default: those of the model that is updated.")


class Rows(BaseModel):
    """The rows of a JSON body, for the spec. They are checked as one array, never by this class."""

    data: list[list[float | None]] | None = option("Rows of numbers. `null` is a missing value.")
    feature_names: list[str] | None = option("Names for the columns of `data`.")
    records: list[dict[str, Any]] | None = option("Rows as objects, in place of `data`.")
