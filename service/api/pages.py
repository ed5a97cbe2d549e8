"""The pages that are the same for everyone. Their files are in `service/pages/`."""

import re
from functools import cache, partial
from pathlib import Path
from typing import Any

from fastapi import Request, Response
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse
from starlette.routing import Route

from service.api.negotiation import accept_header, wants_a_page
from service.api.responses import REPORT_POLICY
from service.report.wording import with_code

FOLDER = Path(__file__).parents[1] / "pages"
ASSETS = [*(FOLDER / "assets").iterdir(), FOLDER.parent / "report" / "style.css"]
_REPORT_PATH = re.compile(r"/v1/models/[^/]+/report")

# These pages can read the API key, so they run only our own files, and nobody may frame them.
_POLICY = (
    "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'"
)
_CHECK_FOR_CHANGES = {"Cache-Control": "no-cache"}  # or an upgrade would mix old files with new


def _page(name: str, policy: str = _POLICY, status: int = 200) -> Response:
    headers = {"Content-Security-Policy": policy, **_CHECK_FOR_CHANGES}
    return FileResponse(FOLDER / name, status, headers)


def _asset(path: Path, request: Request) -> Response:
    return FileResponse(path, headers=_CHECK_FOR_CHANGES)


def _home(request: Request) -> Response:
    is_browser = wants_a_page(accept_header(request))
    response = _page("upload.html") if is_browser else RedirectResponse("/docs")
    response.headers["Vary"] = "Accept"
    return response


def page_routes() -> list[Route]:
    return [
        Route("/", _home, name="home"),
        Route("/docs", lambda _: _page("docs.html"), name="docs"),
        # In `srcdoc` a report would inherit the upload page's policy, and could not run.
        Route("/pages/frame", lambda _: _page("frame.html", REPORT_POLICY), name="frame"),
        *(Route(f"/pages/{path.name}", partial(_asset, path), name="asset") for path in ASSETS),
    ]


@cache
def _problem_template() -> Any:
    import jinja2

    return jinja2.Template((FOLDER / "problem.html").read_text("utf-8"), autoescape=True)


def problem_page(problem: dict[str, Any], path: str) -> Response:
    """A report that needs a key gets the upload page, which asks for one and then shows it."""
    status = problem["status"]
    if status == 401 and _REPORT_PATH.fullmatch(path):
        return _page("upload.html", status=status)
    page = _problem_template().render(problem, detail=with_code(problem["detail"]))
    return HTMLResponse(page, status, {"Content-Security-Policy": _POLICY})
