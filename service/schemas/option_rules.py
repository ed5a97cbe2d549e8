"""How an option is declared: its rules, its spelling, and the fields that algorithms bring."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import cache, partial
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, create_model

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import Offer
from service.core.algorithms.params import Option, Params

Spelling = Literal["plain", "repeated", "json"]


@dataclass(frozen=True)
class Rules:
    """What becomes of an option besides its validation."""

    suits: Callable[[Offer], bool] = lambda algorithm: True  # or else it is refused
    is_echoed: bool = True  # in a model's resolved `options`
    one_fit: bool = False  # it is not inherited by `based_on`
    dropped_by: tuple[str, ...] = ()  # giving any of these drops an inherited value


USUAL = Rules()


def option(description: str, rules: Rules = USUAL, **constraints: Any) -> Any:
    field: Any = Field(None, description=description, **constraints)
    field.metadata.append(rules)
    return field


class Options(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    def given(self, *names: str) -> dict[str, Any]:
        """The options that were set, out of `names`."""
        values = vars(self)
        return {name: values[name] for name in names if values.get(name) is not None}

    def all_given(self) -> dict[str, Any]:
        return self.given(*type(self).model_fields)

    @classmethod
    @cache
    def rules(cls, name: str) -> Rules:
        return next(each for each in cls.model_fields[name].metadata if isinstance(each, Rules))

    @classmethod
    @cache
    def spellings(cls) -> dict[str, Spelling]:
        """How each option is written in a query or a form."""
        return {name: _spelling(field.annotation) for name, field in cls.model_fields.items()}


def _spelling(kind: Any) -> Spelling:
    """A list repeats its key. An object, or a list of lists, is JSON text."""
    container = get_origin(kind)
    if container in (Annotated, Union, UnionType):
        return _spelling(get_args(kind)[0])
    if container is list and _spelling(get_args(kind)[0]) == "plain":
        return "repeated"
    return "json" if container in (list, dict) else "plain"


SomeOptions = TypeVar("SomeOptions", bound=Options)


def declared_options(classes: Iterable[type[Params]]) -> dict[str, tuple[Any, Option]]:
    """Each option's type and declaration. Algorithms that share a name must declare it alike."""
    declared: dict[str, tuple[Any, Option]] = {}
    for params in classes:
        types = {field.name: field.type for field in fields(params)}
        for name, about in params.options().items():
            declaration = types[name], about
            if declared.setdefault(name, declaration) != declaration:
                raise TypeError(f"{params.__name__} declares `{name}` unlike another algorithm.")
    return declared


def with_algorithm_options(
    for_choosing_k: bool,
) -> Callable[[type[SomeOptions]], type[SomeOptions]]:
    """Adds a field for each option of any algorithm, or only for those that bear on choosing k."""
    algorithms = [each for each in ALGORITHMS.values() if each.takes_k or not for_choosing_k]
    added: dict[str, Any] = {}
    for name, (kind, about) in declared_options(each.params for each in algorithms).items():
        if for_choosing_k and (name == "k" or about.one_fit):
            continue
        rules = Rules(
            partial(_has_option, name), one_fit=about.one_fit, dropped_by=about.dropped_by
        )
        added[name] = kind | None, option(about.description, rules, **about.limits)

    def extended(base: type[SomeOptions]) -> type[SomeOptions]:
        return create_model(
            base.__name__, __base__=base, __module__=base.__module__, __doc__=base.__doc__, **added
        )

    return extended


def _has_option(name: str, algorithm: Offer) -> bool:
    return name in algorithm.params.options()
