"""Answer the model's calls of the recall tool. Searching has no effects, so a retry may repeat it."""

import re
from datetime import datetime

import orjson

from prebrief.pipeline.memory.recall import search
from prebrief.pipeline.memory.recall_reach import Reach
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import turns_for
from prebrief.pipeline.store import events
from prebrief.schemas.base import storable
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Event, ToolCall
from prebrief.schemas.plan import Plan
from prebrief.schemas.recall_tool import ELSEWHERE, RECALL, last_result_id, time_range
from prebrief.schemas.recalled import Recalled

_SEARCHES_A_ROUND = 4
_MOST_FOUND = 8
_CANDIDATES = 40
_LEAST_TOKENS = 60
_STAMP_OR_CUT = re.compile(r"^\[[\d :-]+\] [^:\n]*: |\n|\[?…\]?", re.MULTILINE)
_TELLING_CHARACTERS = 12
_NO_MORE = "No searches are left. Answer with what you have."


def with_results(services: Services, plan: Plan, reply: Event) -> list[Event]:
    """The reply, and after it a result for each of its searches. Its other calls stay open for the application.

    Nothing, if it only searches and has no searches left.
    """
    calls = reply.tool_calls or ()
    searches = [call for call in calls if call.function.name == RECALL]
    if not searches:
        return [reply]
    with services.database.read() as tx:
        (turn,) = turns_for(tx, services, [plan])
    if turn is None or not turn.policy.recall_rounds:
        return [reply]
    if not (left := _searches_left(turn)) and len(searches) == len(calls):
        return [reply.model_copy(update={"tool_calls": None, "extra": None})] if (reply.text or "").strip() else []

    room = max(
        _LEAST_TOKENS, min(turn.policy.recall.cap, turn.policy.limit // 4) // min(len(searches), _SEARCHES_A_ROUND)
    )
    texts = [_result(turn, call, room) if left else _NO_MORE for call in searches[:_SEARCHES_A_ROUND]]
    texts += [f"Only {_SEARCHES_A_ROUND} searches are made at once."] * (len(searches) - len(texts))
    texts[-1] += f"\n{_NO_MORE}" if left == 1 else ""
    ids = [f"{last_result_id(plan.turn)}-{number}" for number in range(1, len(searches))] + [last_result_id(plan.turn)]
    return [
        reply,
        *(
            Event(conversation=reply.conversation, role="tool", id=event_id, tool_call_id=call.id, text=text)
            for call, event_id, text in zip(searches, ids, texts, strict=True)
        ),
    ]


def quotes(result: str, text: str) -> bool:
    """Whether a search's result holds a message, or a passage of it."""
    words = " ".join(text.split())
    pieces = (" ".join(piece.split()) for piece in _STAMP_OR_CUT.split(result))
    return any(piece and len(piece) >= min(len(words), _TELLING_CHARACTERS) and piece in words for piece in pieces)


def _result(turn: Turn, call: ToolCall, room: int) -> str:
    """Bad arguments are explained to the model, which can then mend them."""
    try:
        arguments = orjson.loads(call.function.arguments)
    except orjson.JSONDecodeError:
        arguments = None
    if not isinstance(arguments, dict) or not isinstance(arguments.get("query"), str):
        return 'The arguments must be a JSON object with a "query".'
    try:
        found = _found(turn, storable(arguments["query"]), arguments.get("since"), arguments.get("until"))
    except InputError as error:
        return str(error)
    lines: dict[tuple[datetime, int, str], str] = {}
    others: dict[str, int] = {}
    for each in found:
        speaker = one_line(each.speaker or each.role.capitalize())
        if each.conversation != turn.conversation:
            speaker += f"{ELSEWHERE}{others.setdefault(each.conversation, len(others) + 1)})"
        line = f"[{each.at.astimezone(turn.zone):%Y-%m-%d %H:%M}] {speaker}: {indented(each.text)}"
        line = line if lines else shorten(line, room - 1, turn.counter)
        if (cost := turn.counter.text(line + "\n")) <= room:
            lines[each.at, each.seq, each.conversation], room = line, room - cost
    return "\n".join(lines[key] for key in sorted(lines)) or "No earlier message matches."


def _found(turn: Turn, query: str, since: object, until: object) -> list[Recalled]:
    conversation = turn.plan.conversation
    first, last = (bound and bound.replace(tzinfo=bound.tzinfo or turn.zone) for bound in time_range(since, until))
    reach = Reach.of_turn(turn, turn.asked[0].seq)
    found = search(reach, turn.policy, query, since=first, until=last, limit=_CANDIDATES)
    if turn.is_group:
        # The result is logged as the asker's, so a copy of another member's words would outlive their erasure.
        with turn.services.database.read() as tx:
            messages = events.at_seqs(tx, conversation, [each.seq for each in found])
        own = {message.seq for message in messages if message.user == turn.user}
        found = [each for each in found if each.seq in own]
    return found[:_MOST_FOUND]


def _searches_left(turn: Turn) -> int:
    """In how many more rounds the model may search the past for this request."""
    plan = turn.plan
    if not turn.asked:
        return 0
    if plan.seqs == plan.asked:
        return turn.policy.recall_rounds
    asked = turn.asked[-1]
    with turn.services.database.read() as tx:
        since = events.between(tx, plan.conversation, asked.seq + 1, plan.seqs[-1])
    rounds = [each.tool_calls or () for each in since if each.anchor == asked.anchor]
    used = sum(any(call["function"]["name"] == RECALL for call in calls) for calls in rounds)
    return max(0, turn.policy.recall_rounds - used)
