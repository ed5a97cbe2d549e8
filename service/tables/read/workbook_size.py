"""What a workbook will take in memory, found by a scan of its XML before it is parsed."""

import io
import re
import sys
import zipfile
from array import array
from collections.abc import Iterator
from copy import copy
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
from isal import isal_zlib

from service.core.kernels.sheet_xml import sheet_extent
from service.core.types import Floats
from service.errors import TooLarge
from service.tables.allowance import Allowance

SMALL_AREA = 2_000_000  # cells; a larger sheet must have at least LEAST_DENSITY of them filled
LEAST_DENSITY = 0.01
CELL_BYTES = 220  # measured: the reader's grid, and a column each of text, floats and booleans
TEXT_COPIES = 4
_CHUNK_BYTES = 2**20
_COMPRESSIONS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_SHARED_END = re.compile(rb"</(?:\w{1,20}:)?si>")
_LONGEST_MARKUP = 1000  # bytes: more than a cell's tags, without its text


class _Extent(NamedTuple):
    """Of one part of the archive."""

    rows: int
    columns: int
    filled: int
    text_bytes: float


def workbook_bytes(body: bytes, allowance: Allowance) -> int:
    """The most that reading one sheet takes. Refuses a workbook past the limits."""
    archive = zipfile.ZipFile(io.BytesIO(body))
    parts = archive.infolist()
    if (size := sum(part.file_size for part in parts)) > allowance.limits.max_body_bytes:
        raise TooLarge(
            f"The workbook unpacks to {size:,} bytes, past PARTITA_MAX_BODY_BYTES. Send Parquet."
        )
    shared = [part for part in parts if "sharedstrings" in part.filename.lower()]
    lengths = array("d")
    for part in shared:
        lengths.extend(_string_lengths(_chunks(archive, part, allowance), allowance))
    string_lengths = np.append(lengths, 0)
    largest = 0
    for part in parts:
        if part not in shared:
            extent = _extent(whole_cells(archive, part, allowance), string_lengths, allowance)
            _check(extent, allowance)
            area = max(extent.rows * extent.columns, extent.filled)
            own_text = part.file_size if area else 0
            text = TEXT_COPIES * int(extent.text_bytes) + own_text
            largest = max(largest, CELL_BYTES * area + text)
    return largest + 2 * sum(part.file_size for part in shared)


def _chunks(
    archive: zipfile.ZipFile, part: zipfile.ZipInfo, allowance: Allowance
) -> Iterator[bytes]:
    if part.compress_type not in _COMPRESSIONS:  # zipfile unpacks any other with no bound
        raise zipfile.BadZipFile("a part is compressed in a way that xlsx does not use")
    # zipfile would stop at the declared size, but the sheet's reader goes on to the stream's end.
    unbounded = copy(part)
    unbounded.file_size = sys.maxsize
    left = part.file_size
    with archive.open(unbounded) as xml:
        if part.compress_type == zipfile.ZIP_DEFLATED:  # ISA-L is far faster than zlib
            cast(Any, xml)._decompressor = isal_zlib.decompressobj(-isal_zlib.MAX_WBITS)
        while chunk := xml.read(_CHUNK_BYTES):
            allowance.run.check()
            left -= len(chunk)
            if left < 0:
                raise zipfile.BadZipFile("a part is longer than it declares")
            yield chunk


def whole_cells(
    archive: zipfile.ZipFile, part: zipfile.ZipInfo, allowance: Allowance
) -> Iterator[bytes]:
    """A part's XML in pieces. What follows a chunk's last whole cell comes with the next."""
    rest = b""
    for chunk in _chunks(archive, part, allowance):
        xml = rest + chunk
        cut = max(xml.rfind(b"c>", -_LONGEST_MARKUP) + 2, len(xml) - _LONGEST_MARKUP)
        rest = xml[cut:]
        yield xml[:cut]
    yield rest


def _string_lengths(chunks: Iterator[bytes], allowance: Allowance) -> Iterator[int]:
    """Of each shared string, with its markup. A cell that refers to one gets a copy."""
    length = 0
    rest = b""
    for chunk in chunks:
        *strings, unfinished = _SHARED_END.split(rest + chunk)
        allowance.keep(16 * len(strings))  # the lengths, and one copy of them
        for string in strings:
            yield length + len(string)
            length = 0
        rest = unfinished[-_LONGEST_MARKUP:]  # where a closing tag may have been cut
        length += len(unfinished) - len(rest)


def _extent(pieces: Iterator[bytes], string_lengths: Floats, allowance: Allowance) -> _Extent:
    """The reader lays out every cell up to the farthest, so that one is found."""
    rows = columns = filled = 0
    text_bytes = 0.0
    xml = next(pieces, None)
    while xml is not None:  # one thread unpacks the next piece while another scans this one
        scan = partial(sheet_extent, np.frombuffer(xml, np.uint8), string_lengths)
        xml, found = allowance.run.both(partial(next, pieces, None), scan)
        piece = _Extent(*found)
        rows = max(rows, piece.rows)
        columns = max(columns, piece.columns)
        filled += piece.filled
        text_bytes += piece.text_bytes
    return _Extent(rows, columns, filled, text_bytes)


def _check(extent: _Extent, allowance: Allowance) -> None:
    rows, columns, filled, _ = extent
    allowance.check_shape(rows, columns)
    if rows * columns > max(SMALL_AREA, filled / LEAST_DENSITY):
        raise TooLarge(
            f"A sheet spreads {filled:,} cells over {rows:,} rows and {columns:,} columns. "
            "Delete the cells that lie far from the table, or save it as CSV."
        )
