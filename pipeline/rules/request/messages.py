"""Turn logged messages into those that every API takes: calls with all their results, no blank text, roles in turn."""

import math
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

import orjson

from prebrief.pipeline.rules.text.labels import labelled
from prebrief.pipeline.rules.text.markup import escape, one_line, session_mark
from prebrief.pipeline.rules.tokens.allot import level
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.rules.tools.results import shortened
from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Plan
from prebrief.schemas.request_formats.canonical import PASSED, with_object_arguments, with_usable_ids
from prebrief.schemas.request_formats.reasoning import unbound

NO_RESULT = "(no result was received for this call)"
CUT_OFF = " […]"
NEUTRAL = {"user": "(the conversation begins)", "assistant": "(no reply)"}
FILES = "files"
"""Where a message holds its files' parts until its text is final."""

_LEAST_TOKENS = 12
_ARGUMENTS_WRAPPER = 6
_PRINTING = 2
"""Raise it when a message is printed or counted differently, or counts that are stored could break a budget."""
_SAMPLE = Message(1, "", "assistant", " <context>\n[Conversation summary: é 语 ", 0, speaker="A\nB", extra={"a": ["b"]})

_tokens, _calls, _role, _message = map(attrgetter, ("tokens", "tool_calls", "role", "message"))


class PricedMessage(NamedTuple):
    seq: int
    """0 for a placeholder."""
    id: str
    message: Json
    tokens: int
    mark: str = ""
    """Printed before it, and never shortened."""
    whole_tokens: int | None = None
    """What it cost before it was shortened."""
    handle: str = ""
    """For a result that the model can read back."""


def as_chat_message(message: Message) -> Json:
    """As history holds it, and so without the reasoning that is bound to its own tool loop."""
    text = labelled(message) if message.attachments else message.text if message.text.strip() else None
    passed = {"extra": {PASSED: message.extra[PASSED]}} if message.extra and PASSED in message.extra else {}
    if message.role == "tool":
        return {
            "role": "tool",
            "tool_call_id": message.tool_call_id,
            "content": escape(text or "(empty result)"),
        } | passed
    if not message.tool_calls:
        text = text or "(empty message)"
    if text and message.ending == "cut_off":
        text += CUT_OFF
    if text and message.speaker:
        text = f"{one_line(message.speaker)}: {text}"
    result: Json = {"role": message.role, "content": text and escape(text)} | passed
    if message.tool_calls:
        result["tool_calls"] = list(map(with_object_arguments, message.tool_calls))
    if message.extra and message.role == "assistant" and (extra := unbound(message.extra)):
        result["extra"] = extra
    return result


@lru_cache(maxsize=256)
def way_of_counting(counter: TokenCounter) -> str:
    """Equal wherever a message gets the same count, so that a turn knows whether it can use a stored one."""
    sample = as_chat_message(_SAMPLE)
    return digest(_PRINTING, counter.name, sample, counter.message(sample), length=8)


def apart(plan: Plan, by_seq: Mapping[int, Message]) -> tuple[list[Message], list[Message]]:
    """What was said before; and the request, with the tool rounds that have followed it."""
    known = dict(by_seq)
    request = [known.pop(seq) for seq in plan.asked]
    ordered = sorted(known.values(), key=attrgetter("anchor", "seq"))
    if plan.seqs == plan.asked:
        return ordered, request
    asked_at = (request[-1].anchor, request[-1].seq) if request else (0, 0)
    earlier: list[Message] = []
    rounds: list[Message] = []
    for message in ordered:
        follows = message.anchor == asked_at[0] if plan.is_retry else (message.anchor, message.seq) > asked_at
        (rounds if follows and message.role != "user" else earlier).append(message)
    return earlier, request + rounds


def shape(
    messages: Sequence[Message], counter: TokenCounter, zone: tzinfo, counted_from: float = math.inf
) -> tuple[list[PricedMessage], list[Message]]:
    """Messages in reading order, with every call closed. Also returns the results whose calls are not among them.

    Those from the seq `counted_from` on are not counted again.
    """
    has_tools = any(map(_calls, messages)) or "tool" in map(_role, messages)
    ordered, orphans = _with_calls_closed(messages) if has_tools else (messages, [])
    priced = []
    for message in ordered:
        seq, chat, mark = message.seq, as_chat_message(message), ""
        tokens = message.tokens if seq >= counted_from and seq else counter.message(chat)
        if message.session == seq > 1 and message.role != "tool":
            mark = session_mark(datetime.fromtimestamp(message.at, zone).isoformat(" ")[:16])
            tokens += counter.text(mark)
        priced.append(tuple.__new__(PricedMessage, (seq, message.id, chat, tokens, mark, None, "")))
    return priced, orphans


def _with_calls_closed(messages: Sequence[Message]) -> tuple[list[Message], list[Message]]:
    groups: dict[int, list[Message]] = {}
    open_calls: dict[str | None, int] = {}
    orphans: list[Message] = []
    for message in messages:
        if message.role != "tool":
            groups[message.seq] = [message]
            for call in message.tool_calls or ():
                open_calls[call["id"]] = message.seq
        elif (caller := open_calls.pop(message.tool_call_id, None)) is not None:
            # Nothing may stand between a call and its results, so the call moves down to them.
            groups[caller] = [*groups.pop(caller), message]
        else:
            orphans.append(message)
    for group in groups.values():
        if calls := group[0].tool_calls:
            answered = {message.tool_call_id for message in group}
            unanswered = [call["id"] for call in calls if call["id"] not in answered]
            group += [Message(0, call, "tool", NO_RESULT, 0, tool_call_id=call) for call in unanswered]
    return list(chain(*groups.values())), orphans


def with_ids_usable(priced: Sequence[PricedMessage], counter: TokenCounter) -> list[PricedMessage]:
    messages = list(map(_message, priced))
    if (renamed := with_usable_ids(messages)) == messages:
        return list(priced)
    return [
        each if new is each.message else repriced(each, new, counter) for each, new in zip(priced, renamed, strict=True)
    ]


def with_extra(each: PricedMessage, extra: Json | None, counter: TokenCounter) -> PricedMessage:
    message = {key: value for key, value in each.message.items() if key != "extra"}
    return repriced(each, message | {"extra": extra} if extra else message, counter)


def repriced(each: PricedMessage, message: Json, counter: TokenCounter) -> PricedMessage:
    return each._replace(message=message, tokens=counter.message(message) + counter.text(each.mark))


def split_before(shaped: Sequence[PricedMessage], role: str) -> list[list[PricedMessage]]:
    """Exchanges begin at a user's message, and tool rounds at an assistant's."""
    groups: list[list[PricedMessage]] = []
    for each in shaped:
        if not groups or each.message["role"] == role:
            groups.append([each])
        else:
            groups[-1].append(each)
    return groups


def cost(shaped: Iterable[PricedMessage]) -> int:
    return sum(map(_tokens, shaped))


def squeezed(
    shaped: Sequence[PricedMessage], room: int, counter: TokenCounter, *, arguments: bool = False
) -> list[PricedMessage]:
    """The messages with their largest texts shortened, to fit the room if they can. Calls' arguments only if asked."""
    sizes = [counter.text(text) for each in shaped for text in _texts(each.message, arguments)]
    ceiling = max(_LEAST_TOKENS, level(sizes, room - (cost(shaped) - sum(sizes))))
    return [_under(each, ceiling, counter, arguments) for each in shaped]


def _texts(message: Json, arguments: bool) -> list[str]:
    calls = message.get("tool_calls", ()) if arguments else ()
    return [message["content"] or "", *(call["function"]["arguments"] for call in calls)]


def _under(each: PricedMessage, ceiling: int, counter: TokenCounter, arguments: bool) -> PricedMessage:
    message = dict(each.message)
    if message["content"] and counter.text(message["content"]) > ceiling:
        cut = partial(shortened, handle=each.handle) if message["role"] == "tool" else shorten
        message["content"] = cut(message["content"], ceiling, counter).strip() or "…"
    if arguments and "tool_calls" in message:
        message["tool_calls"] = [_call_under(call, ceiling, counter) for call in message["tool_calls"]]
    if message == each.message:
        return each
    return repriced(each, message, counter)._replace(whole_tokens=each.whole_tokens or each.tokens)


def _call_under(call: Json, ceiling: int, counter: TokenCounter) -> Json:
    """Arguments must stay a JSON object, and the escapes that this needs cost tokens of their own."""
    text, room = call["function"]["arguments"], ceiling - _ARGUMENTS_WRAPPER
    wrapped = text
    while (excess := counter.text(wrapped) - ceiling) > 0:
        room -= 0 if wrapped is text else max(1, excess * room // (ceiling + excess))
        wrapped = orjson.dumps({"shortened": shorten(text, room, counter)}).decode() if room > 0 else "{}"
    return call | {"function": call["function"] | {"arguments": wrapped}}


def alternating(messages: Sequence[Json]) -> list[Json]:
    """Neighbours of one role are joined, and a neutral message fills a place where the log has none."""
    result: list[Json] = []
    previous = None
    for message in messages:
        if (role := message["role"]) == previous != "tool":
            result[-1] = _joined(result[-1], message)
            continue
        if previous is None and role != "user":
            result.append({"role": "user", "content": NEUTRAL["user"]})
        elif previous == "tool" and role == "user":
            result.append({"role": "assistant", "content": NEUTRAL["assistant"]})
        result.append(message)
        previous = role
    return result


def _joined(*run: Json) -> Json:
    files = [part for message in run for part in message.get(FILES, ())]
    text = "\n\n".join(filter(None, (message["content"] for message in run)))
    return run[-1] | {"content": text} | ({FILES: files} if files else {})
