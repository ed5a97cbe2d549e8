"""From untrusted plain values to a `Model`, by its fields' types and declarations.

Kernels trust their input, so whatever they rely on is checked here: see `core/declarations.py`.
"""

import re
from dataclasses import MISSING, fields, is_dataclass
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import AnyAlgorithm, Details
from service.core.declarations import LARGEST_INERTIA, Numbers, OnePer, reals
from service.core.metrics import METRICS, Metric
from service.core.run import Run
from service.core.states import State
from service.registry.portable.places import Place, refusal, validated
from service.tables.recipe.kinds import KINDS, Kind

_PLAIN_VALUES = ConfigDict(extra="forbid", allow_inf_nan=False)
_ANY_FLOAT = reals(least=-LARGEST_INERTIA, most=LARGEST_INERTIA)  # that declares no range
_DIMENSION = re.compile(r"(?P<factor>\d*)(?P<name>[a-z]+)(?P<offset>[-+]\d+)?")


class Reader:
    """Of one model. A later field may depend on an earlier one, for a size or for its class."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.sizes: dict[str, int] = {}  # by dimension
        self.classes: dict[Any, Any] = {}  # the algorithm's own, by their base class

    def read(self, hint: Any, value: Any, place: Place) -> Any:
        self.run.check()
        hint = self.classes.get(hint, hint)
        origin = get_origin(hint)
        inner = get_args(hint)
        if origin in (Union, UnionType) and inner[1:] == (NoneType,):
            return None if value is None else self.read(inner[0], value, place)
        if origin is Annotated and isinstance(inner[1], Numbers):
            return self._numbers(inner[1], value, place)
        if origin is Annotated and isinstance(inner[1], OnePer):
            items = self.read(inner[0], value, place)
            self._match_shape(inner[1].dimension, (len(items),), place)
            return items
        if hint is float:
            return self._numbers(_ANY_FLOAT, value, place)
        if origin is list:
            items = _required(list, value, place)
            return [self.read(inner[0], item, (*place, i)) for i, item in enumerate(items)]
        if hint is AnyAlgorithm:
            algorithm = _named(ALGORITHMS, value, place)
            self.classes = {State: algorithm.state, Details: algorithm.details}
            return algorithm
        if hint is Metric:
            return _named(METRICS, value, place)
        if hint is Kind:
            given = dict(_required(dict, value, place))
            name = given.pop("kind", None)
            kind = _named({each.name: each for each in KINDS}, name, (*place, "kind"))
            return self._dataclass(kind, given, place)
        if is_dataclass(hint):
            return self._dataclass(hint, _required(dict, value, place), place)
        return validated(_adapter(hint), value, place)

    def _dataclass(self, kind: Any, given: dict[str, Any], place: Place) -> Any:
        values = {}
        for field in fields(kind):
            name = field.name
            if name in given:
                values[name] = self.read(field.type, given[name], (*place, name))
            elif field.default is MISSING and field.default_factory is MISSING:
                raise refusal((*place, name), "it is missing")
        if unknown := given.keys() - values.keys():
            raise refusal((*place, min(unknown)), "there is no such field")
        built = kind(**values)
        if fault := hasattr(built, "faults") and next(built.faults(), None):
            raise refusal((*place, fault.place), fault.message)
        return built

    def _numbers(self, declared: Numbers, value: Any, place: Place) -> Any:
        dtype = np.dtype(declared.dtypes[0])
        if declared.shape:
            array = _required(np.ndarray, value, place)
            self._match_shape(declared.shape, array.shape, place)
        elif type(value) in (int, float):
            array = np.array(value, float if dtype.kind == "f" else None)
        else:
            raise refusal(place, "it must be a number")
        if array.dtype.kind != dtype.kind:
            wanted = "floats" if dtype.kind == "f" else "integers within 64 bits"
            raise refusal(place, f"it takes {wanted}, not {array.dtype.name}")
        self._check_range(declared, array, place)
        if array.dtype.name not in declared.dtypes:
            array = array.astype(dtype)
        return array if declared.shape else array.item()

    def _check_range(self, declared: Numbers, array: NDArray[Any], place: Place) -> None:
        least = declared.least
        most = self._size(declared.most) - 1 if isinstance(declared.most, str) else declared.most
        # As float64, since NumPy would round a plain bound to the array's own precision.
        is_allowed = (array >= np.float64(least)) & (array <= np.float64(most))
        if declared.allows_nan:
            is_allowed |= np.isnan(array)
        if not is_allowed.all():
            first = tuple(map(int, np.unravel_index(is_allowed.argmin(), array.shape)))
            raise refusal(place + first, f"{array[first]} is not from {least:g} to {most:g}")

    def _match_shape(self, declared: str, shape: tuple[int, ...], place: Place) -> None:
        dimensions = declared.split()
        if len(shape) != len(dimensions):
            raise refusal(place, f"its shape must be [{', '.join(dimensions)}], not {list(shape)}")
        for dimension, size in zip(dimensions, shape, strict=True):
            if dimension.isalpha():
                self.sizes.setdefault(dimension, size)
            allowed = [self._size(choice) for choice in dimension.split("|")]
            if size not in allowed:
                expected = " or ".join(map(str, allowed))
                problem = f"its shape is {list(shape)}, but must be [{', '.join(dimensions)}]"
                known = "" if dimension.isdigit() else f", where {dimension} is {expected}"
                raise refusal(place, problem + known)

    def _size(self, dimension: str) -> int:
        parts = _DIMENSION.fullmatch(dimension)
        if not parts:
            return int(dimension)
        return int(parts["factor"] or 1) * self.sizes[parts["name"]] + int(parts["offset"] or 0)


def _required(kind: type, value: Any, place: Place) -> Any:
    if not isinstance(value, kind):
        names = {dict: "an object", list: "a list", np.ndarray: "an array with `dtype` and `shape`"}
        raise refusal(place, f"it must be {names[kind]}")
    return value


def _named(known: dict[str, Any], name: Any, place: Place) -> Any:
    if not isinstance(name, str) or name not in known:
        raise refusal(place, f"it must be one of {', '.join(known)}")
    return known[name]


@cache
def _adapter(hint: Any) -> TypeAdapter[Any]:
    """For whatever holds no array. A Pydantic model has rules of its own."""
    return TypeAdapter(hint, config=None if hasattr(hint, "model_config") else _PLAIN_VALUES)
