"""The budget rules with no store and no queue: fit a list of messages."""

from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any, NamedTuple

from pydantic import ValidationError

from prebrief.config import load_settings
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.event_order import LogState
from prebrief.pipeline.rules.loops.fold import Folder, recounted
from prebrief.pipeline.rules.loops.window import Window, fitted
from prebrief.pipeline.rules.request.assemble import assemble
from prebrief.pipeline.rules.request.window import Rooms, rooms_for
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools import answers
from prebrief.pipeline.rules.tools.lists import ToolList, planned_tools
from prebrief.schemas.base import DEFAULT_TENANT, Json, explain, storable
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event, Message, as_event
from prebrief.schemas.own_tools import FIND, READ, name_of
from prebrief.schemas.part import Part, PartItem
from prebrief.schemas.plan import Conversation, Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.chat import REASONING_FIELDS

_NAME = "fit"
_SLACK = 4


class _Fitting(NamedTuple):
    plan: Plan
    policy: Policy
    counter: TokenCounter
    prompts: list[str]
    logged: list[Message]
    rooms: Rooms
    window: Window


def fit(
    system: str,
    messages: Sequence[Mapping[str, Any]],
    budget: int,
    *,
    tools: Sequence[Json] = (),
    model: str | None = None,
    builtin_tools: bool = False,
) -> Context:
    """Put a system prompt before OpenAI chat messages, fold old tool results, and keep the newest that fit."""
    fitting = _fitting(system, messages, budget, tools, model, builtin_tools)
    plan, policy, counter, window = fitting.plan, fitting.policy, fitting.counter, fitting.window
    pieces = [PartItem(storable(text), "system prompt", 1, "persona") for text in fitting.prompts if text.strip()]
    history = Part("history", 70, "conversation", data=window.data, left_out=window.left_out, pieces=window.items)
    parts = [
        Part("persona", 100, "system", stable=True, is_bare=True, pieces=pieces),
        history._replace(messages=window.messages, role="history"),
        Part("tools", role="tools"),
    ]
    own = [each for each in fitting.logged if each.seq in (*plan.asked, *plan.seqs)]
    return assemble(plan, policy, parts, own, rooms=fitting.rooms, counter=counter, zone=UTC, summarise=None)


def answer_calls(
    system: str,
    messages: Sequence[Mapping[str, Any]],
    budget: int,
    *,
    tools: Sequence[Json] = (),
    model: str | None = None,
) -> list[Json]:
    """Tool messages for the last message's calls of built-in tools. The other arguments are those that `fit` had."""
    if not messages or messages[-1].get("role") != "assistant":
        raise InputError("The messages must end with the assistant's message that makes the calls.")
    calls = [call.model_dump() for call in _event(len(messages), messages[-1]).tool_calls or ()]
    if not (calls := [call for call in calls if name_of(call) in (READ, FIND)]):
        return []
    _, policy, counter, _, logged, _, window = _fitting(system, messages[:-1], budget, tools, model, True)
    carried, results = (window.data or {}).get("tools", range(len(tools))), []
    for call in calls:
        if name_of(call) == READ:
            room = answers.room_for_answers(budget // len(calls))
            text = answers.read_for(call, _NAME, lambda seq: logged[seq - 1 : seq], room, counter)
        else:
            text, carried = answers.found_for(call, ToolList(policy, counter), carried)
        results.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    return results


def _fitting(
    system: str,
    messages: Sequence[Mapping[str, Any]],
    budget: int,
    tools: Sequence[Json],
    model: str | None,
    builtin_tools: bool,
) -> _Fitting:
    settings = load_settings()
    try:
        policy = Policy(budget=budget, tools=tuple(tools), model=model, builtin_tools=builtin_tools or None)
    except ValidationError as error:
        raise InputError(explain(error, "argument")) from None
    counter = counter_for(policy, offline=settings.offline, vocabulary_dir=settings.vocabulary_dir)
    prompts = [system, *(_text(each) or "" for each in messages if each.get("role") in ("system", "developer"))]
    logged = _logged(messages)
    if not logged or logged[-1].role == "assistant" or logged[-1].anchor == logged[-1].seq != _last_asked(logged):
        raise InputError("The messages must end with a user's message, or with the result of a tool call among them.")
    logged = [recounted(each, counter, budget) for each in logged]
    last = logged[-1]
    request = [each for each in logged if each.seq == _last_asked(logged, last.anchor)]
    plan = Plan(
        turn="fit",
        conversation=Conversation(0, DEFAULT_TENANT, _NAME),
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
    # With no summary and no memories, the messages have all that the prompts and tools leave.
    always, for_chosen = planned_tools(policy, counter)
    free = (
        counter.room(budget, always) - for_chosen - counter.message({"role": "system", "content": "\n".join(prompts)})
    )
    rooms = rooms_for(policy, counter, (), False)._replace(loop=max(1, free - _SLACK), summary=0, free=free)
    seen = [each for each in logged if (each.anchor, each.seq) <= plan.until]
    window = fitted(plan, policy, rooms, seen, Folder(counter, _NAME if builtin_tools else None))
    return _Fitting(plan, policy, counter, prompts, logged, rooms, window)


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
        return as_event({"conversation": _NAME, "text": _text(message), "speaker": message.get("name")} | fields)
    except InputError as error:
        raise InputError(f"message {number}: {error}".replace('"text"', '"content"')) from None


def _text(message: Mapping[str, Any]) -> str | None:
    content = message.get("content")
    if not isinstance(content, list):
        return content
    if not all(isinstance(part, dict) and isinstance(part.get("text"), str) for part in content):
        raise InputError('field "content" has a part that is not text, and only text can be counted')
    return "\n".join(part["text"] for part in content)
