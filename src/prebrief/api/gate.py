"""What every request passes before routing: the limit on its body and, until a key exists, being local."""

import asyncio
import ipaddress
import re
import time
from functools import lru_cache

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from prebrief.gateway.routes import PATHS, answer_at
from prebrief.schemas.errors import UnavailableError
from prebrief.web.errors import RefusedError
from prebrief.web.lookups import outcome
from prebrief.web.runtime import Runtime

_WEBHOOKS = "/v1/channels/"
_TAKE_EVENTS = ("/v1/events", "/v1/preview", "/v1/import", "/v1/run")
_MEGABYTES_WITH_ATTACHMENTS = 64
"""Room for one message with all that it may have attached, in base64."""
_LARGE_BODY, _LARGE_BODIES_AT_ONCE, _WEBHOOK_BYTES = 2**20, 48 * 2**20, 2**20
_LEAST_BYTES_A_SECOND = 32 * 1024
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9.-]+))(?::[0-9]+)?")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_FOREIGN = (
    "No API key exists, so this server answers only requests made on its own machine to localhost, and none from "
    "other sites or through proxies. Make a key with `prebrief keys create`."
)


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.lower() == "localhost"
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


def _is_local(scope: Scope, headers: Headers) -> bool:
    """Host gives away DNS rebinding, Origin another site's page, and a proxy's headers a tunnel."""
    host = headers.get("host", "").lower()
    named = _HOST.fullmatch(host)
    peer = (scope.get("client") or ("",))[0]
    is_address = "." in peer or ":" in peer
    return (
        named is not None
        and is_loopback(named[1] or named[2])
        and (is_loopback(peer) or not is_address)
        and all(origin.lower() in (f"http://{host}", f"https://{host}") for origin in headers.getlist("origin"))
        and not any(name in headers for name in _PROXY_HEADERS)
    )


class Gate:
    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime
        self._large: dict[int, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"].removeprefix(scope.get("root_path", ""))
        scope["most_bytes"] = self._most_bytes(path)
        try:
            await self._admit(scope, path, Headers(scope=scope))
        except (RefusedError, UnavailableError) as error:
            return await answer_at(path, error)(scope, receive, send)
        received, is_whole, began = 0, False, time.monotonic()

        async def counting() -> Message:
            nonlocal received, is_whole
            if is_whole:
                return await receive()
            try:
                left = (
                    began + self._runtime.settings.request_seconds + received / _LEAST_BYTES_A_SECOND - time.monotonic()
                )
                async with asyncio.timeout(left):
                    message = await receive()
            except TimeoutError:
                raise RefusedError(408, "The body came too slowly. See request_seconds in [server].") from None
            received, is_whole = received + len(message.get("body", b"")), not message.get("more_body")
            _check_size(scope, received)
            if received > _LARGE_BODY:
                self._hold(scope, received)
            return message

        async def sending(message: Message) -> None:
            self._large.pop(id(scope), None)
            await send(message)

        try:
            return await self._app(scope, counting, sending)
        finally:
            self._large.pop(id(scope), None)

    def _hold(self, scope: Scope, size: int) -> None:
        """The oldest large body always goes on, so that two cannot refuse each other."""
        self._large[id(scope)] = size
        if sum(self._large.values()) > _LARGE_BODIES_AT_ONCE and next(iter(self._large)) != id(scope):
            del self._large[id(scope)]
            detail = f"The server takes {_LARGE_BODIES_AT_ONCE:,} bytes of large bodies at once. Send it again."
            raise RefusedError(429, detail, retry_after=1)

    async def _admit(self, scope: Scope, path: str, headers: Headers) -> None:
        runtime = self._runtime
        is_webhook = path.startswith(_WEBHOOKS)
        if not (runtime.is_locked or is_webhook or _is_local(scope, headers) or await outcome(runtime.has_keys.of())):
            raise RefusedError(403, _FOREIGN)
        if (length := headers.get("content-length", "")).isdecimal():
            _check_size(scope, int(length[:30]))

    def _most_bytes(self, path: str) -> int:
        """The default is raised only where a key is checked first. A limit that the operator set holds everywhere."""
        settings, takes_events = self._runtime.settings, path in _TAKE_EVENTS or path.startswith(PATHS)
        if path.startswith(_WEBHOOKS):
            return _WEBHOOK_BYTES
        is_raised = takes_events and "max_body_megabytes" not in settings.model_fields_set
        return (_MEGABYTES_WITH_ATTACHMENTS if is_raised else settings.max_body_megabytes) * 2**20


def _check_size(scope: Scope, size: int) -> None:
    if size > scope["most_bytes"]:
        is_chat = any(path in scope["path"] for path in PATHS)
        remedy = "Send fewer messages, or smaller files." if is_chat else "Send it in several requests."
        raise RefusedError(413, f"A body may have {scope['most_bytes']:,} bytes. {remedy}")
