"""CSV as people really save it."""

import csv
import io

import pytest

from service.errors import Invalid
from service.tables.read import delimited
from tests.data import codes
from tests.server import problem
from tests.tables.direct import learnt, read

CLEAN = "name,a,b\nAnn,1.5,2000\nBob,-2,4500.25\nCy,9.25,1000\nDi,8,30\n"
SEMICOLONS = CLEAN.replace(",", ";")
VARIANTS = {
    "semicolons": SEMICOLONS,
    "decimal commas": SEMICOLONS.replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",2000", ', "2,000"'),
    "titles": "Sales, 2024\nRows,4\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN,
    "sep line": "sep=;\n" + SEMICOLONS,
    "a rule under the header": CLEAN.replace("Ann", ",-,---\nAnn"),
    "group names": ",Figures,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nBob", "\n\n  \n,,\nBob") + "\n,,\n\n",
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing separator below the header": CLEAN.replace("\n", ",\n").replace("b,\n", "b\n", 1),
    "thousands commas": CLEAN.replace("2000", '"2,000"').replace("4500.25", '"4,500.25"'),
    "thousands points": "name;a;b\nAnn;1,5;2.000\nBob;-2;4.500,25\nCy;9,25;1.000\nDi;8;30",
    "thousands spaces": SEMICOLONS.replace("4500.25", "4\u00a0500,25"),
    "currency": CLEAN.replace("2000", "$2000").replace("-2", "($2.00)"),
    "percent and minus": CLEAN.replace("1.5", "150%").replace("-2", "\u22122"),
    "a quote in text": CLEAN.replace("Ann", 'Ann 5"'),
    "a line break in text": CLEAN.replace("Ann", '"A,\nnn"'),
    "a line break in the header": CLEAN.replace("name", '"full\nname"'),
    "like a zlib header": CLEAN.replace("name", "x^2"),
    "total": CLEAN + "Total,16.75,7530.25\n",
    "total of something else": CLEAN + "\nGrand Total:,,99\n",
    "average": CLEAN + "Average,4.1875,1882.56\n",
    "statistics": CLEAN + "Mean,4.2,1882.6\nMedian,4.75,1500\nSD,5.3,1922\n",
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(api, variant):
    model, expected = api.fit(VARIANTS[variant], k=2), api.fit(CLEAN, k=2)
    for key in ("features", "centers", "labels"):
        assert model[key] == expected[key]
    assert api.predict(expected, VARIANTS[variant])["labels"] == expected["labels"]


@pytest.mark.parametrize(
    ("text", "options", "features", "center"),
    [
        ("1,2\n3,4\n5,6", {}, ["x0", "x1"], [3, 4]),
        ("1, 2\n3, 4\n", {}, ["x0", "x1"], [2, 3]),
        ("1.5 2\n2.5 4\n", {}, ["x0", "x1"], [2, 3]),
        ("1,5;2,5\n3,5;4,5\n", {}, ["x0", "x1"], [2.5, 3.5]),
        ("Ann,NA,2\nBob,3,4\nCy,5,6\n", {}, ["x1", "x2"], [4, 4]),
        ("Weight, kg;Height, cm\n1,5;2,5\n3,5;4,5\n", {}, ["Weight, kg", "Height, cm"], [2.5, 3.5]),
        ("country,2019,2020\nA,1,2\nB,3,4\n", {}, ["2019", "2020"], [2, 3]),
        (",0,1\n0,1.5,2\n1,2.5,4\n", {}, ["0", "1"], [2, 3]),
        ("1,2\n3,4\n5,6", {"header": True}, ["1", "2"], [4, 5]),
        ("c,2021,2020\nA,2043,1\nB,1,2\nC,2,3\n", {}, ["2021", "2020"], [682, 2]),
        ("c,pop,2023\nA,1,2\nB,3,4\n", {}, ["pop", "2023"], [2, 3]),
        ("s,1,2,3,Total\nA,1,5,2,8\nB,3,1,4,8\n", {}, ["1", "2", "3", "Total"], [2, 3, 3, 8]),
        (",0\n0,1.5\n1,2.5\n2,8\n", {}, ["0"], [4]),
        ('"","score"\n"al",NA\n"bo",5\n"cy",6\n', {}, ["score"], [5.5]),
        ("x,NA,NA\ny,1,7\nz,3,3\n", {}, ["x1", "x2"], [2, 5]),
        ("a\tb\n1.500\t2,5\n900\t4,5\n", {}, ["a", "b"], [1200, 3.5]),
        ("a\tb\n1.500\t2\n2.500\t4\n", {}, ["a", "b"], [2, 3]),
        ("Meier, Hans;12,5\nKoch, Jan;40,5\n", {}, ["x1"], [26.5]),
        ("tags,a\nx;y;z,1\nu;v;w,5\n", {}, ["a"], [3]),
        ("1,5\n2,5\n", {"decimal": ","}, ["x0"], [2]),
        ("a\n $-   \n$4\n\\N\n", {}, ["a"], [2]),
        ("firm,a\nShell,10\nTotal,22\nEni,1\n", {}, ["a"], [11]),
        ("firm,a\nShell,10\nEni,1\nTotal,22\n", {"keep_totals": True}, ["a"], [11]),
        ("q,a\ngood,1\ngood,3\naverage,2\npoor,2\naverage,2\n", {}, ["a"], [2]),
        ("d,Yes,No\nA,1,340\nB,3,90\n", {}, ["Yes", "No"], [2, 215]),
        ("Sales to date\n20000\n40000\n", {}, ["Sales to date"], [30000]),
        ("a,a\n1,2\n", {}, ["a", "a_2"], [1, 2]),
        ("^a$,*\n1,2\n", {}, ["^a$", "*"], [1, 2]),
        ("my score\n1\n2\n", {}, ["my score"], [1.5]),
        ("x\n1,5\n2,5\n", {"delimiter": ";"}, ["x"], [2]),
        ('x\n"1,234"\n"1,236"\n', {"decimal": "."}, ["x"], [1235]),
        ("x;y\n1.234;1\n1.236;1\n", {"decimal": ","}, ["x", "y"], [1235, 1]),
        ("x;y\n1.234;1.5\n1.236;1.5\n", {}, ["x", "y"], [1.235, 1.5]),
        ("a,b\n1,n/a\nNA,2\n3,#N/A\n?,4\n", {}, ["a", "b"], [2, 3]),
        (
            "a;b\n1;-200,0\n3;2,5\nnone given;-200\n2;3,5",
            {"na_values": ["-200", "None Given"]},
            ["a", "b"],
            [2, 3],
        ),
        ("rating,a\npoor,1\ngood,2\ngood,4\naverage,9\n", {}, ["a"], [4]),
        ("é,b\n1,2\n".encode("cp1252"), {"charset": "windows-1252"}, ["é", "b"], [1, 2]),
        ("é\tb\n1\t2\n".encode("utf-16"), {"charset": "utf-16"}, ["é", "b"], [1, 2]),
    ],
)
def test_the_right_values_are_read(api, text, options, features, center):
    model = api.fit(text, k=1, **options)
    assert (model["features"], model["centers"]) == (features, [pytest.approx(center)])


def test_a_late_decimal(api):
    model = api.fit("1\n" * 100_000 + "2.5\n", k=2)
    assert (model["n_rows"], model["centers"]) == (100_001, [[1], [2.5]])


@pytest.mark.parametrize("row", [2, 3, 5000])
@pytest.mark.parametrize("line", ["7", "7,#DIV/0!", "7,about 5", "7,inf", '7,"1,5.2"'])
def test_a_bad_row_is_placed(api, row, line):
    lines = ["a,b", *(f"{i * i},{i % 7}" for i in range(6000))]
    lines[row - 1] = line
    assert f'row {row}, column "b"' in problem(api.try_fit("\n".join(lines), k=2), 422)


@pytest.mark.parametrize(
    ("text", "status", "words"),
    [
        ('x\n"1,234"\n"5,678"\n', 422, "`decimal`"),
        ("x;y\n1.234;1\n5.678;2\n", 422, "`decimal`"),
        ("x\n1,5\n2,5\n", 422, "`decimal=,`"),
        ("0,1,2\n5,3,2\n3,9,5\n", 422, "`header`"),
        ("store,1,2,3\nA,5,3,2\nB,3,9,5\n", 422, "`header`"),
        (",a,b\nx,#DIV/0!,#DIV/0!\ny,4,5\nz,5,6\n", 422, 'row 2, column "a"'),
        (",height\nunit,cm\nN,10\nS,20\n", 422, 'row 2, column "height"'),
        ("bob,#DIV/0!\nal,2\ncy,4\n", 422, "row 1"),
        ("a\n12¹\n13\n15\n", 422, "row 2"),
        ("a,b\nkg,cm\n1,2\n3,4\n5,6\n", 422, 'row 2, column "a"'),
        ("Title\n\na,b\n1,2\n\n3,x\n5,6\n", 422, 'row 6, column "b"'),
        ("a,b\n1,2\n3,4,5\n6,7\n", 422, "row 3"),
        ("a,b\n1,2\n3,#DIV/0!\n5,#DIV/0!\n", 422, "#DIV/0!"),
        ("about 5,2\n3,4\n5,6\n7,8\n", 422, "row 1"),
        ('a,b\n1,"2\n3,4\n', 400, "quotes"),
        ("a,b\n", 422, "no rows"),
        ("\n \n", 422, "no rows"),
        ("a,b\nx,y\n", 422, "`categorical`"),
        ("é,b\n1,2\n".encode("cp1252"), 400, "`charset`"),
    ],
)
def test_what_is_unclear_names_its_cause(api, text, status, words):
    assert words in problem(api.try_fit(text, k=1), status)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("a;b\n1.500;2\n2.500;3\n90.000;2\n80.000;3\n", {"decimal": ","}),
        ("a\tb\n1.500\t2\n2.500\t3\n90.000\t2\n80.000\t3\n", {"decimal": ","}),
        ("s,400,410\nA,0.1,0.2\nB,0.2,0.3\nC,0.9,0.8\n", {"header": True}),
    ],
)
def test_predict_reads_the_file_as_the_fit_did(api, text, options):
    model = api.fit(text, k=2, **options)
    assert api.predict(model, text)["labels"] == model["labels"]


def test_an_unknown_charset(api):
    for charset in ("klingon", "zlib"):
        assert "`charset`" in problem(api.try_fit(CLEAN, charset=charset), 422)


def test_rows_come_back_as_sent_with_formulas_made_text(api):
    text = (
        "id,=cmd,Cluster,x\n001,=1+1,a,-1.50\n002,@SUM(A1),-b,-1.25\n003,+1+1,c,9\nTotal,,,6.25\n"
    )
    answer = api.try_fit(text, k=2, headers={"accept": "text/csv"})
    assert list(csv.reader(io.StringIO(answer.text))) == [
        ["id", "'=cmd", "Cluster", "x", "cluster_2"],
        ["001", "'=1+1", "a", "-1.50", "0"],
        ["002", "'@SUM(A1)", "'-b", "-1.25", "0"],
        ["003", "'+1+1", "c", "9", "1"],
        ["Total", "", "", "6.25", ""],
    ]
    assert (answer.status_code, answer.headers["partita-warnings"]) == (201, "totals_row")
    assert codes(api.get(answer.headers["location"]).json()) == ["totals_row"]


@pytest.mark.parametrize("last", ["7", "NA", "1.234", '"1.234"', "+7", "1,5", "12 345", "x"])
@pytest.mark.parametrize("separator", ";\t")
def test_plain_numbers_are_read_as_any_text_would_be(monkeypatch, separator, last):
    rows = [f"{row}{separator}{row % 7 or '?'}{separator}0,5" for row in range(300)]
    text = "\n".join([separator.join("abc"), *rows, separator.join([last, last, "1,5"])])

    def outcome():
        try:
            return learnt(text, columns=list("abc"), scale="none")[1].tolist()
        except Invalid as error:
            return str(error)

    quick = outcome()
    monkeypatch.setattr(delimited, "plain_type", lambda *_: None)
    assert quick == outcome()


@pytest.mark.parametrize(
    "last", ["7", "", "NA", "1.234", "1.5", "1,234", "1.234,5", "1,2,3", ",5", "2,5e3", " 1,5"]
)
@pytest.mark.parametrize("column", range(3))
def test_decimal_commas_are_read_as_any_text_would_be(monkeypatch, column, last):
    rows = [[f"{row},25", str(row % 9 * 400), f"{row % 7 + 1},234", "Dr. A"] for row in range(300)]
    rows[-1][column] = last
    text = "\n".join(map(";".join, [list("abcd"), *rows]))

    def outcome():
        try:
            recipe, values = learnt(text, columns=list("abc"), scale="none")
        except Invalid as error:
            return str(error)
        return recipe.decimal, values.tolist()

    if last == "7":
        assert [each.dtype.is_float() for each in read(text).cells] == [True, True, False, False]
    quick = outcome()
    monkeypatch.setattr(delimited, "comma_columns", lambda *_: [])
    assert quick == outcome()
