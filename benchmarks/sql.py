"""Models that leave the server: as JSON, and as SQL in each database that can be run here."""

import shutil
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.bench import Absent, generate, ms, race, service, shape, timed
from tests.cluster.servers import Postgres
from tests.databases import DuckDB, PostgreSQL, SQLite, export
from tests.server import npy, ok


def load(database, frame):
    connection = database.connection
    connection.execute("DROP TABLE IF EXISTS t")
    connection.execute(f"CREATE TABLE t ({', '.join(f'{name} FLOAT8' for name in frame.columns)})")
    if database.dialect == "duckdb":
        connection.from_arrow(frame.to_arrow()).insert_into("t")
    elif database.dialect == "sqlite":
        marks = ", ".join("?" * frame.width)
        connection.executemany(f"INSERT INTO t VALUES ({marks})", frame.iter_rows())
    else:
        database.insert("t", frame.iter_rows())


def race_on(databases, api, n, d, k):
    X = generate("overlapping", n, d, k)
    frame = pl.DataFrame(X, [f"x{column}" for column in range(d)])
    model = api.fit(npy(X), format="npy", k=k, scale="standard")
    sizes = list(enumerate(np.bincount(model["labels"]).tolist()))
    for database in databases:
        load(database, frame)
        query = export(api, model, database.dialect)
        counting = f"SELECT cluster, count(*) FROM ({query}) AS labelled GROUP BY 1 ORDER BY 1"
        (_, counts), seconds = timed(database.run, counting)
        assert counts == sizes
        yield ms(seconds)


def sql():
    pg_ctl = shutil.which("pg_ctl") or next(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), None)
    if not pg_ctl:
        raise Absent("it needs PostgreSQL")
    postgres = Postgres(pg_ctl)
    postgres.start()
    try:
        with (
            service() as server,
            closing(DuckDB()) as duckdb,
            closing(PostgreSQL(postgres.url)) as postgresql,
            closing(SQLite()) as sqlite,
        ):
            yield "Data", "DuckDB, one thread", "PostgreSQL", "SQLite"
            for size in [(1_000_000, 10, 8), (100_000, 50, 20)]:
                yield shape(*size), *race_on([duckdb, postgresql, sqlite], server.api, *size)
    finally:
        postgres.stop()
        shutil.rmtree(postgres.folder)


def there_and_back(api, model):
    path = f"/v1/models/{model['id']}/export"
    document = api.get(path).raise_for_status().content
    exported, imported = race(
        lambda _: api.get(path).raise_for_status(),
        lambda _: ok(api.post("/v1/models/import", content=document)),
    )
    assert all(copy["centers"] == model["centers"] for copy in imported.result)
    return f"{len(document) / 1e6:.2f} MB", ms(exported.seconds), ms(imported.seconds)


def portable():
    with service() as server:
        yield "Model", "Document", "Export", "Import"
        for algorithm, n, d, k in [
            ("kmeans", 100_000, 10, 8),
            ("kmeans", 10_000, 384, 256),
            ("gaussian_mixture", 20_000, 30, 10),
            ("dbscan", 200_000, 3, None),
        ]:
            rows = npy(generate("separated", n, d, k or 8))
            options = {"algorithm": algorithm} | ({"k": k} if k else {})
            model = server.api.fit(rows, format="npy", **options)
            yield f"`{algorithm}`, {shape(n, d, k)}", *there_and_back(server.api, model)


SUITES = [sql, portable]
