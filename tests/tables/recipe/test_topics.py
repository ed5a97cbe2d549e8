"""Keywords and examples, from text that comes beside embeddings."""

import numpy as np
import polars as pl
import pytest

from service.tables.recipe.keywords import keywords
from tests.data import codes, topics
from tests.server import ok, problem, written

SUBJECTS = ["parcel", "refund", "password"]
FRAMES = ["where is my {} number {}", "I need help with the {} of day {}", "Is the {} in week {}?"]
VECTORS, TRUTH = topics(150, 3)
TEXTS = [FRAMES[row % 3].format(SUBJECTS[topic], row) for row, topic in enumerate(TRUTH)]


def parquet(**columns):
    return written(pl.DataFrame({"vector": VECTORS} | columns).write_parquet)


def fitted(api, body, **options):
    return api.fit(body, **{"format": "parquet", "k": 3, "metric": "cosine"} | options)


def first_keywords(model):
    return sorted(word for cluster in model["clusters"] for word in cluster["keywords"][:1])


def words_of(*clusters):
    labels = np.repeat(range(len(clusters)), [len(texts) for texts in clusters])
    texts = pl.Series([text for texts in clusters for text in texts])
    return keywords(texts, labels, np.ones(len(labels)), len(clusters))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Die KARTE ist weg", "Die Gebühr ist weg", [["karte"], ["gebühr"]]),
        ("где моя карта", "где моя посылка", [["карта"], ["посылка"]]),
        ("मेरा कार्ड कहाँ है", "मेरा पैसा कहाँ है", [["कार्ड"], ["पैसा"]]),
        ("请问。退款", "请问。密码PIN", [["退款"], ["pin", "密码"]]),
        ("it won’t top-up 50", "it is 60 x", [["top-up", "won't"], ["is"]]),
        ("我要退款", "我要改密码", [["要退", "退款"], ["密码", "改密", "要改"]]),
        ("...", "123", [[], []]),
    ],
)
def test_words_that_all_clusters_use_are_no_keywords_in_any_language(first, second, expected):
    assert words_of([first] * 4, [second] * 4) == expected


def test_a_word_counts_once_a_text_and_needs_two():
    assert words_of(["spam spam spam tea", "tea", "tea"], ["milk"] * 3) == [["tea"], ["milk"]]


@pytest.mark.parametrize("algorithm", ["kmeans", "hdbscan", "spectral"])
def test_clusters_are_described_by_their_text(api, algorithm):
    model = fitted(api, parquet(text=TEXTS), algorithm=algorithm)
    assert first_keywords(model) == sorted(SUBJECTS)
    for cluster in model["clusters"]:
        assert cluster["description"].startswith(cluster["keywords"][0])
        assert cluster["examples"] == [TEXTS[row] for row in cluster["typical_rows"]]
    assert ok(api.get(f"/v1/models/{model['id']}"))["clusters"] == model["clusters"]


def test_ids_names_and_categories_are_not_free_text(api):
    others = {
        "key": [f"ab-cd-ef-{row}" for row in range(150)],
        "link": [f"https://example.com/a/b/{row}" for row in range(150)],
        "author": [f"Ann Lee{row}" for row in range(150)],
        "desk": [f"Help desk north {topic}" for topic in TRUTH],
    }
    plain = fitted(api, parquet(**others), columns="vector")
    assert all(
        not each["examples"] and "alike in vector" in each["description"]
        for each in plain["clusters"]
    )
    model = fitted(api, parquet(**others, text=TEXTS), columns="vector")
    assert (first_keywords(model), codes(model)) == (sorted(SUBJECTS), [])


def test_of_two_texts_the_wordier_is_chosen_aloud_and_the_other_can_be_named(api):
    body = parquet(
        title=[f"about topic t{topic} {row}" for row, topic in enumerate(TRUTH)], text=TEXTS
    )
    model = fitted(api, body)
    assert (first_keywords(model), codes(model)) == (sorted(SUBJECTS), ["text_column_chosen"])
    named = fitted(api, body, text_column="title")
    assert first_keywords(fitted(api, body, based_on=named["id"])) == ["t0", "t1", "t2"]


def test_numbered_columns_are_embeddings_unless_they_hold_a_surveys_answers(api):
    def csv(values):
        return pl.DataFrame(values).with_columns(text=pl.Series(TEXTS)).write_csv()

    assert first_keywords(fitted(api, csv(VECTORS), format="csv")) == sorted(SUBJECTS)
    assert not first_keywords(fitted(api, csv(VECTORS.round()), format="csv"))
    assert not first_keywords(fitted(api, csv(VECTORS[:, :5]), format="csv"))


def test_no_text_is_kept_on_request(api):
    model = fitted(api, parquet(text=TEXTS), keep_text=False)
    for each in (model, fitted(api, parquet(text=TEXTS), based_on=model["id"])):
        assert each["options"]["keep_text"] is False
        assert not any(cluster["keywords"] or cluster["examples"] for cluster in each["clusters"])


@pytest.mark.parametrize(
    "options",
    [
        {"text_column": "absent"},
        {"text_column": "vector"},
        {"text_column": "text", "keep_text": False},
    ],
)
def test_a_text_column_that_cannot_be_used_is_refused(api, options):
    assert "`text_column`" in problem(
        api.try_fit(parquet(text=TEXTS), format="parquet", **options), 422
    )


def test_examples_are_short_distinct_and_of_rows_that_count(api):
    texts = [
        [None, "one long\nline " * 500, f"secret row number {row}"][row % 3] for row in range(150)
    ]
    model = fitted(api, parquet(text=texts, weight=[1, 1, 0] * 50), weight_column="weight")
    for cluster in model["clusters"]:
        assert cluster["examples"] == [("one long line " * 20)[:200] + "..."]
        assert cluster["description"].startswith('like "one long line')


def test_the_report_shows_text_as_text(api):
    model = fitted(api, parquet(text=[f"<img src=x> {text}" for text in TEXTS]))
    page = api.get(f"/v1/models/{model['id']}/report").text
    assert "<img src=x>" not in page
    assert page.count("&lt;img src=x&gt;") == 9
    assert all(f">{subject}" in page for subject in SUBJECTS)
