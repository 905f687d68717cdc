"""The route that all of /v1 is made of: it checks the key before it reads a byte of the body."""

import json
import math
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, NoReturn

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.routing import APIRoute
from starlette.concurrency import run_in_threadpool

from prebrief.client import Client
from prebrief.schemas.api_key import KeyScope
from prebrief.schemas.base import Json, Name
from prebrief.schemas.errors import InputError
from prebrief.web import auth
from prebrief.web.bodies import check_values

Handler = Callable[[Request], Coroutine[Any, Any, Response]]

SMALL_BODY_BYTES = 32 * 1024
"""Up to here a body is parsed on the event loop, which is quicker than handing it to a thread."""

_MOST_FIELDS = 10_000
_FAILURES = {
    401: "The key is missing, wrong or revoked.",
    403: "The key lacks a scope, or the request is not local while no key exists.",
    404: "The tenant has no such thing.",
    409: "An id is taken by other content, or the state of things does not allow this.",
    413: "The body or the batch is too large.",
    422: "The request is not valid. Nothing was stored.",
    429: "Too many requests, or the backlog is full. See Retry-After.",
    503: "The database cannot be reached. See Retry-After.",
}


def needs(*scopes: KeyScope) -> Json:
    """A route's `openapi_extra`. The route enforces what the document says, so the two cannot differ."""
    return {"x-scopes": list(scopes), "security": [{"key": []}]}


def keyed_router(tag: str, prefix: str = "/v1") -> APIRouter:
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=KeyedRoute,
        responses={status: {"description": text, "content": content} for status, text in _FAILURES.items()},
        generate_unique_id_function=lambda route: route.name,
    )


class KeyedRoute(APIRoute):
    def get_route_handler(self) -> Handler:
        handle, scopes = super().get_route_handler(), (self.openapi_extra or {})["x-scopes"]

        async def guarded(request: Request) -> Response:
            caller = await auth.identify(request, auth.bearer(request))
            caller.need(*scopes)
            request.state.caller = caller
            request.state.client = auth.client_for(request, caller, auth.tenant_asked_for(request))
            request = await _JsonRequest.of(request) if self.body_field else request
            # FastAPI's search for parameters that are not there would be two fifths of a post's handling.
            if self.name == "post_events" and not request.scope["query_string"] and await request.json() is not None:
                response: Response = await self.endpoint(request, await request.json())
            else:
                response = await handle(request)
            response.raw_headers += [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
            return response

        return guarded


class _JsonRequest(Request):
    """Its body is JSON whatever Content-Type says, since `curl -d` says otherwise and no cookie opens these routes."""

    _value: Any = None

    @classmethod
    async def of(cls, request: Request) -> "_JsonRequest":
        headers = [pair for pair in request.scope["headers"] if pair[0] != b"content-type"]
        made = cls({**request.scope, "headers": [*headers, (b"content-type", b"application/json")]}, request.receive)
        if body := await made.body():
            made._value = _parsed(body) if len(body) <= SMALL_BODY_BYTES else await run_in_threadpool(_parsed, body)
        if isinstance(made._value, dict) and len(made._value) > _MOST_FIELDS:
            raise InputError(f"A body may have {_MOST_FIELDS:,} fields.")
        return made

    async def json(self) -> Any:
        return self._value


def _parsed(body: bytes) -> Any:
    """JSON Lines count as a list. orjson would refuse the lone surrogates that cut-off emoji leave."""
    check_values(body)
    line = 0
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        try:
            return _DECODER.decode(text)
        except json.JSONDecodeError as error:
            if error.msg != "Extra data":
                raise
        values = []
        for line, each in enumerate(text.split("\n")):  # noqa: B007 - an error reports it
            values += [_DECODER.decode(each)] if each.strip() else []
        return values
    except json.JSONDecodeError as error:
        cause = f"{error.msg} at line {line + error.lineno}, column {error.colno}"
    except UnicodeDecodeError as error:
        cause = f"byte {error.start} is not UTF-8"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError:
        cause = "it holds NaN, Infinity or a number that is too large"
    raise InputError(f"The body is not valid JSON: {cause}.")


def _no_constant(name: str) -> NoReturn:
    raise ValueError(name)


def _finite(digits: str) -> float:
    """1e999 would be read as infinity, and stored as null."""
    if math.isinf(number := float(digits)):
        raise ValueError(digits)
    return number


_DECODER = json.JSONDecoder(parse_constant=_no_constant, parse_float=_finite)


async def _client(request: Request) -> Client:
    client: Client = request.state.client
    return client


Tenant = Annotated[Client, Depends(_client)]
Conversation = Annotated[Name, Query(description="Percent-encoded: a phone number's + is %2B.")]
User = Annotated[Name, Query(description="Percent-encoded. Unless events name a user, it is their conversation.")]
Cursor = Annotated[str | None, Query(max_length=4096, description='The "next" of the page before.')]
Limit = Annotated[int, Query(ge=1, le=200)]
