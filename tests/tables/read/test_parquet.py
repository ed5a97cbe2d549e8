"""A damaged Parquet file is refused, and harms nothing."""

import weakref
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from service.errors import Malformed, PartitaError
from service.tables.read import check_chunks
from tests.server import written
from tests.tables.direct import read


def saved(**columns):
    return written(partial(parquet.write_table, pa.table(columns)), store_schema=False)


def test_no_changed_byte_ends_the_process_or_drops_a_row():
    body = saved(x=[0.5, 1.5, 2.5])
    for at, byte in enumerate(body):
        with suppress(PartitaError):
            table = read(body[:at] + bytes([max(byte - 2, 0)]) + body[at + 1 :], "parquet")
            assert table.n == 3


def test_only_the_chunks_that_are_asked_for_are_checked():
    body = saved(x=[0.5], y=[1.5])
    at = body.rindex(b"\x25\x02\x18\x01y") + 1
    body = body[:at] + b"\x00" + body[at + 1 :]  # y is now required, which its statistics belie
    footer = parquet.read_metadata(pa.BufferReader(body))
    check_chunks(footer, range(1), ["x"])
    with pytest.raises(OSError, match="histogram"):
        check_chunks(footer, range(1), ["y"])
    with pytest.raises(Malformed, match="not readable Parquet"):
        read(body, "parquet")


def test_the_check_keeps_nothing_of_its_callers_alive():
    def caller():
        held = np.zeros(3)
        check_chunks(parquet.read_metadata(pa.BufferReader(saved(x=[0.5]))))
        return weakref.ref(held)

    assert caller()() is None
