"""What may change in a stored model: the words that people attach to it."""

from collections.abc import Mapping
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StringConstraints

from service.schemas.options import MOST_TAGS, TagKey, Text

LONGEST_CLUSTER_NAME = 100

Key = TypeVar("Key")


def _one_line(name: str) -> str:
    if any(character < " " for character in name):
        raise ValueError("a name is one line, with no tabs or other control characters")
    return name.strip()


ClusterName = Annotated[
    str, StringConstraints(max_length=LONGEST_CLUSTER_NAME), AfterValidator(_one_line)
]


class Edits(BaseModel):
    """A merge patch (RFC 7396): what it leaves out stays as it is."""

    model_config = ConfigDict(extra="forbid")

    cluster_names: dict[int, ClusterName | None] = Field(
        default_factory=dict,
        description="By label. Null or an empty name removes one.",
        examples=[{"0": "Savers"}],
    )
    tags: dict[TagKey, Text | None] = Field(
        default_factory=dict,
        description=f"Null removes one. A model has at most {MOST_TAGS}.",
        examples=[{"team": "growth"}],
    )


def merged(old: Mapping[Key, str], changes: Mapping[Key, str | None]) -> dict[Key, str]:
    return {key: value for key, value in {**old, **changes}.items() if value is not None}
