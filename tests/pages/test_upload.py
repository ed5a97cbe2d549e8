"""The upload page, in a real browser."""

import csv
import json
from pathlib import Path

import pandas as pd
import pytest
from playwright.sync_api import expect

from service.core.auto import OFFERS
from tests.data import EIGHT, noise
from tests.server import Server, npy, ok, until, written

CUSTOMERS = Path(__file__).parents[2] / "examples" / "customers.csv"
HOSTILE = "<img src=x onerror=alert(1)>"
KEY = "sésame"


def choose(page, name, content):
    page.set_input_files("#file", {"name": name, "mimeType": "", "buffer": content})


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def report_of(page):
    return page.frame_locator("iframe").locator("body")


def fit(page, api):
    """The model, once its report is in view."""
    press(page, "Find clusters")
    expect(report_of(page).locator("h1")).to_be_visible()
    return ok(api.get(f"/v1/models/{page.url.partition('#')[2]}"))


def download(page, button):
    with page.expect_download() as started:
        press(page, button)
    return started.value


def rows_of(download):
    return list(csv.DictReader(download.path().read_text().splitlines()))


def fits_the_screen(body):
    return body.evaluate("() => document.documentElement.scrollWidth <= innerWidth")


def test_a_file_comes_back_with_its_labels_and_then_their_names(page, api):
    page.goto("/")
    expect(page.locator("#algorithm option")).to_have_text(["Default", *OFFERS])
    text = CUSTOMERS.read_text().replace("region", "région")
    choose(page, "customers.csv", text.encode("cp1252"))
    page.get_by_text("How to read the file").click()
    page.get_by_label("Text encoding").fill("windows-1252")
    model = fit(page, api)
    labelled = download(page, "Download the labelled file")
    labels = [str(label) for label in api.fit(text)["labels"]]
    assert labelled.suggested_filename == "customers-labelled.csv"
    assert [row["cluster"] for row in rows_of(labelled)] == labels

    page.get_by_text("Name the clusters").click()
    page.get_by_label("Cluster 1").fill("Savers")
    press(page, "Save the names")
    expect(page.get_by_label("Cluster 1")).to_be_hidden()
    named = rows_of(download(page, "Download the labelled file"))
    assert [row["cluster"] for row in named] == labels
    assert [row["cluster_name"] for row in named] == ["Savers" * (each == "1") for each in labels]
    saved = download(page, "Save the report").path()
    assert saved.read_text() == api.get(model["report_url"]).text


def test_a_workbook_is_fitted_as_asked_and_offers_its_columns(page, api):
    page.goto("/")
    choose(page, "Q3 sales.xlsx", written(pd.read_csv(CUSTOMERS).to_excel, index=False))
    page.get_by_label("Number of clusters").fill("3")
    page.get_by_label("Algorithm").select_option("ward")
    page.get_by_label("separated by commas").fill("age, spend")
    model = fit(page, api)
    assert (model["k"], model["algorithm"], model["features"]) == (3, "ward", ["age", "spend"])
    labelled = download(page, "Download the labelled file")
    assert labelled.suggested_filename == "Q3 sales-labelled.xlsx"
    sizes = pd.read_excel(labelled.path(), engine="openpyxl")["cluster"].value_counts()
    assert sizes.to_dict() == {each["label"]: each["size"] for each in model["clusters"]}

    page.get_by_text("Change k or the columns").click()
    expect(page.get_by_role("checkbox")).to_have_count(5)
    page.get_by_role("checkbox", name="age").uncheck()
    page.get_by_role("checkbox", name="region").check()
    assert {each["column"] for each in fit(page, api)["recipe"]} == {"spend", "region"}


def test_a_dropped_file_keeps_its_words_as_text_on_a_narrow_screen(page, api):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto("/")
    name = f"{HOSTILE}{'w' * 80}.csv"
    text = f"{HOSTILE},{'w' * 80}\n" + "\n".join(f"{x},{y}" for x, y in EIGHT)
    dropped = page.evaluate_handle(
        """([name, text]) => {
            const transfer = new DataTransfer();
            transfer.items.add(new File([text], name));
            return transfer;
        }""",
        [name, text],
    )
    page.dispatch_event("#drop", "drop", {"dataTransfer": dropped})
    expect(page.locator("#file-name")).to_have_text(name)
    page.get_by_label("Number of clusters").fill("2")
    model = fit(page, api)
    ok(api.patch(f"/v1/models/{model['id']}", json={"cluster_names": {"0": f'">{HOSTILE}'}}))

    page.go_back()
    expect(page.get_by_role("checkbox", name=HOSTILE)).to_be_checked()
    expect(page.locator("#models a").first).to_have_text(name)
    assert fits_the_screen(page)
    page.locator("#models a").first.click()
    page.get_by_text("Name the clusters").click()
    expect(page.get_by_label("Cluster 0")).to_have_value(f'">{HOSTILE}')
    expect(page.locator("img")).to_have_count(0)
    assert fits_the_screen(page)
    expect(report_of(page).locator("h1")).to_be_visible()
    until(lambda: report_of(page).evaluate("(body) => body.scrollHeight <= innerHeight"))


def test_errors_are_sentences(page):
    page.goto("/")
    error = page.locator("#error")
    press(page, "Find clusters")
    expect(error).to_have_text("Choose a file first.")
    choose(page, "empty.csv", b"")
    press(page, "Find clusters")
    expect(error).to_have_text("empty.csv is empty.")
    choose(page, "notes.pdf", b"%PDF-1.7")
    press(page, "Find clusters")
    expect(error).to_contain_text("cannot read notes.pdf")
    choose(page, "rows.csv", b"a,b\n1,2\n3,4\n")
    page.get_by_label("separated by commas").fill(HOSTILE)
    press(page, "Find clusters")
    expect(error).to_contain_text(HOSTILE)  # from the job
    page.goto("/#absent")
    expect(error).to_contain_text("absent")


def test_a_job_shows_its_progress_and_can_be_cancelled(page, api):
    page.goto("/")
    choose(page, "slow.npy", npy(noise(20_000, 16)))
    page.get_by_label("Algorithm").select_option("gaussian_mixture")
    with page.expect_response("**/v1/jobs/fit") as started:
        press(page, "Find clusters")
    expect(page.locator("#stage")).to_have_text("Clustering")
    page.keyboard.press("Enter")  # Cancel has the focus
    expect(page.get_by_role("button", name="Find clusters")).to_be_enabled()
    expect(page.locator("#error")).to_be_hidden()
    assert api.job({"id": started.value.headers["location"].split("/")[-1]})["state"] == "cancelled"


def test_stored_models_are_paged_and_can_be_used(page, api):
    models = [api.fit(CUSTOMERS.read_text(), k=2, name="paged") for _ in range(11)]
    page.goto("/")
    expect(page.locator("#models li")).to_have_count(10)
    press(page, "Show older models")
    page.get_by_role("link", name="paged:1", exact=True).click()
    expect(report_of(page).locator("h1")).to_contain_text("paged")
    expect(page.locator("#download")).to_be_hidden()
    with page.expect_download() as started:
        page.set_input_files("#other-file", CUSTOMERS)
    assert [int(row["cluster"]) for row in rows_of(started.value)] == models[0]["labels"]

    report_of(page).evaluate("(body) => { print = () => body.classList.add('printed'); }")
    press(page, "Print")
    expect(report_of(page)).to_contain_class("printed")

    page.get_by_text("Export the model").click()
    exported = json.loads(download(page, "Download JSON").path().read_text())
    assert exported == ok(api.get("/v1/models/paged:1/export?format=json"))
    page.get_by_label("Database").select_option("duckdb")
    page.get_by_label("Table", exact=True).fill("people")
    query = download(page, "Download SQL")
    expected = api.get("/v1/models/paged:1/export?format=sql&dialect=duckdb&table=people")
    assert (query.suggested_filename, query.path().read_text()) == ("paged-1.sql", expected.text)


@pytest.fixture
def guarded(tmp_path):
    with Server(tmp_path, api_keys=f"{KEY},weak:predict") as server:
        server.api.headers = {b"authorization": f"Bearer {KEY}".encode()}
        yield server


def test_a_report_opens_with_a_key_that_only_the_page_holds(page, guarded):
    model = guarded.api.fit(EIGHT, k=2, name="guarded")
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    assert page.goto(guarded.url + model["report_url"]).status == 401
    for key, refusal in [("wrong", "not valid"), ("weak", "only predict")]:
        page.get_by_label("API key").fill(key)
        press(page, "Continue")
        expect(page.locator("#key-error")).to_contain_text(refusal)
    page.get_by_label("API key").fill(KEY)
    press(page, "Continue")
    expect(report_of(page).locator("h1")).to_contain_text("guarded")
    assert report_of(page).evaluate("() => origin") == "null"  # so it has none of our storage

    page.goto(guarded.url)
    page.set_input_files("#file", CUSTOMERS)
    fit(page, guarded.api)
    assert not page.context.cookies()
    assert not [address for address in addresses if "same" in address]
    press(page, "Forget the key")
    expect(page.get_by_label("API key")).to_be_visible()
