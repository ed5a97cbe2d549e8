"""How a model was made, in words."""

from typing import NamedTuple

import numpy as np

from service.registry.model import Model
from service.report.wording import amount, exact, name
from service.schemas.answers import Reason

MOST_COLUMNS = 30
ALGORITHMS = {
    "kmeans": "k-means, which puts each row with the nearest of k averages",
    "kmedians": "k-medians, which puts each row with the nearest of k medians",
    "kmedoids": "k-medoids, which puts each row with the nearest of k real rows",
    "bisecting": "bisecting k-means, which splits one group in two at a time",
    "ward": "Ward's method, which joins the two most alike groups at a time",
    "fuzzy_cmeans": "fuzzy c-means, in which a row belongs to every cluster by degrees",
    "gaussian_mixture": "a Gaussian mixture, in which each cluster has its own size and shape",
    "spectral": "spectral clustering, which follows chains of neighbouring rows",
    "dbscan": "DBSCAN, which finds dense regions and leaves the rows between them out",
    "hdbscan": "HDBSCAN, which finds regions denser than their surroundings",
}
DISTANCES = {
    "euclidean": "in a straight line (Euclidean)",
    "manhattan": "as the sum of the differences (Manhattan)",
    "cosine": "by the angle between rows (cosine)",
    "haversine": "in kilometres along the globe (haversine)",
}
SCALES = {
    "none": "The columns were not rescaled.",
    "standard": "Each column was scaled by its standard deviation, so its unit does not matter.",
    "minmax": "Each column was scaled by its range, so its unit does not matter.",
    "robust": "Each column was scaled by its interquartile range, so its unit does not matter.",
    "mixed": "The columns were put on a common scale, so their units do not matter.",
}
REASONS: dict[Reason, str] = {
    "identifier": "Identifiers",
    "index": "Row index",
    "text": "Text",
    "date": "Dates",
    "label": "Known classes or earlier clusters",
    "empty": "Empty",
    "excluded": "Left out on request",
    "weight": "Used as the rows' weights",
}


class Treatment(NamedTuple):
    """What the recipe does to one column."""

    column: str
    steps: str
    fill: str  # what an empty cell counts as, if that is one number
    influence: float


def size_bounds(model: Model) -> list[str]:
    """What each cluster's size was held to."""
    options = model.options.all_given()
    bounds = []
    if least := options.get("size_min"):
        bounds.append(f"at least {exact(least)}")
    if most := options.get("size_max"):
        bounds.append(f"at most {exact(most)}")
    if (balance := options.get("balance")) is not None:
        within = f"within {exact(100 * balance)}% of the average"
        bounds.append(within if balance else "as equal as can be")
    return bounds


def treatments(model: Model) -> list[Treatment]:
    """Of the columns that separate the clusters most."""
    recipe = model.recipe
    influences = np.bincount(recipe.owners, model.clustering.influences())
    weights = recipe.column_weights(model.options.column_weights)
    found = []
    for place in np.argsort(-influences, kind="stable")[:MOST_COLUMNS].tolist():
        kind = recipe.kinds[place]
        first = recipe.first_features[place]
        steps = [_kind_in_words(kind.name, kind.width)]
        if recipe.steps.log_shifts[first]:
            steps.append("log scale")
        if weights[place] != 1:
            steps.append(f"weight {amount(weights[place])}")
        is_number = kind.width == 1 and kind.name != "flag"
        fill = amount(recipe.fills[first]) if is_number else "average"
        column = name(recipe.columns[place])
        found.append(Treatment(column, ", ".join(steps), fill, influences[place]))
    return found


def _kind_in_words(kind: str, width: int) -> str:
    words = {"flag": "Yes or no", "category": f"{width} categories", "vector": f"{width} numbers"}
    return words.get(kind, "Number")


def left_out(model: Model) -> dict[str, list[str]]:
    """The names of the columns that were not used, by the reason."""
    columns: dict[str, list[str]] = {}
    for column, reason in model.ignored_columns.items():
        columns.setdefault(REASONS[reason], []).append(column or "(no name)")
    return columns


def scores(model: Model) -> dict[str, float]:
    """With those of the algorithm's own outputs that are single numbers."""
    figures = {
        "Silhouette": model.scores.silhouette,
        "Calinski-Harabasz": model.scores.calinski_harabasz,
        "Davies-Bouldin": model.scores.davies_bouldin,
        "Inertia": model.inertia if model.k else None,
    }
    for output, value in vars(model.details).items():
        figures[output.replace("_", " ").capitalize()] = value
    return {title: value for title, value in figures.items() if isinstance(value, int | float)}
