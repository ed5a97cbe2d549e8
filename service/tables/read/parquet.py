"""Parquet. A file declares its size, which is checked and claimed before anything is unpacked."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from service.tables.allowance import TEXT_CELL_BYTES, Allowance
from service.tables.read.arrow_types import (
    check_declared,
    is_usual_field,
    refusing_damage,
    shared_text,
    table_of_arrow,
    typed_table,
)
from service.tables.read.parquet_footer import check_chunks
from service.tables.read.reading import Body, Reading
from service.tables.table import Table

# A step's columns are read in one call, which a cancel cannot interrupt.
STEPS = 4
LEAST_STEP_CELLS = 2**20
MOST_STEP_CELLS = 2**24
_TEXT = "BYTE_ARRAY"
_CELL_BYTES = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "INT64": 8, "DOUBLE": 8}


def read_parquet(body: Body, reading: Reading) -> Table:
    from pyarrow import BufferReader, parquet

    body = bytes(body)
    allowance = reading.allowance
    with refusing_damage("Parquet"):
        metadata = parquet.read_metadata(BufferReader(body))
        schema = metadata.schema.to_arrow_schema()
        check_chunks(metadata)
        rows, cells, size = _measure(metadata, allowance)
        allowance.keep(size)
        steps = _steps(len(schema), cells)
        # Pages are unpacked beside the columns that are made of them.
        with allowance.holding(size // max(len(steps), 1)):
            if len(set(schema.names)) < len(schema) or not all(map(is_usual_field, schema)):
                allowance.keep(size)  # for Polars' copy of what PyArrow reads
                return table_of_arrow(_read_unusual(body, metadata, allowance), schema)
            file = parquet.ParquetFile(BufferReader(body), metadata=metadata, pre_buffer=False)
            columns: list[pl.Series] = []
            for positions in steps:
                allowance.run.check()
                columns += _read_usual(body, file, {j: schema.field(j) for j in positions})
            rows = max(rows, metadata.num_rows)  # which a few writers leave at 0
            if any(len(column) != rows for column in columns):  # PyArrow returns what there is
                raise ValueError(f"a column does not have the declared {rows:,} rows")
            return typed_table(columns, list(schema), schema)


def _leaves(metadata: Any) -> Iterator[Any]:
    """The columns as Parquet stores them: a nested column has one for each of its fields."""
    return map(metadata.schema.column, range(metadata.num_columns))


def _measure(metadata: Any, allowance: Allowance) -> tuple[int, int, int]:
    """The file's rows and cells, and the bytes that they will take. Refuses one past the limits."""
    leaves = list(_leaves(metadata))
    widths = list(map(_cell_bytes, leaves))
    rows = cells = unpacked = size = 0
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        allowance.run.check()
        rows += group.num_rows
        unpacked += group.total_byte_size
        for position, width in enumerate(widths):
            chunk = group.column(position)
            cells += chunk.num_values
            size += chunk.num_values * width
            if chunk.physical_type == _TEXT:
                size += chunk.total_uncompressed_size
    check_declared(rows, cells, unpacked, allowance)
    return rows, cells, size


def _cell_bytes(leaf: Any) -> int:
    if leaf.physical_type in _CELL_BYTES and leaf.logical_type.type != "DECIMAL":
        return _CELL_BYTES[leaf.physical_type]
    return TEXT_CELL_BYTES + max(int(leaf.length), 0)


def _steps(width: int, cells: int) -> list[list[int]]:
    """The columns' positions, a few at a time."""
    step_cells = min(max(cells // STEPS, LEAST_STEP_CELLS), MOST_STEP_CELLS)
    step = max(width * step_cells // max(cells, 1), 1)
    return [list(range(start, min(start + step, width))) for start in range(0, width, step)]


def _read_usual(body: bytes, file: Any, fields: dict[int, Any]) -> list[pl.Series]:
    """Numbers by PyArrow, whose allocator can give their memory back, and the rest by Polars."""
    from pyarrow import types

    numeric = {
        position: field.name
        for position, field in fields.items()
        if types.is_floating(field.type) or types.is_integer(field.type)
    }
    numbers = file.read(list(numeric.values()))
    columns = {position: pl.Series(numbers[name]) for position, name in numeric.items()}
    if others := [position for position in fields if position not in numeric]:
        frame = pl.read_parquet(body, columns=others)
        columns.update(zip(others, map(shared_text, frame), strict=True))
    return [columns[position] for position in fields]


def _read_unusual(body: bytes, metadata: Any, allowance: Allowance) -> Any:
    """PyArrow reads every type, though more slowly. Text stays in its dictionary."""
    import pyarrow as pa
    from pyarrow import parquet

    texts = [leaf.path for leaf in _leaves(metadata) if leaf.physical_type == _TEXT]
    file = parquet.ParquetFile(pa.BufferReader(body), metadata=metadata, read_dictionary=texts)
    groups = []
    for group in range(metadata.num_row_groups):
        allowance.run.check()
        groups.append(file.read_row_group(group))
    return pa.concat_tables(groups) if groups else pa.table({})
