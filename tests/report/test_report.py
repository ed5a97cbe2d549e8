"""The pages, in a real browser."""

import io
import re

import numpy as np
import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from tests.data import EIGHT, blobs
from tests.server import ok, problem

PHONE = {"width": 390, "height": 800}
MOST_BYTES = 1_500_000
LEAST_TEXT_HEIGHT = 10  # pixels
DOTS = "#rows .wide [id^='rows#'] use"

SHOPS = (
    "sales,parcel,kind,open,region,staff\n"
    + "20000,5 kg,kiosk,no,north,2\n22000,6 kg,kiosk,no,north,2\n" * 6
    + "80000,25 kg,mall,yes,south,10\n82000,26 kg,mall,yes,south,10\n" * 2
)
SHOP_OPTIONS = {"k": 2, "columns": ["sales", "parcel", "kind", "open"], "categorical": ["kind"]}


@pytest.fixture
def show(api, page):
    def show(rows, **options):
        model = api.fit(rows, **options)
        assert len(page.goto(model["report_url"]).body()) < MOST_BYTES
        return model

    return show


def cells(table):
    rows = table.locator("tr").all_inner_texts()
    return [[cell for cell in row.split("\t") if cell.strip()] for row in rows]


def middles(marks):
    """(n, 2) on the screen."""
    boxes = marks.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    return np.array([[box["x"] + box["width"] / 2, box["y"] + box["height"] / 2] for box in boxes])


def fills(marks):
    return marks.evaluate_all("all => all.map(each => getComputedStyle(each).fill)")


def assert_same_groups(one, other):
    assert len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def assert_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    heights = page.locator("svg text:visible").evaluate_all(
        "all => all.map(each => each.getBoundingClientRect().height)"
    )
    assert min(heights, default=LEAST_TEXT_HEIGHT) >= LEAST_TEXT_HEIGHT
    scrolls = "all => all.filter(each => /auto|scroll/.test(getComputedStyle(each).overflow))"
    assert not page.locator("body *:not(svg *)").evaluate_all(scrolls)


def test_it_leads_with_the_clusters_in_the_files_units(api, page, show):
    model = show(SHOPS, **SHOP_OPTIONS, exclude=["staff"], tags='{"file": "shops.csv"}')
    ok(api.patch(f"/v1/models/{model['id']}", json={"cluster_names": {"1": "Flagships"}}))
    page.reload()
    expect(page.locator("h1")).to_have_text("2 clusters in 16 rows")
    card = page.locator(".card").nth(1)
    expect(card.locator(".heading")).to_have_text("Flagships Cluster 1 25% 4 rows")
    facts = cells(card)
    assert facts[1:5] == [
        ["sales", "81,000", "36,000"],
        ["parcel", "26 kg", "10 kg"],
        ["kind is mall", "100%", "25%"],
        ["open is yes", "100%", "25%"],
    ]
    assert ["region is south", "100%", "25%"] in facts
    assert ["staff", "10.0", "4.0"] in facts
    rule = card.locator("dt:text('Rule') + dd")
    expect(rule).to_contain_text(model["clusters"][1]["rule"]["text"])
    expect(rule).to_contain_text("Covers 100% of the cluster, and is 100% right")
    expect(page.locator(".cards + p")).to_contain_text("Stability is measured only when")
    expect(page.locator("header p").first).to_contain_text("shops.csv")
    assert ["staff", "2.0", "4.0"] in cells(page.locator(".card").first)
    assert ["open", "Yes or no", "average"] in [row[:3] for row in cells(page.locator(".recipe"))]
    assert page.locator("h2").all_inner_texts()[:2] == ["The rows at a glance", "Method"]
    expect(page.locator("h3:text('Columns left out') + dl")).to_contain_text("staff")
    assert "`" not in page.inner_text("body")
    assert_fits_a_phone(page)


def test_of_many_columns_it_names_those_that_matter(page, show):
    X = np.random.default_rng(0).normal(size=(40, 8)).round(2)
    X[:, 0] = 3
    X[:20, 7] += 50
    show(X, k=2, scale="none")
    expect(page.locator("header")).to_contain_text("grouped by 8 columns, most of all x7, ")
    compared = page.locator(".side-by-side tbody th").all_inner_texts()
    assert sorted(compared) == [f"x{place}" for place in range(1, 8)]


def test_weights_show_and_rows_count_from_one(page, show):
    show("x,w\n1,1\n2,2\n3,1\n50,12\n", k=2, weight_column="w", columns=["x"])
    assert page.locator(".card dt:text('Weight') + dd").all_inner_texts() == [
        "4, or 25% of w",
        "12, or 75% of w",
    ]
    expect(page.locator(".card dt:text('Typical') + dd").last).to_have_text("row 4")


def test_typical_rows_go_by_their_names(page, show):
    show("city,x\nAvon,1\nBath,2\nCork,4\nDover,50\n", k=2)
    typical = page.locator(".card dt:text('Typical') + dd")
    expect(typical).to_have_text(["Bath · Avon · Cork", "Dover"])


def test_one_feature_is_a_histogram_with_breaks(page, show):
    show([[10], [11], [12], [30], [32], [70], [71]], k=3)
    expect(page.locator("#rows p")).to_contain_text("at 21.0 and 50.8.")
    expect(page.locator(".card p").first).to_have_text("x0 from 10 to 12")
    lines = middles(page.locator("#rows .wide path[style*=dasharray]"))[:, 0]
    ticks = [middles(page.locator(f"#rows .wide text:text-is('{x}')"))[0, 0] for x in (20, 60)]
    assert 20 + 40 * (lines - ticks[0]) / np.ptp(ticks) == pytest.approx([21, 50.75], abs=0.2)
    ends = middles(page.locator("#rows .wide [id^=line2d] use"))[:, 0]
    ends = 20 + 40 * (np.sort(ends) - ticks[0]) / np.ptp(ticks)
    assert ends == pytest.approx([10, 12, 30, 32, 70, 71], abs=0.2)


def test_a_log_axis_is_in_input_units(page, show):
    rows = [{"a": 10.0**i, "b": i % 3} for i in range(1, 7)]
    show(rows, k=2, log_columns=["a"], columns=["a", "b"])
    expect(page.locator("#rows .across")).to_contain_text("a (log scale)")
    tick = middles(page.locator("#rows .wide text:text-is('100,000')"))[0, 0]
    assert np.sort(middles(page.locator(DOTS))[:, 0])[4] == pytest.approx(tick, abs=1)


def test_a_map_keeps_its_shape_across_the_antimeridian(page, show):
    """At 60 degrees north, this is a square."""
    show([[58, 176], [62, 176], [58, -176], [62, -176]], k=2, metric="haversine")
    width, height = np.ptp(middles(page.locator(DOTS)), axis=0)
    assert width == pytest.approx(height, rel=0.02)
    expect(page.locator("#rows .wide")).to_contain_text("180°")
    assert_fits_a_phone(page)
    width, height = np.ptp(middles(page.locator(DOTS.replace("wide", "narrow"))), axis=0)
    assert width == pytest.approx(height, rel=0.02)


def test_directions_are_not_passed_off_as_input_units(page, show):
    show(blobs()[0], k=2, metric="cosine")
    expect(page.locator("#rows .across")).to_contain_text("x0 (each row scaled to length 1)")


@pytest.mark.parametrize(("algorithm", "k", "leaves"), [("ward", 3, 3), ("bisecting", 70, 50)])
def test_a_tree_is_a_dendrogram(page, show, algorithm, k, leaves):
    show(blobs()[0], algorithm=algorithm, k=k)
    expect(page.locator("#tree .wide #branches path")).to_have_count(leaves - 1)
    texts = page.locator("#tree .wide [id^=ytick] text").all_text_contents()
    assert sum(1 if text.startswith("Cluster") else int(text.split()[0]) for text in texts) == k


@pytest.mark.parametrize("eps", [1e-6, 0.4])
def test_noise_is_counted(page, show, eps):
    model = show(blobs()[0], algorithm="dbscan", eps=eps)
    noise = model["labels"].count(-1)
    expect(page.locator("header")).to_contain_text(re.compile(rf"{noise} rows .* in no cluster"))
    assert fills(page.locator(DOTS)).count("rgb(176, 180, 186)") == noise


@pytest.mark.parametrize(
    ("n", "d", "k", "cards"), [(1, 1, 1, 1), (100, 784, 3, 3), (2500, 3, 2000, 60)]
)
def test_any_size_of_model_gives_a_bounded_page(page, show, n, d, k, cards):
    show(np.random.default_rng(0).normal(size=(n, d)).round(3), k=k, effort="fast")
    expect(page.locator(".card")).to_have_count(cards)
    assert page.locator("tr").count() < 700
    assert ("Rules are given for up to 100 clusters" in page.inner_text(".cards + p")) == (k > 100)
    assert_fits_a_phone(page)


def test_an_updated_model_says_what_is_old(api, page, show):
    show(blobs()[0], k=3, name="reported")
    expect(page.locator("header .note")).to_have_count(0)
    page.goto(ok(api.send_rows("/v1/models/reported/update", EIGHT))["report_url"])
    expect(page.locator("h1")).to_have_text("reported: 3 clusters in 308 rows")
    expect(page.locator("header .note")).to_contain_text("From the original fit")
    expect(page.locator(".card dt:text('Weight')")).to_have_count(0)
    expect(page.locator("#rows p")).to_contain_text("300 of the original fit")


def test_the_method_states_bounds_on_size(page, show):
    show(EIGHT, k=2, size_min=3, balance=0.25)
    expect(page.locator("h2:text('Method') + p")).to_contain_text(
        "rows was held to be at least 3 and within 25% of the average"
    )
    expect(page.locator("header .note")).to_have_count(0)


def test_fifty_clusters_print_whole(page, show):
    show(blobs(600, 4)[0], k=50)
    pages = [each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    text = "\n".join(pages)
    cards = text[text.index("Each cluster") : text.index("The rows at a glance")]
    assert sorted(map(int, re.findall(r"Cluster (\d+)", cards))) == list(range(50))
    for each in pages[2:-3]:  # no card is cut in two
        assert each.count("All rows") == len(re.findall(r"Typical rows +row", each))
    assert "Made by Partita" in pages[-1]


def test_the_animation_steps_and_plays_in_place(page, show):
    show(EIGHT, initial_centers=[[2, 10], [5, 8], [1, 2]], metric="manhattan", trace=True)
    assert cells(page.locator("#distances"))[2] == ["2", "5", "6", "4", "2"]
    page.click("#step")
    assert cells(page.locator("#distances"))[2] == ["2", "5", "5", "2", "2"]
    rows = middles(page.locator("#moving-rows use"))
    centers = middles(page.locator("#at-1 use"))
    assert centers[0] == pytest.approx(rows[0], abs=1)
    assert centers[2] == pytest.approx((rows[1] + rows[6]) / 2, abs=1)

    for size in ({"width": 1100, "height": 800}, PHONE):
        page.set_viewport_size(size)
        page.click("#back")
        parts = ["#step", "#animation svg", "footer"]
        layout = [page.locator(part).bounding_box() for part in parts]
        for _ in range(5):
            page.click("#step")
            assert [page.locator(part).bounding_box() for part in parts] == layout
            expect(page.locator("#animation image:visible")).to_have_count(1)
    page.clock.install()
    page.click("#play")
    page.clock.run_for(10_000)
    expect(page.locator("#frame")).to_have_text("Result")


def test_frames_of_many_rows_are_coloured_as_the_fit_did(page, show):
    """All rows are plotted but a few, and two components cannot tell their clusters."""
    X = np.random.default_rng(0).normal(size=(2001, 6)).round(3)
    show(X, initial_centers=X[:3].tolist(), trace=True, scale="none", max_iter=3)
    nearest = np.linalg.norm(X[:, None] - X[:3], axis=2).argmin(axis=1)
    colors = fills(page.locator("#moving-rows use"))
    counts = sorted(map(colors.count, set(colors)))
    assert counts == pytest.approx(sorted(np.bincount(nearest)), abs=1)
    assert_same_groups(colors[:20], nearest[:20].tolist())


def test_callers_words_stay_text(api, page, show):
    words = ["</script><img src=x onerror=alert(1)>", '<a href="/x">`b`</a> $\\frac$ {{ 7 * 7 }}']
    rows = [{words[0]: a, words[1]: b, "<u>": words[i % 2]} for i, (a, b) in enumerate(EIGHT)]
    model = show(rows, k=2, columns=words, trace=True, tags={"<u>": "<!--<script>"})
    ok(api.patch(f"/v1/models/{model['id']}", json={"cluster_names": {"0": words[0]}}))
    page.reload()
    expect(page.locator("#rows .axis bdi")).to_have_text(words[::-1])
    expect(page.locator(".card h3 bdi")).to_have_text(words[0])
    expect(page.locator("footer")).to_contain_text("<u>: <!--<script>")
    expect(page.locator("img, a, u")).to_have_count(0)


def test_long_names_stay_apart(page, show):
    names = [f"{'How satisfied were you ' * 10}with the {end}" for end in ("price", "staff")]
    show(EIGHT, k=2, feature_names=names)
    subjects = [row[0] for row in cells(page.locator(".card").first)[1:]]
    assert [subject[-5:] for subject in subjects] == ["price", "staff"]
    assert_fits_a_phone(page)


def test_a_long_level_does_not_fill_the_page(api):
    levels = [letter * 20_000 for letter in "ab"]
    model = api.fit([{"kind": level} for level in levels * 4], k=2, categorical=["kind"])
    assert levels[0] in "".join(cluster["rule"]["text"] for cluster in model["clusters"])
    assert "a" * 1000 not in api.get(model["report_url"]).text


def test_it_runs_in_a_sandbox(api, page):
    report = api.get(api.fit(EIGHT, k=2, trace=True)["report_url"]).text
    page.goto("about:blank")
    page.set_content("<iframe sandbox='allow-scripts'></iframe>")
    page.locator("iframe").evaluate("(frame, text) => frame.srcdoc = text", report)
    expect(page.frame_locator("iframe").locator("#frame")).to_contain_text("Iteration 1")


def test_the_choice_of_k_has_a_page_with_numbered_axes(api, page):
    options = {"k_min": 30, "k_max": 45, "headers": {"accept": "text/html"}}
    page.goto("about:blank")
    page.set_content(api.send_rows("/v1/k-selection", blobs()[0], **options).text)
    expect(page.locator("h1")).to_contain_text(re.compile(r"\d\d clusters"))
    expect(page.locator(".curve")).to_have_count(6)
    for curve in page.locator(".curve").all():
        assert curve.locator("[id^=xtick] text").all_text_contents() == ["30", "35", "40", "45"]
    assert_fits_a_phone(page)


def test_an_import_needs_the_overall_figures_that_cards_show(api):
    model = api.fit(SHOPS, **SHOP_OPTIONS)
    document = ok(api.get(f"/v1/models/{model['id']}/export"))
    del document["overall"]["others"]["region"]["south"]
    assert "overall.others" in problem(api.post("/v1/models/import", json=document), 422)
