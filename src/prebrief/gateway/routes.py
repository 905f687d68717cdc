"""The gateway's routes. Every failure has the form of the API that was called."""

import json
import logging
import zlib
from collections.abc import Awaitable, Callable
from functools import partial

import zstandard
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from prebrief.client.relayed import Relayed
from prebrief.gateway import anthropic, chat, responses
from prebrief.gateway.answering import Answer
from prebrief.gateway.asking import key_in, request_from
from prebrief.gateway.dialect import Dialect
from prebrief.gateway.headers import crossing
from prebrief.schemas.base import Json, storable
from prebrief.schemas.completion import ModelError
from prebrief.schemas.errors import InputError
from prebrief.web import auth
from prebrief.web.bodies import check_values
from prebrief.web.errors import RefusedError, answer_to, refusal_for
from prebrief.web.runtime import runtime_of

log = logging.getLogger(__name__)

Handler = Callable[[Request, Relayed, Dialect], Awaitable[Response]]

PATHS = ("/openai/", "/anthropic/")
_LONGEST_MESSAGE = 2000
_EVERY_METHOD = ["OPTIONS", "GET", "POST", "PUT", "PATCH", "DELETE"]


async def _chat(request: Request, relayed: Relayed, dialect: Dialect) -> Response:
    runtime, sent = runtime_of(request), await request.body()
    if await runtime.backlog(relayed.tenant) >= runtime.settings.max_backlog:
        raise RefusedError(429, "The backlog is at its limit. Wait, or add workers.", retry_after=5)

    def take() -> Response:
        raw, body = _decoded(request, sent)
        return Answer(relayed, dialect, relayed.take(request_from(relayed, dialect, raw, body, request.headers)), body)

    return await run_in_threadpool(take)


async def _count(request: Request, relayed: Relayed, dialect: Dialect) -> Response:
    def count(sent: bytes) -> int:
        return relayed.count(request_from(relayed, dialect, *_decoded(request, sent), request.headers))

    return JSONResponse({"input_tokens": await run_in_threadpool(count, await request.body())})


async def _models(request: Request, relayed: Relayed, _: Dialect) -> Response:
    models = [{"id": name, "object": "model", "created": 0, "owned_by": "prebrief"} for name in relayed.model_names()]
    if (name := request.path_params.get("name")) is None:
        return JSONResponse({"object": "list", "data": models})
    if found := [model for model in models if model["id"] == name]:
        return JSONResponse(found[0])
    raise RefusedError(404, f'There is no model "{name}".')


async def _pass_on(path: str, request: Request, relayed: Relayed, dialect: Dialect) -> Response:
    def post(sent: bytes) -> bytes | None:
        return relayed.pass_on(path, _decoded(request, sent)[1])

    try:
        return Response(await run_in_threadpool(post, await request.body()), media_type="application/json")
    except ModelError as error:
        status, answer = error.status or 502, error.answer or {}
        headers = crossing(answer.get("headers", {}).items())
        if answer and status not in (401, 403):
            return Response(answer["body"], status, headers, media_type="application/json")
        return JSONResponse(dialect.error(status, str(error)), status, headers)


async def _refuse(request: Request, *_: object) -> Response:
    raise RefusedError(404, f"The gateway does not offer {request.method} {request.url.path}.")


def _decoded(request: Request, raw: bytes) -> tuple[bytes, Json]:
    """The limit on a body holds for what it unpacks to."""
    coding = request.headers.get("content-encoding", "identity").strip().lower()
    most = request.scope["most_bytes"]
    try:
        if coding in ("gzip", "deflate"):
            raw = zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(raw, most + 1)
        elif coding == "zstd":
            raw = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True).read(most + 1)
        elif coding != "identity":
            raise RefusedError(415, f'The Content-Encoding "{coding}" is not supported. Use gzip or zstd.')
        if len(raw) > most:
            raise RefusedError(413, f"A body may have {most:,} bytes once it is unpacked.")
        check_values(raw)
        body = json.loads(raw)
    except (zlib.error, zstandard.ZstdError):
        raise InputError(f"The body is not valid {coding}.") from None
    except (ValueError, RecursionError):
        raise InputError("The body is not valid JSON.") from None
    if not isinstance(body, dict):
        raise InputError("The body must be a JSON object.")
    return raw, body


def answer_at(path: str, error: Exception) -> Response:
    """In the form that the callers of that path expect."""
    if not path.startswith(PATHS):
        return answer_to(error)
    refusal, dialect = refusal_for(error), anthropic if path.startswith("/anthropic/") else chat
    status = 400 if refusal.status_code in (409, 422) else refusal.status_code
    return JSONResponse(
        dialect.error(status, storable(str(refusal.detail)[:_LONGEST_MESSAGE])), status, refusal.headers
    )


def _route(path: str, handle: Handler, dialect: Dialect, methods: list[str]) -> Route:
    async def guarded(request: Request) -> Response:
        try:
            runtime = runtime_of(request)
            key = key_in(request.headers)
            # An SDK always sends some key. Until one exists, only local requests get this far.
            caller = await auth.identify(request, key if await auth.is_locked(runtime) else None)
            caller.need("ingest", "read")
            client = auth.client_for(request, caller, auth.tenant_asked_for(request))
            return await handle(request, Relayed(client), dialect)
        except Exception as error:
            if refusal_for(error).status_code == 500:
                log.exception("a request of the gateway failed")
            return answer_at(path, error)

    return Route(path, guarded, methods=methods, include_in_schema=False)


ROUTES = [
    _route("/openai/v1/chat/completions", _chat, chat, ["POST"]),
    _route("/openai/v1/responses", _chat, responses, ["POST"]),
    _route("/openai/v1/models", _models, chat, ["GET"]),
    _route("/openai/v1/models/{name:path}", _models, chat, ["GET"]),
    _route("/openai/v1/embeddings", partial(_pass_on, "/embeddings"), chat, ["POST"]),
    _route("/openai/v1/moderations", partial(_pass_on, "/moderations"), chat, ["POST"]),
    _route("/openai/{rest:path}", _refuse, chat, _EVERY_METHOD),
    _route("/anthropic/v1/messages", _chat, anthropic, ["POST"]),
    _route("/anthropic/v1/messages/count_tokens", _count, anthropic, ["POST"]),
    _route("/anthropic/{rest:path}", _refuse, anthropic, _EVERY_METHOD),
]
