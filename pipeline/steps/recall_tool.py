"""Answer the model's calls of the recall tool. Searching has no effects, so a retry may repeat it."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

import orjson

from prebrief.pipeline.memory.recall import search
from prebrief.pipeline.memory.recall_reach import Reach
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.text.markup import indented, one_line
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.pipeline.rules.tools.answers import is_read_from
from prebrief.pipeline.store import events
from prebrief.schemas.base import storable
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Message, ToolCall
from prebrief.schemas.recall_tool import ELSEWHERE, time_range
from prebrief.schemas.recalled import Recalled

_MOST_FOUND = 8
_CANDIDATES = 40
_STAMP = re.compile(r"^\[[\d :-]+\] [^:\n]*:", re.MULTILINE)
# Where a speaker's name or the mark of a cut may meet a message's own words.
_SEAM = re.compile(r"[\n:…\[\]]")
_TELLING_CHARACTERS = 12


def copies_of(conversation: str, message: Message, texts: Sequence[str], results: Sequence[Message]) -> list[Message]:
    """Those of our tools' results that hold some of a message, in any of its wordings."""
    return [each for each in results if is_read_from(each.text, conversation, message) or quotes(each.text, texts)]


def quotes(result: str, texts: Iterable[str]) -> bool:
    """Whether a search's result holds one of the messages, or a passage of it. In doubt it does, being only a copy."""
    found = [(_pieces(each), 1 if "[…" in each else _TELLING_CHARACTERS) for each in _STAMP.split(result)]
    return any(
        sum(len(piece) for piece in pieces if piece in words) >= min(len(words), least)
        for words in ("".join(_pieces(text)) for text in texts)
        if words
        for pieces, least in found
    )


def _pieces(text: str) -> list[str]:
    return ["".join(piece.split()) for piece in _SEAM.split(text)]


def search_for(turn: Turn, call: ToolCall, room: int) -> str:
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
