"""Answers as they are sent. Nothing reads them back."""

from typing import Any

import numpy as np

from service.core.trace import Step
from service.registry.model import Model, timestamp
from service.schemas.answers import OWN_OUTPUTS

NUMBER_BYTES = 64  # in input units, and as JSON text with room to grow
CLUSTER_BYTES = 4096
FEATURE_BYTES = 1024  # its part of `recipe`


def answer_bytes(model: Model) -> int:
    """The memory that a model's document takes to build and write."""
    numbers = model.clustering.centers.size + sum(step.size for step in model.trace or ())
    return (
        NUMBER_BYTES * numbers + CLUSTER_BYTES * model.k + FEATURE_BYTES * len(model.recipe.fills)
    )


def model_document(model: Model, aliases: list[str]) -> dict[str, Any]:
    """As `schemas.answers.Model` describes it."""
    own_outputs = vars(model.details.with_labels(model.labels))
    return {
        "id": model.id,
        "name": model.name,
        "version": model.version,
        "aliases": aliases,
        "tags": model.tags,
        "created_at": timestamp(model.created_at),
        "algorithm": model.clustering.algorithm.name,
        "k": model.k,
        "n_rows": model.n_rows,
        "report_url": f"/v1/models/{model.id}/report" if model.id else None,
        "options": model.options.all_given(),
        "features": model.recipe.features,
        "recipe": _recipe(model),
        "ignored_columns": [
            {"name": name, "reason": reason} for name, reason in model.ignored_columns.items()
        ],
        "centers": model.in_input_units(model.clustering.centers[model.order]),
        "breaks": model.breaks,
        "clusters": _clusters(model),
        "inertia": model.inertia,
        "objective": model.objective,
        "n_iter": model.n_iter,
        "converged": model.converged,
        "scores": model.scores,
        **dict.fromkeys(OWN_OUTPUTS) | own_outputs,
        "selection": model.selection,
        "changes": model.changes,
        "trace": _trace(model),
        "warnings": model.warnings,
    }


def _recipe(model: Model) -> list[dict[str, Any]]:
    recipe = model.recipe
    influences = np.bincount(recipe.owners, model.clustering.influences()).tolist()
    weights = recipe.column_weights(model.options.column_weights).tolist()
    shifts, offsets, divisors = (step.tolist() for step in recipe.steps)
    fills = recipe.fills.tolist()
    columns = []
    for place, first in enumerate(recipe.first_features.tolist()):
        kind = recipe.kinds[place]
        own = slice(first, first + kind.width)
        columns.append(
            {
                "column": recipe.columns[place],
                "kind": kind.name,
                "influence": influences[place],
                "levels": getattr(kind, "levels", None),
                "fills": fills[own],
                "log": shifts[first] > 0,
                "log_shift": shifts[first] or None,
                "offsets": offsets[own],
                "divisors": divisors[own],
                "weight": weights[place],
            }
        )
    return columns


def _clusters(model: Model) -> list[dict[str, Any]]:
    profiles = model.profiles
    features = np.array(model.recipe.features, object)
    extremes = profiles.extremes
    clusters = []
    for position in model.order.tolist():
        names = features[profiles.features[position]].tolist()
        topic = model.topic(position)
        typical_rows = profiles.typical_rows[position].tolist()
        minimum, maximum = ([], []) if extremes is None else extremes[:, position].tolist()
        clusters.append(
            {
                "label": model.labels[position],
                "name": model.cluster_name(position),
                "size": profiles.sizes[position],
                "weight": model.clustering.weights[position],
                "description": model.description(position),
                "rule": model.rule(position),
                "spread": profiles.spreads[position],
                "stability": None if model.stability is None else model.stability[position],
                "mean": dict(zip(names, profiles.means[position].tolist(), strict=True)),
                "deviation": dict(zip(names, profiles.deviations[position].tolist(), strict=True)),
                "minimum": dict(zip(names, minimum, strict=False)),
                "maximum": dict(zip(names, maximum, strict=False)),
                "distinctive": profiles.distinctive(position, model.recipe.features),
                "others": model.others[position] if model.others else {},
                "keywords": topic.keywords,
                "examples": topic.examples,
                "typical_rows": [row for row in typical_rows if row >= 0],
                "typical_names": model.typical_names[position] if model.typical_names else [],
            }
        )
    return clusters


def _trace(model: Model) -> list[dict[str, Any]] | None:
    if not model.trace:
        return None
    return [_step(model, iteration, step) for iteration, step in enumerate(model.trace[1:], 1)]


def _step(model: Model, iteration: int, step: Step) -> dict[str, Any]:
    return {
        "iteration": iteration,
        "distances": None if step.distances is None else step.distances.take(model.order, axis=1),
        "labels": None if step.labels is None else model.public(step.labels),
        "centers": model.in_input_units(step.centers[model.order]),
    }
