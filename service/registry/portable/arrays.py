"""Arrays in strict JSON: `dtype`, `shape`, and either `values` or, for long ones, `base64`.

A number that JSON cannot spell, such as an infinite radius, is an array with an empty shape.
"""

import base64
import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import FailFast, Field, GetPydanticSchema, TypeAdapter

from service.core.run import Run
from service.registry.portable.places import Place, refusal, validated

MOST_SPELT = 4096  # values of one array. More are slow to parse, and nobody reads them
SPELT_BYTES = 96  # a value as Python's object, and as text with room to grow
PACKED_COPIES = 4  # of a long array: its base64 as text, and in a document that is growing
_SPELLINGS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}
MOST_DEPTH = 16  # of lists and objects. A model needs half as many


def _as_float(union: Any, schema_of: Callable[[Any], Any]) -> Any:
    """One error for the whole union, whose members' names would otherwise end the error's place."""
    return schema_of(union) | {"custom_error_type": "float_type"}


_Size = Annotated[int, Field(ge=0, lt=2**31)]
_Real = Annotated[float | Literal["NaN", "Infinity", "-Infinity"], GetPydanticSchema(_as_float)]
_Integer = Annotated[int, Field(ge=-(2**63), lt=2**63)]
_SHAPE = TypeAdapter(Annotated[list[_Size], FailFast(), Field(max_length=3)])
_REALS = TypeAdapter(Annotated[list[_Real], FailFast()])
_INTEGERS = TypeAdapter(Annotated[list[_Integer], FailFast()])
_VALUES: dict[str, TypeAdapter[Any]] = {"float64": _REALS, "float32": _REALS, "int64": _INTEGERS}


def with_arrays_written(plain: Any, claim: Callable[[int], None]) -> Any:
    if isinstance(plain, dict):
        return {key: with_arrays_written(value, claim) for key, value in plain.items()}
    if isinstance(plain, list | tuple):
        return [with_arrays_written(value, claim) for value in plain]
    if isinstance(plain, np.ndarray) or (isinstance(plain, float) and not math.isfinite(plain)):
        return _written(np.asarray(plain), claim)
    return plain.item() if isinstance(plain, np.generic) else plain


def _written(array: NDArray[Any], claim: Callable[[int], None]) -> dict[str, Any]:
    dtype = np.dtype(np.int64) if array.dtype.kind in "iu" else array.dtype
    head = {"dtype": dtype.name, "shape": array.shape}
    if array.size <= MOST_SPELT:
        claim(SPELT_BYTES * array.size)
        values = array.ravel().tolist()
        for place in np.flatnonzero(~np.isfinite(array)):
            values[place] = _SPELLINGS[str(values[place])]
        return head | {"values": values}
    claim(PACKED_COPIES * dtype.itemsize * array.size)
    packed = np.ascontiguousarray(array, dtype.newbyteorder("<"))
    return head | {"base64": base64.b64encode(packed.data).decode()}


def with_arrays_read(value: Any, run: Run, place: Place = ()) -> Any:
    """The inverse of `with_arrays_written`. It knows no fields, so it reads any format."""
    if not isinstance(value, dict | list):
        return value
    run.check()
    if len(place) > MOST_DEPTH:
        raise refusal(place, f"lists and objects are nested more than {MOST_DEPTH} deep")
    if isinstance(value, list):
        return [with_arrays_read(each, run, (*place, i)) for i, each in enumerate(value)]
    # Where keys are users' words, the values are never both text and lists.
    if isinstance(value.get("dtype"), str) and isinstance(value.get("shape"), list):
        array = _read(value, place)
        return array if array.ndim else array.item()
    return {key: with_arrays_read(each, run, (*place, key)) for key, each in value.items()}


def _read(written: dict[str, Any], place: Place) -> NDArray[Any]:
    if written["dtype"] not in _VALUES:
        raise refusal((*place, "dtype"), f"it must be one of {', '.join(_VALUES)}")
    dtype = np.dtype(written["dtype"])
    shape = validated(_SHAPE, written["shape"], (*place, "shape"))
    if written.keys() == {"dtype", "shape", "values"}:
        values = validated(_VALUES[dtype.name], written["values"], (*place, "values"))
        with np.errstate(over="ignore"):  # too large for float32 is infinite, and so out of range
            flat = np.array(values, dtype)
    elif written.keys() == {"dtype", "shape", "base64"}:
        flat = _unpacked(written["base64"], dtype, (*place, "base64"))
    else:
        raise refusal(place, "an array has `dtype`, `shape`, and either `values` or `base64`")
    try:
        return flat.reshape(shape)
    except ValueError:
        raise refusal(place, f"{len(flat):,} values do not fill the shape {shape}") from None


def _unpacked(text: Any, dtype: np.dtype[Any], place: Place) -> NDArray[Any]:
    try:
        packed = base64.b64decode(text, validate=True)
        return np.frombuffer(packed, dtype.newbyteorder("<")).astype(dtype)
    except (TypeError, ValueError):
        raise refusal(place, f"it is not the base64 of {dtype.name} values") from None
