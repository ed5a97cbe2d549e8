"""What goes into the core and what comes out. Clusters are positions 0 to k-1; -1 is none."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from service.errors import Notice

Floats = NDArray[Any]  # float64, or float32 for rows that came so; native and in C order
Ints = NDArray[Any]
Mask = NDArray[np.bool_]

AlgorithmName = Literal[
    "kmeans", "kmedians", "kmedoids", "fuzzy_cmeans", "bisecting", "dbscan", "spectral"
]
MetricName = Literal["euclidean", "manhattan", "cosine", "haversine"]
EffortName = Literal["fast", "balanced", "thorough"]
InitName = Literal["kmeans_pp", "random"]
MethodName = Literal[
    "auto", "silhouette", "elbow", "calinski_harabasz", "davies_bouldin", "gap", "bic"
]
Confidence = Literal["high", "medium", "low"]

MAX_ITER = 300
LARGEST_VALUE = 1e100  # squares, summed over every cell and weighted, must stay finite


class Moments(NamedTuple):
    mass: float
    means: Floats
    variances: Floats


class Dataset(NamedTuple):
    """Rows ready for the core: encoded, scaled, finite and within `LARGEST_VALUE`."""

    values: Floats  # (n, d)
    weights: Floats | None = None  # (n,) float64, none negative
    blank: Mask | None = None  # rows that had no feature value at all; they get label -1
    moments: Moments | None = None  # of the rows that count, if they are known already


@dataclass(frozen=True)
class Plan:
    """The options that the core reads. None leaves the choice to the algorithm."""

    algorithm: AlgorithmName = "kmeans"
    k: int | None = None
    metric: MetricName | None = None
    effort: EffortName = "balanced"
    init: InitName = "kmeans_pp"
    n_init: int | None = None
    initial_centers: Floats | None = None  # scaled as the rows are
    max_iter: int | None = None
    tol: float = 1e-4
    fuzziness: float | None = None
    eps: float | None = None
    min_samples: int = 5
    n_neighbors: int | None = None
    trace: bool = False
    max_trace_rows: int = 2_000
    thrift: int = 1  # divides the effort, for the many fits that choose k

    def chosen(self, **choices: Any) -> "Plan":
        return replace(self, **choices)


@dataclass(frozen=True)
class Clustering:
    """All that `assign` needs. The fields are plain, so `Clustering(**asdict(c))` restores it."""

    algorithm: AlgorithmName
    metric: MetricName
    centers: Floats  # in the metric's space: unit vectors for cosine and haversine
    masses: Floats  # (k,) the weight that each centre stands for
    arrays: dict[str, NDArray[Any]]  # particular to the algorithm

    @cached_property
    def cache(self) -> dict[str, Any]:
        """What `assign` derives from the arrays. It is never stored."""
        return {}


class Assignment(NamedTuple):
    labels: Ints  # (n,) int32
    distances: Floats  # (n,) to the row's centre, in the metric; NaN where the label is -1


class Step(NamedTuple):
    """One iteration: distances and labels against the centres before it, centres after it."""

    distances: Floats | None  # (n, k); None past `max_trace_rows`
    labels: Ints | None
    centers: Floats


class Split(NamedTuple):
    """A node of the bisecting tree. Node 0 is the root."""

    children: tuple[int, int] | None  # node numbers
    cluster: int | None  # for a leaf
    size: int
    inertia: float


@dataclass(frozen=True)
class Fit:
    clustering: Clustering
    assignment: Assignment  # what `assign` gives on the training rows
    plan: Plan  # with the algorithm's choices filled in; it repeats the fit
    inertia: float
    objective: float | None
    n_iter: int
    converged: bool
    notices: list[Notice] = field(default_factory=list)
    trace: list[Step] | None = None  # the first step holds only the starting centres
    medoid_rows: Ints | None = None
    partition_coefficient: float | None = None
    tree: list[Split] | None = None


class Scores(NamedTuple):
    silhouette: float | None
    calinski_harabasz: float | None
    davies_bouldin: float | None
    sample_size: int | None  # rows behind the silhouette, when those were not all


class Profiles(NamedTuple):
    """Each cluster's rows in figures, scaled as the rows are. An empty cluster has zeros."""

    sizes: Ints  # (k,) rows
    weights: Floats  # (k,)
    means: Floats  # (k, d)
    deviations: Floats  # (k, d)
    contrasts: Floats  # (k, d) the mean's lead over all rows' mean, in all rows' deviations
    spreads: Floats  # (k,) root mean square distance to the centre
    reaches: Floats  # (k,) a row farther from its centre than this is an outlier
    typical_rows: Ints  # (k, 3) nearest to the centre first, padded with -1


class Sketch(NamedTuple):
    """A small sample for the plots. `(x - origin) @ axes.T` projects a scaled row or centre."""

    rows: Ints  # (m,) ascending row numbers, m <= 2,000
    points: Floats  # (m, 2)
    labels: Ints  # (m,)
    silhouettes: Floats  # (m,) NaN where undefined
    origin: Floats  # (d,) zeros up to two features
    axes: Floats  # (2, d) the features themselves up to two, else principal components
    explained: Floats  # (2,) share of the variance along each axis


class Description(NamedTuple):
    scores: Scores
    profiles: Profiles
    sketch: Sketch
    notices: list[Notice]


class Candidate(NamedTuple):
    k: int
    inertia: float
    silhouette: float | None = None
    calinski_harabasz: float | None = None
    davies_bouldin: float | None = None
    gap: float | None = None
    bic: float | None = None
    eigengap: float | None = None


class Selection(NamedTuple):
    k: int
    method: MethodName
    confidence: Confidence
    reason: str
    votes: dict[str, int]
    candidates: list[Candidate]
    sample_size: int | None  # rows behind the curves, when those were not all
    silhouette_sample_size: int | None
    stray_clusters: int  # that outliers will take in a fit, beyond k
    notices: list[Notice]


class Agreement(NamedTuple):
    adjusted_rand_index: float
    normalized_mutual_information: float


class Cost(NamedTuple):
    """An estimate, for admitting a request."""

    memory: int  # bytes beyond the rows themselves
    work: float  # multiply-adds
