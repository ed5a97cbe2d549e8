"""The table of formats, and the one way in for all of them."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from service.errors import Invalid, TooLarge
from service.schemas.options import FormatName
from service.settings import Limits
from service.tables.allowance import Allowance
from service.tables.read.arrow import read_arrow
from service.tables.read.decimals import with_decimal_mark
from service.tables.read.delimited import read_csv, read_tsv
from service.tables.read.foreign import refuse_foreign
from service.tables.read.json_rows import Document, read_json
from service.tables.read.ndjson import read_ndjson
from service.tables.read.npy import read_npy
from service.tables.read.parquet import read_parquet
from service.tables.read.reading import Body, Reading
from service.tables.read.unpacking import inflated
from service.tables.read.workbook import read_workbook
from service.tables.table import Table


class Format(NamedTuple):
    read: Callable[[Any, Reading], Table] | None  # None for JSON: see `read_document`
    media_types: list[str]
    suffixes: list[str]


FORMATS: dict[FormatName, Format] = {
    "json": Format(None, ["application/json"], [".json"]),
    "csv": Format(read_csv, ["text/csv", "application/csv"], [".csv", ".txt", ".data", ".dat"]),
    "tsv": Format(read_tsv, ["text/tab-separated-values"], [".tsv", ".tab"]),
    "ndjson": Format(
        read_ndjson, ["application/x-ndjson", "application/jsonl"], [".ndjson", ".jsonl"]
    ),
    "npy": Format(read_npy, ["application/x-npy"], [".npy"]),
    "parquet": Format(
        read_parquet,
        ["application/vnd.apache.parquet", "application/x-parquet"],
        [".parquet", ".pq"],
    ),
    "arrow": Format(
        read_arrow,
        ["application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"],
        [".arrow", ".arrows", ".feather", ".ipc"],
    ),
    "xlsx": Format(
        read_workbook,
        ["application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"],
        [".xlsx", ".xlsm"],
    ),
}
MEDIA_TYPES = {each: name for name, format in FORMATS.items() for each in format.media_types}
_SUFFIXES = {each: name for name, format in FORMATS.items() for each in format.suffixes}


def format_of_file(name: str) -> FormatName | None:
    return _SUFFIXES.get(PurePosixPath(name.strip().lower().removesuffix(".gz")).suffix)


def check_length(length: int, format: FormatName | None, limits: Limits) -> None:
    if format == "json" and length > limits.max_json_bytes:
        raise TooLarge(
            f"The JSON body is past the limit of {limits.max_json_bytes:,} bytes "
            "(PARTITA_MAX_JSON_BYTES). Send rows as npy or Parquet, or raise the limit."
        )
    if length > limits.max_body_bytes:
        raise TooLarge(
            f"The body is past the limit of {limits.max_body_bytes:,} bytes "
            "(PARTITA_MAX_BODY_BYTES). Fit on a sample, and predict in batches."
        )


def unpacked(body: Body, format: FormatName, allowance: Allowance) -> Body:
    plain = inflated(body, lambda length: check_length(length, format, allowance.limits), allowance)
    refuse_foreign(plain)
    return plain


def read_document(body: Body, allowance: Allowance) -> Document:
    """A JSON body carries options beside its rows, so it is read before they are known."""
    return read_json(bytes(unpacked(body, "json", allowance)), allowance)


def read_table(body: Body, format: FormatName, reading: Reading) -> Table:
    read = FORMATS[format].read
    assert read, "JSON goes through `read_document`"
    return settled(read(unpacked(body, format, reading.allowance), reading), reading)


def settled(table: Table, reading: Reading) -> Table:
    """The last step for every format, once the options and the model are known."""
    if not table.n or not table.width:
        raise Invalid("The table has no rows of data.")
    return with_decimal_mark(table, reading)
