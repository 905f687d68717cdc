"""A turn's messages and tools as its request can hold them. The history provider and `fit` both come here."""

from collections.abc import Callable, Sequence
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from prebrief.pipeline.rules.loops import earlier_steps
from prebrief.pipeline.rules.loops.fold import Folder, Folding, rounds_of
from prebrief.pipeline.rules.request.messages import apart
from prebrief.pipeline.rules.request.receipt import row
from prebrief.pipeline.rules.request.window import Rooms
from prebrief.pipeline.rules.tools import lists
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.part import PartItem
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy

_HISTORY_SHARES = (1, 0.75, 0.5, 0.25)
"""As a loop grows, what came before it gives way in these steps."""
_LARGEST_ROUND = 0.7
_FOR_EARLIER_STEPS, _MOST_FOR_EARLIER_STEPS = 0.3, 2400


class Window(NamedTuple):
    messages: list[Message]
    items: Sequence[PartItem] = ()
    left_out: Sequence[Json] = ()
    data: Json | None = None
    """For the join: "tools", "history_room", "most_history", "folded" and "cut"."""


def fitted(
    plan: Plan,
    policy: Policy,
    rooms: Rooms,
    messages: Sequence[Message],
    folder: Folder,
    older: Callable[[], Sequence[Message]] = tuple,
) -> Window:
    """`messages` has the turn's own too, each with its true count. `older` gives the last before its window."""
    counter, is_long = folder.counter, lists.is_long(policy, folder.counter)
    has_calls = any(map(attrgetter("tool_calls"), messages))
    if not (has_calls or is_long or older()):
        return Window(list(messages))
    earlier, current = apart(plan, {each.seq: each for each in messages})
    asked, loop = current[: len(plan.asked)], current[len(plan.asked) :]
    room, data = rooms.loop, dict[str, object]()
    if is_long:
        forced = _names_in((plan.choice.options.get("params") or {}).get("tool_choice"))
        data["tools"] = chosen = lists.ToolList(policy, counter).chosen([*earlier, *asked], loop, forced)
        room -= max(0, counter.tools([policy.tools[at] for at in chosen]) - lists.planned_tools(policy, counter)[1])
    if not (has_calls or older()):
        return Window(list(messages), data=data)

    for_steps = min(int(room * _FOR_EARLIER_STEPS), _MOST_FOR_EARLIER_STEPS)
    said, rounds, before = rounds_of([*earlier, *asked]), rounds_of(loop), rounds_of(older())
    needed, said_tokens = sum(folder.cost(own, with_reasoning=True) for own in rounds), sum(map(folder.cost, said))
    own, steps = sum(each.tokens for each in asked), earlier_steps.items(before, (), for_steps, folder)
    unused = rooms.summary if plan.start == 1 else -sum(counter.text(each.text) for each in steps)
    if needed + said_tokens <= room + unused:
        room_for_calls = {"history_room": said_tokens - own} if any(each.tool_calls for each in earlier) else {}
        return Window(list(messages), steps, data=data | room_for_calls)

    room += (0 if earlier else max(0, unused)) - for_steps
    largest = int((rooms.free - own) * _LARGEST_ROUND)
    for share in _HISTORY_SHARES:
        history_room = min(rooms.most_history, int(max(0, room - own) * share))
        history = folder.fit(said, history_room + own, int(history_room * _LARGEST_ROUND), is_loop=False)
        if history.tokens + needed <= room:
            break
    current_loop = folder.fit(rounds, max(room - history.tokens, room // 3), largest, is_loop=True, before=said)
    gone = [*before, *(each for each in history.gone if each[0] not in asked), *current_loop.gone]
    data |= {"folded": history.folded + current_loop.folded, "cut": history.cut + current_loop.cut}
    if any(each.tool_calls for each in earlier):
        data["history_room"] = history.tokens - own
    if history.gone and loop:
        data["most_history"] = history.tokens - own
    return Window(
        [*history.messages, *current_loop.messages],
        earlier_steps.items(gone, current_loop.gone, for_steps, folder),
        [*_rows("history", history), *_rows("tool rounds", current_loop)],
        data,
    )


def _names_in(choice: object) -> list[str]:
    """Those of the tools that a caller's `tool_choice` insists on, in any API's form."""
    if isinstance(choice, dict):
        return [*([choice["name"]] if isinstance(choice.get("name"), str) else []), *_names_in(list(choice.values()))]
    return [name for each in choice for name in _names_in(each)] if isinstance(choice, list) else []


def _rows(section: str, folding: Folding) -> list[Json]:
    staying, runs = {each.seq for each in folding.messages}, list[list[Message]]()
    for message in sorted(
        (each for each in chain(*folding.gone) if each.seq not in staying), key=lambda each: each.seq
    ):
        if not runs or runs[-1][-1].seq != message.seq - 1:
            runs.append([])
        runs[-1].append(message)
    reason = f"tool rounds with no room even when folded; the newest of them are listed in {earlier_steps.SECTION}"
    return [
        row(section, f"messages #{run[0].seq}-{run[-1].seq}", sum(each.tokens for each in run), "summarised", reason)
        | {"tier": 2, "first_seq": run[0].seq, "last_seq": run[-1].seq}
        for run in runs
    ]
