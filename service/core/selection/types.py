"""The question of how many clusters there are, and its answer."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from service.core.algorithms.contract import AnyAlgorithm, Fit
from service.core.algorithms.params import MOST_COUNT, KParams
from service.core.rows import Points
from service.core.types import about
from service.errors import Notice

MethodName = Literal[
    "auto", "silhouette", "elbow", "calinski_harabasz", "davies_bouldin", "gap", "bic"
]
Confidence = Literal["high", "medium", "low"]

SEED = 0  # of every draw behind the choice, so that a request's seed does not change k
TINY = 1e-300  # keeps a logarithm or a ratio finite
WIDE = 32  # with more features, samples are halved: distances cost more, and vary less


def for_width(rows: int, points: Points) -> int:
    """The size of a sample that would have so many rows if they were narrow."""
    return rows // 2 if points.d > WIDE else rows


@dataclass(frozen=True)
class Question:
    algorithm: AnyAlgorithm
    params: KParams
    k_min: int | None = None
    k_max: int | None = None
    method: MethodName = "auto"
    most_k: int = MOST_COUNT  # that size bounds allow. Unlike `k_max`, it never widens the range
    wants_scores: bool = True  # an elbow needs only the costs

    @property
    def lowest_k(self) -> int:
        return self.k_min or 1

    def fit(self, points: Points, k: int, economy: int) -> Fit:
        """One of many, with this much less effort than a fit that is kept."""
        fit = self.algorithm.fit_trial or self.algorithm.fit
        return fit(points, self.params.for_trial(k, economy))


@dataclass(frozen=True)
class Candidate:
    k: int
    inertia: float
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    gap: float | None
    bic: float | None
    eigengap: float | None
    stability: Annotated[
        float | None, about("The mean over its clusters. Measured only where k could have won.")
    ] = None


@dataclass(frozen=True)
class Attempt:
    """What one algorithm made of the sample, with the chosen number of clusters."""

    algorithm: str
    agreement: Annotated[float, about("The adjusted Rand index with the chosen algorithm.")]
    outcome: str


@dataclass(frozen=True)
class Selection:
    k: int
    method: MethodName
    confidence: Confidence
    reason: str
    votes: dict[str, int]
    candidates: list[Candidate]
    sample_size: Annotated[
        int | None, about("The rows behind the curves, when those were a sample.")
    ]
    silhouette_sample_size: int | None
    stray_clusters: Annotated[int, about("Clusters beyond k that a fit gives to stray outliers.")]
    warnings: list[Notice]
    algorithm: Annotated[str | None, about("The choice of `algorithm=auto`.")] = None
    tried: list[Attempt] = field(default_factory=list)

    @property
    def k_to_fit(self) -> int:
        return self.k + self.stray_clusters

    @property
    def notices_for_fit(self) -> list[Notice]:
        if not self.stray_clusters:
            return self.warnings
        message = (
            f"The choice was k={self.k}, and stray outliers take {self.stray_clusters} more. "
            f"Remove those rows, or set k={self.k} to merge them in."
        )
        others = [warning for warning in self.warnings if warning.code != "stray_rows"]
        return [*others, Notice("stray_rows", message)]
