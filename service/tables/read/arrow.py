"""Arrow's streams and files. Each batch declares its size, which is checked before unpacking."""

import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from service.tables.allowance import TEXT_CELL_BYTES
from service.tables.read.arrow_types import check_declared, refusing_damage, table_of_arrow
from service.tables.read.flatbuffer import FlatBuffer
from service.tables.read.reading import Body, Reading
from service.tables.table import Table

_MAGIC = b"ARROW1"  # at both ends of a file; a stream has none
_BATCH_COLUMN_BYTES = 1000  # what PyArrow and Polars keep for one column of one batch
# Field numbers and struct sizes, from Arrow's File.fbs and Message.fbs.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_HEADER = 2
_DICTIONARY_DATA = 1
_BATCH_LENGTH, _BATCH_NODES, _BATCH_BUFFERS, _BATCH_COMPRESSION = range(4)
_BLOCK_BYTES = 24
_NODE_BYTES = _BUFFER_BYTES = 16


class Declared(NamedTuple):
    rows: int
    cells: int
    unpacked: int  # bytes, beyond the body's own
    columns: int


def read_arrow(body: Body, reading: Reading) -> Table:
    import pyarrow as pa
    from pyarrow import ipc

    body = bytes(body)
    allowance = reading.allowance
    is_file = body.startswith(_MAGIC)
    with refusing_damage("Arrow"):
        rows = cells = unpacked = 0
        for message in _file_messages(body) if is_file else ipc.MessageReader.open_stream(body):
            if message.type in ("record batch", "dictionary"):
                declared = _declared(message)
                rows += declared.rows
                cells += declared.cells
                unpacked += declared.unpacked
                check_declared(rows, cells, unpacked, allowance)
                allowance.keep(declared.unpacked + _BATCH_COLUMN_BYTES * declared.columns)
        reader = ipc.open_file(body) if is_file else ipc.open_stream(body)
        # Polars uses numbers where they lie, and makes a handle for each other cell.
        others = [kind for kind in reader.schema.types if not pa.types.is_primitive(kind)]
        allowance.keep(TEXT_CELL_BYTES * rows * len(others))
        batches = []
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
            allowance.run.check()
            batch.validate(full=True)
            batches.append(batch)
        if len(batches) > 1:  # Polars joins their columns, which copies them
            allowance.keep(unpacked or len(body))
        table = table_of_arrow(pa.Table.from_batches(batches, reader.schema), reader.schema)
        return replace(table, lies_in_body=True)


def _file_messages(body: bytes) -> Iterator[Any]:
    """A file ends with its footer, the footer's length in four bytes, and the magic string."""
    from pyarrow import ipc, py_buffer

    end = len(body) - len(_MAGIC) - 4
    length = int.from_bytes(body[end : end + 4], "little")
    footer = FlatBuffer(body[end - length : end])
    for blocks in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES):
        for start in footer.firsts(footer.root, blocks, _BLOCK_BYTES):
            yield ipc.read_message(py_buffer(body)[start:])


def _declared(message: Any) -> Declared:
    flat = FlatBuffer(message.metadata.to_pybytes())
    body = message.body or b""
    batch = flat.child(flat.root, _MESSAGE_HEADER)
    rows = 0
    if message.type == "dictionary":
        batch = flat.child(batch, _DICTIONARY_DATA)
    elif length := flat.field(batch, _BATCH_LENGTH):
        rows = flat.read("q", length)
    unpacked = 0
    if flat.field(batch, _BATCH_COMPRESSION):  # then each buffer starts with its unpacked length
        offsets = flat.firsts(batch, _BATCH_BUFFERS, _BUFFER_BYTES)
        starts = {start for start in offsets if start + 8 <= len(body)}
        unpacked = sum(max(struct.unpack_from("<q", body, start)[0], 0) for start in starts)
    lengths = flat.firsts(batch, _BATCH_NODES, _NODE_BYTES)
    return Declared(rows, sum(lengths), unpacked, len(lengths))
