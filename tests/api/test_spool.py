"""A long CSV body lies in a file, and is read as any other."""

import gzip
import io
import mmap
import tempfile

import pytest

from service.api import bodies
from service.api.spare import Spare
from service.api.spool import Spool
from tests.tables.direct import read

ROWS = "".join(f"{row}.50,é{row % 3}\n" for row in range(2000))


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize(
    "body",
    [
        f"\ufeffx,word\n{ROWS}".encode(),
        f"x,word\n{ROWS}NA,a\r1,b".encode(),
        f"x,word\n{ROWS}".encode("utf-16"),
        gzip.compress(f"x,word\n{ROWS}".encode()),
    ],
    ids=["regular", "irregular", "UTF-16", "gzip"],
)
def test_it_reads_as_from_memory(monkeypatch, body, is_declared):
    monkeypatch.setattr(bodies, "LARGE_BYTES", 500)
    monkeypatch.setattr(bodies, "SPOOLED_BYTES", 1000)
    monkeypatch.setattr("service.tables.read.regular.PIECE_BYTES", 5000)
    buffer = bodies.Buffer(Spare(0), "csv", len(body) * is_declared)
    for start in range(0, len(body), 300):
        buffer.write(body[start : start + 300])
    spooled = buffer.body()
    assert isinstance(spooled, mmap.mmap)

    def cells(table):
        spelt = [column for piece in table.as_sent([0, 1]) for column in piece]
        return table.header, table.dialect, [each.to_list() for each in (*table.cells, *spelt)]

    assert cells(read(spooled)) == cells(read(body))


@pytest.mark.parametrize("format", ["csv", "npy", "parquet"])
def test_a_body_in_memory_ends_where_its_bytes_do(monkeypatch, format):
    monkeypatch.setattr(bodies, "LARGE_BYTES", 5)
    buffer = bodies.Buffer(Spare(0), format, max_size=100)  # that of a whole form
    for chunk in (b"abcd", b"efgh", b"ijkl"):
        buffer.write(chunk)
    assert buffer.body() == b"abcdefghijkl"


@pytest.mark.parametrize("room", [None, 0, 6, 8])
def test_without_room_on_the_disk_it_stays_in_memory(monkeypatch, tmp_path, room):
    class SmallDisk(io.FileIO):
        def write(self, chunk):
            if self.tell() == room:
                raise OSError("No space left on device")
            return super().write(chunk[: room - self.tell()])

    folder = tmp_path / "absent" if room is None else tmp_path
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: SmallDisk(folder / "body", "w+"))
    spool = Spool()
    for chunk in (b"abcd", b"efgh", b"ijkl", b"mn"):
        spool.write(chunk)
    assert spool.getvalue() == b"abcdefghijklmn"


def test_no_other_folder_stands_in_for_the_one_that_was_named(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path / "absent"))
    spool = Spool()
    spool.write(b"rows")
    assert spool.getvalue() == b"rows"  # a mapped file would equal nothing
