"""`order_by`: a first fit's labels rise with a column's mean, and a later one says if they do."""

from dataclasses import replace

import numpy as np

from service.core.observed import observe_clusters
from service.core.rows import Points
from service.core.types import Floats, Ints
from service.errors import Invalid, Notice
from service.phrases import listed, quoted
from service.registry.model import Model
from service.schemas.options import FitOptions
from service.tables.allowance import Allowance
from service.tables.recipe import Recipe
from service.tables.recipe.kinds import Column
from service.tables.recipe.order_column import read_order
from service.tables.table import NameIndex, Table


def order_values(
    table: Table | None, recipe: Recipe, options: FitOptions, allowance: Allowance
) -> Floats | None:
    """(n,) the cells of `order_by`, if it is given and the rows are in the request."""
    name = options.order_by
    if not name:
        return None
    if table:
        position = table.require(name, "order_by")
        return read_order(Column(table, position, recipe.na_values, allowance))
    if _feature_of(recipe, name) is None:
        raise Invalid(
            f"Of a `source` only the features are read, so `order_by` cannot name {quoted(name)}. "
            f"Name a number among {listed(recipe.columns)}."
        )
    return None


def cluster_means(model: Model, values: Floats | None, labels: Ints, rows: Points) -> Floats | None:
    """(k,) of `order_by`, with NaN where a cluster has no value. `values` are `order_values`."""
    if values is None:
        return feature_means(model)
    column = Points(values[:, None], rows.given_weights, run=rows.run)
    # About one of the values, so that a constant ties and a large offset costs no precision.
    origins = np.full((model.k, 1), values[np.nanargmin(np.abs(values))])
    observed = observe_clusters(column, labels, origins)
    return np.where(observed.masses > 0, observed.means, np.nan)[:, 0]


def feature_means(model: Model) -> Floats | None:
    """(k,) as the model itself has them. None unless `order_by` names a feature."""
    name = model.options.order_by
    feature = _feature_of(model.recipe, name) if name else None
    if feature is None:
        return None
    profiles = model.profiles
    means = profiles.means[profiles.features == feature]
    if len(means) == model.k:
        return np.asarray(means)
    return model.in_input_units(model.clustering.centers)[:, feature]


def _feature_of(recipe: Recipe, name: str) -> int | None:
    place = NameIndex(recipe.columns).find(name)
    if place is None or recipe.kinds[place].width > 1:
        return None
    return int(recipe.first_features[place])


def numbered_by(model: Model, means: Floats | None) -> Model:
    """With labels by rising mean. Ties keep their order, and clusters with no mean come last."""
    if means is None:
        return model
    labels = np.lexsort([model.labels, means]).argsort()
    notices = []
    if lacking := np.count_nonzero(np.isnan(means)):
        message = (
            f"{quoted(model.options.order_by)} has no value in {lacking} of the clusters, so "
            "`order_by` puts them last."
        )
        notices.append(Notice("order_unknown", message))
    return replace(model, labels=labels, warnings=model.warnings + notices)


def with_order_checked(model: Model, means: Floats | None) -> Model:
    """With a warning if labels that were kept from a base do not rise with the means."""
    if means is None:
        return model
    known = model.order[~np.isnan(means[model.order])]
    if (np.diff(means[known]) >= 0).all():
        return model
    rising = model.labels[known[means[known].argsort(kind="stable")]]
    message = (
        f"The clusters keep their labels, which by rising {quoted(model.options.order_by)} now run "
        f"{listed(rising.astype(str).tolist())}. To number them afresh, post the `options` with "
        "no `based_on`, under a new `name`."
    )
    return replace(model, warnings=[*model.warnings, Notice("order_changed", message)])
