"""Typed formats: npy, Parquet and Arrow. Each declares its size, which is checked first."""

import io
import math
import struct
from functools import lru_cache
from tokenize import TokenError
from typing import Any

import numpy as np
import polars as pl
from numpy.lib import format as npy

from service.errors import Invalid, Malformed, TooLarge
from service.settings import Limits
from service.tables.table import Table, check_size, unique_names


@lru_cache(256)  # NumPy parses the header as Python, which costs more than a small predict
def _npy_header(header: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    stream = io.BytesIO(header)
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    )
    return read(stream)


def read_npy(body: bytes | memoryview, limits: Limits) -> Table:
    """Native float rows in C order are used where they lie."""
    width = 2 if body[6:7] == b"\x01" else 4
    start = 8 + width + int.from_bytes(body[8 : 8 + width], "little")
    try:
        shape, fortran, dtype = _npy_header(bytes(body[: min(start, 20_000)]))
    except (ValueError, SyntaxError, TokenError, TypeError):
        raise Malformed("The body is not an npy file. Write one with `numpy.save`.") from None
    if dtype.kind not in "biuf" or len(shape) not in (1, 2) or min(shape) < 0:
        raise Invalid(
            f"The array is {str(dtype)[:40]} with shape {shape}. Send a matrix of real numbers."
        )
    check_size(shape[0], math.prod(shape[1:]), limits)
    if len(body) - start != (size := math.prod(shape) * dtype.itemsize):
        raise Malformed(
            f"The npy header declares {size:,} bytes of data, but {len(body) - start:,} came."
        )
    values = np.frombuffer(body, dtype, offset=start).reshape(
        (shape[0], math.prod(shape[1:])), order="F" if fortran else "C"
    )
    return Table(np.require(values, np.float32 if dtype == np.float32 else np.float64, "CA"), None)


def _check_bytes(size: int, limits: Limits) -> None:
    if size > limits.max_body_bytes:
        raise TooLarge(
            f"The table unpacks to {size:,} bytes, past the limit of {limits.max_body_bytes:,} "
            "(PARTITA_MAX_BODY_BYTES). Send fewer rows or columns."
        )


def check_parquet_groups(groups: list[Any], limits: Limits) -> None:
    rows = sum(group.num_rows for group in groups)
    cells = sum(group.column(j).num_values for group in groups for j in range(group.num_columns))
    check_size(rows, -(-cells // max(rows, 1)), limits)
    _check_bytes(sum(group.total_byte_size for group in groups), limits)


def read_parquet(body: bytes, limits: Limits) -> Table:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        metadata = parquet.read_metadata(pa.BufferReader(body))
        check_parquet_groups(
            [metadata.row_group(i) for i in range(metadata.num_row_groups)], limits
        )
        return typed_table(pl.read_parquet(body), metadata.schema.to_arrow_schema())
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise Malformed(f"The body is not a readable Parquet file: {str(error)[:80]}") from None


def read_arrow(body: bytes, limits: Limits) -> Table:
    import pyarrow as pa

    stream = pa.py_buffer(body)[8 if body.startswith(b"ARROW1") else 0 :]  # the file form wraps one
    try:
        rows = cells = size = 0
        for message in pa.ipc.MessageReader.open_stream(stream):
            if message.type in ("record batch", "dictionary"):
                batch = _batch_sizes(
                    message.metadata.to_pybytes(), message.body, message.type == "dictionary"
                )
                rows, cells, size = rows + batch[0], cells + batch[1], size + batch[2]
        check_size(rows, -(-cells // max(rows, 1)), limits)
        _check_bytes(size, limits)
        table = pa.ipc.open_stream(stream).read_all()
        table.validate(full=True)
        return typed_table(
            pl.DataFrame(table.rename_columns(unique_names(table.column_names))), table.schema
        )
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        struct.error,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
    ) as error:
        raise Malformed(f"The body is not a readable Arrow stream: {str(error)[:80]}") from None


def _batch_sizes(metadata: bytes, body: Any, is_dictionary: bool) -> tuple[int, int, int]:
    """Rows, cells and unpacked bytes. PyArrow tells none without unpacking, so this reads the
    FlatBuffers of Arrow's Message.fbs."""

    def read(kind: str, at: int) -> int:
        return int(struct.unpack_from("<" + kind, metadata, at)[0])

    def field(table: int, number: int) -> int:
        slots = table - read("i", table)
        offset = read("H", slots + 4 + 2 * number) if 4 + 2 * number < read("H", slots) else 0
        return offset and table + offset

    def follow(at: int) -> int:
        return at + read("I", at)

    def firsts(at: int) -> list[int]:
        return (
            [read("q", follow(at) + 4 + 16 * i) for i in range(read("I", follow(at)))] if at else []
        )

    batch = follow(field(follow(0), 2))
    batch = follow(field(batch, 1)) if is_dictionary else batch
    length, nodes, buffers, compression = (field(batch, number) for number in range(4))
    size = len(body)
    if compression:  # each buffer starts with its unpacked length; empty ones share a start
        size += sum(
            max(struct.unpack_from("<q", body, at)[0], 0)
            for at in set(firsts(buffers))
            if at + 8 <= len(body)
        )
    return read("q", length) if length and not is_dictionary else 0, sum(firsts(nodes)), size


def typed_table(frame: pl.DataFrame, schema: Any) -> Table:
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    hidden = frozenset(name for name in index if isinstance(name, str))
    return Table(
        frame.get_columns() or np.empty((0, 0)), unique_names(frame.columns), hidden=hidden
    )
