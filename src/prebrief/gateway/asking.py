"""From an HTTP request in a vendor's form to a request of the pipeline."""

import hashlib

from pydantic import ValidationError
from starlette.datastructures import Headers

from prebrief.client.relayed import Relayed, Request
from prebrief.gateway import anthropic, chat, responses
from prebrief.gateway.dialect import Asked, Dialect, cannot_carry
from prebrief.gateway.headers import crossing
from prebrief.schemas.base import MAX_NAME_LENGTH, Json, explain, storable, storable_json
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import MAX_EVENT_BYTES, Event, Message, as_event
from prebrief.schemas.files import kind_of
from prebrief.schemas.options import Options
from prebrief.schemas.request_formats.media_support import kinds_taken
from prebrief.schemas.settings.llm import LlmSettings
from prebrief.web.auth import bearer_in

DIALECTS: dict[str, Dialect] = {each.API: each for each in (chat, responses, anthropic)}
MOST_MESSAGES = 100_000
_TYPES = {
    "stream": bool,
    "stream_options": dict,
    "instructions": str,
    "previous_response_id": str,
    "messages": list,
    "tools": list,
}


def key_in(headers: Headers) -> str | None:
    return headers.get("x-api-key") or bearer_in(headers)


def request_from(relayed: Relayed, dialect: Dialect, raw: bytes, body: Json, headers: Headers) -> Request:
    if not isinstance(model := body.get("model"), str) or not 0 < len(model) <= MAX_NAME_LENGTH:
        raise InputError('The body must have a "model", which is a name.')
    if wrong := [name for name, kind in _TYPES.items() if not isinstance(body.get(name), kind | None)]:
        raise InputError(f'The field "{wrong[0]}" is not of the type that this API wants.')
    asked = Asked(dialect.API)
    try:
        dialect.read(body, asked)
        user, conversation, assistant, memory = (
            _header(headers, name) for name in ("user", "conversation", "assistant", "memory")
        )
        if memory not in (None, "on", "off"):
            raise InputError('The header Prebrief-Memory is "on" or "off".')
        earlier, last = _history(asked, conversation, user or asked.user)
        named, endpoint = relayed.model_for(model, conversation, assistant)
        _check_files(last, endpoint, endpoint.family if named or model == endpoint.model else model)
        params = asked.params if endpoint.api == asked.api else _carried(asked, dialect, DIALECTS[endpoint.api])
        given = {"system": "\n\n".join(asked.system) or None, "tools": asked.tools or None, "params": params or None}
        relayed.check(Options.model_validate(given))
        caller = Caller(
            api=asked.api,
            stream=bool(body.get("stream")),
            model=None if named else storable(model),
            remembers=memory != "off",
            headers=crossing(headers.items(), key_in(headers)),
            tools=storable_json(asked.other_tools),
            tool_fields=storable_json(asked.tool_fields),
        )
        # With none of its own, the caller could not answer a call of the assistant's tools.
        options = Options.model_validate(given | {"tools": asked.tools, "params": params, "model": named})
    except (InputError, KeyError, TypeError, AttributeError, ValueError, RecursionError) as error:
        if isinstance(error, InputError) and not asked.place:
            raise
        raise InputError(f"{asked.place}: " * bool(asked.place) + _cause(error)) from None
    digest = hashlib.sha256(raw + (assistant or "").encode()).hexdigest()
    return Request([*earlier, last], options, caller, digest, last.user, conversation, assistant, asked.previous)


def _cause(error: Exception) -> str:
    if isinstance(error, ValidationError):
        return explain(error)
    if isinstance(error, KeyError):
        return f'The field "{storable(str(error.args[0]))[:100]}" is missing.'
    return str(error) if isinstance(error, InputError) else "A field is not of the type that this API wants."


def _header(headers: Headers, name: str) -> str | None:
    value = headers.get(f"prebrief-{name}", "").encode("latin-1").decode(errors="replace").strip()
    return (value.lower() if name == "memory" else value) or None


def _history(asked: Asked, conversation: str | None, user: str | None) -> tuple[list[Event | Message], Event]:
    if len(asked.messages) > MOST_MESSAGES:
        raise InputError(f"A request may have {MOST_MESSAGES:,} messages.")
    if not asked.messages:
        raise InputError("The request has no message of a user's.")
    if asked.messages[-1]["role"] == "assistant":
        raise InputError("The last message is the assistant's. A prefill is not supported: end with a user's message.")

    def checked(place: str, message: Json) -> Event:
        try:
            return as_event(message | {"conversation": conversation or "-", "user": user})
        except InputError as error:
            raise InputError(f"{place}: {error}") from None

    *earlier, last = zip(asked.places, asked.messages, strict=True)
    return [_as_plain(each) or checked(place, each) for place, each in earlier], checked(*last)


def _as_plain(message: Json) -> Message | None:
    """If it is only words, which cannot fail an event's checks. The log has most of them, and those need no event."""
    role, text = message["role"], message["text"]
    has_more = len(message) > 2 and any(map(message.get, message.keys() - {"role", "text"}))
    is_plain = not has_more and role != "tool" and len(text) <= MAX_EVENT_BYTES // 4
    return Message(0, "", role, storable(text), 0.0) if is_plain else None


def _check_files(new: Event, endpoint: LlmSettings, model: str | None) -> None:
    """A caller would not learn that the model was shown only a file's label."""
    kinds = kinds_taken(model, endpoint.takes) - (set() if endpoint.api == "openai" else {"audio"})
    for file in (new.attachments or ()) if new.role == "user" else ():
        if (kind := kind_of(file.media_type)) and kind not in kinds:
            raise InputError(
                f'The model takes no {kind} input. Remove the file, or check "takes" in the model\'s settings.'
            )
        if kind == "document" and file.url and endpoint.api == "openai":
            raise cannot_carry("A document given by URL", endpoint.api)


def _carried(asked: Asked, dialect: Dialect, other: Dialect) -> Json:
    if foreign := [*asked.passed, *(f'a tool of the type "{tool.get("type")}"' for tool in asked.other_tools)]:
        raise cannot_carry(foreign[0][0].upper() + foreign[0][1:], other.API)
    params: Json = {}
    for name, value in asked.params.items():
        if (common := dialect.common(name, value)) is None:
            raise cannot_carry(f'"{name}"', other.API)
        params |= common
    return other.native(params)
