"""The quick ways through a workbook, against the plain ones."""

import io
import re
import zipfile
import zlib
from datetime import date, datetime, time

import numpy as np
import pytest

from service.core.kernels.sheet_xml import sheet_extent
from service.errors import Malformed, TooLarge
from service.tables.read import workbook as reader
from tests.tables.direct import read, workbook

ROWS = 140
NOTES = [["Notes"], ["See the next sheet"]]


def rows(*extra):
    """`extra` are the cells of a last column, in turn."""
    lines = [[f" shop {i} ", i / 7, i % 5 or None, extra[i % len(extra)]] for i in range(ROWS)]
    return [["name", "a", "b", "c"], *lines]


def ending_in(*last):
    return [*rows(1), list(last)]


# The sheets, and how often the whole of one is loaded.
BOOKS = {
    "numbers and text": ([rows("NA", "1.234", "007", " ", "true")], 1),
    "an empty column": ([rows(None)], 1),
    "titles and margins": ([NOTES, [[], [None, "Report"], [], *([None, *r] for r in rows(1))]], 1),
    "dates beside a margin": ([[[None, None, *row] for row in rows(date(2024, 1, 31))]], 2),
    "no header": ([[row[1:] for row in rows(1)[1:]]], 1),
    "a footer": ([[*rows(1), [], ["Total", 1390, 280, 140]]], 1),
    "dates": ([rows(date(2024, 1, 31), datetime(2024, 2, 1, 8, 30), time(9, 15))], 2),
    "truth values": ([rows(True, False)], 2),
    "a far column": ([ending_in("z", 1, 2, 3, 4)], 4),
    "a number among text": ([ending_in(0.123456789012, 1, 2, 3)], 4),
    "a table far down": ([[*[["Note"]] * 60, *rows(1)], NOTES], 1),
    "a table below the first rows": ([[*[[" "]] * 135, *rows(1)], rows(2)], 3),
    **{
        f"{cell} among numbers": ([ending_in("z", cell, 2, 3)], 4)
        for cell in ("1.234", "n/a", "nan", "#N/A", "#DIV/0!", True, date(2024, 1, 1))
    },
}


@pytest.mark.parametrize("name", BOOKS)
def test_a_long_sheet_is_read_as_a_short_one_is(name, monkeypatch):
    sheets, loads = BOOKS[name]
    body = workbook(*sheets)
    plain = read(body, "xlsx")
    calls = []
    load = reader._load

    def counted(book, name, *arguments, **options):
        calls.append((book, name))
        return load(book, name, *arguments, **options)

    monkeypatch.setattr("service.tables.read.workbook_copies.LONG_SHEET_BYTES", 0)
    monkeypatch.setattr(reader, "TOP_ROWS", 130)
    monkeypatch.setattr(reader, "_load", counted)
    quick = read(body, "xlsx")
    assert calls.count(calls[-1]) == loads
    for field in ("header", "notices", "point_columns", "dialect"):
        assert getattr(quick, field) == getattr(plain, field)
    assert quick.place(3, "a") == plain.place(3, "a")
    for column, twin in zip(quick.cells, plain.cells, strict=True):
        assert column.equals(twin, check_dtypes=True)


def test_the_scan_finds_what_patterns_find():
    rng = np.random.default_rng(0)
    lengths = np.append(rng.integers(100, size=20), 0.0)
    forms = [
        '<c r="{0}{1}"><v>{2}</v></c>',
        "<x:c t='s' r='{0}{1}' s='1'> <x:v>{2}</x:v></x:c>",
        '<c r="{0}{1}" t="s"><v>{2}</v></c>',
        '<c r="{0}{1}" t="str"><v>{2}</v></c>',
        '<c r="{0}{1}" t="s"/>',
        '<row r="{1}"><c><v>{2}</v></c></row>',
    ]
    numbers = {"A": 1, "z": 26, "AB": 28, "XFD": 16_384}
    for _ in range(200):
        cells = zip(rng.choice(forms, 5), rng.choice(list(numbers), 5), strict=True)
        xml = "".join(form.format(name, *rng.integers(1, [10**6, 30])) for form, name in cells)
        found = re.findall(r"""r=["']([A-Za-z]+)(\d+)["'][^>/]*>""", xml)
        strings = re.findall(r"""t=["']s["'][^>/]*>\s*<(?:x:)?v>(\d+)""", xml)
        assert sheet_extent(np.frombuffer(xml.encode(), np.uint8), lengths) == (
            max((int(row) for _, row in found), default=0),
            max((numbers[name] for name, _ in found), default=0),
            max(len(found), xml.count("</c>")),
            lengths.take(list(map(int, strings)), mode="clip").sum(),
        )


def test_a_cell_far_from_the_table_is_refused():
    plain = zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [1, 5], [4, 7]])))
    with zipfile.ZipFile(far := io.BytesIO(), "w") as copy:
        for name in plain.namelist():
            copy.writestr(name, plain.read(name).replace(b'r="B3"', b'r="CV100000"'))
    with pytest.raises(TooLarge, match="6 cells over 100,000 rows and 100 columns"):
        read(far.getvalue(), "xlsx")


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_cells_past_the_declared_end_of_a_part_are_not_loaded(compression):
    plain = zipfile.ZipFile(io.BytesIO(workbook([["a", "b"], [1, 5], [4, 7]])))
    with zipfile.ZipFile(lying := io.BytesIO(), "w", compression) as copy:
        for name in plain.namelist():
            copy.writestr(name, plain.read(name))
        sheet = copy.getinfo("xl/worksheets/sheet1.xml")
        sheet.file_size = 100
        sheet.CRC = zlib.crc32(plain.read(sheet.filename)[:100])
    with pytest.raises(Malformed, match="not a readable xlsx"):
        read(lying.getvalue(), "xlsx")


def test_a_damaged_sheet_is_refused():
    body = workbook(rows(1))
    start = zipfile.ZipFile(io.BytesIO(body)).getinfo("xl/worksheets/sheet1.xml").header_offset
    for at in range(start + 60, start + 1000, 97):
        with pytest.raises(Malformed, match="not a readable xlsx"):
            read(body[:at] + b"\xff\xff" + body[at + 2 :], "xlsx")


@pytest.mark.parametrize("compression", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_foreign_compression_is_refused_before_it_is_unpacked(compression):
    with zipfile.ZipFile(body := io.BytesIO(), "w", compression) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<worksheet/>")
    with pytest.raises(Malformed, match="compressed in a way that xlsx does not use"):
        read(body.getvalue(), "xlsx")
