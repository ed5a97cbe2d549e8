"""The answers' schemas. The answers themselves are written straight from arrays."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from service.core.types import AlgorithmName, Confidence, MethodName

JobState = Literal["queued", "running", "succeeded", "failed", "cancelled"]
Reason = Literal["identifier", "index", "text", "date", "empty", "excluded", "weight"]


def about(description: str) -> Any:
    return Field(description=description)


class Notice(BaseModel):
    code: str
    message: str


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


class Scores(BaseModel):
    """A score that is undefined is null."""

    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    sample_size: int | None = about("The rows behind the scores, when those were a sample.")


class Candidate(BaseModel):
    k: int
    inertia: float
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    gap: float | None
    bic: float | None
    eigengap: float | None


class Selection(BaseModel):
    k: int
    method: MethodName
    confidence: Confidence
    reason: str
    votes: dict[str, int]
    candidates: list[Candidate]
    sample_size: int | None = about("The rows behind the curves, when those were a sample.")
    silhouette_sample_size: int | None
    stray_clusters: int = about("Clusters beyond k that a fit gives to stray outliers.")
    warnings: list[Notice]


class Contrast(BaseModel):
    feature: str
    contrast: float = about("The cluster's mean less the overall mean, in overall deviations.")


class Cluster(BaseModel):
    label: int
    size: int
    weight: float
    description: str
    spread: float = about("The root mean square distance to the centre, after scaling.")
    mean: dict[str, float] = about(
        "By feature, in input units. Large models keep the most telling."
    )
    deviation: dict[str, float]
    distinctive: list[Contrast]
    typical_rows: list[int] = about("The rows nearest to the centre, counted from 0.")


class IgnoredColumn(BaseModel):
    name: str
    reason: Reason


class Kept(BaseModel):
    label: int
    shift: float = about("How far its centre moved, after scaling.")


class Changes(BaseModel):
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


class TreeNode(BaseModel):
    """A cluster of `bisecting`, or one that it split. The first node is the root."""

    children: list[int] | None = about("Places in the list of nodes.")
    label: int | None
    size: int
    inertia: float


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


class Model(ModelSummary):
    options: dict[str, Any] = about("As resolved. Posted back with the rows, they repeat the fit.")
    features: list[str]
    ignored_columns: list[IgnoredColumn]
    centers: list[list[float]] = about("In input units, in the order of `clusters`.")
    clusters: list[Cluster]
    inertia: float = about("The sum of squared distances to centres, after scaling.")
    objective: float | None = about("What this algorithm minimised.")
    n_iter: int
    converged: bool
    scores: Scores
    medoid_rows: list[int] | None
    partition_coefficient: float | None
    tree: list[TreeNode] | None
    selection: Selection | None
    changes: Changes | None
    trace: list[TraceStep] | None
    warnings: list[Notice]


class FittedModel(Model):
    labels: list[int] | None = about("One for each row; -1 is no cluster. Null for a `source`.")


class ModelPage(BaseModel):
    models: list[ModelSummary]
    next_page_token: str | None


class Prediction(BaseModel):
    model_id: str
    version: int | None
    labels: list[int]
    distances: list[float | None] = about("To the row's centre, after scaling.")
    warnings: list[Notice]
    cluster_labels: list[int] | None = Field(
        None, description="The order of the next two's columns."
    )
    memberships: list[list[float | None]] | None = None
    all_distances: list[list[float | None]] | None = None
    outliers: list[bool] | None = None


class LabelledFiles(BaseModel):
    model_id: str
    version: int | None
    output: str = about("The folder of labelled Parquet files.")
    files: list[str]
    n_rows: int
    warnings: list[Notice]


class Agreement(BaseModel):
    adjusted_rand_index: float
    normalized_mutual_information: float


class ClusterDrift(BaseModel):
    label: int
    fitted_share: float
    share: float
    distance_ratio: float | None


class Drift(BaseModel):
    share_shift: float = about(
        "The share of rows that would have to change cluster to match the fit."
    )
    distance_ratio: float | None = about(
        "The root mean square distance to centres, over the fit's."
    )
    outlier_share: float
    clusters: list[ClusterDrift]


class Evaluation(BaseModel):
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
