"""The answers' schemas. The answers themselves are written straight from arrays."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, create_model

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import Details
from service.core.explain.drift import Drift
from service.core.explain.profiles import Contrast
from service.core.explain.rules import Rule
from service.core.explain.scores import Agreement, Scores
from service.core.selection import Selection
from service.core.types import about
from service.errors import Notice
from service.schemas.options import AlgorithmName

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Reason = Literal["identifier", "index", "text", "date", "label", "empty", "excluded", "weight"]


def own_outputs(every_details: Iterable[type[Details]]) -> dict[str, Any]:
    """The type of each output, by name. Algorithms may share an output, but not only its name."""
    types: dict[str, Any] = {}
    for details in every_details:
        for field in fields(details):
            if types.setdefault(field.name, field.type) != field.type:
                raise TypeError(f"Another algorithm's output `{field.name}` has another type.")
    return types


# Every algorithm's own outputs are fields of every model, and null in those of other algorithms.
OWN_OUTPUTS = own_outputs(each.details for each in ALGORITHMS.values())


class Fault(BaseModel):
    place: str
    message: str


class Problem(BaseModel):
    """RFC 9457."""

    type: str
    title: str
    status: int
    detail: str = about("The cause, the place and the way out.")
    errors: list[Fault] = about("At most 20.")


class Cluster(BaseModel):
    label: int
    name: str | None = about("Given with `edit_model`. It follows the label into later versions.")
    size: int
    weight: float
    description: str
    rule: Rule | None = about(
        "Up to four conditions in the file's units that pick out its rows. A missing cell meets "
        "none. Null where none makes sense, as for embeddings, and after an update."
    )
    spread: float = about("The root mean square distance to the centre, after scaling.")
    stability: float | None = about(
        "How well it is found again in resampled rows, from 0 to 1: its mean best Jaccard match. "
        "From 0.75 it is stable. Null unless k was chosen."
    )
    mean: dict[str, float] = about(
        "The plain mean by feature, in input units. Large models keep the most telling."
    )
    deviation: dict[str, float]
    minimum: dict[str, float | None] = about(
        "For the features of `mean`, exactly as sent. Null where all its cells are missing."
    )
    maximum: dict[str, float | None]
    distinctive: list[Contrast]
    others: dict[str, float | dict[str, float]] = about(
        "By column that was not a feature: its mean, or the shares of its commonest values."
    )
    keywords: list[str] = about(
        "The words that set its rows' text apart, most telling first. See `text_column`."
    )
    examples: list[str] = about("The starts of up to three different texts near its centre.")
    typical_rows: list[int] = about("The rows nearest to the centre, counted from 0.")
    typical_names: list[str] = about(
        "Their names or ids, if a column that was left out has such. See `keep_text`."
    )


class ColumnRecipe(BaseModel):
    """What is done to a column, in the order of these fields. Lists go by its features."""

    column: str
    kind: str = about("`number`, `quantity` (with a unit), `flag`, `category` or `vector`.")
    influence: float = about("Its share of the variance between the clusters' centres.")
    levels: list[str] | None = about("A category's values. Each is a feature, of 1 or 0.")
    fills: list[float] = about("What a missing cell gets.")
    log: bool
    log_shift: float | None = about("With `log`, x becomes sign(x) ln(1 + |x| / log_shift).")
    offsets: list[float] = about("Subtracted.")
    divisors: list[float] = about("Already divided by `weight`.")
    weight: float


class IgnoredColumn(BaseModel):
    name: str
    reason: Reason


@dataclass(frozen=True)
class Kept:
    label: int
    shift: Annotated[float, about("How far its centre moved, after scaling.")]


@dataclass(frozen=True)
class Changes:
    based_on: str
    kept: list[Kept]
    added: list[int]
    removed: list[int]


class TraceStep(BaseModel):
    """Distances and labels against the centres before the iteration, and the centres after it."""

    iteration: int
    distances: list[list[float | None]] | None
    labels: list[int] | None
    centers: list[list[float]]


class ModelSummary(BaseModel):
    id: str | None = about("Null when the model was not stored.")
    name: str | None
    version: int | None
    aliases: list[str]
    tags: dict[str, str]
    created_at: datetime
    algorithm: AlgorithmName
    k: int
    n_rows: int


_NULLABLE: dict[str, Any] = {name: kind | None for name, kind in OWN_OUTPUTS.items()}
_WithOwnOutputs = create_model("WithOwnOutputs", __base__=ModelSummary, **_NULLABLE)


class Model(_WithOwnOutputs):  # type: ignore[valid-type, misc]
    report_url: str | None = about("The path of its report. Null when the model was not stored.")
    options: dict[str, Any] = about("As resolved. Posted back with the rows, they repeat the fit.")
    features: list[str]
    recipe: list[ColumnRecipe]
    ignored_columns: list[IgnoredColumn]
    centers: list[list[float]] = about(
        "In input units, in the order of `clusters`. On a log scale, a centre is below the mean."
    )
    breaks: list[float] | None = about(
        "The k - 1 boundaries, rising, in input units. A value on one belongs to the cluster below "
        "it. Null unless there is one feature, and each cluster is one interval of it."
    )
    clusters: list[Cluster]
    inertia: float = about("The sum of squared distances to centres, after scaling.")
    objective: float | None = about("What this algorithm minimised.")
    n_iter: int
    converged: bool
    scores: Scores
    selection: Selection | None
    changes: Changes | None
    trace: list[TraceStep] | None
    warnings: list[Notice]


class Included(BaseModel):
    """What `include` adds."""

    names: list[str | None] | None = Field(
        None, description="Of each row's cluster. Null where that has no name."
    )
    cluster_labels: list[int] | None = Field(
        None, description="The order of the next two's columns."
    )
    memberships: list[list[float | None]] | None = None
    all_distances: list[list[float | None]] | None = None
    outliers: list[bool] | None = None
    outlier_scores: list[float | None] | None = Field(
        None, description="Higher is stranger, and a row above 1 is an outlier."
    )


class FittedModel(Included, Model):
    distances: list[float | None] | None = None
    labels: list[int] | None = about("One for each row; -1 is no cluster. Null for a `source`.")


_COMMON = {*ModelSummary.model_fields, *Model.__annotations__, *FittedModel.__annotations__}
if _taken := _COMMON.intersection(OWN_OUTPUTS):
    raise TypeError(f"An algorithm's own output has the name of a model's field: {_taken}.")


class ModelPage(BaseModel):
    models: list[ModelSummary]
    next_page_token: str | None


class Prediction(Included):
    model_id: str
    version: int | None
    labels: list[int]
    distances: list[float | None] = about("To the row's centre, after scaling.")
    warnings: list[Notice]


class LabelledFiles(BaseModel):
    model_id: str
    version: int | None
    output: str = about("The folder of labelled Parquet files.")
    files: list[str]
    n_rows: int
    warnings: list[Notice]


@dataclass(frozen=True)
class Evaluation:
    model_id: str
    version: int | None
    n_rows: int
    scores: Scores
    agreement: Agreement | None
    drift: Drift
    warnings: list[Notice]


class Job(BaseModel):
    id: str
    kind: Literal["fit", "select_k", "predict"]
    state: JobState
    progress: float
    model_id: str | None
    error: Problem | None
    created_at: datetime
    expires_at: datetime | None = about("When a finished job and its result are removed.")


class Status(BaseModel):
    status: str
