"""What a request may ask for. None means "left out"; each description states the default.

The schemas declare no defaults, because generated clients would send every one of them. The
algorithms' own options are not listed here: they come from each algorithm's parameters.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, StringConstraints

from service.core.algorithms import DEFAULT_ALGORITHM
from service.core.algorithms.contract import Offer
from service.core.algorithms.params import Count
from service.core.auto import OFFERS
from service.core.metrics import METRICS, Metric
from service.core.selection import MethodName
from service.core.types import LARGEST_WEIGHT
from service.errors import Invalid
from service.schemas.option_rules import Options, Rules, option, with_algorithm_options

if TYPE_CHECKING:
    AlgorithmName = str
    MetricName = str
else:
    AlgorithmName = Literal[*OFFERS]
    MetricName = Literal[*METRICS]
FormatName = Literal["json", "csv", "tsv", "ndjson", "parquet", "arrow", "xlsx", "npy"]
ScaleName = Literal["auto", "none", "standard", "minmax", "robust", "mixed"]
MOST_COLUMN_WEIGHT = 1e6
Extra = Literal["names", "distances", "outliers", "outlier_scores", "memberships", "all_distances"]


def _not_an_id(name: str) -> str:
    if name.startswith("m_") or not name.strip("."):
        raise ValueError("a name cannot start with m_, as ids do, or be only dots")
    return name


def _as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _without_blanks(names: list[str]) -> list[str]:
    """So that `log_columns=` in a query or a form is an empty list."""
    return [name for name in names if name]


def _zero_or_moderate(weight: float) -> float:
    if 0 < weight < 1 / MOST_COLUMN_WEIGHT:
        raise ValueError(f"a weight is 0, or at least {1 / MOST_COLUMN_WEIGHT:g}")
    return weight


ColumnWeight = Annotated[
    float, Field(ge=0, le=MOST_COLUMN_WEIGHT), AfterValidator(_zero_or_moderate)
]
Name = Annotated[
    str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,64}$"), AfterValidator(_not_an_id)
]
Text = Annotated[str, StringConstraints(max_length=1000, pattern=r"^[^\x00]*$")]
ColumnName = Annotated[str, StringConstraints(max_length=1000)]  # a file may put a NUL in one
MOST_NA_VALUES = 100
TagKey = Annotated[Text, Field(max_length=128)]
MOST_TAGS = 64
Tags = Annotated[dict[TagKey, Text], Field(max_length=MOST_TAGS)]


OF_THE_FILE = Rules(one_fit=True)
OF_THE_REQUEST = Rules(is_echoed=False)
FOR_CHOOSING_K = Rules(suits=lambda algorithm: algorithm.takes_k, is_echoed=False)
BESIDE_COLUMNS = Rules(dropped_by=("columns",))


class ReadOptions(Options):
    """How to turn a file into a table."""

    format: FormatName | None = option(
        "The file's format. Default: from its type or name.", OF_THE_REQUEST
    )
    charset: Text | None = option("A text file's encoding. Default: UTF-8.", OF_THE_FILE)
    delimiter: str | None = option(
        "What separates a CSV file's cells: one character, or `tab`. Default: from the file.",
        OF_THE_FILE,
        pattern=r"^([\t !#-~]|tab|\\t)$",
    )
    decimal: Annotated[str, StringConstraints(pattern=r"^[.,]$")] | None = option(
        "The decimal mark in numbers written as text, `.` or `,`. Default: from the file.",
        OF_THE_FILE,
    )
    header: bool | None = option(
        "Whether the first row names the columns. Default: from the file.", OF_THE_FILE
    )
    skip_rows: int | None = option(
        "Rows to skip above the table. Default: from the file.", OF_THE_FILE, ge=0, le=100
    )
    na_values: list[Annotated[Text, BeforeValidator(_as_text)]] | None = option(
        "Values that mean missing, besides empty cells, `NA`, `n/a` and the like. The model "
        "keeps them.",
        max_length=MOST_NA_VALUES,
    )
    sheet: Text | None = option(
        "A workbook's sheet. Default: the first with a table of numbers.", OF_THE_FILE
    )
    keep_totals: bool | None = option(
        "Cluster a footer that is labelled as totals too. Default: false.", OF_THE_FILE
    )

    @property
    def model_ref(self) -> str | None:
        """The model that these options name."""
        return None


class LabelOptions(ReadOptions):
    """For an answer that labels the rows."""

    include: list[Extra] | None = option(
        "What to add to the labels: fields of a JSON answer, or columns of a file.", OF_THE_REQUEST
    )


class WeightOptions(ReadOptions):
    weights: list[Annotated[float, Field(ge=0, le=LARGEST_WEIGHT)]] | None = option(
        "One for each row. A weight of 3 counts as three rows, and 0 as none. Default: all 1.",
        Rules(suits=lambda algorithm: algorithm.takes_weights, is_echoed=False),
        fail_fast=True,
    )
    weight_column: ColumnName | None = option(
        "The column that holds the weights.",
        Rules(suits=lambda algorithm: algorithm.takes_weights, dropped_by=("weights",)),
    )


@with_algorithm_options(for_choosing_k=True)
class SelectOptions(WeightOptions):
    """What a fit and a choice of k share."""

    algorithm: AlgorithmName | None = option(
        f"`auto` tries several and picks one. Default: `{DEFAULT_ALGORITHM}`."
    )
    metric: MetricName | None = option(
        "Default: `euclidean`, or the algorithm's own if it cannot use that."
    )
    k_min: Count | None = option("The lowest k to try. Default: 1.", FOR_CHOOSING_K)
    k_max: Count | None = option(
        "The highest k to try. Default: 128, or what the rows support.", FOR_CHOOSING_K
    )
    method: MethodName | None = option(
        "How to choose k. Default: `auto`, by the elbow, the silhouette and stability.",
        FOR_CHOOSING_K,
    )
    seed: int | None = option("The same request gives the same answer. Default: 0.", ge=0, le=2**53)
    scale: ScaleName | None = option(
        "Default: `auto`, which gives named columns an equal say unless they share a unit.",
        Rules(dropped_by=("metric",)),
    )
    log_columns: Annotated[list[ColumnName], AfterValidator(_without_blanks)] | None = option(
        "Columns to cluster on a log scale. Default: with `scale=auto`, the skewed amounts.",
        Rules(dropped_by=("metric", "scale")),
    )
    column_weights: dict[ColumnName, ColumnWeight] | None = option(
        "Factors on columns after scaling. 0 leaves a column out. Default: 1 each.",
        Rules(dropped_by=("metric",)),
    )
    columns: list[ColumnName] | None = option(
        "The features. Default: numbers and flags, and see `categories`.", min_length=1
    )
    categories: Literal["auto", "all", "none"] | None = option(
        "Whether text columns with few values are features. Default: `auto`, where they are at "
        "least half of the columns."
    )
    exclude: list[ColumnName] | None = option("Columns that are not features.", BESIDE_COLUMNS)
    categorical: list[ColumnName] | None = option(
        "Columns to encode with one feature for each value.", BESIDE_COLUMNS
    )
    missing: Literal["mean", "error"] | None = option(
        "What to do with missing cells. Default: `mean`."
    )
    source: Text | None = option(
        "A Parquet file or folder under a root that the operator lists, in place of rows.",
        OF_THE_FILE,
    )

    @property
    def the_algorithm(self) -> Offer:
        return OFFERS[self.algorithm or DEFAULT_ALGORITHM]

    @property
    def the_metric(self) -> Metric:
        return METRICS[self.metric or self.the_algorithm.metrics[0]]

    @property
    def in_data_units(self) -> list[str]:
        """The given options that are measured in the input's units."""
        own = self.the_algorithm.params.options()
        return list(self.given(*(name for name, about in own.items() if about.in_data_units)))

    @property
    def keeps_units(self) -> bool:
        """Whether something is measured in the input's units, so that `auto` must not scale."""
        return bool(self.in_data_units) or not self.the_metric.scales_by_default


@with_algorithm_options(for_choosing_k=False)
class FitOptions(LabelOptions, SelectOptions):
    name: Name | None = option("Makes this fit the next version of that name.", OF_THE_REQUEST)
    tags: Tags | None = option("Your own notes on the model.", OF_THE_REQUEST)
    based_on: Text | None = option(
        "A model whose options and features are the defaults, and whose labels are kept.",
        OF_THE_REQUEST,
    )
    order_by: ColumnName | None = option(
        "A first fit numbers its clusters by the rising mean of this column, which need not be a "
        "feature. Default: by falling size.",
        Rules(dropped_by=("initial_centers",)),
    )
    text_column: ColumnName | None = option(
        "The text that gives each cluster its `keywords` and `examples`. Default: where the "
        "features are embeddings, the wordiest column of free text.",
        Rules(dropped_by=("keep_text", "source")),
    )
    keep_text: bool | None = option(
        "False keeps no `keywords`, `examples` or `typical_names`, and no words in `others`. "
        "Default: true.",
        Rules(dropped_by=("text_column",)),
    )
    store: bool | None = option(
        "False returns the result and keeps nothing. Default: true.", OF_THE_REQUEST
    )

    @property
    def model_ref(self) -> str | None:
        return self.based_on


class PredictOptions(LabelOptions):
    """A JSON answer has `distances` whether or not they are included."""


class BatchOptions(PredictOptions):
    model: Text | None = option("Required: the model's id, `NAME`, `NAME:3` or `NAME@alias`.")
    source: Text | None = option(
        "A Parquet file or folder under a root that the operator lists, in place of rows. The "
        "labelled rows are written under the operator's output root."
    )

    @property
    def model_ref(self) -> str | None:
        if not self.model:
            raise Invalid("Name the model to predict with in the option `model`.")
        return self.model


class EvaluateOptions(WeightOptions):
    label_column: ColumnName | None = option(
        "A column of known classes, to compare the clusters with."
    )


class UpdateOptions(LabelOptions, WeightOptions):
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
