"""What a reader is given besides the bytes."""

from collections.abc import Collection
from mmap import mmap
from typing import NamedTuple

from service.schemas.options import ReadOptions
from service.tables.allowance import Allowance

Text = bytes | mmap  # a long one may lie in a file
Body = Text | memoryview


class Known(NamedTuple):
    """What the request and its model settle about a file before it is read."""

    columns: Collection[str] = ()  # a row that holds them all is the header
    categories: Collection[str] = ()  # in these columns, "total" is a value like any other
    decimal: str | None = None  # the mark in the model's own file


class Reading(NamedTuple):
    options: ReadOptions
    allowance: Allowance
    known: Known = Known()
