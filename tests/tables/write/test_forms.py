"""Labelled answers in each form."""

import io
from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter

from service.core.run import Run
from service.errors import Cancelled, TooLarge
from service.tables import allowance
from service.tables.table import Table
from service.tables.write import FILE_FORMS, Labelled, labelled_file
from tests.data import EIGHT, noise
from tests.server import npy, ok, problem
from tests.tables import direct

EUROPEAN = "\ufeffkunde;plz;umsatz;seit\nMüller;01067;1.010,5;2024-01-31\n=1+1;80331;80,25;\n"
EVERYTHING = ["all_distances", "memberships", "outlier_scores", "outliers", "distances"]


def accept(form):
    return {"accept": FILE_FORMS[form].media_type}


def rows_of(body, form):
    """With the header first."""
    if form == "xlsx":
        cells = list(openpyxl.load_workbook(io.BytesIO(body)).active.iter_rows())
        assert not any(cell.data_type == "f" or cell.hyperlink for row in cells for cell in row)
        return [[cell.value for cell in row] for row in cells]
    frame = (pl.read_csv if form == "csv" else pl.read_parquet)(io.BytesIO(body))
    return [frame.columns, *map(list, frame.rows())]


def written(table, form, within=allowance.UNMETERED):
    body = labelled_file(Labelled(table, {"cluster": np.arange(table.n)}), form, within)
    return rows_of(body, form)


def one_column(values, dtype=None):
    return Table([pl.Series(values, dtype=dtype)], ["x"])


def test_csv_keeps_the_separator_the_decimal_mark_and_the_byte_order_mark(api):
    answer = api.try_fit(
        EUROPEAN, k=1, columns="umsatz", include="distances", scale="none", headers=accept("csv")
    )
    assert answer.content.decode().splitlines() == [
        "\ufeffkunde;plz;umsatz;seit;cluster;distance",
        "Müller;01067;1.010,5;2024-01-31;0;465,125",
        "'=1+1;80331;80,25;;0;465,125",
    ]


@pytest.mark.parametrize(
    "text", ["a\tb\n1.5\t\n2\t3\n", "1.5 2\n3 4\n", 'a,b\n"1,5",2\n"2,25",3\n']
)
def test_a_csv_answer_reads_back_as_its_file_did(text):
    table = direct.read(text)
    added = {"cluster": np.array([0, 1]), "distance": np.array([np.nan, 0.5])}
    back = direct.read(labelled_file(Labelled(table, added), "csv"))
    assert back.dialect == table.dialect
    assert back.names == [*table.names, *added]


@pytest.mark.parametrize(("form", "day"), [("xlsx", datetime), ("parquet", date)])
def test_numbers_and_dates_get_types_and_codes_stay_text(form, day):
    assert written(direct.read(EUROPEAN), form) == [
        ["kunde", "plz", "umsatz", "seit", "cluster"],
        ["Müller", "01067", 1010.5, day(2024, 1, 31), 0],
        ["=1+1", "80331", 80.25, None, 1],
    ]


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_long_codes_keep_their_digits_and_a_footer_is_left_out(form):
    table = direct.read("name,id,x\na,1582917533873852417,1\nb,7,NA\nc,8,2\nTotal,,3\n")
    assert written(table, form)[1:] == [
        ["a", "1582917533873852417", 1, 0],
        ["b", "7", None, 1],
        ["c", "8", 2, 2],
    ]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize("missing", ["", "NA", "NaN", "nan"])
def test_a_missing_cell_is_null_however_it_was_spelt(separator, missing):
    text = f"whole,fraction\n1,{missing}\n{missing},2.5\n3,4\n".replace(",", separator)
    rows = written(direct.read(text), "parquet")[1:]
    assert rows == [[1, None, 0], [None, 2.5, 1], [3, 4, 2]]
    assert isinstance(rows[0][0], int)


def test_a_workbook_comes_back_in_its_types():
    rows = [
        ["x", "day", "moment", "paid", "version"],
        [1.5, datetime(2024, 1, 31), datetime(2024, 1, 31), True, "1-2-3"],
        [2, datetime(2024, 2, 1), datetime(2024, 2, 1, 9, 30), False, "2-3-4"],
    ]
    back = written(direct.read(direct.workbook(rows), "xlsx"), "xlsx")
    assert [row[:-1] for row in back] == rows


def test_text_stays_text_in_a_workbook():
    texts = ["=A1", "{=A1}", "+1", "@x", "http://example.com", "<r><t>a</t></r>", "12", "a & <b>"]
    header, *rows = written(Table([pl.Series(texts)], ["=B1"]), "xlsx")
    assert [header[0], *(row[0] for row in rows)] == ["=B1", *texts]


@pytest.mark.parametrize(
    ("values", "cells"),
    [
        ([1.5, float("nan"), float("inf"), None], [1.5, None, "inf", None]),
        ([10**15 - 1, 10**15 + 1], [10**15 - 1, "1000000000000001"]),
        ([date(1850, 1, 2), date(2000, 1, 2)], ["1850-01-02", datetime(2000, 1, 2)]),
        ([datetime(2000, 1, 2, 3, tzinfo=UTC)], [datetime(2000, 1, 2, 3)]),
        ([datetime.max, None], ["9999-12-31 23:59:59.999999", None]),
        (["two\r\nlines"], ["two\r\nlines"]),
        ([time(3, 4)], [time(3, 4)]),
        (np.array([0.1], np.float32), [0.1]),
        ([True, False], [True, False]),
        ([Decimal("1.25")], [1.25]),
        ([[1, 2]], ["[1,2]"]),
        ([None], [None]),
    ],
)
def test_a_workbook_holds_each_type_or_its_text(values, cells):
    assert [row[0] for row in written(one_column(values), "xlsx")[1:]] == cells


def test_a_sheet_holds_what_xlsxwriter_would_put_in_it():
    texts = [" a ", "a\tb\nc\rd", "\x01\uffff", "_x0041_", "\"&'<>", "{} $1", "日本", None]
    days = [date(1900, 1, 2), date(1900, 2, 28), date(1900, 3, 1), date(9999, 12, 31)] * 2
    moments = [datetime(2024, 2, 29, 23, 59, 58, 125_000 * i) for i in range(8)]
    numbers = [0.1, -1e-300, 1e300, 2.0, None, 1 / 4, 123456.789, -0.5]
    columns = [texts, days, moments, numbers]
    table = Table(list(map(pl.Series, columns)), ["<r><t>a</t></r>", *"bcd"])
    body = labelled_file(Labelled(table, {}), "xlsx")

    with xlsxwriter.Workbook(plain := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        dates = book.add_format({"num_format": "yyyy-mm-dd"})
        for position, (name, column) in enumerate(zip(table.names, columns, strict=True)):
            sheet.write_string(0, position, name)
            sheet.write_column(1, position, column, dates if position in (1, 2) else None)
    for ours, theirs in zip(
        *(direct.read(each, "xlsx").cells for each in (body, plain.getvalue())), strict=True
    ):
        assert ours.to_list() == theirs.to_list()
    sheet = openpyxl.load_workbook(io.BytesIO(body), read_only=True).active
    assert (sheet.calculate_dimension(), sheet["A1"].value) == ("A1:D9", table.names[0])
    assert sheet["A2"].value == " a "


def test_parquet_keeps_types():
    columns = [pl.Series([[1.5], None]), pl.Series([1.0, 2.0]), pl.Series([1, 2], dtype=pl.Int128)]
    labelled = Labelled(Table(columns, ["^a$", "*", "c"]), {"cluster": np.zeros(2, np.int32)})
    schema = pl.read_parquet_schema(io.BytesIO(labelled_file(labelled, "parquet")))
    assert schema == {
        "^a$": pl.List(pl.Float64),
        "*": pl.Float64,
        "c": pl.Int64,
        "cluster": pl.Int32,
    }


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_slices_join_into_the_whole(form, monkeypatch):
    table = one_column([f"row {i}" for i in range(20)])
    whole = written(table, form)
    monkeypatch.setattr(allowance, "SLICE_BYTES", 100)
    assert written(table, form) == whole


@pytest.mark.parametrize("form", FILE_FORMS)
def test_writing_stops_for_a_cancel_at_any_point_and_claims_its_memory(form):
    table = Table(noise(3, 2), None)
    checks = []
    written(table, form, direct.allowance(run=Run(cancelled=lambda: checks.append(None))))
    for count in range(len(checks)):
        countdown = iter(range(count))
        run = Run(cancelled=lambda: next(countdown, None) is None)  # noqa: B023
        with pytest.raises(Cancelled):
            written(table, form, direct.allowance(run=run))
    with pytest.raises(TooLarge, match="memory budget"):
        written(one_column(["x" * 30_000] * 100), form, direct.allowance(megabytes=2))


def test_what_a_sheet_cannot_hold_is_refused(api):
    answer = api.try_fit(npy(np.zeros((2**20, 1))), format="npy", k=2, headers=accept("xlsx"))
    assert "at most 1,048,575 rows" in problem(answer, 413)
    with pytest.raises(TooLarge, match=r'"x" has a cell of more than 32,767'):
        written(one_column(["x" * 40_000]), "xlsx")


@pytest.mark.parametrize("form", FILE_FORMS)
def test_every_route_adds_what_is_included_and_the_file_can_be_fitted_again(api, form):
    asked = {"include": EVERYTHING, "headers": accept(form)}
    fit = {"k": 2, "algorithm": "fuzzy_cmeans", "feature_names": ["x", "distance"]}
    fitted = api.try_fit(EIGHT, **fit, **asked)
    assert (fitted.status_code, fitted.headers["content-type"].split(";")[0]) == (
        201,
        FILE_FORMS[form].media_type,
    )
    header, *rows = rows_of(fitted.content, form)
    assert header == [
        *("x", "distance", "cluster", "distance_2", "outlier", "outlier_score"),
        *("membership_of_0", "membership_of_1", "distance_to_0", "distance_to_1"),
    ]
    model = fitted.headers["location"].removeprefix("/v1/models/")
    as_json = api.predict(model, EIGHT, include=EVERYTHING)
    fields = ["labels", "distances", "outliers", "outlier_scores", "memberships", "all_distances"]
    expected = np.column_stack([EIGHT, *(as_json[field] for field in fields)])
    np.testing.assert_allclose(np.array(rows, float), expected)

    job = ok(api.send_rows("/v1/jobs/predict", EIGHT, model=model, **asked))
    api.finished(job)
    result = api.get(f"/v1/jobs/{job['id']}/result", headers=accept(form))
    for answer in (api.try_predict(model, EIGHT, **asked), result):
        np.testing.assert_allclose(np.array(rows_of(answer.content, form)[1:], float), expected)

    assert api.fit(fitted.content, format=form, k=2)["features"] == ["x", "distance"]
