"""Warnings about a table that is readable but probably not what its sender meant."""

import re

import numpy as np

from service.core.types import Floats, Ints, Moments
from service.errors import Notice
from service.phrases import listed, quoted
from service.tables.recipe.choice.names import coordinates
from service.tables.recipe.recipe import Recipe
from service.tables.recipe.scaling import are_rounding_noise, deviations_of
from service.tables.recipe.unit_groups import widest_over_median

SAMPLE_CELLS = 2**17
LEAST_CODE = 99  # in size: smaller round values are too often data
MOST_CODES = 3  # that get a warning
DOMINANT_SHARE = 0.95
DIFFERENT_UNITS = 20  # the widest column's deviation over the median's, for the warning `scaled`
UNEVEN_SAY = 3  # the widest column's deviation over the narrowest's, for the warning `not_scaled`
_CODE = re.compile(r"-?9{2,}(\.9+)?|-[1-9]0{2,}|-32768")


def missing_codes(values: Floats, features: list[str]) -> list[Notice]:
    """A round extreme that stands well apart from a column's other values."""
    sample = np.ascontiguousarray(values[:: values.size // SAMPLE_CELLS + 1].T)
    suspects: dict[str, list[str]] = {}
    for extremes in (np.fmin.reduce(sample, 1), np.fmax.reduce(sample, 1)):
        for j in np.flatnonzero(np.abs(extremes) >= LEAST_CODE):
            if _CODE.fullmatch(code := f"{extremes[j]:.10g}"):
                others = sample[j][np.abs(sample[j] - extremes[j]) > 0]
                if len(others) > 2 and _stands_apart(extremes[j], others):
                    suspects.setdefault(code, []).append(features[j])
    return [
        Notice(
            "missing_code",
            f"{code} in {listed(names)} looks like a code for missing. If so, set "
            f"`na_values={code}`.",
        )
        for code, names in list(suspects.items())[:MOST_CODES]
    ]


def _stands_apart(code: float, others: Floats) -> bool:
    """Whether it alone is negative, or two deviations from its nearest neighbour."""
    return bool(code < 0 <= others.min() or np.abs(others - code).min() > 2 * others.std())


def dominance(variances: Floats, features: list[str]) -> list[Notice]:
    """One column that holds nearly all of the variance."""
    if np.count_nonzero(variances) < 2:
        return []
    share = variances.max() / variances.sum()
    if share < DOMINANT_SHARE or (len(features) == 2 and coordinates(features)):
        return []
    message = (
        f"{quoted(features[variances.argmax()])} holds {share:.1%} of the variance, so it all but "
        "decides the clusters. If the columns are in different units, set `scale=standard`."
    )
    return [Notice("dominant_column", message)]


def about_scaling(moments: Moments, recipe: Recipe) -> list[Notice]:
    """Where `scale=auto` changed much. `moments` are in input units."""
    notices = []
    is_noise = are_rounding_noise(moments) & recipe.is_amount
    deviations = deviations_of(moments) * (recipe.is_amount & ~is_noise)
    if widest_over_median(deviations) > DIFFERENT_UNITS:
        message = (
            f"The columns were scaled, or {quoted(recipe.features[deviations.argmax()])} would "
            "drown most others. Only if they all share a unit, set `scale=none`."
        )
        notices.append(Notice("scaled", message))
    if is_noise.any():
        names = listed([recipe.features[feature] for feature in np.flatnonzero(is_noise)])
        message = (
            f"Taken for constants that differ only by rounding: {names}. If the differences "
            "matter, set `scale=standard`."
        )
        notices.append(Notice("rounding_noise", message))
    return notices


def about_not_scaling(moments: Moments, recipe: Recipe, groups: Ints, option: str) -> list[Notice]:
    """Where `option` kept `scale=auto` from evening out the `groups` of features."""
    deviations = deviations_of(moments)
    widest = deviations.argmax()
    is_drowned = (deviations > 0) & (UNEVEN_SAY * deviations < deviations[widest])
    if not (is_drowned & (groups != groups[widest])).any():
        return []
    message = (
        f"With `{option}` the columns are not scaled, so {quoted(recipe.features[widest])} counts "
        "most. Set `scale`, or fit `based_on` a model to use its scaling."
    )
    return [Notice("not_scaled", message)]


def about_lone_skew(column: str) -> Notice:
    message = (
        f"{quoted(column)} has a long tail and is clustered as it is, so most rows may share a "
        "cluster. To group it by ratios instead, name it in `log_columns`."
    )
    return Notice("skewed_column", message)


def about_places(values: Floats, recipe: Recipe) -> list[Notice]:
    """About latitude and longitude, if the metric or the names show them among the columns."""
    columns = recipe.columns
    found = [0, 1] if recipe.is_place and len(columns) == 2 else coordinates(columns)
    if not found:
        return []
    pair = listed([columns[j] for j in found])
    latitude, longitude = recipe.owners.searchsorted(found)
    notices = []
    # That is open sea, where geocoders put what they cannot find.
    if ((values[:, latitude] == 0) & (values[:, longitude] == 0)).any():
        message = f"0, 0 in {pair} looks like a code for missing. If so, set `na_values=0`."
        notices.append(Notice("missing_code", message))
    if len(columns) > 2:
        message = (
            f"{pair} are clustered as plain numbers among other columns. To cluster by place, name "
            "only them in `columns` and set `metric=haversine`."
        )
        notices.append(Notice("mixed_coordinates", message))
    elif not recipe.is_place:
        message = (
            f"{pair} are clustered as plain numbers, so east to west is stretched and the date "
            "line splits neighbours. To cluster by kilometres, set `metric=haversine`."
        )
        notices.append(Notice("flat_coordinates", message))
    return notices
