"""The budget rules with no store and no queue: fit a list of messages."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

from pydantic import ValidationError

from prebrief.config import load_settings
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.request.assemble import assemble
from prebrief.pipeline.rules.request.messages import as_chat_message
from prebrief.pipeline.rules.request.window import rooms_for
from prebrief.schemas.base import DEFAULT_TENANT, Json, explain, storable
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event, Message, as_event
from prebrief.schemas.part import Part, PartItem
from prebrief.schemas.plan import Conversation, Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.chat import REASONING_FIELDS


def fit(
    system: str,
    messages: Sequence[Mapping[str, Any]],
    budget: int,
    *,
    tools: Sequence[Json] = (),
    model: str | None = None,
) -> Context:
    """Put a system prompt before OpenAI chat messages, and keep the newest whole exchanges that fit the budget."""
    settings = load_settings()
    try:
        policy = Policy(budget=budget, tools=tuple(tools), model=model)
    except ValidationError as error:
        raise InputError(explain(error, "argument")) from None
    counter = counter_for(policy, offline=settings.offline, vocabulary_dir=settings.vocabulary_dir)
    prompts = [system, *(_text(each) or "" for each in messages if each.get("role") in ("system", "developer"))]
    logged = _logged(messages)
    if not logged or logged[-1].role == "assistant" or logged[-1].anchor == logged[-1].seq != _last_asked(logged):
        raise InputError("The messages must end with a user's message, or with the result of a tool call among them.")
    logged = [each._replace(tokens=counter.message(as_chat_message(each))) for each in logged]
    last = logged[-1]
    request = [each for each in logged if each.seq == _last_asked(logged, last.anchor)]
    plan = Plan(
        turn="fit",
        conversation=Conversation(0, DEFAULT_TENANT, "fit"),
        mode="preview",
        policy=policy.id,
        counter=counter.name,
        seqs=[last.seq],
        request=[each.seq for each in request],
        as_of=last.seq,
        until=(last.anchor, last.seq),
        start=1,
        recent_room=budget,
        tokens_before_start=0,
        users=[],
        is_group=False,
        state_version=0,
    )
    pieces = [PartItem(storable(text), "system prompt", 1, "persona") for text in prompts if text.strip()]
    seen = [each for each in logged if (each.anchor, each.seq) <= plan.until]
    parts = [
        Part("persona", 100, "system", stable=True, is_bare=True, pieces=pieces),
        Part("history", messages=seen, role="history"),
        Part("tools", role="tools"),
    ]
    own = request if last in request else [*request, last]
    return assemble(
        plan, policy, parts, own, rooms=rooms_for(policy, counter, (), False), counter=counter, zone=UTC, summarise=None
    )


def _last_asked(logged: Sequence[Message], upto: int | None = None) -> int:
    return max((each.seq for each in logged if each.role == "user" and each.seq <= (upto or each.seq)), default=0)


def _logged(messages: Sequence[Mapping[str, Any]]) -> list[Message]:
    log_state, logged = LogState(), list[Message]()
    for number, message in enumerate(messages, 1):
        if message.get("role") not in ("system", "developer"):
            entry, _ = log_state.place(_event(number, message), str(number), len(logged) + 1, 0, 0, None, float("inf"))
            logged.append(entry.message)
    return logged


def _event(number: int, message: Mapping[str, Any]) -> Event:
    fields = {name: message.get(name) for name in ("role", "tool_calls", "tool_call_id")}
    if message.get("role") == "assistant":
        opaque = {
            name: message[name] for name in (*REASONING_FIELDS, "thinking_blocks") if message.get(name) is not None
        }
        fields["extra"] = opaque | own if isinstance(own := message.get("extra") or {}, dict) else own
    try:
        return as_event({"conversation": "fit", "text": _text(message), "speaker": message.get("name")} | fields)
    except InputError as error:
        raise InputError(f"message {number}: {error}".replace('"text"', '"content"')) from None


def _text(message: Mapping[str, Any]) -> str | None:
    content = message.get("content")
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise InputError('field "content" has a part that is not text, and only text can be counted')
    return "\n".join(part["text"] for part in content)
