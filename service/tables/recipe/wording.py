"""Clusters' rules and descriptions, in the words of the file's own columns."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from service.core.explain.profiles import DISTINCTIVE_CONTRAST, Profiles
from service.core.explain.rules import Condition
from service.core.types import Ints
from service.tables.recipe.kinds.category import Category
from service.tables.recipe.kinds.flag import Flag
from service.tables.recipe.recipe import Recipe

LEAST_GROUPED = 10_000  # smaller numbers have no separator, as years have none
PLAIN_SIZES = (1e-6, 1e15)  # outside them, a number has an exponent
MOST_LISTED_LEVELS = 3
NEARLY_ALL = 0.95
SHOWN_DIGITS = 3  # of a mean that tells two clusters apart
LEAST_DIFFERENCE = 0.05  # between such means, in overall deviations
RANGE_DIGITS = 6
DEGREE_KM = 111  # of latitude
PLACE_DECIMALS = (1, 4)  # of a degree: from about 10 km to about 10 m


def number_text(value: float) -> str:
    """It reads back as exactly this value."""
    if value and not PLAIN_SIZES[0] <= abs(value) < PLAIN_SIZES[1]:
        return repr(value)
    if abs(value) >= LEAST_GROUPED:
        return f"{value:,}".removesuffix(".0")
    return np.format_float_positional(value + 0.0, trim="-")


def rule_text(conditions: list[Condition], recipe: Recipe) -> str:
    """Columns come in the file's order, and a lower bound before an upper one."""
    by_column = defaultdict[int, list[Condition]](list)
    for condition in sorted(conditions, key=lambda each: (each.feature, each.bounds[1] < np.inf)):
        by_column[int(recipe.owners[condition.feature])].append(condition)
    return " and ".join(
        f"{recipe.columns[place]} {comparison}"
        for place, own in by_column.items()
        for comparison in _comparisons(own, place, recipe)
    )


def _comparisons(conditions: list[Condition], place: int, recipe: Recipe) -> Iterator[str]:
    kind = recipe.kinds[place]
    if isinstance(kind, Category):
        yield from _of_levels(conditions, kind, int(recipe.first_features[place]))
        return
    for _, operator, value in conditions:
        if isinstance(kind, Flag) and operator == "=" and value in (0, 1):
            yield "is true" if value else "is false"
        else:
            yield f"{operator} {number_text(value)}"


def _of_levels(conditions: list[Condition], kind: Category, first_feature: int) -> list[str]:
    """Each condition asks for one level, or rules one out."""

    def text(level: int) -> str:
        return json.dumps(kind.levels[level], ensure_ascii=False)

    if wanted := [each.feature - first_feature for each in conditions if each.value]:
        return [f"= {text(wanted[0])}"]
    barred = [each.feature - first_feature for each in conditions]
    left = [level for level in range(kind.width) if level not in barred]
    if len(left) == 1:
        return [f"= {text(left[0])}"]
    if len(barred) > 1 and len(left) <= MOST_LISTED_LEVELS:
        return [f"in ({', '.join(map(text, left))})"]
    return [f"!= {text(level)}" for level in barred]


def descriptions(profiles: Profiles, recipe: Recipe, *, are_places: bool) -> list[str]:
    """By position. Two may be equal."""
    k, described = profiles.features.shape
    is_whole = described == len(recipe.features)
    if is_whole and are_places:
        return _by_place(profiles)
    is_line = is_whole and described == 1
    return [
        (is_line and _by_range(profiles, each, recipe)) or _by_features(profiles, each, recipe)
        for each in range(k)
    ]


def _by_place(profiles: Profiles) -> list[str]:
    """The centres, as finely as the usual cluster's spread calls for."""
    spread = float(np.median(profiles.spreads)) / DEGREE_KM if len(profiles.spreads) else 0
    decimals = np.clip(1 - math.floor(math.log10(spread or 1)), *PLACE_DECIMALS)

    def degrees(value: float, sides: str) -> str:
        return f"{abs(value):.{decimals}f}°{sides[value < 0]}"

    return [
        f"around {degrees(latitude, 'NS')}, {degrees(longitude, 'EW')}"
        for latitude, longitude in profiles.means.tolist()
    ]


def _by_range(profiles: Profiles, position: int, recipe: Recipe) -> str | None:
    """If the model's one feature is a number: "high" would not tell its tiers apart."""
    if _answer(0, True, recipe) or profiles.extremes is None:
        return None
    ends = profiles.extremes[:, position, 0].tolist()
    if any(map(math.isnan, ends)):
        return None
    least, greatest = (_rounded_text(end, RANGE_DIGITS) for end in ends)
    column = recipe.features[0]
    return f"{column} is {least}" if least == greatest else f"{column} from {least} to {greatest}"


def _by_features(profiles: Profiles, position: int, recipe: Recipe) -> str:
    """What sets a cluster apart, with at most one phrase for a column."""
    phrases: dict[int, str] = {}
    for feature, contrast, mean in profiles.strongest[position]:
        is_level = recipe.is_one_hot[feature]
        if (contrast if is_level else abs(contrast)) >= DISTINCTIVE_CONTRAST:
            phrases.setdefault(recipe.owners[feature], _phrase(feature, contrast > 0, mean, recipe))
    return ", ".join(phrases.values()) or "close to the average"


def _phrase(feature: int, is_high: bool, mean: float, recipe: Recipe) -> str:
    column = recipe.columns[recipe.owners[feature]]
    if recipe.is_in_vector[feature]:  # one place of a list means nothing to a reader
        return f"alike in {column}"
    answer = _answer(feature, is_high, recipe)
    if answer is None:
        return f"{'high' if is_high else 'low'} {recipe.features[feature]}"
    share = mean if is_high else 1 - mean
    how_often = "" if share >= NEARLY_ALL else "mostly " if share > 0.5 else "more often "
    return f"{column} is {how_often}{answer}"


def _answer(feature: int, is_high: bool, recipe: Recipe) -> str | None:
    """The level, or the yes or no, that a feature stands for. None for a number."""
    place = recipe.owners[feature]
    kind = recipe.kinds[place]
    if isinstance(kind, Category):
        return kind.levels[int(feature - recipe.first_features[place])]
    if isinstance(kind, Flag):
        return "yes" if is_high else "no"
    return None


def told_apart(texts: list[str], profiles: Profiles, labels: Ints, recipe: Recipe) -> list[str]:
    """Equal descriptions gain the mean in which their clusters differ most, or else a label."""
    told = list(texts)
    for group in _equal_groups(told):
        features = profiles.features[group]
        have_means = (features[:, :, None] == profiles.charted).any(axis=1).all(axis=0)
        is_shown = have_means & ~recipe.is_in_vector[profiles.charted]
        differences = np.ptp(profiles.charted_contrasts[group], axis=0) * is_shown
        if differences.max(initial=0) >= LEAST_DIFFERENCE:
            feature = profiles.charted[differences.argmax()]
            means = profiles.means[group][features == feature].tolist()
            for position, mean in zip(group, means, strict=False):
                told[position] += f" ({_figure(feature, mean, recipe)})"
    for group in _equal_groups(told):
        for position in group:
            told[position] = f"{texts[position]} (cluster {labels[position]})"
    return told


def _equal_groups(texts: list[str]) -> list[list[int]]:
    positions = defaultdict[str, list[int]](list)
    for position, text in enumerate(texts):
        positions[text].append(position)
    return [group for group in positions.values() if len(group) > 1]


def _figure(feature: int, mean: float, recipe: Recipe) -> str:
    if answer := _answer(feature, True, recipe):
        return f"{recipe.columns[recipe.owners[feature]]} is {answer} in {abs(mean):.0%}"
    return f"{recipe.features[feature]} averages {_rounded_text(mean, SHOWN_DIGITS)}"


def _rounded_text(value: float, digits: int) -> str:
    """To so many digits, but no coarser than a whole number."""
    is_large = abs(value) >= 10**digits
    return number_text(float(round(value) if is_large else f"{value:.{digits}g}"))
