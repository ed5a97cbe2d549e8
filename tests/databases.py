"""Real databases behind one face, to run exported SQL."""

import json
import sqlite3

import duckdb
import psycopg

from tests.server import ok

AWKWARD = [
    *("it's", 'say "hi"', "back\\", "\\'; DROP TABLE t; --", "100%", "%s", ":name", "$1", "?"),
    *("a.b", "*/ /*", "two\nlines", "Éclair", "ÜBER", "東京", "🙂", "select", "`tick`", "{x}"),
]


def records_of(matrix, names=None):
    names = names or [f"c{place}" for place in range(matrix.shape[1])]
    return [dict(zip(names, row, strict=True)) for row in matrix.tolist()]


def quote(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    types = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE PRECISION", str: "TEXT"}  # noqa: RUF012
    list_type = "DOUBLE PRECISION[]"

    def create(self, table, records, types=None):
        """A column has the type of its first value, unless `types` names another."""
        columns = []
        for name in records[0]:
            first = next(row[name] for row in records if row[name] is not None)
            usual = self.types.get(type(first), self.list_type)
            columns.append(f"{quote(name)} {(types or {}).get(name, usual)}")
        self.connection.execute(f"DROP TABLE IF EXISTS {table}")
        self.connection.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        self.insert(table, [list(row.values()) for row in records])

    def insert(self, table, rows):
        marks = ", ".join([f"({', '.join('?' * len(rows[0]))})"] * len(rows))
        cells = [cell for row in rows for cell in row]
        self.connection.execute(f"INSERT INTO {table} VALUES {marks}", cells)

    def run(self, query):
        """The columns' names, and the rows."""
        cursor = self.connection.execute(query)
        return [column[0] for column in cursor.description], cursor.fetchall()

    def close(self):
        self.connection.close()


class SQLite(Database):
    dialect = "sqlite"
    list_type = "TEXT"

    def __init__(self):
        self.connection = sqlite3.connect(":memory:")
        self.connection.execute("ATTACH ':memory:' AS shop")

    def insert(self, table, rows):
        plain = [[json.dumps(x) if isinstance(x, list) else x for x in row] for row in rows]
        super().insert(table, plain)


class DuckDB(Database):
    dialect = "duckdb"

    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1})
        self.connection.execute("CREATE SCHEMA shop")


class PostgreSQL(Database):
    dialect = "postgres"

    def __init__(self, url):
        self.connection = psycopg.connect(url, autocommit=True)
        self.connection.execute("CREATE SCHEMA shop; SET jit = off; SET synchronous_commit = off")

    def insert(self, table, rows):
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


def try_export(api, model, dialect, **options):
    params = {"format": "sql", "dialect": dialect, "table": "t"} | options
    return api.get(f"/v1/models/{model['id']}/export", params=params)


def export(api, model, dialect, **options):
    response = try_export(api, model, dialect, **options)
    assert response.is_success, response.text
    return response.text


def name_clusters(api, model, names):
    return ok(api.patch(f"/v1/models/{model['id']}", json={"cluster_names": names}))
