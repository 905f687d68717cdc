"""What every page shares: the templates, the security headers, the refusal of other sites' posts, and error pages."""

from collections.abc import Callable, Coroutine
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

import jinja2
import orjson
from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from prebrief.client.inspection import IMAGE_TYPES
from prebrief.inspector import wording
from prebrief.schemas.base import digest, storable
from prebrief.schemas.errors import PrebriefError
from prebrief.schemas.reports import UNBUILT, TurnState
from prebrief.schemas.revision import WITHHELD
from prebrief.web.errors import RefusedError, answer_to

PREFIX = "/inspector"

_HERE = Path(__file__).parent
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src 'self'; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FILTERS = "number compact signed percent count duration span day clock when opening size as_json marked plainly quoted"


class _Page(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            try:
                if request.method == "POST" and _is_from_another_site(request):
                    raise RefusedError(403, "This form was sent from another site. Use the inspector's own page.")
                response = await handle(request)
            except (HTTPException, RequestValidationError, PrebriefError) as error:
                response = await _back_to_its_form(request, error) or _error_page(request, error)
            for name, value in _HEADERS.items():
                response.headers.setdefault(name, value)
            return response

        return guarded


def new_router() -> APIRouter:
    return APIRouter(prefix=PREFIX, route_class=_Page, include_in_schema=False)


def base_of(request: Request) -> str:
    return f"{request.scope.get('root_path', '').rstrip('/')}{PREFIX}"


def redirect(request: Request, path: str) -> Response:
    return RedirectResponse(base_of(request) + path, 303)


def render(request: Request, name: str, status_code: int, /, **shown: Any) -> Response:
    base = base_of(request)

    def url(path: str, **query: object) -> str:
        given = urlencode({key: value for key, value in query.items() if value not in (None, "")})
        path = shown["visit"].addressed(path) if shown.get("visit") else path
        return f"{base}{path}?{given}" if given else base + path

    shared = {"url": url, "page": name, "visit": None, "draft": {}, "here_again": _here(request)}
    html = _templates().get_template(f"{name}.html").render(shared | shown)
    return HTMLResponse(storable(html), status_code)


@cache
def asset(name: str) -> bytes:
    return (_HERE / "static" / name).read_bytes()


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.filters.update({name: getattr(wording, name) for name in _FILTERS.split()})
    templates.globals["style_version"] = digest(asset("inspector.css"), length=10)
    templates.globals |= {"TurnState": TurnState, "UNBUILT": UNBUILT, "IMAGE_TYPES": IMAGE_TYPES, "WITHHELD": WITHHELD}
    return templates


def _is_from_another_site(request: Request) -> bool:
    """SameSite alone would let in a sibling domain, or another port. A client with neither header is no browser."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2].lower() != request.headers.get("host", "").lower()


def _here(request: Request) -> str:
    """The page that was asked for, or that a form was on, less its draft."""
    here = urlsplit(str(request.url) if request.method == "GET" else request.headers.get("referer", ""))
    query = urlencode([pair for pair in parse_qsl(here.query) if pair[0] != "draft"])
    return (here.path.partition(PREFIX)[2] or "/") + (f"?{query}" if query else "")


async def _back_to_its_form(request: Request, error: Exception) -> Response | None:
    """With the cause, and all that was typed."""
    answer, visit = answer_to(error), getattr(request.state, "visit", None)
    if (
        request.method != "POST"
        or answer.status_code not in (404, 409, 422)
        or not (visit and "referer" in request.headers)
    ):
        return None
    typed = {name: value for name, value in (await request.form()).items() if isinstance(value, str)}
    problem = orjson.loads(bytes(answer.body))["detail"]
    found: Response = await run_in_threadpool(visit.redirect, _here(request), typed=typed, problem=problem, status=422)
    return found


def _error_page(request: Request, error: Exception) -> Response:
    """With the status and the words that the API would give."""
    answer = answer_to(error)
    status = answer.status_code
    if status == 401:
        return render(request, "sign_in", status, to=_here(request), problem=None)
    visit = getattr(request.state, "visit", None)
    detail = orjson.loads(bytes(answer.body))["detail"]
    title = {404: "Nothing is here", 403: "Not allowed", 422: "That did not work"}.get(
        status, HTTPStatus(status).phrase
    )
    return render(request, "error", status, visit=visit, zone=visit and visit.zone, title=title, detail=detail)
