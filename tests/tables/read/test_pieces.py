"""Reading in pieces gives what one plain parse does."""

import csv
import io
import json
import random

import numpy as np
import pytest

from service.errors import Invalid, Malformed, TooLarge
from service.tables.read import json_pieces, json_rows, regular
from service.tables.read.records import FewRecords
from service.tables.recipe.kinds import Column
from service.tables.recipe.kinds.number import as_numbers
from service.tables.table import Dialect
from tests.tables.direct import allowance, read

WORDS = ["a", 'say "],["', "back\\", '\\"', "{", "]", "x,y", "é", "two\nlines"]


def value(rng, depth=0):
    kind = rng.randrange(5 if depth < 3 else 3)
    if kind == 3:
        return [value(rng, depth + 1) for _ in range(rng.randrange(5))]
    if kind == 4:
        return {rng.choice(WORDS): value(rng, depth + 1) for _ in range(rng.randrange(3))}
    return [rng.random(), rng.choice(WORDS), None][kind]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(json_rows, "TINY_BYTES", 0)
    monkeypatch.setattr(json_pieces, "WINDOW_BYTES", 23)
    monkeypatch.setattr(regular, "PIECE_BYTES", 40)


@pytest.mark.parametrize("seed", range(20))
def test_json_of_any_shape(small_pieces, seed):
    rng = random.Random(seed)
    options = {"k": 2, "name": rng.choice(WORDS), "list": [value(rng) for _ in range(20)]}
    data = np.random.default_rng(seed).normal(size=(9, 1 + seed % 3))
    body = json.dumps({"data": data.squeeze().tolist()} | options, indent=seed % 2 or None)
    document = json_rows.read_json(body.encode(), allowance())
    assert document.options == options
    assert np.array_equal(document.table.cells, data)


@pytest.mark.parametrize("window", [40, 100, 333])
def test_guessed_pieces_of_rows(small_pieces, monkeypatch, window):
    monkeypatch.setattr(json_rows, "WINDOW_BYTES", window)
    for n in range(1, 40):
        data = [[i, None if i == 30 else -i] for i in range(n)]
        body = json.dumps({"data": data, "centers": [[1, 2]] * 20})
        document = json_rows.read_json(body.encode(), allowance())
        assert document.options == {"centers": [[1, 2]] * 20}
        assert np.array_equal(document.table.cells, np.array(data, float), equal_nan=True)


@pytest.mark.parametrize("window", [60, 100, 333])
@pytest.mark.parametrize("note", ["plain", "},{", [{"a": 1}, {"b": 2}]])
def test_guessed_pieces_of_records(small_pieces, monkeypatch, window, note):
    monkeypatch.setattr(json_rows, "WINDOW_BYTES", window)
    for n in range(1, 30):
        options = {"more": [{"x": -1}] * 20}
        body = json.dumps({"records": [{"x": i, "note": note} for i in range(n)]} | options)
        document = json_rows.read_json(body.encode(), allowance())
        assert (document.options, document.table.cells[0].to_list()) == (options, list(range(n)))


@pytest.mark.parametrize("pad", range(24))
@pytest.mark.parametrize("ending", ["1,]}", "1,,2]}", "1}}", "1]", "1", "1]}x", "1],}", "1 2]}"])
def test_broken_json_is_refused_wherever_it_is_cut(small_pieces, pad, ending):
    with pytest.raises(Malformed):
        read('{"data":[' + " " * pad + "1," * 9 + ending, "json")


@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_one_giant_record_is_refused(format):
    record = '{"a":[' + "[]," * 10**6 + "1]}"
    with pytest.raises(TooLarge, match="one row or option"):
        read(f"[{record}]" if format == "json" else record, format)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_csv(small_pieces, ending):
    rng = random.Random(0)
    rows = [[rng.choice(WORDS), f"{rng.random():.4f}"] for _ in range(40)]
    csv.writer(text := io.StringIO(), lineterminator=ending, quoting=csv.QUOTE_ALL).writerows(
        [["word", "x"], *rows]
    )
    pieces = read(text.getvalue()).as_sent([0, 1])
    assert [list(row) for piece in pieces for row in zip(*piece, strict=True)] == rows


def test_a_long_cell_refuses_no_file():
    assert read(f"note,x\n{'1 ' * 100_000}z,1\nshort,3\n").n == 2


def test_the_dialect_is_kept():
    dialect = read("\ufeffname;x\nAnn;10,5\nBob;80,25\n").dialect
    assert dialect == Dialect(separator=";", decimal=",", has_bom=True)


CELLS = [
    [1, -2, 30],
    [1, 2.5, None],
    [None],
    [2**63 + 1, 0.5],
    [True, False, None],
    ["1,5", "2", 3.25],
    ["1.234", "7"],
    ["red", "blue", None, 4],
    [[1, 2], [3.5, None]],
]


@pytest.mark.parametrize("seed", range(40))
def test_few_records_are_read_as_many_are(monkeypatch, seed):
    rng = random.Random(seed)
    keys = rng.sample(["a", "A", " a", "", "b", "c"], rng.randint(1, 4))
    kinds = {key: rng.choice(CELLS[: 4 if seed % 2 else None]) for key in keys}
    records = [{key: rng.choice(kinds[key]) for key in keys} for _ in range(rng.randint(1, 4))]
    few = read(json.dumps(records), "json")
    monkeypatch.setattr(json_rows, "TINY_BYTES", 0)
    many = read(json.dumps(records), "json")

    assert isinstance(few.cells, FewRecords)
    for field in ("n", "header", "dialect", "point_columns", "absent"):
        assert getattr(few, field) == getattr(many, field)
    for position, (ours, theirs) in enumerate(zip(few.cells, many.cells, strict=True)):
        assert ours.equals(theirs, check_dtypes=True)
        if (numbers := few.numbers([position])) is not None:
            plain = as_numbers(Column(many, position, (), allowance()))
            np.testing.assert_array_equal(numbers[:, 0], plain)


@pytest.mark.parametrize("window", [40, 333])
def test_numbers_that_the_kernel_leaves_are_read_too(small_pieces, monkeypatch, window):
    monkeypatch.setattr(json_rows, "WINDOW_BYTES", window)
    rows = [f"[{i}, {'0.' + '3' * 25 if i % 17 == 3 else '1.5'}]" for i in range(200)]
    body = f"[{','.join(rows)}]"
    assert read(body, "json").cells.tolist() == json.loads(body)


@pytest.mark.parametrize("rows", ["[[1],[2],3]", "[1,2,[3]]", "[[1,2],[3,4],[5]]", "[[1],[2],[]]"])
def test_a_row_unlike_the_first_is_refused_at_its_place(small_pieces, rows):
    with pytest.raises(Invalid, match=r"data\[2\]"):
        read(rows, "json")
