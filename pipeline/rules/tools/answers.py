"""What the model is told when it reads a result back or looks for a tool. A mistake is explained, so it can mend it."""

from collections.abc import Callable, Sequence

from pydantic import ConfigDict, Field, ValidationError

from prebrief.pipeline.rules.text.labels import labelled
from prebrief.pipeline.rules.text.markup import one_line
from prebrief.pipeline.rules.text.sentences import clipped
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools.lists import ToolList
from prebrief.pipeline.rules.tools.results import read_back
from prebrief.schemas.base import Json, Model, Text, explain
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import handle_of, seq_in
from prebrief.schemas.recall_tool import is_copy
from prebrief.schemas.request_formats.canonical import arguments_of

_HEADING_TOKENS, _DESCRIPTION = 12, 120
_SHARE_OF_A_BUDGET, _LEAST_TOKENS, _MOST_TOKENS = 5, 100, 8000


class Reading(Model):
    model_config = ConfigDict(extra="ignore")

    handle: Text = Field(max_length=100)
    search: Text | None = Field(None, max_length=1000, description="Words that the lines must hold.")
    start: int | None = Field(None, description="The first line, from 1.")
    end: int | None = None


def room_for_answers(budget: int) -> int:
    return max(_LEAST_TOKENS, min(_MOST_TOKENS, budget // _SHARE_OF_A_BUDGET))


def reading(arguments: Json) -> Reading:
    try:
        return Reading.model_validate(arguments)
    except ValidationError as error:
        raise InputError(explain(error, "argument")) from None


def read(
    wanted: Reading, conversation: str, at_seq: Callable[[int], Sequence[Message]], tokens: int, counter: TokenCounter
) -> str:
    handle = wanted.handle.strip()
    found = [each for each in at_seq(seq_in(handle)) if handle_of(conversation, each) == handle and not is_copy(each)]
    if not found or not (found[0].role == "tool" or found[0].tool_calls):
        raise NotFoundError("This conversation has no result with that handle. Copy one from a cut, exactly.")
    text = "\n".join(call["function"]["arguments"] for call in found[0].tool_calls or ()) or labelled(found[0])
    part = read_back(text, tokens - _HEADING_TOKENS, counter, wanted.search or "", wanted.start, wanted.end)
    return f"[From {handle}]\n{part}"


def is_read_from(result: str, conversation: str, message: Message) -> bool:
    """By the handle's check alone, since an import can number the messages anew."""
    return result.partition("\n")[0].endswith(f"x{handle_of(conversation, message).rpartition('x')[2]}]")


def read_for(
    call: Json, conversation: str, at_seq: Callable[[int], Sequence[Message]], tokens: int, counter: TokenCounter
) -> str:
    try:
        return read(reading(arguments_of(call)), conversation, at_seq, tokens, counter)
    except (InputError, NotFoundError) as error:
        return str(error)


def found_for(call: Json, tools: ToolList, carried: Sequence[int]) -> tuple[str, list[int]]:
    """Also the list as it will be."""
    grown, found = tools.after_search(carried, call)
    functions = [tools.tools[at]["function"] for at in found if at in grown]
    lines = [
        f"- {each['name']}: {clipped(one_line(str(each.get('description', ''))), _DESCRIPTION)}" for each in functions
    ]
    if lines:
        return "\n".join(["You can now call:", *lines]), grown
    return "There is no room for more tools in this turn." if found else "No tool matches. Try other words.", grown
