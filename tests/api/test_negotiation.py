"""Which type an answer comes in, and which methods a path has."""

import pytest

from service.api.negotiation import wanted_form
from service.errors import NotAcceptable
from tests.data import EIGHT
from tests.server import ok, problem

BROWSER = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
JAVA = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"
PROMETHEUS = "application/openmetrics-text;version=1.0.0;q=0.5,text/plain;version=0.0.4;q=0.3"


@pytest.mark.parametrize(
    ("accept", "form"),
    [
        ("", "json"),
        ("*/*", "json"),
        (JAVA, "json"),
        (BROWSER, "html"),
        ("text/*", "html"),
        ('TEXT/HTML; charset="a,b"', "html"),
        ("*/*, text/html", "html"),
        ("application/json, text/plain, */*", "json"),
        ("text/html, application/json", "html"),
        ("text/html;q=0, */*", "json"),
        ("application/json;q=0, */*", "html"),
        ("text/*, text/html;q=0.1, application/*;q=0.2", "json"),
        ("text/html;q=nan", "json"),
        ("application/problem+json", "json"),
    ],
)
def test_the_preferred_form(accept, form):
    assert wanted_form(accept.encode(), ("json", "html")) == form


@pytest.mark.parametrize("accept", ["text/html;q=0", "text/csv", "*/*;q=0", "text/*,text/html;q=0"])
def test_no_form_is_acceptable(accept):
    with pytest.raises(NotAcceptable, match="application/json or text/html"):
        wanted_form(accept.encode(), ("json", "html"))


def test_every_route_but_the_probes_refuses_a_type_that_it_lacks(api):
    for path, operations in ok(api.get("/openapi.json"))["paths"].items():
        for method, operation in operations.items():
            url = path.format(ref="absent", alias="a", id="j_0")
            answer = api.request(method, url, headers={"accept": "image/png"})
            if path.startswith("/v1"):
                problem(answer, 404 if "204" in operation["responses"] else 406)
            else:
                assert answer.status_code == 200


def test_usual_clients_get_every_page(api):
    model = f"/v1/models/{api.fit(EIGHT, k=2)['id']}"
    for path in (model, f"{model}/artifact", "/docs", "/healthz", "/metrics"):
        for accept in (BROWSER, JAVA, "application/problem+json"):
            assert api.get(path, headers={"accept": accept}).status_code == 200
    assert api.get(f"{model}/report", headers={"accept": "text/html"}).status_code == 200
    assert api.get("/metrics", headers={"accept": PROMETHEUS}).status_code == 200


def test_a_jobs_result_comes_in_the_type_that_the_job_asked_for(api):
    job = ok(api.send_rows("/v1/jobs/fit", EIGHT, k=2, headers={"accept": "text/csv"}))
    result = f"/v1/jobs/{api.finished(job)['id']}/result"
    assert api.get(result, headers={"accept": "text/csv"}).text.startswith("x0,x1,cluster")
    assert api.get(result, headers={"accept": "application/json"}).text.startswith("x0,x1,cluster")
    problem(api.get(result, headers={"accept": "image/png"}), 406)


@pytest.mark.parametrize(
    ("path", "methods"),
    [
        ("/v1/models", "GET, HEAD, POST"),
        ("/v1/models/a", "DELETE, GET, HEAD, PATCH"),
        ("/v1/models/a/aliases/b", "DELETE, PUT"),
        ("/v1/k-selection", "POST"),
        ("/static/favicon.png", "GET, HEAD"),
    ],
)
def test_allow_lists_every_method(api, path, methods):
    answer = api.request("TRACE", path)
    problem(answer, 405)
    assert answer.headers["allow"] == methods
