"""What SQL export refuses, and its text. tests/cluster/test_sql_labels.py runs it on databases."""

import re
import subprocess
import sys
from contextlib import closing
from typing import get_args

import pytest
import sqlglot
from sqlglot import exp

from service.core.algorithms import ALGORITHMS
from service.core.exemplars import Exemplars
from service.schemas.exports import DialectName
from service.sql.engines import ENGINES
from service.sql.query import Step
from tests.data import blobs, noise
from tests.databases import AWKWARD, DuckDB, export, name_clusters, records_of, try_export
from tests.server import problem

ROWS = records_of(blobs(60)[0])


@pytest.fixture(scope="module")
def model(server):
    return server.api.fit(ROWS, k=3, name="sql.v1")


def test_the_api_offers_every_engine():
    assert get_args(DialectName) == tuple(ENGINES)


def test_sqlglot_is_not_imported_at_start_up():
    script = "import sys, service.api.app; sys.exit('sqlglot' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_by_default_it_is_for_postgres_and_a_table_of_the_models_name(api, model):
    response = api.get("/v1/models/sql.v1/export?format=sql")
    assert response.text == export(api, model, "postgres", table='"sql.v1"')
    assert response.headers["content-disposition"] == f'attachment; filename="{model["id"]}.sql"'


@pytest.mark.parametrize("name", ALGORITHMS)
def test_only_a_model_that_keeps_rows_is_refused(api, name):
    model = api.fit(ROWS, algorithm=name, **({} if name == "dbscan" else {"k": 3}))
    response = try_export(api, model, "duckdb")
    if ALGORITHMS[name].state is Exemplars:
        assert re.search("rows that it kept.*predict.*kmeans", problem(response, 422))
    else:
        assert response.is_success, response.text


@pytest.mark.parametrize(
    ("options", "words"),
    [
        *(({"table": name}, "must be a name") for name in ("", "a..b", "a.b.c.d", '"a', "a\nb")),
        ({"dialect": "oracle"}, "postgres"),
        ({"dialect": "bigquery", "table": "`a.b`"}, "without backticks"),
        ({"column": "C0"}, "has already"),
        ({"column": "a b"}, "column"),
        ({"format": "json"}, "format=sql"),
        ({"tabel": "t"}, "tabel"),
    ],
)
def test_bad_options(api, model, options, words):
    assert words in problem(try_export(api, model, **{"dialect": "sqlite"} | options), 422)


@pytest.mark.parametrize(
    ("dialect", "names", "words"),
    [
        ("sqlite", ["a", "A"], "cannot tell"),
        ("duckdb", ["a", "A"], "cannot tell"),
        ("postgres", ["é" * 32, "é" * 33], "cannot tell"),
        ("bigquery", ["a.b", "a/b"], "cannot tell"),
        ("snowflake", ["a\0", "b"], "NUL"),
    ],
)
def test_columns_that_a_database_cannot_have(api, dialect, names, words):
    model = api.fit(records_of(noise(20, 2), names), k=2)
    assert words in problem(try_export(api, model, dialect), 422)


@pytest.mark.parametrize(("k", "d", "words"), [(2, 1601, "1,601 features"), (40, 1000, "40,000")])
def test_a_model_that_is_too_large(api, k, d, words):
    model = api.fit(noise(k, d), k=k)
    assert words in problem(try_export(api, model, "duckdb"), 422)


@pytest.mark.parametrize("algorithm", ["kmeans", "bisecting"])
def test_its_length_is_linear_in_k(api, algorithm):
    few, many = (api.fit(noise(80, 2), k=k, algorithm=algorithm) for k in (12, 48))
    for dialect in ENGINES:
        assert len(export(api, many, dialect)) < 4 * len(export(api, few, dialect))


def test_no_comment_has_an_apostrophe():
    assert not any("'" in step.value for step in Step)


@pytest.mark.parametrize("dialect", ["bigquery", "snowflake"])
def test_a_warehouses_query_parses_and_means_the_same(api, dialect):
    """Neither can be run here, so sqlglot reads the query and writes it again for DuckDB."""
    name = "it's \"\\"
    rows = [
        {name: x, "kind": level, "on": x > 0, "cost": f"{1000 * x:,.2f}"}
        for level, x in zip(AWKWARD * 3, noise(3 * len(AWKWARD), 1)[:, 0].tolist(), strict=True)
    ]
    model = api.fit(rows, k=6, columns=list(rows[0]), categorical=["kind"], log_columns=[name])
    names = dict(enumerate(AWKWARD[:6]))
    name_clusters(api, model, names)

    [query] = sqlglot.parse(export(api, model, dialect, table="shop.t'; --"), dialect)
    for call in list(query.find_all(exp.Typeof, exp.Anonymous, exp.Normalize)):
        as_in_duckdb(call)
    loaded_name = ENGINES[dialect].column_name(name)
    with closing(DuckDB()) as db:
        loaded = [{loaded_name if key == name else key: row[key] for key in row} for row in rows]
        db.create('shop."t\'; --"', loaded)
        _, found = db.run(query.sql("duckdb", comments=False))
    labels = api.predict(model, rows)["labels"]
    assert [row[len(rows[0]) :] for row in found] == [(label, names[label]) for label in labels]


def test_bigquery_takes_an_empty_array_for_a_missing_vector(api):
    model = api.fit([{"embedding": vector} for vector in noise(9, 2).tolist()], k=1)
    [query] = sqlglot.parse(export(api, model, "bigquery"), "bigquery")
    with closing(DuckDB()) as db:
        db.create("t", [{"embedding": each} for each in ([1.0, 2.0], [], [1.0])])
        assert [row[-1] for row in db.run(query.sql("duckdb", comments=False))[1]] == [0, -1, None]


def test_snowflake_reads_a_vector_only_as_an_array(api):
    model = api.fit([{"embedding": vector} for vector in noise(9, 2).tolist()], k=1)
    query = export(api, model, "snowflake")
    assert query.count('"embedding"') == query.count('CAST(source."embedding" AS ARRAY)') == 1


def as_in_duckdb(call):
    """The functions that sqlglot does not translate."""
    if isinstance(call, exp.Normalize):
        call.replace(call.this)
    elif isinstance(call, exp.Typeof):
        call.parent.expression.replace(exp.Literal.string("VARCHAR"))
    elif call.name == "IS_VARCHAR":
        call.replace(exp.paren(exp.Typeof(this=call.find(exp.Column)).eq("VARCHAR")))
