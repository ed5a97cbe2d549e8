"""What a model says about rows: their labels, what `include` adds, and what is out of range."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import orjson
import polars as pl

from service.core.explain.outliers import are_outliers, outlier_scores
from service.core.kernels.text import WORD_BYTES, join_words
from service.core.placing import Assignment, Placed
from service.core.types import Dataset, Ints
from service.errors import Notice
from service.phrases import SHOWN_NAMES, listed, quoted
from service.registry.model import Model
from service.schemas.options import Extra
from service.tables.added_columns import ADDED_COLUMNS

BY_CLUSTER = ("memberships", "all_distances")  # each (n, k), by rising label
# Copying labels' text pays off past this many rows, and the next for each label that is spelt.
WRITTEN_ROWS = 4096
ROWS_A_WORD = 64

# Under their names in a JSON answer: arrays of (n,) or (n, k), and the names as a series of text.
Outputs = dict[str, Any]


class Assigned(NamedTuple):
    """Rows, and the clusters that a model gives them."""

    rows: Placed
    assignment: Assignment


def included(model: Model, asked: Collection[Extra] | None, is_file: bool) -> list[Extra]:
    """A file has the clusters' names unasked, once there are any."""
    names: list[Extra] = ["names"] if is_file and model.cluster_names else []
    return [*names, *(asked or ())]


def outputs_of(model: Model, assigned: Assigned, include: Collection[Extra]) -> Outputs:
    """The labels and then what is included, always in one order."""
    return {"labels": model.public(assigned.assignment.labels)} | _extras(model, assigned, include)


def _extras(model: Model, assigned: Assigned, include: Collection[Extra]) -> Outputs:
    rows, assignment = assigned
    clustering = model.clustering
    outputs: Outputs = {}
    if "names" in include:
        by_position = pl.Series([*map(model.cluster_name, range(model.k)), None], dtype=pl.String)
        outputs["names"] = by_position.gather(assignment.labels)  # -1 takes the last
    if "distances" in include:
        outputs["distances"] = assignment.distances
    if "outliers" in include or "outlier_scores" in include:
        scores = outlier_scores(rows, assignment, clustering.centers, model.norm)
        if "outliers" in include:
            outputs["outliers"] = are_outliers(scores)
        if "outlier_scores" in include:
            outputs["outlier_scores"] = scores
    if "memberships" in include:
        outputs["memberships"] = clustering.memberships(rows).take(model.order, axis=1)
    if "all_distances" in include:
        outputs["all_distances"] = rows.distances_to(clustering.centers).take(model.order, axis=1)
    return outputs


def fields_of(model: Model, assigned: Assigned, include: Collection[Extra]) -> Outputs:
    """As `outputs_of`, for a JSON answer."""
    positions = assigned.assignment.labels
    is_long = len(positions) > WRITTEN_ROWS + ROWS_A_WORD * model.k
    labels = _labels_as_json(model, positions) if is_long else model.public(positions)
    outputs: Outputs = {"labels": labels} | _extras(model, assigned, include)
    if "names" in outputs:
        outputs["names"] = outputs["names"].to_list()
    if outputs.keys().isdisjoint(BY_CLUSTER):
        return outputs
    return outputs | {"cluster_labels": model.labels[model.order]}


def _labels_as_json(model: Model, positions: Ints) -> orjson.Fragment:
    """Each cluster's label is spelt once, and then copied without the GIL."""
    words = np.array([b"%d," % label for label in [*model.labels.tolist(), -1]], f"S{WORD_BYTES}")
    lengths = np.strings.str_len(words).astype(np.int32)
    text = np.empty(1 + len(positions) * int(lengths.max()) + WORD_BYTES, np.uint8)
    end = join_words(positions, words[:, None].view(np.uint8), lengths, text[1:])
    text[[0, end]] = list(b"[]")  # the second takes the last comma's place
    return orjson.Fragment(text[: end + 1].tobytes())


def as_columns(model: Model, outputs: Outputs) -> Outputs:
    """For a file: each (n,), under its column's name."""
    columns: Outputs = {}
    for name, values in outputs.items():
        if name in BY_CLUSTER:
            names = map(ADDED_COLUMNS[name].format, model.labels[model.order])
            columns |= dict(zip(names, values.T, strict=True))
        else:
            columns[ADDED_COLUMNS[name]] = values
    return columns


def out_of_range(model: Model, dataset: Dataset) -> list[Notice]:
    """A warning for each column whose values are nothing like the fit's, and one for any rest."""
    ranges = model.ranges
    strays = ranges.strays(dataset) if ranges else None
    if ranges is None or strays is None:
        return []
    recipe = model.recipe
    shown = np.vstack([strays, ranges.fitted])
    examples, least, greatest = np.where(shown == ranges.zeros, 0, recipe.unscaled(shown))
    _, usual, _ = ranges.sizes
    features = np.flatnonzero(~np.isnan(strays))
    owners, firsts = np.unique(recipe.owners[features], return_index=True)
    names = [recipe.columns[owner] for owner in owners]

    messages = []
    for name, feature in zip(names[:SHOWN_NAMES], features[firsts], strict=False):
        example = examples[feature]
        if least[feature] <= example <= greatest[feature]:
            fault = f"mostly tiny values, such as {example:.7g}"
            fitted = f"had a median size of {usual[feature]:.7g}"
        else:
            fault = f"values such as {example:.7g}"
            fitted = f"ran from {least[feature]:.7g} to {greatest[feature]:.7g}"
        messages.append(
            f"{quoted(name)} has {fault}, unlike those of the fit, which {fitted}. Check the "
            "column's unit, or fit again if the data has changed."
        )
    if rest := names[SHOWN_NAMES:]:
        messages.append(f"The values of {listed(rest)} are also unlike those of the fit.")
    return [Notice("out_of_range", message) for message in messages]
