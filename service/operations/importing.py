"""A model that comes from another server, as a JSON document."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
from pydantic import ValidationError

from service.core.placing import place
from service.core.types import Dataset
from service.errors import Damaged, Invalid, NotFound, Notice, TooLarge
from service.operations import planning
from service.operations.context import Context
from service.operations.documents import answer_bytes, model_document
from service.operations.former import Sent, is_comparable, moved
from service.operations.numbering import MATCHING_COPIES
from service.operations.upload import Upload, allowance_of, invalid_options
from service.registry.artifact import artifact_bytes
from service.registry.model import Model, new_id
from service.registry.portable import from_document, reading_bytes
from service.registry.portable.places import refusal
from service.registry.replies import Reply, to_json
from service.registry.store import Arrival, Lineage, Overtaken
from service.schemas.option_rules import Options
from service.schemas.options import FitOptions, Name
from service.settings import Limits
from service.tables.read.formats import check_length, unpacked

CHARACTER_BYTES = 8  # at its widest, in an answer with room to grow
NAMED_FIGURES = 4  # of a cluster, for each feature: the mean, deviation, minimum and maximum
_ID = re.compile("m_[0-9a-f]{20}")
_LARGER_BUDGET = "a larger budget"


class ImportOptions(Options):
    name: Name | None = None


def import_model(upload: Upload, context: Context) -> Reply:
    name = _options(upload).name
    exported = _read(upload, context)
    if name:
        exported = replace(exported, name=name, version=None)

    context.claim.grow(answer_bytes(exported) + artifact_bytes(exported), _LARGER_BUDGET)
    registry = context.registry
    with registry.turn(exported.name, context.run().check):
        while True:  # until no other process stores a version in between
            lineage = registry.lineage(exported.name)
            model = _next_version(exported, lineage, context)
            reply = Reply(to_json(model_document(model, [])), created=model.id)
            arrival = Arrival(_unless_taken(str(exported.id), context), lineage.last_version)
            context.run().check()
            with suppress(Overtaken):
                registry.add(model, context.receipt(reply), arrival)
                return reply


def _options(upload: Upload) -> ImportOptions:
    """A media type may bring a `charset`, but JSON is always UTF-8."""
    given = {name: value for name, value in upload.fields if name != "charset"}
    try:
        return ImportOptions.model_validate(given)
    except ValidationError as error:
        raise invalid_options(error.errors(), otherwise="it takes only `name`") from None


def _read(upload: Upload, context: Context) -> Model:
    allowance = allowance_of(context)
    check_length(len(upload.body), "json", context.settings)
    text = bytes(unpacked(upload.body, "json", allowance))
    context.claim.grow(reading_bytes(text, allowance), _LARGER_BUDGET)
    model = from_document(text, allowance.run)
    if not _ID.fullmatch(model.id or ""):
        raise refusal(("id",), "it must be the id of a model")
    _check_limits(model, context.settings)
    _check_options(model, context.settings)
    _claim_feature_names(model, context)
    return model


def _unless_taken(model_id: str, context: Context) -> str | None:
    try:
        context.registry.find(model_id)
    except NotFound:
        return model_id
    return None


def _check_limits(model: Model, limits: Limits) -> None:
    """Those that a fit on this server would have been held to."""
    recipe = model.recipe
    levels = [kind.width for kind in recipe.kinds if kind.is_one_hot]
    sizes = [
        (len(recipe.fills), "features", "max_features", TooLarge),
        (max(levels, default=0), "values in a categorical column", "max_categories", Invalid),
        (model.k if model.clustering.algorithm.takes_k else 0, "clusters", "max_k", Invalid),
    ]
    for size, what, setting, error in sizes:
        if size > (most := getattr(limits, setting)):
            raise error(
                f"The model has {size:,} {what}, past the limit of {most:,}. Raise "
                f"PARTITA_{setting.upper()} on this server."
            )


def _check_options(model: Model, limits: Limits) -> None:
    """A fit that is `based_on` the model inherits them."""
    options = model.options
    clustering = model.clustering
    fitted = {"algorithm": clustering.algorithm.name, "metric": clustering.metric.name}
    for option, value in fitted.items():
        if getattr(options, option) != value:
            raise refusal(("options", option), f"it must be {value}, as in `clustering`")
    if options.scale in (None, "auto"):
        raise refusal(("options", "scale"), "it must be the scaling that the fit chose")
    for option in options.all_given():
        if not FitOptions.rules(option).is_echoed and option != "based_on":
            raise refusal(("options", option), "a model does not keep this option")
    try:
        planning.params_of(options, limits)
        model.recipe.column_weights(options.column_weights)
    except Invalid as error:
        raise refusal(("options",), str(error).removesuffix(".")) from None


def _claim_feature_names(model: Model, context: Context) -> None:
    """A document spells a column's name once. An answer repeats it by feature and by cluster."""
    recipe = model.recipe
    by_feature = np.array([len(name) for name in recipe.columns])[recipe.owners]
    context.claim.grow(CHARACTER_BYTES * int(by_feature.sum()), _LARGER_BUDGET)
    lengths = np.array([len(name) for name in recipe.features])
    by_cluster = NAMED_FIGURES * int(lengths[model.profiles.features].sum())
    context.claim.grow(CHARACTER_BYTES * by_cluster, _LARGER_BUDGET)


def _next_version(exported: Model, lineage: Lineage, context: Context) -> Model:
    """It keeps its labels, and its number too if the name has not got that far."""
    version = max(exported.version or 0, lineage.last_version + 1)
    warnings = exported.warnings
    if labels := _labels_in_doubt(exported, lineage, context):
        message = (
            f"Labels are those of {exported.id}. In earlier versions of {exported.name}, "
            f"{labels:,} of them may mean other clusters."
        )
        warnings = [*warnings, Notice("labels_from_elsewhere", message)]
    return replace(
        exported,
        id=new_id("m"),
        version=version if exported.name else None,
        next_label=max(exported.next_label, lineage.next_label),
        warnings=warnings,
    )


def _labels_in_doubt(model: Model, lineage: Lineage, context: Context) -> int:
    """How many of its labels the name has used for what may be other clusters."""
    used = model.labels[model.labels < lineage.next_label]
    if not len(used):
        return 0
    try:
        row = context.registry.find(str(model.name))
        previous = context.registry.load(row.id)
    except (NotFound, Damaged):
        return len(used)
    if model.changes and model.changes.based_on in (row.id, row.former_id):
        kept = [each.label for each in model.changes.kept]
    else:
        kept = _labels_of_matches(previous, model, context)
    return len(np.setdiff1d(used, kept))


def _labels_of_matches(previous: Model, model: Model, context: Context) -> list[int]:
    """Those that the two models give to clusters which a refit would pair."""
    state = model.clustering.state
    old_state = previous.clustering.state
    metric = model.clustering.metric
    run = context.run()
    sent = Sent(None, model.recipe, place(Dataset(metric.restore(state.centers)), metric, run))
    if not is_comparable(previous, sent):
        return []
    with context.claim.stage():
        context.claim.grow(MATCHING_COPIES * (old_state.nbytes + state.nbytes), _LARGER_BUDGET)
        matching = state.match(old_state, partial(moved, base=previous, sent=sent), metric, run)
    labels = model.labels[matching.new]
    return list(labels[labels == previous.labels[matching.old]])
