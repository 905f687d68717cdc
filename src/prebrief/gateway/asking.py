"""From an HTTP request in a vendor's form to a request of the pipeline."""

import hashlib
import re
from collections.abc import Mapping

from pydantic import ValidationError

from prebrief.client.relayed import Relayed, Request
from prebrief.gateway import anthropic, chat, responses
from prebrief.gateway.dialect import Asked, Dialect, cannot_carry
from prebrief.schemas.base import Json, explain, storable, storable_json
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event, as_event
from prebrief.schemas.options import Options

DIALECTS: dict[str, Dialect] = {each.API: each for each in (chat, responses, anthropic)}
MOST_MESSAGES = 100_000

# Credentials, what belongs to one connection or one encoding, and what our own SDK says of itself.
NOT_PASSED = re.compile(
    r"(?:proxy-|content-|accept|sec-|cf-|x-forwarded-|x-stainless-|prebrief-|access-control-).*|.*(?:key|token|secret"
    r"|auth|cookie|session|signature|organization|project).*|host|connection|keep-alive|te|trailer|transfer-encoding"
    r"|upgrade|expect|via|forwarded|x-real-ip|origin|referer|user-agent|date|server|alt-svc|vary|etag|cache-control"
    r"|strict-transport-security|anthropic-version"
)


def request_from(relayed: Relayed, dialect: Dialect, raw: bytes, body: Json, headers: Mapping[str, str]) -> Request:
    if not isinstance(body, dict) or not isinstance(body.get("model"), str):
        raise InputError('The body must be a JSON object with a "model".')
    try:
        asked = dialect.read(body)
        user, conversation, assistant, memory = (
            _header(headers, name) for name in ("user", "conversation", "assistant", "memory")
        )
        if memory not in (None, "on", "off"):
            raise InputError('The header Prebrief-Memory is "on" or "off".')
        history = _history(asked, conversation, user := user or asked.user)
        named, endpoint = relayed.model_for(body["model"], conversation, assistant)
        params = asked.params if endpoint.api == asked.api else _carried(asked, dialect, DIALECTS[endpoint.api])
        given = {"system": "\n\n".join(asked.system) or None, "tools": asked.tools or None, "params": params or None}
        relayed.check(Options.model_validate(given))
        caller = Caller(
            api=asked.api,
            stream=bool(body.get("stream")),
            model=None if named else storable(body["model"]),
            remembers=memory != "off",
            headers={
                name: value for name, value in headers.items() if value.isascii() and not NOT_PASSED.fullmatch(name)
            },
            tools=storable_json(asked.other_tools),
            tool_fields=storable_json(asked.tool_fields),
        )
        # With none of its own, the caller could not answer a call of the assistant's tools.
        options = Options.model_validate(given | {"tools": asked.tools, "params": params, "model": named})
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except KeyError as error:
        raise InputError(f'The request lacks the field "{storable(str(error.args[0]))[:100]}".') from None
    except (TypeError, AttributeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError("A field of the request is not of the type that this API wants.") from None
    digest = hashlib.sha256(raw + (assistant or "").encode()).hexdigest()
    return Request(history, options, caller, digest, history[-1].user, conversation, assistant, asked.previous)


def _header(headers: Mapping[str, str], name: str) -> str | None:
    value = headers.get(f"prebrief-{name}", "").encode("latin-1").decode(errors="replace").strip()
    return (value.lower() if name == "memory" else value) or None


def _history(asked: Asked, conversation: str | None, user: str | None) -> list[Event]:
    if len(asked.messages) > MOST_MESSAGES:
        raise InputError(f"A request may have {MOST_MESSAGES:,} messages.")
    if not asked.messages:
        raise InputError("The request has no message of a user's.")
    if asked.messages[-1]["role"] == "assistant":
        raise InputError("The last message is the assistant's. A prefill is not supported: end with a user's message.")
    history = []
    for number, message in enumerate(asked.messages, 1):
        try:
            history.append(as_event(message | {"conversation": conversation or "-", "user": user}))
        except InputError as error:
            raise InputError(f"message {number}: {error}") from None
    return history


def _carried(asked: Asked, dialect: Dialect, other: Dialect) -> Json:
    if foreign := [*asked.passed, *(f'a tool of the type "{tool.get("type")}"' for tool in asked.other_tools)]:
        raise cannot_carry(foreign[0].capitalize()[0] + foreign[0][1:], other.API)
    params: Json = {}
    for name, value in asked.params.items():
        if (common := dialect.common(name, value)) is None:
            raise cannot_carry(f'"{name}"', other.API)
        params |= common
    return other.native(params)
