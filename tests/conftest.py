import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

import service.operations.fit  # noqa: F401  # it declares every kernel
from service.core.kernels.compiler import compile_all
from service.core.run import use_threads
from tests.server import Server


def pytest_configure():
    use_threads()  # BLAS gets one, as in the service
    compile_all()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server")) as server:
        yield server
    assert not server.events("failure")


@pytest.fixture
def api(server):
    return server.api


@pytest.fixture(scope="session")
def need():
    """Finds a program. Its absence skips the test, unless every part is required."""

    def find(program, path=None):
        if not (found := shutil.which(program, path=path)):
            assert not os.environ.get("REQUIRE_ALL_PARTS"), f"{program} is not installed"
            pytest.skip(f"{program} is not installed")
        return found

    return find


@pytest.fixture(scope="module")
def browser(need):
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    path = need("chromium")
    expect.set_options(timeout=30_000)  # milliseconds, for a busy machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture(scope="module")
def tab(browser, server):
    """A page, and what has gone wrong in it. Tests share it, since opening one costs a second."""
    page = browser.new_page(base_url=server.url)
    troubles = []

    def refuse(route):
        troubles.append(route.request.url)
        route.abort()

    def note(message):
        is_a_status = "the server responded with a status" in message.text
        if message.type == "error" and not is_a_status:
            troubles.append(message.text)

    page.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), refuse)
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", note)
    return page, troubles


@pytest.fixture
def page(tab):
    """The test fails if a script does, if the page's policy is broken, or if it calls elsewhere."""
    page, troubles = tab
    troubles.clear()
    page.set_viewport_size({"width": 1280, "height": 720})
    yield page
    assert not troubles
