"""How much each feature counts in the distance: its log, its scaling and its column's weight."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from service.core.rows import Block, Points
from service.core.types import FLOAT_BYTES, Floats, Ints, Mask, Moments
from service.errors import Invalid, Notice
from service.phrases import quoted
from service.schemas.options import ScaleName, SelectOptions
from service.tables.allowance import Allowance
from service.tables.recipe import advice
from service.tables.recipe.recipe import Recipe
from service.tables.recipe.scaling import SCALES, Spread, Traits
from service.tables.recipe.shapes import (
    Shapes,
    are_skewed_amounts,
    bimodalities,
    log_shifts,
    shape_sample,
    shapes_of,
)
from service.tables.recipe.survey import Survey
from service.tables.recipe.unit_groups import about_shared_units, unit_groups

COLUMN_COPIES = 6  # of one feature, while its quartiles are found
SAME_DIVISORS = 1e-9  # two scalings that differ by this share are one


class Evidence(NamedTuple):
    """What is known of the encoded rows, in input units."""

    survey: Survey
    moments: Moments  # of the rows that count, with gaps filled
    counts: Mask  # which rows of the survey's sample count, or one True for all


class Logged(NamedTuple):
    """A recipe that only takes logs, and the features as it leaves them."""

    recipe: Recipe
    moments: Moments  # with gaps filled
    shapes: Shapes


class Weighed(NamedTuple):
    recipe: Recipe
    scale: ScaleName  # never auto
    moments: Moments | None  # of the scaled rows, if they are known exactly
    notices: list[Notice]


def weigh(
    plain: Recipe, evidence: Evidence, options: SelectOptions, allowance: Allowance
) -> Weighed:
    """`plain` has its fills, and is given its logs, offsets and divisors."""
    asked = _asked_scale(plain, options)
    is_plain = asked == "none" and not options.log_columns and not options.column_weights
    is_held_back = _is_held_back(plain, options)
    if is_plain and not is_held_back:
        return _unscaled(plain, evidence.moments, options)
    if not (is_plain or asked in ("auto", "mixed") or options.log_columns):  # needs no shapes
        recipe = plain.with_only_logs(np.zeros_like(plain.fills))
        spread = _spread_of(recipe, evidence.moments, evidence, allowance)
        return _scaled(recipe, spread, asked, options)

    sample = shape_sample(evidence.survey.sample, evidence.survey.sample_weights, allowance)
    shapes = shapes_of(sample)
    groups = unit_groups(plain, shapes)
    if is_plain:
        unscaled = _unscaled(plain, evidence.moments, options)
        notices = advice.about_not_scaling(
            evidence.moments, plain, groups, options.in_data_units[0]
        )
        return unscaled._replace(notices=unscaled.notices + notices)
    is_logged, notices = _features_to_log(plain, shapes, groups, asked, options)
    logged = _with_logs(plain, is_logged, evidence, sample, shapes)
    spread = _spread_of(logged.recipe, logged.moments, evidence, allowance)
    spread = spread._replace(traits=_traits_of(logged, groups, evidence.survey))
    if asked != "auto":
        return _scaled(logged.recipe, spread, asked, options)

    scale = _plainest_scale(spread, groups, is_logged)
    notices += about_shared_units(plain, groups, shapes)
    if scale != "none":
        notices += advice.about_scaling(evidence.moments, plain)
    elif not options.column_weights:
        unscaled = _unscaled(plain, evidence.moments, options)
        return unscaled._replace(notices=unscaled.notices or notices)
    return _scaled(logged.recipe, spread, scale, options)._replace(notices=notices)


def _asked_scale(recipe: Recipe, options: SelectOptions) -> ScaleName:
    """`auto` only where it may scale."""
    scale = options.scale or "auto"
    if not options.the_metric.allows_scaling:
        changing = [name for name in ("log_columns", "column_weights") if getattr(options, name)]
        if changing or scale not in ("auto", "none"):
            option = changing[0] if changing else "scale"
            raise Invalid(
                f"metric={options.metric} needs degrees as they are. Leave `{option}` out."
            )
    is_bare = recipe.unnamed_width and not recipe.text_columns
    return "none" if scale == "auto" and (is_bare or options.keeps_units) else scale


def _is_held_back(recipe: Recipe, options: SelectOptions) -> bool:
    """Whether only an option in the input's units keeps `auto` from scaling."""
    is_auto = options.scale in (None, "auto") and options.the_metric.scales_by_default
    return is_auto and not recipe.unnamed_width and bool(options.in_data_units)


def _features_to_log(
    recipe: Recipe, shapes: Shapes, groups: Ints, asked: ScaleName, options: SelectOptions
) -> tuple[Mask, list[Notice]]:
    """`auto` leaves a lone feature as it is: it drowns no other, and its own breaks are wanted."""
    if asked != "auto" or options.log_columns is not None:
        return _named_features(recipe, options.log_columns or ()), []
    is_skewed = _skewed_features(recipe, shapes, groups)
    if len(recipe.features) == 1 and is_skewed[0]:
        return np.zeros(1, bool), [advice.about_lone_skew(recipe.columns[0])]
    return is_skewed, []


def _skewed_features(recipe: Recipe, shapes: Shapes, groups: Ints) -> Mask:
    """Not those that share a unit, whose proportions a log would change."""
    is_alone = np.bincount(groups)[groups] == 1
    return np.asarray(is_alone & recipe.is_amount & are_skewed_amounts(shapes))


def _named_features(recipe: Recipe, log_columns: Iterable[str]) -> Mask:
    places = [recipe.require(name, "log_columns") for name in log_columns]
    for place in places:
        if not recipe.kinds[place].is_amount:
            raise Invalid(
                f"`log_columns` names {quoted(recipe.columns[place])}, which is a "
                f"{recipe.kinds[place].name} and not a number."
            )
    return np.isin(recipe.owners, places)


def _with_logs(
    plain: Recipe, is_logged: Mask, evidence: Evidence, sample: Points, shapes: Shapes
) -> Logged:
    """The logs' moments come from the sample. A gap gets their mean, to stay in the middle."""
    recipe = plain.with_only_logs(log_shifts(shapes, is_logged))
    if not is_logged.any():
        return Logged(recipe, evidence.moments, shapes)
    logs = shapes_of(_rescaled(sample, recipe))
    mass, means, variances = evidence.moments
    means = np.where(is_logged, logs.means, means)
    filled_variances = logs.variances * evidence.survey.observed.masses / mass
    variances = np.where(is_logged, filled_variances, variances)
    recipe = replace(recipe, fills=recipe.unscaled(means))
    return Logged(recipe, Moments(mass, means, variances), logs)


def _rescaled(sample: Points, recipe: Recipe) -> Points:
    """A block at a time, so that a cancel is heard in the widest table."""
    values = np.empty(sample.values.shape)

    def rescale(block: Block) -> None:
        values[block.span] = recipe.scaled(block.values)

    sample.map(rescale)
    return Points(values, sample.given_weights, run=sample.run)


def _spread_of(
    recipe: Recipe, moments: Moments, evidence: Evidence, allowance: Allowance
) -> Spread:
    return Spread(
        moments=moments,
        is_one_hot=recipe.is_one_hot,
        extremes=lambda: recipe.scaled(np.asarray(evidence.survey.extremes)),
        columns=lambda: _filled_columns(recipe, evidence, allowance),
    )


def _traits_of(logged: Logged, groups: Ints, survey: Survey) -> Traits:
    recipe, moments, shapes = logged
    usual_shares = np.where(recipe.is_one_hot, moments.means, shapes.usual_shares)
    too_rare_to_sample = 1 / (shapes.n_rows + 1)
    return Traits(
        filled_shares=survey.observed.masses / moments.mass,
        groups=groups,
        unusual_shares=np.maximum(1 - usual_shares, too_rare_to_sample),
        bimodalities=bimodalities(shapes),
    )


def _filled_columns(
    recipe: Recipe, evidence: Evidence, allowance: Allowance
) -> Iterator[tuple[Floats, Floats | None]]:
    """Each feature in the rows that count. If the sample has none of those, in all its rows."""
    survey, _, counts = evidence
    rows = counts if counts.any() and not counts.all() else slice(None)
    weights = None
    if survey.sample_weights is not None and counts.any():
        weights = survey.sample_weights[rows]
    for feature, fill in enumerate(recipe.fills):
        with allowance.holding(COLUMN_COPIES * FLOAT_BYTES * len(survey.sample)):
            column = survey.sample[rows, feature].astype(np.float64)
            column[np.isnan(column)] = fill
            yield recipe.scaled_feature(column, feature), weights


def _plainest_scale(spread: Spread, groups: Ints, is_logged: Mask) -> ScaleName:
    """The simplest name for what `mixed` would do. One group of features needs no scaling."""
    if not groups.any() and not is_logged.any():
        return "none"
    mixed = SCALES["mixed"](spread).divisors
    standard = SCALES["standard"](spread).divisors
    return "standard" if np.allclose(mixed, standard, rtol=SAME_DIVISORS, atol=0) else "mixed"


def _scaled(recipe: Recipe, spread: Spread, scale: ScaleName, options: SelectOptions) -> Weighed:
    offsets, divisors = SCALES[scale](spread)
    divisors = divisors / recipe.column_weights(options.column_weights)[recipe.owners]
    mass, means, variances = spread.moments
    moments = Moments(mass, (means - offsets) / divisors, variances / divisors**2)
    recipe = replace(recipe, offsets=offsets, divisors=divisors)
    return Weighed(recipe, scale, None if recipe.log_columns else moments, [])


def _unscaled(recipe: Recipe, moments: Moments, options: SelectOptions) -> Weighed:
    is_worth_telling = options.the_metric.scales_by_default
    notices = advice.dominance(moments.variances, recipe.features) if is_worth_telling else []
    return Weighed(recipe, "none", moments, notices)
