"""Unpacked copies of a workbook, with changes to its XML."""

import io
import re
import zipfile
from collections.abc import Callable, Iterator

from service.tables.allowance import Allowance
from service.tables.read.workbook_size import whole_cells

LONG_SHEET_BYTES = 2**20  # of XML
_ERROR_TYPE = re.compile(rb"""(<(?:\w{1,20}:)?c [^<>]{0,200}?\bt=)["']e["']""")
_ROW_END = re.compile(rb"</(\w{1,20}:)?row>")

Pieces = Iterator[bytes]


def errors_as_text(body: bytes, allowance: Allowance) -> bytes:
    """With each error cell typed as a formula's text."""

    def retyped(pieces: Pieces) -> Pieces:
        return (_ERROR_TYPE.sub(rb'\1"str"', xml) for xml in pieces)

    return _copy(zipfile.ZipFile(io.BytesIO(body)), retyped, allowance)


def first_rows(body: bytes, count: int, allowance: Allowance) -> bytes | None:
    """With each sheet cut off after so many rows. None if no part is long."""

    def cut(pieces: Pieces) -> Pieces:
        rows = 0
        for xml in pieces:
            for end in _ROW_END.finditer(xml):
                rows += 1
                if rows == count:
                    prefix = end[1] or b""
                    yield xml[: end.end()] + b"</%bsheetData></%bworksheet>" % (prefix, prefix)
                    return
            yield xml

    archive = zipfile.ZipFile(io.BytesIO(body))
    if all(part.file_size < LONG_SHEET_BYTES for part in archive.infolist()):
        return None
    return _copy(archive, cut, allowance)


def _copy(
    archive: zipfile.ZipFile, change: Callable[[Pieces], Pieces], allowance: Allowance
) -> bytes:
    written = io.BytesIO()
    with zipfile.ZipFile(written, "w") as copy:
        for part in {part.filename: part for part in archive.infolist()}.values():
            with copy.open(part.filename, "w") as target:
                for xml in change(whole_cells(archive, part, allowance)):
                    allowance.keep(2 * len(xml))  # the reader takes a copy of its own
                    target.write(xml)
    return written.getvalue()
