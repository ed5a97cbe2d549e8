"""The CSV answer."""

import numpy as np
import polars as pl
import pytest

from service.tables import allowance
from service.tables.read import regular
from service.tables.table import Table
from service.tables.write import Labelled, labelled_file
from tests.tables.direct import read


def labelled_csv(table, labels):
    return labelled_file(Labelled(table, {"cluster": labels}), "csv")


def test_cells_come_back_as_they_were_sent():
    text = "code,x\n1582917533873852417,0.50\n\n7,1e3\n"
    expected = b"code,x,cluster\n1582917533873852417,0.50,1\n7,1e3,0\n"
    assert labelled_csv(read(text), np.array([1, 0])) == expected


def test_slices_join_into_the_whole(monkeypatch):
    columns = [
        pl.Series([1.0, 2, 3.5]),
        pl.Series([["=a"], [], None]),
        pl.Series(["=a", None, "b"]),
    ]
    table = Table(columns, ["x", "list", "text"])
    expected = b'x,list,text,cluster\n1.0,"[""=a""]",\'=a,0\n2.0,[],,1\n3.5,,b,2\n'
    assert labelled_csv(table, np.arange(3)) == expected
    monkeypatch.setattr(allowance, "SLICE_BYTES", 32)
    assert labelled_csv(table, np.arange(3)) == expected


def test_pieces_keep_each_row_with_its_label_past_empty_rows_and_a_footer(monkeypatch):
    monkeypatch.setattr(regular, "PIECE_BYTES", 20)
    rows = [f"r{i},{i}.50,{i % 7}" for i in range(40)]
    footer = "Total,800.00,115"
    table = read("name,x,y\n" + "\n,,\n".join([*rows, footer]) + "\n")
    assert len(list(table.as_sent([1]))) > 10
    labelled = [f"{row},{i}" for i, row in enumerate(rows)]
    lines = labelled_csv(table, np.arange(40)).decode().splitlines()
    assert lines == ["name,x,y,cluster", *labelled, f"{footer},"]


@pytest.mark.parametrize(
    ("numbers", "spelt"),
    [
        ([-1.5], ["-1.5", "=1+1"]),
        ([-1.5, None], ["-1.5", "=1+1"]),
        ([-1.5, np.nan], ["-1.5", "-nan"]),
    ],
    ids=["a footer", "a gap", "no finite number"],
)
def test_what_was_not_read_as_a_number_is_no_formula_among_numbers(numbers, spelt):
    table = Table(
        [pl.Series(numbers)], ["x"], is_sheet=True, original=lambda _: [[pl.Series(spelt)]]
    )
    lines = labelled_csv(table, np.arange(table.n)).decode().splitlines()
    assert [line.partition(",")[0] for line in lines] == ["x", "-1.5", f"'{spelt[1]}"]
