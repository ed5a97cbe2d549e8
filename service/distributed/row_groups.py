"""Reads some columns of a Parquet file's row groups, in few requests and in bounded memory."""

import io
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import islice
from typing import Any

from service.distributed.storage import File, ReadRange, reading
from service.errors import Invalid
from service.tables.read import check_chunks

BATCH_CELLS = 2**20
BATCH_ROWS = 1024  # at least, if they fit: each batch has a fixed cost for each column
BATCH_BYTES = 2**25  # at most, once decoded

# The columns share a budget of read buffers. The bounds keep a request worth its round trip.
BUFFERS_BYTES = 2**25
SMALLEST_BUFFER = 2**18
LARGEST_BUFFER = 2**22
LARGEST_GAP = 2**16  # so many unwanted bytes cost less to fetch than a second request does

TRAILER_BYTES = 8  # after the footer: its length, and "PAR1"
PROBED_ROWS = 16  # enough to see how long a column's text is
TEXT = "BYTE_ARRAY"  # Parquet's type for strings and for bytes


class _Stream(io.RawIOBase):
    """A file for PyArrow to read. What was fetched ahead is served from memory."""

    def __init__(self, file: File, read_range: ReadRange) -> None:
        self.size = file.size
        self.read_range = read_range
        self.position = 0
        self.starts: list[int] = []
        self.fetched: list[memoryview] = []

    def fetch_ahead(self, ranges: list[range]) -> None:
        for span in _joined([each for each in ranges if 0 <= each.start < each.stop <= self.size]):
            self.starts.append(span.start)
            self.fetched.append(memoryview(self.read_range(span.start, span.stop)))

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.size}
        self.position = origins[whence] + offset
        return self.position

    def read(self, size: int = -1) -> Any:
        start = min(self.position, self.size)
        self.position = self.size if size < 0 else min(start + size, self.size)
        if (span := bisect_right(self.starts, start) - 1) >= 0:
            data = self.fetched[span][start - self.starts[span] : self.position - self.starts[span]]
            if len(data) == self.position - start:
                return data
        return self.read_range(start, self.position)


def _joined(ranges: list[range]) -> list[range]:
    spans: list[range] = []
    for each in sorted(ranges, key=lambda each: each.start):
        if spans and each.start - spans[-1].stop <= LARGEST_GAP:
            spans[-1] = range(spans[-1].start, max(spans[-1].stop, each.stop))
        else:
            spans.append(each)
    return spans


@contextmanager
def parquet_errors(file: File) -> Iterator[None]:
    """Failures of the storage are not among these: `reading` has already put them in our words."""
    import pyarrow as pa

    try:
        yield
    except MemoryError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise Invalid(
            f"The source's {file.title} is not readable Parquet ({type(error).__name__}). Write "
            "it again, or move it out of the source."
        ) from None


@lru_cache(maxsize=8)  # a file's parts are read one after another, and each needs its footer
def read_footer(file: File, size: int | None = None) -> Any:
    """The file's `FileMetaData`. Given the footer's `size`, it reads nothing else."""
    from pyarrow import BufferReader, parquet

    with reading(file) as read, parquet_errors(file):
        if size is None:
            return parquet.read_metadata(_Stream(file, read))
        return parquet.read_metadata(
            BufferReader(read(file.size - size - TRAILER_BYTES, file.size))
        )


def read_batches(file: File, footer: Any, groups: range, names: list[str]) -> Iterator[Any]:
    """Arrow batches of the named columns.

    A chunk is one column of one row group. Small chunks are fetched together, and large ones
    stream through a buffer. PyArrow holds one decoded page of each column besides.
    """
    from pyarrow import parquet

    with reading(file) as read, parquet_errors(file):
        check_chunks(footer, groups, names)
        stream = _Stream(file, read)
        wanted = set(names)
        paths = parquet.ParquetFile(stream, metadata=footer).reader.column_paths
        leaves = [leaf for leaf, path in enumerate(paths) if path[0] in wanted]
        chunks = {group: list(map(footer.row_group(group).column, leaves)) for group in groups}

        share = BUFFERS_BYTES // max(len(leaves), 1)
        buffer = min(max(share, SMALLEST_BUFFER), LARGEST_BUFFER)
        ranges = [_byte_range(chunk) for group in groups for chunk in chunks[group]]
        small = [each for each in ranges if each.stop - each.start <= buffer]
        stream.fetch_ahead(small)
        if len(small) == len(ranges):
            buffer = 0

        reader = parquet.ParquetFile(stream, metadata=footer, buffer_size=buffer, pre_buffer=False)
        for group in groups:
            if rows := footer.row_group(group).num_rows:
                text_bytes = _text_bytes(stream, footer, group, chunks[group])
                size = _batch_rows(chunks[group], rows, text_bytes)
                yield from reader.iter_batches(size, [group], names, use_threads=False)


def _byte_range(chunk: Any) -> range:
    start = min(chunk.dictionary_page_offset or chunk.data_page_offset, chunk.data_page_offset)
    return range(start, start + chunk.total_compressed_size)


def _batch_rows(chunks: Sequence[Any], rows: int, text_bytes: int) -> int:
    cells = max(sum(chunk.num_values for chunk in chunks), rows)
    stored_bytes = sum(chunk.total_uncompressed_size for chunk in chunks)
    decoded_bytes = max(8 * cells, stored_bytes) + text_bytes
    wanted = max(BATCH_CELLS * rows // cells, BATCH_ROWS)
    return int(max(min(wanted, BATCH_BYTES * rows // decoded_bytes), 1))


def _text_bytes(stream: _Stream, footer: Any, group: int, chunks: Sequence[Any]) -> int:
    """How large a row group's text may be once decoded.

    The footer does not tell, because text that repeats is stored once. So this reads each
    column's dictionary and first rows, and takes every value to be as long as the longest there.
    """
    from pyarrow import parquet

    texts = [chunk for chunk in chunks if chunk.physical_type.endswith(TEXT)]
    if not texts:
        return 0
    coded = [
        chunk.path_in_schema
        for chunk in texts
        if any(encoding.endswith("DICTIONARY") for encoding in chunk.encodings)
        and not any(encoding.startswith("DELTA") for encoding in chunk.encodings)
    ]
    reader = parquet.ParquetFile(
        stream, metadata=footer, read_dictionary=coded, buffer_size=LARGEST_GAP, pre_buffer=False
    )
    total = 0
    for chunk in texts:
        first_rows = reader.iter_batches(
            PROBED_ROWS, [group], [chunk.path_in_schema], use_threads=False
        )
        for batch in islice(first_rows, 1):
            total += chunk.num_values * max(map(_longest_text, batch.columns), default=0)
    return total


def _longest_text(array: Any) -> int:
    """In bytes, at any depth of lists and structs."""
    import pyarrow as pa
    from pyarrow import compute

    if isinstance(array, pa.ExtensionArray):
        return _longest_text(array.storage)
    if isinstance(array, pa.DictionaryArray):
        return _longest_text(array.dictionary)
    if isinstance(array, pa.StructArray):
        return max(map(_longest_text, array.flatten()), default=0)
    if pa.types.is_nested(array.type):
        return _longest_text(array.values)
    if pa.types.is_primitive(array.type) or pa.types.is_decimal(array.type):
        return 0
    return compute.max(compute.binary_length(array.cast(pa.large_binary()))).as_py() or 0
