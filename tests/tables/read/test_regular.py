"""The kernel's way through CSV gives what the standard library's does."""

import random

import polars as pl
import pytest

from service.errors import PartitaError
from service.tables.read import delimited, regular
from service.tables.read.regular import RegularFile
from service.tables.read.sheet import Irregular
from tests.tables.direct import allowance, read

NUMBERS = ["1.5", "-20", "3e-2", "0.1234567890123456789", "7", "", "NA"]
ODD_NUMBERS = ["+1", ".5", "5.", "007", '"2.5"', " 4 ", "1" * 25, "1e23", "inf", '""', "?", "x"]
WORDS = ["a", "é", " b ", '"c,d"', '"say ""hi"""', '"two\nlines"', '5" x""', "", '""', "\u00a0z"]


def table(rng):
    def row():
        if rng.random() < 0.05:
            return rng.choice(["", ",,", "NA,,"])
        last = rng.choice(ODD_NUMBERS if rng.random() < 0.04 else NUMBERS)
        return ",".join([rng.choice(NUMBERS), rng.choice(WORDS), last])

    lines = ["x,word,y", *["1.5,a,2.5"] * 12, *(row() for _ in range(20))]
    return rng.choice(["\n", "\r\n"]).join(lines) + rng.choice(["", "\n"])


def outcome(body):
    try:
        found = read(body, header=True, delimiter=",")
    except PartitaError as error:
        return str(error)
    spelt = [pl.concat(pieces) for pieces in zip(*found.as_sent(range(found.width)), strict=True)]
    return [column.to_list() for column in (*found.cells, *spelt)], found.notices


@pytest.mark.parametrize("seed", range(8))
def test_files_and_their_mutants_are_read_alike(monkeypatch, seed):
    rng = random.Random(seed)
    bodies = [table(rng).encode() for _ in range(4)]
    for body in bodies * 3:
        at = rng.randrange(130, len(body))
        change = rng.choice([b'"', b",", b"\n", b"\r", b" ", b"\0", b"\xff", b""])
        bodies.append(body[:at] + change + body[at + rng.randrange(3) :])
    monkeypatch.setattr(delimited, "HEAD_ROWS", 12)
    monkeypatch.setattr(regular, "PIECE_BYTES", rng.choice([30, 100, 1000]))
    quick = list(map(outcome, bodies))
    monkeypatch.setattr(delimited, "_REGULAR_SEPARATORS", ())
    assert quick == list(map(outcome, bodies))


def test_quoted_line_breaks_and_odd_spellings_keep_a_file_regular(monkeypatch):
    monkeypatch.setattr(regular, "PIECE_BYTES", 10)
    body = b'1,"a\n\n\n\n\n\n\n\nb"\r\n\n+2,"""c"""\n"3", d \n,\n' * 3
    numbers, words = RegularFile(body, 0, ",", 2, allowance()).read([pl.Float64, None]).columns
    assert numbers.to_list() == [1, None, 2, 3, None] * 3
    assert words.to_list() == ["a\n\n\n\n\n\n\n\nb", None, '"c"', "d", None] * 3


@pytest.mark.parametrize("line", [b"1", b"1,a,b", b'1,"a', b'1,"a"b', b"1,a\rb", b"1,\xff"])
def test_an_irregular_file_keeps_no_claim(line):
    within = allowance()
    with pytest.raises(Irregular):
        RegularFile(b"1,a\n" + line, 0, ",", 2, within).read([pl.Float64, None])
    assert within.claim.size == 0


def test_a_word_for_missing_leaves_its_column_numbers_and_its_row_in_the_table():
    grid = RegularFile(b"1,NA\n?,2\n", 0, ",", 2, allowance()).read([pl.Float64, pl.Int64])
    assert [column.to_list() for column in grid.columns] == [[1, None], [None, 2]]
    assert [column.to_list() for column in read("a\n1\nNA\n\n2\n").cells] == [[1, None, 2]]
