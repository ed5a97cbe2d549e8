"""The kernel's way through records gives what orjson's does."""

import json
import random

import pytest

from service.errors import PartitaError
from service.tables.read import json_records, json_rows, ndjson
from tests.tables.direct import allowance, read

CELLS = [
    [1, -2, 30],
    [1, 2.5, None, -1e-7],
    [None],
    ["red", "", "é", None, True, False, "null"],
    [2**53 + 1, 0.5, 3],
    ['say "},{"', "back\\", "two\nlines", "plain"],
    ["1,5", 2, 3.25],
    [[1, 2], 4, 4, 4, 4, 4],
]


def body_of(rng, format):
    kinds = {key: rng.choice(CELLS) for key in rng.sample(["a", "b", "é", 'q"', ""], 3)}
    records = [{key: rng.choice(kinds[key]) for key in kinds} for _ in range(rng.randint(1, 25))]
    if rng.random() < 0.3:
        rng.choice(records).pop(rng.choice(list(kinds)))
    if rng.random() < 0.3:
        for record in records[rng.randrange(len(records)) :]:
            record[rng.choice(["A", "new"])] = 1
    is_ascii = rng.random() < 0.5
    if format == "json":
        members = {"records": records, "more": [{"a": 1}] * rng.randrange(20)}
        return json.dumps(members, ensure_ascii=is_ascii, indent=rng.choice([None, 1])).encode()
    lines = [json.dumps(record, ensure_ascii=is_ascii) for record in records]
    return (rng.choice(["\n", "\r\n", "\n\n"]).join(lines) + rng.choice(["", "\n"])).encode()


def outcome(body, format):
    try:
        table = read(body, format)
    except PartitaError as error:
        return str(error)
    columns = [(column.dtype, column.to_list()) for column in table.cells]
    return table.header, columns, table.absent, table.point_columns, table.place(table.n - 1, "a")


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("format", ["json", "ndjson"])
def test_records_and_their_mutants_are_read_alike(monkeypatch, format, seed):
    rng = random.Random(seed)
    bodies = [body_of(rng, format) for _ in range(6)]
    for body in bodies * 3:
        at = rng.randrange(len(body) // 2, len(body))
        change = rng.choice([*(bytes([byte]) for byte in b'",:{}]\\\n 0e.n\x01\xff'), b""])
        bodies.append(body[:at] + change + body[at + rng.randrange(3) :])
    monkeypatch.setattr(json_rows, "TINY_BYTES", 0)
    monkeypatch.setattr(json_rows if format == "json" else ndjson, "WINDOW_BYTES", 200 + 300 * seed)
    quick = [outcome(body, format) for body in bodies]
    monkeypatch.setattr(json_records, "_flat_records", lambda *_: None)
    assert quick == [outcome(body, format) for body in bodies]


def test_flat_records_take_the_quick_way():
    body = b'{"a": 1, "b": "x", "c": 0.5} ,\n{"a": null, "b": true, "c": 2}]'
    [(_, flat)] = json_records.flat_pieces(body, [(0, len(body))], ",", allowance())
    columns = {key: values.series.to_list() for key, values in flat.columns.items()}
    assert columns == {"a": [1, None], "b": ["x", "true"], "c": [0.5, 2]}
    assert (flat.n, flat.end) == (2, len(body) - 1)
