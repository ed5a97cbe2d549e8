"""The options of a fit that is `based_on` a model: the model's own, wherever the caller is silent.

The features are settled first, and every option that names columns then follows them.
"""

from collections.abc import Iterable
from typing import Any

from service.core.algorithms.contract import Offer
from service.core.auto import OFFERS
from service.errors import Invalid, Notice
from service.phrases import fold, listed, quoted
from service.registry.model import Model
from service.schemas.options import FitOptions
from service.tables.allowance import Allowance
from service.tables.recipe import all_categories
from service.tables.table import Table


def inherited(
    options: FitOptions, base: Model, table: Table | None, allowance: Allowance
) -> tuple[FitOptions, list[Notice]]:
    """`table` is None for a `source`."""
    gone = _no_longer_sent(base, table)
    columns = options.columns or _features(options, base, table, gone, allowance)
    given = options.all_given()
    if _without(columns, base.recipe.columns) and is_auto_scaled(options, base):
        given["scale"] = "auto"  # the base's was chosen for other columns

    defaults = base.options.all_given()
    algorithm = _algorithm(options, base)
    if base.clustering.metric.name not in algorithm.metrics:
        del defaults["metric"]
    if base.k < 2 and (base.selection or "k" not in defaults):
        defaults = _without_count(defaults)
    defaults |= _same_treatment(options, base, columns)
    kept = {name: defaults[name] for name in defaults if _still_applies(name, algorithm, given)}
    notices = []
    if "order_by" not in given and not _can_order_by(kept.get("order_by"), columns, table):
        message = f"{quoted(kept.pop('order_by'))} is not read, so `order_by` no longer applies."
        notices.append(Notice("order_unknown", message))
    if options.columns:
        return FitOptions.model_construct(**kept | given), notices

    excluded = _without(_left_out(base.options), columns) + (options.exclude or [])
    given["exclude"] = list(dict.fromkeys(_without(excluded, gone))) or None
    dropped = _without(_among(base.recipe.columns, gone), options.exclude or ())
    message = f"Features of {base.id} that were not sent, and so are left out: {listed(dropped)}."
    if dropped:
        notices.append(Notice("features_dropped", message))
    return FitOptions.model_construct(**kept | given), notices


def is_auto_scaled(options: FitOptions, base: Model | None) -> bool:
    """Whether scaling and logs are left to `auto`, by the caller's options or else the base's."""
    if base:
        options = options.model_copy(update={"algorithm": _algorithm(options, base).name})
    if options.keeps_units or options.log_columns is not None:
        return False
    if options.scale:
        return options.scale == "auto"
    return base.is_auto_scaled if base else True


def _algorithm(options: FitOptions, base: Model) -> Offer:
    return OFFERS[options.algorithm or base.clustering.algorithm.name]


def _still_applies(name: str, algorithm: Offer, given: dict[str, Any]) -> bool:
    rules = FitOptions.rules(name)
    return (
        rules.suits(algorithm) and not rules.one_fit and given.keys().isdisjoint(rules.dropped_by)
    )


def _can_order_by(name: str | None, features: list[str], table: Table | None) -> bool:
    """Of a source, only the features are read."""
    return not name or bool(_among([name], table.names if table else features))


def _without_count(defaults: dict[str, Any]) -> dict[str, Any]:
    """That the base found no groups says nothing of new rows, so they are counted afresh."""
    counting = {"k", *(name for name in defaults if "k" in FitOptions.rules(name).dropped_by)}
    return {name: value for name, value in defaults.items() if name not in counting}


def _no_longer_sent(base: Model, table: Table | None) -> list[str]:
    """Of the columns that the base used or left out by name."""
    if table is None or base.recipe.unnamed_width:
        return []
    named = base.recipe.columns + _left_out(base.options)
    return [name for name in named if table.find(name) is None]


def _features(
    options: FitOptions, base: Model, table: Table | None, gone: list[str], allowance: Allowance
) -> list[str]:
    """The base's, less those that are gone or left out, and with those that `options` bring in."""
    columns = base.recipe.columns
    added = list(options.categorical or ())
    if table:
        added += [name for name in options.column_weights or () if table.find(name) is not None]
    if options.categories != base.options.categories:
        if options.categories == "none":
            columns = _without(columns, base.recipe.text_columns)
        elif options.categories == "all" and table:
            found = all_categories(table, options.na_values or base.options.na_values, allowance)
            added += _without(found, _left_out(base.options))
    aside = [*gone, *_left_out(options), *options.given("weight_column").values()]
    columns = _without(columns + _without(dict.fromkeys(added), columns), aside)
    if not columns:
        raise Invalid(
            f"No feature of {base.id} is left: it has {listed(base.recipe.columns)}. Send some of "
            "them, or name others in `columns`."
        )
    return columns


def _same_treatment(options: FitOptions, base: Model, columns: list[str]) -> dict[str, Any]:
    """The base's options that name columns, for these features."""
    old = base.options
    weights = {name: weight for name, weight in (old.column_weights or {}).items() if weight}
    same: dict[str, Any] = {
        "columns": columns,
        "categorical": _among(old.categorical or (), columns) or None,
        "log_columns": _without(_among(old.log_columns or (), columns), options.categorical or ()),
        "column_weights": {name: weights[name] for name in _among(weights, columns)} or None,
    }
    if base.recipe.unnamed_width and not old.columns:  # the next rows may come with names
        same |= {"columns": None, "categories": old.categories or "none"}
    return same


def _left_out(options: FitOptions) -> list[str]:
    weightless = [name for name, weight in (options.column_weights or {}).items() if not weight]
    return [*(options.exclude or ()), *weightless]


def _among(names: Iterable[str], others: Iterable[str]) -> list[str]:
    folded = set(map(fold, others))
    return [name for name in names if fold(name) in folded]


def _without(names: Iterable[str], others: Iterable[str]) -> list[str]:
    folded = set(map(fold, others))
    return [name for name in names if fold(name) not in folded]
