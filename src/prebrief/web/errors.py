"""Every failure is answered in one form, with a status that says whether to try again."""

import logging
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import Field
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from prebrief.schemas.base import Model, storable
from prebrief.schemas.errors import (
    ConflictError,
    NotFoundError,
    PrebriefError,
    SettingsError,
    UnavailableError,
)

log = logging.getLogger(__name__)

CODES = {
    401: "unauthenticated",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "too_many",
    500: "internal",
    503: "unavailable",
}
_STATUSES = {NotFoundError: 404, ConflictError: 409, SettingsError: 409}
_LONGEST_DETAIL = 2000
_PROBLEMS_SHOWN = 5


class Problem(Model):
    error: str = Field(description="A fixed word for the kind of failure.")
    detail: str = Field(description="The cause and the way out.")


class RefusedError(HTTPException):
    def __init__(self, status: int, detail: str, *, retry_after: int | None = None) -> None:
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {"Connection": "close"} if status == 408 else {}
        super().__init__(status, detail, headers | ({"Retry-After": str(retry_after)} if retry_after else {}))


def answer_to(error: Exception) -> Response:
    refusal = refusal_for(error)
    status = refusal.status_code
    code = CODES.get(status) or HTTPStatus(status).name.lower()
    detail = storable(str(refusal.detail)[:_LONGEST_DETAIL])
    return JSONResponse({"error": code, "detail": detail}, status, refusal.headers)


def refusal_for(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, RequestValidationError):
        return RefusedError(422, _explained(error))
    if isinstance(error, ClientDisconnect):
        return RefusedError(422, "The body broke off.")
    if isinstance(error, UnavailableError):
        # Its message names the database's host and user, which are not the caller's business.
        log.warning("a request got 503: %s", error)
        return RefusedError(503, "The database or Redis cannot be reached. Send the request again.", retry_after=2)
    if isinstance(error, PrebriefError):
        return RefusedError(next((s for kind, s in _STATUSES.items() if isinstance(error, kind)), 422), str(error))
    return RefusedError(500, "The server failed. Its log has the cause.")


def _explained(error: RequestValidationError) -> str:
    """FastAPI's own report echoes the input, which may be huge or not encodable."""
    lines = []
    for problem in error.errors()[:_PROBLEMS_SHOWN]:
        source, *place = problem["loc"]
        name = f'{"field" if source == "body" else "parameter"} "{".".join(map(str, place))}"' if place else "the body"
        reason = str(problem["msg"]).removeprefix("Value error, ")
        known = {"missing": f"{name} is required", "extra_forbidden": f"unknown {name}"}
        lines.append(known.get(problem["type"], f"{name}: {reason}"))
    return "; ".join(lines)


def handle_errors(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        return answer_to(error)

    for kind in (HTTPException, RequestValidationError, ClientDisconnect, PrebriefError, Exception):
        app.add_exception_handler(kind, handle)
