"""docs/recipes.md, run as it is written."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from tests.data import groups, topics
from tests.server import Server

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"
SEGMENTS = {
    "Savers": (60, 40_000, 20),
    "Regulars": (42, 90_000, 55),
    "Big spenders": (27, 35_000, 90),
}
SUBJECTS = ["refund", "password", "delivery"]


def write_customers(path, sizes, seed):
    """Returns each row's segment."""
    rng = np.random.default_rng(seed)
    segments = rng.permutation(np.repeat(list(SEGMENTS), sizes)).tolist()
    rows = rng.normal([SEGMENTS[segment] for segment in segments], (2, 3000, 3)).round()
    pd.DataFrame(rows, columns=["age", "income", "spend"]).to_csv(path, index_label="customer_id")
    return segments


def write_tickets(path):
    """Returns each row's subject."""
    vectors, subjects = topics(300, len(SUBJECTS), spread=1.0)
    texts = [f"Please help with my {SUBJECTS[s]}, case {row}" for row, s in enumerate(subjects)]
    pd.DataFrame({"text": texts, "embedding": list(vectors)}).to_parquet(path)
    return subjects


def test_the_recipes(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_customers("january.csv", (50, 70, 90), seed=0)
    segments = write_customers("february.csv", (100, 40, 60), seed=1)
    subjects = write_tickets("tickets.parquet")

    script = "\n".join(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S))
    made = {}
    with Server(tmp_path / "production") as production:
        script = script.replace("http://localhost:8000", server.url)
        exec(script.replace("http://localhost:8001", production.url), made)
        made["api"].close()

    assert made["february"]["segment"].tolist() == segments
    with made["warehouse"] as warehouse:
        assert warehouse.sql("FROM segmented").df()["cluster_name"].tolist() == segments
    assert groups(made["topics"]["labels"]) == groups(subjects)
    assert {topic["keywords"][0] for topic in made["topics"]["clusters"]} == set(SUBJECTS)
    assert made["found"]["names"] == ["Big spenders"]
