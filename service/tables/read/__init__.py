"""Bytes to a table. All guessing about a file ends here."""

from service.tables.read.arrow_types import table_of_batch
from service.tables.read.foreign import refuse_foreign
from service.tables.read.formats import MEDIA_TYPES, check_length, format_of_file, read_table
from service.tables.read.parquet_footer import check_chunks
from service.tables.read.reading import Body, Known, Reading
from service.tables.read.unpacking import is_gzip

__all__ = [
    "MEDIA_TYPES",
    "Body",
    "Known",
    "Reading",
    "check_chunks",
    "check_length",
    "format_of_file",
    "is_gzip",
    "read_table",
    "refuse_foreign",
    "table_of_batch",
]
