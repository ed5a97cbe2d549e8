"""Arrays in strict JSON: `dtype`, `shape`, and either `values` or, for long ones, `base64`.

A number that JSON cannot spell, such as an infinite radius, is an array with an empty shape.
"""

import base64
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from service.tables.allowance import Allowance

MOST_SPELT = 4096  # values of one array. More are slow to parse, and nobody reads them
SPELT_BYTES = 96  # a value as Python's object, and as text with room to grow
PACKED_COPIES = 4  # of a long array: its base64 as text, and in a document that is growing
_SPELLINGS = {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}


def with_arrays_written(plain: Any, allowance: Allowance) -> Any:
    if isinstance(plain, dict):
        return {key: with_arrays_written(value, allowance) for key, value in plain.items()}
    if isinstance(plain, list | tuple):
        return [with_arrays_written(value, allowance) for value in plain]
    if isinstance(plain, np.ndarray) or (isinstance(plain, float) and not math.isfinite(plain)):
        return _written(np.asarray(plain), allowance)
    return plain.item() if isinstance(plain, np.generic) else plain


def _written(array: NDArray[Any], allowance: Allowance) -> dict[str, Any]:
    dtype = np.dtype(np.int64) if array.dtype.kind in "iu" else array.dtype
    head = {"dtype": dtype.name, "shape": array.shape}
    if array.size <= MOST_SPELT:
        allowance.keep(SPELT_BYTES * array.size)
        values = array.ravel().tolist()
        for place in np.flatnonzero(~np.isfinite(array)):
            values[place] = _SPELLINGS[str(values[place])]
        return head | {"values": values}
    allowance.keep(PACKED_COPIES * dtype.itemsize * array.size)
    packed = np.ascontiguousarray(array, dtype.newbyteorder("<"))
    return head | {"base64": base64.b64encode(packed.data).decode()}
