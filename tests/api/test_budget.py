"""Requests keep within the memory budget, and estimates refuse only what is large."""

import gzip
import sys

import numpy as np
import polars as pl
import pytest

from service.budget import Claim, Memory
from service.errors import TooLarge
from service.settings import Settings
from tests.data import EIGHT, noise
from tests.peaks import Peak
from tests.server import Server, npy, ok, problem, written

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

MB = 2**20
BUDGET = 512 * MB
AS_CSV = {"Accept": "text/csv"}


@pytest.fixture(scope="module")
def budgeted(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("budget"), memory_bytes=BUDGET) as server:
        server.api.fit(parquet(pl.DataFrame(noise(9, 2))), format="parquet", k=2)  # loads a reader
        yield server


@pytest.fixture
def api(budgeted):
    """Fails any test whose requests take more than the budget."""
    peak = Peak(budgeted)
    yield budgeted.api
    assert peak.above_idle() <= BUDGET


def parquet(frame):
    return written(frame.write_parquet)


def digits(n, d, below=10):
    return np.random.default_rng(0).integers(below, size=(n, d), dtype=np.uint8)


TOO_LARGE = {
    "one flat list": lambda: (b'{"data": [%b1]}' % (b"0.5," * 19_000_000), {"format": "json"}),
    "gzip": lambda: (gzip.compress(b"1,2,3,4,5,6,7,8\n" * 6_500_000, 1), {"format": "csv"}),
    "Parquet": lambda: (
        parquet(pl.select(pl.zeros(4_500_000).alias(f"c{j}") for j in range(20))),
        {"format": "parquet"},
    ),
    "categories": lambda: (
        parquet(pl.DataFrame(digits(200_000, 5, below=100), list("abcde"))),
        {"format": "parquet", "categorical": list("abcde")},
    ),
    "repeated text, answered as CSV": lambda: (
        parquet(pl.select(x=pl.int_range(100_000) % 9, note=pl.lit("word " * 2000))),
        {"format": "parquet", "headers": AS_CSV},
    ),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_refusal_comes_before_the_memory_is_spent(budgeted, name):
    body, options = TOO_LARGE[name]()
    peak = Peak(budgeted)
    assert "PARTITA_MEMORY_BYTES" in problem(budgeted.api.try_fit(body, k=2, **options), 413)
    assert peak.above_idle() < BUDGET / 2


FITTING = {
    "DBSCAN on flags": lambda: (digits(1_000_000, 14, below=2), {"algorithm": "dbscan"}),
    "wide k-medoids": lambda: (
        digits(50_000, 800).astype(np.float32),
        {"algorithm": "kmedoids", "effort": "fast", "k": 2},
    ),
    "float32": lambda: (digits(200_000, 128).astype(np.float32), {"k": 8, "max_iter": 2}),
    "a wide trace": lambda: (noise(300, 4096), {"k": 8, "trace": True}),
}


@pytest.mark.parametrize("name", FITTING)
def test_no_estimate_refuses_what_fits(api, name):
    X, options = FITTING[name]()
    assert api.fit(npy(X), format="npy", **options)["n_rows"] == len(X)


def test_a_second_version_of_very_many_clusters(api):
    options = {"k": 10_000, "effort": "fast", "init": "random", "max_iter": 1, "name": "many"}
    body = npy(noise(10_500, 2))
    api.fit(body, format="npy", **options)
    assert len(api.fit(body, format="npy", **options)["changes"]["kept"]) == 10_000


def test_a_long_csv_is_answered_as_csv(api):
    body = written(pl.DataFrame(digits(2_000_000, 5)).write_csv)
    answer = api.try_fit(body, k=2, max_iter=1, headers=AS_CSV)
    assert answer.status_code == 201
    assert len(answer.content) == len(body) + len(",cluster") + len(",0") * 2_000_000


def test_the_claim_covers_a_fit_of_wide_rows(tmp_path):
    with Server(tmp_path) as server:
        server.api.fit(EIGHT, k=2)
        peak = Peak(server)
        server.api.fit(npy(noise(2000, 4096)), format="npy", k=2, effort="fast")
        taken = peak.above_idle()
        assert 0.9 * taken < server.metric("most_reserved_bytes") < 2 * taken


@pytest.mark.parametrize("format", ["parquet", "csv"])
def test_a_fit_holds_little_beside_its_matrix_and_the_scaled_copy(tmp_path, format):
    X = noise(500_000, 24).round(3)
    first, body = (written(getattr(pl.DataFrame(rows), f"write_{format}")) for rows in (X[::25], X))
    options = {"format": format, "k": 2, "max_iter": 1, "scale": "standard"}
    with Server(tmp_path) as server:
        server.api.fit(first, **options)  # loads the libraries' code, which is no part of a fit
        peak = Peak(server)
        server.api.fit(body, **options)
        assert peak.above_idle() < 2.5 * X.nbytes


def test_a_range_of_one_k_meets_the_work_limit_as_that_k_does(tmp_path):
    body = npy(noise(100_000, 4))
    with Server(tmp_path, max_work=3e8) as server:
        ok(server.api.try_fit(body, format="npy", k_min=2, k_max=2))
        for options in ({"k": 40}, {"k_min": 40, "k_max": 40}):
            refused = server.api.try_fit(body, format="npy", **options)
            assert "PARTITA_MAX_WORK" in problem(refused, 413)


def test_a_stage_gives_back_all_that_it_claimed():
    memory = Memory(Settings(memory_bytes=10 * MB))
    claim = Claim(memory)
    claim.grow(MB)
    with pytest.raises(TooLarge), claim.stage():
        claim.grow(8 * MB)
        claim.grow(8 * MB)
    assert (claim.size, memory.reserved, memory.most_reserved) == (MB, MB, 9 * MB)
