"""Which of a tool loop's reasoning goes back.

A vendor checks it against all that stood before it. So it stays only while each request is the one before with a round
added, and goes, for good, with the opening that it was bound to.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from itertools import chain

from prebrief.pipeline.rules.request.choose import Candidates, Selection
from prebrief.pipeline.rules.request.messages import PricedMessage, with_extra
from prebrief.pipeline.rules.request.receipt import row
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Plan, PreviousCall
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.anthropic import wants_stale_thinking
from prebrief.schemas.request_formats.reasoning import unbound

_SECTION = "reasoning"


def attempts(
    plain: Candidates, by_seq: Mapping[int, Message], plan: Plan, counter: TokenCounter
) -> list[tuple[Candidates, bool]]:
    """With all the reasoning that could stay; with only what is not bound; and with none. The last is marked."""
    first = plan.previous.reasoning_from if plan.previous else 0

    def changed(extra_of: Callable[[PricedMessage], Json | None]) -> Candidates:
        rounds = [[with_extra(call, extra_of(call), counter), *results] for call, *results in plain.rounds]
        return replace(plain, rounds=rounds)

    if not any(by_seq[call.seq].extra for call, *_ in plain.rounds):
        return [(plain, True)]
    whole = changed(lambda each: _whole(each, by_seq[each.seq]) if each.seq >= first else each.message.get("extra"))
    return [(whole, False), (plain, False), (changed(lambda _: None), True)]


def _whole(each: PricedMessage, message: Message) -> Json:
    """What is not bound may have followed its calls to new ids."""
    return {**(message.extra or {}), **each.message.get("extra", {})}


def may_stay(chosen: Selection, plan: Plan, policy: Policy, opening_hash: Callable[[], str]) -> bool:
    extras = [each.message["extra"] for each in chain(*chosen.rounds) if "extra" in each.message]
    if chosen.is_squeezed and extras:
        return False
    if wants_stale_thinking(policy.model) or all(unbound(extra) == extra for extra in extras):
        return True
    # Outside a live loop the request before is not known, and only the budget can have changed it.
    return opening_hash() == plan.previous.request_hash if plan.previous else not chosen.is_pressed


def rows(chosen: Selection, by_seq: Mapping[int, Message], counter: TokenCounter) -> Iterator[Json]:
    calls = [call for call, *_ in chosen.rounds]
    lacking = [
        each for each in calls if (each.message.get("extra") or {}).keys() != (by_seq[each.seq].extra or {}).keys()
    ]
    if lacking:
        tokens = sum(with_extra(each, by_seq[each.seq].extra, counter).tokens - each.tokens for each in lacking)
        reason = "it did not fit, or was bound to an opening that has changed"
        yield row(
            _SECTION,
            f"of tool calls up to message #{lacking[-1].seq}",
            tokens,
            "dropped",
            reason,
            last_seq=lacking[-1].seq,
        )


def call_before(context: Context, plan: Plan) -> PreviousCall:
    """What the next turn of a loop must know of this one."""
    dropped = [each.last_seq + 1 for each in context.receipt if each.section == _SECTION and each.last_seq]
    return PreviousCall(context.request_hash, max([plan.previous.reasoning_from if plan.previous else 0, *dropped]))
