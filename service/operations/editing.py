"""Naming a stored model's clusters, and changing its tags. Its artifact stays as it is."""

from dataclasses import replace

from pydantic import ValidationError

from service.errors import Invalid, Malformed
from service.operations.upload import invalid_options
from service.phrases import SHOWN_NAMES
from service.registry.model import Model
from service.registry.store import Registry
from service.schemas.edits import Edits, merged
from service.schemas.options import MOST_TAGS


def read_edits(body: bytes) -> Edits:
    try:
        return Edits.model_validate_json(body)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "json_invalid":
            raise Malformed(f"{first['msg']}.") from None
        faults = [each | {"loc": each["loc"] or ("body",)} for each in error.errors()]
        hint = "only `cluster_names` and `tags` can change"
        raise invalid_options(faults, list(Edits.model_fields), hint) from None


def edit(model: Model, edits: Edits, registry: Registry) -> Model:
    _check_labels(model, edits)
    names = {label: name or None for label, name in edits.cluster_names.items()}

    def applied(present: Model) -> Model:
        tags = merged(present.tags, edits.tags)
        if len(tags) > MOST_TAGS:
            raise Invalid(
                f"The model would have {len(tags):,} tags, and may have {MOST_TAGS}. Remove some, "
                "by setting them to null."
            )
        return replace(present, tags=tags, cluster_names=merged(present.cluster_names, names))

    return registry.edit(model, applied)


def _check_labels(model: Model, edits: Edits) -> None:
    labels = model.labels[model.order].tolist()
    if unknown := edits.cluster_names.keys() - set(labels):
        shown = ", ".join(map(str, labels[:SHOWN_NAMES])) or "none"
        rest = ", ..." if len(labels) > SHOWN_NAMES else ""
        raise Invalid(
            f"`cluster_names`: the model has no cluster {min(unknown)}. Its labels are "
            f"{shown}{rest}."
        )
