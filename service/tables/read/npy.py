"""NumPy's npy format. Nothing in it is ever unpickled."""

import io
import math
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.lib import format as npy

from service.errors import Invalid, Malformed
from service.tables.read.reading import Body, Reading
from service.tables.table import Table

_VERSION_AT = 6
_LENGTH_AT = 8  # where the header's length stands, after the magic string and the version
_LONGEST_HEADER = 20_000


@lru_cache(256)  # NumPy parses the header as Python, which costs more than a small predict
def _npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    stream = io.BytesIO(header)
    is_first = npy.read_magic(stream) == (1, 0)
    read = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
    return read(stream)


def read_npy(body: Body, reading: Reading) -> Table:
    """Native float rows in C order are used where they lie."""
    length_bytes = 2 if body[_VERSION_AT : _VERSION_AT + 1] == b"\x01" else 4
    header_at = _LENGTH_AT + length_bytes
    start = header_at + int.from_bytes(body[_LENGTH_AT:header_at], "little")
    try:
        shape, is_fortran, dtype = _npy_header(bytes(body[: min(start, _LONGEST_HEADER)]))
    except (ValueError, SyntaxError, TokenError, TypeError):
        raise Malformed("The body is not an npy file. Write one with `numpy.save`.") from None
    if dtype.kind not in "biuf" or len(shape) not in (1, 2) or min(shape) < 0:
        raise Invalid(
            f"The array is {str(dtype)[:40]} with shape {shape}. Send a matrix of real numbers."
        )
    rows = shape[0]
    columns = math.prod(shape[1:])
    reading.allowance.check_shape(rows, columns)
    size = rows * columns * dtype.itemsize
    if len(body) - start != size:
        raise Malformed(
            f"The npy header declares {size:,} bytes of data, but {len(body) - start:,} came."
        )
    values = np.frombuffer(body, dtype, offset=start)
    values = values.reshape((rows, columns), order="F" if is_fortran else "C")
    wanted = np.dtype(np.float32 if dtype == np.float32 else np.float64)
    if dtype == wanted and values.flags.c_contiguous and values.flags.aligned:
        return Table(values, None, lies_in_body=True)
    reading.allowance.keep(values.size * wanted.itemsize)
    return Table(np.array(values, wanted, order="C"), None)
