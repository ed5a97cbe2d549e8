"""Rows of numbers against Python's own JSON parser."""

import json
import random

import numpy as np
import pytest

from service.tables.read.json_data import plain_rows


def read(text, is_flat=False):
    return plain_rows(text.encode(), 0, len(text), is_flat)


def spellings(rng):
    wide = rng.normal(size=4000) * 10.0 ** rng.integers(-200, 200, 4000)
    for values in (wide, rng.normal(size=4000), rng.normal(size=4000).astype(np.float32)):
        yield from map(repr, values.tolist())
        yield from (f"{value:.{rng.integers(19)}E}" for value in values)
    yield from (f"{value:.{rng.integers(16)}f}" for value in rng.normal(size=4000) * 100)
    yield from map(str, rng.integers(-(2**63), 2**63, 4000) >> rng.integers(64, size=4000))
    yield from (
        "0",
        "-0.0",
        "0e5",
        "9007199254740993",
        "9" * 19,
        f"0.{'0' * 30}{'9' * 19}",
        "1e+02",
    )


def test_numbers_are_rounded_as_python_does_and_nearly_all_are_read():
    numbers = list(spellings(np.random.default_rng(0)))
    unread = 0
    for start in range(0, len(numbers), 4):
        some = numbers[start : start + 4]
        values = read(f"[{','.join(some)}]", is_flat=True).values.ravel()
        assert values.tobytes() == np.array(list(map(float, some)))[: len(values)].tobytes()
        unread += len(values) < len(some)
    assert unread < len(numbers) / 500


@pytest.mark.parametrize(
    "number",
    ["9007199254740993.0", "1e23", "1" * 20, "1." + "1" * 19, "1e251", "1e-320", "1e" + "9" * 19],
)
def test_ties_and_extremes_are_left_to_the_general_parser(number):
    values, end = read(f"[[1],[{number}],[2]]")
    assert (values.tolist(), end) == ([[1]], 4)


def test_null_and_blanks():
    text = "[\n\t[ 1 ,null ] ,\r\n[null, -2.5]\n] "
    values, end = read(text)
    np.testing.assert_array_equal(values, [[1, np.nan], [np.nan, -2.5]])
    assert end == text.rindex("]")


@pytest.mark.parametrize("is_flat", [False, True])
def test_whatever_is_read_of_a_mutant_is_valid_json_with_those_values(is_flat):
    rng = random.Random(0)
    sound = "[[10,-2.5e-3, null],[0.1234567890123,0,7E2] ,[1,2,3]]"
    sound = f"[{sound.replace('[', '').replace(']', '')}]" if is_flat else sound
    rows_read = set()
    for _ in range(5000):
        at = rng.randrange(1, len(sound))
        text = (
            sound[:at] + rng.choice([*'0.-+eE,[] "n/:\0\x0bJ', ""]) + sound[at + rng.randrange(3) :]
        )
        text = text[: rng.choice([None, rng.randrange(1, len(text))])]
        values, end = read(text, is_flat)
        rows_read.add(len(values))
        if len(values):
            assert text[end] in ",]"
            expected = np.array(json.loads(text[:end] + "]"), float)
            assert np.array_equal(values[:, 0] if is_flat else values, expected, equal_nan=True)
    assert rows_read >= {0, 1, 2, 3}
