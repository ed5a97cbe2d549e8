"""Who gets a page in place of a redirect or a problem, and under which policy."""

import pytest

from tests.data import EIGHT
from tests.server import problem

BROWSER = {"accept": "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"}


@pytest.mark.parametrize(
    "accept",
    [
        "*/*",
        "application/json",
        "text/html, application/problem+json",
        "text/html;q=0",
        "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2",  # Java's default
    ],
)
def test_programs_get_no_pages(api, accept):
    assert api.get("/", headers={"accept": accept}).headers["location"] == "/docs"
    problem(api.get("/mistyped", headers={"accept": accept}), 404)


def test_an_error_of_a_post_is_json_whatever_it_accepts(api):
    problem(api.send_rows("/v1/k-selection", EIGHT, k_max=0, headers=BROWSER), 422)


@pytest.mark.parametrize(
    ("path", "headers", "status", "words"),
    [
        ("/mistyped", {}, 404, "Not Found"),
        ("/v1/models/<b>/report", {}, 404, "&lt;b&gt;"),
        ("/v1/k-selection", {}, 405, "Method Not Allowed"),
        ("/v1/models?page_size=0", {}, 422, "<code>page_size</code>"),
        ("/", {"host": "other.example"}, 403, "PARTITA_ALLOWED_HOSTS"),
    ],
)
def test_a_browser_gets_its_errors_as_pages(api, path, headers, status, words):
    answer = api.get(path, headers=BROWSER | headers)
    assert answer.status_code == status
    assert answer.headers["content-type"].startswith("text/html")
    assert words in answer.text


def test_no_other_site_may_frame_a_page_and_only_a_sandbox_runs_inline_scripts(api):
    def policy(path):
        return api.get(path, headers=BROWSER).headers["content-security-policy"]

    for path in ("/", "/docs", "/mistyped"):
        assert "frame-ancestors 'none'" in policy(path)
        assert "unsafe" not in policy(path)
    for path in ("/pages/frame", api.fit(EIGHT, k=2)["report_url"]):
        assert "frame-ancestors 'self'" in policy(path)
        assert "sandbox allow-scripts allow-modals;" in policy(path)
