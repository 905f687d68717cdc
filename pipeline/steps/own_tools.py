"""Answer the model's calls of our own tools. They have no effects, so a retry may repeat them."""

from collections.abc import Sequence
from itertools import takewhile

from prebrief.pipeline.memory.history import fitted_history
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.rules.tools import answers, lists
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import turns_for
from prebrief.pipeline.steps.recall_tool import search_for
from prebrief.pipeline.store import events
from prebrief.schemas.event import Event, Message, ToolCall
from prebrief.schemas.own_tools import FIND, OWN, READ, name_of
from prebrief.schemas.plan import Plan
from prebrief.schemas.recall_tool import RECALL, last_result_id

_CALLS_A_ROUND, _ROUNDS_IN_A_ROW = 4, 20
_LEAST_TOKENS = 60
_NO_MORE = "No searches are left. Answer with what you have."


def with_results(services: Services, plan: Plan, reply: Event) -> list[Event]:
    """The reply, and after it a result for each call of ours. Its other calls stay open for the application.

    Nothing, if it only searches and has no searches left.
    """
    calls = reply.tool_calls or ()
    results, is_spent = results_for(services, plan, calls)
    if is_spent and len(results) == len(calls):
        return [reply.model_copy(update={"tool_calls": None, "extra": None})] if (reply.text or "").strip() else []
    return [reply, *results]


def results_for(services: Services, plan: Plan, calls: Sequence[ToolCall]) -> tuple[list[Event], bool]:
    """Also whether all were refused, since the model has had its searches."""
    if not any(call.function.name in OWN for call in calls):
        return [], False
    with services.database.read() as tx:
        (turn,) = turns_for(tx, services, [plan])
    left = _rounds_left(turn) if turn else {}
    if turn is None or not (ours := [call for call in calls if call.function.name in left]):
        return [], False
    texts = _answered(turn, ours[:_CALLS_A_ROUND], left)
    texts += [f"Only {_CALLS_A_ROUND} searches are made at once."] * (len(ours) - len(texts))
    texts[-1] += f"\n{_NO_MORE}" if all(left[call.function.name] == 1 for call in ours) else ""
    ids = [f"{last_result_id(plan.turn)}-{number}" for number in range(1, len(ours))] + [last_result_id(plan.turn)]
    results = [
        Event(conversation=turn.conversation, role="tool", id=event_id, tool_call_id=call.id, text=text)
        for call, event_id, text in zip(ours, ids, texts, strict=True)
    ]
    return results, not any(left[call.function.name] for call in ours)


def _answered(turn: Turn, calls: Sequence[ToolCall], left: dict[str, int]) -> list[str]:
    def at_seq(seq: int) -> list[Message]:
        with turn.services.database.read() as tx:
            return events.at_seqs(tx, turn.plan.conversation, [seq])

    policy, texts, carried = turn.policy, [], None
    for call in calls:
        name = call.function.name
        if not left[name]:
            text = _NO_MORE
        elif name == RECALL:
            text = search_for(turn, call, max(_LEAST_TOKENS, min(policy.recall.cap, policy.limit // 4) // len(calls)))
        elif name == READ:
            room = answers.room_for_answers(policy.limit // len(calls))
            text = answers.read_for(call.model_dump(), turn.conversation, at_seq, room, turn.counter)
        else:
            carried = carried or (fitted_history(turn).data or {})["tools"]
            text, carried = answers.found_for(call.model_dump(), lists.ToolList(policy, turn.counter), carried)
        texts.append(text)
    return texts


def _rounds_left(turn: Turn) -> dict[str, int]:
    """For each of our tools that the turn offers, in how many more rounds the model may call it."""
    plan, policy, rounds = turn.plan, turn.policy, []
    if plan.seqs != plan.asked:
        with turn.services.database.read() as tx:
            since = events.calls_between(tx, plan.conversation, max(plan.asked, default=0), plan.seqs[-1])
        rounds = [set(map(name_of, each.tool_calls or ())) for each in since if each.anchor == turn.new[-1].anchor]
    searches = policy.recall_rounds - sum(RECALL in names for names in rounds) if turn.asked else 0
    # A model that only ever reads would be paid for without end.
    others = _ROUNDS_IN_A_ROW - len(list(takewhile(set(OWN).issuperset, reversed(rounds))))
    offered = {
        RECALL: policy.recall_rounds,
        READ: policy.builtin_tools,
        FIND: policy.builtin_tools and lists.is_long(policy, turn.counter),
    }
    return {name: max(0, searches if name == RECALL else others) for name, is_on in offered.items() if is_on}
