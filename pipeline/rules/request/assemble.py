"""The join's decision: from a turn's parts to its context, never over the budget."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from datetime import tzinfo
from functools import partial
from itertools import chain

import orjson

from prebrief.pipeline.rules.request import reasoning, receipt
from prebrief.pipeline.rules.request.attachments import Files, with_parts
from prebrief.pipeline.rules.request.choose import Candidates, Selection, Summarise, select
from prebrief.pipeline.rules.request.messages import (
    apart,
    as_chat_message,
    shape,
    split_before,
    way_of_counting,
    with_ids_usable,
)
from prebrief.pipeline.rules.request.render import Layout, line_for
from prebrief.pipeline.rules.request.window import Rooms, shares_of
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools import lists
from prebrief.schemas.base import Json, moment
from prebrief.schemas.context import Context
from prebrief.schemas.errors import BudgetError
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import offered_handle
from prebrief.schemas.part import Part
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.anthropic import for_anthropic

_ABSENT = Part("")
_NEVER_LEFT_OUT = "What cannot be left out (the persona, rules, tools, pinned facts and new message)"
_NEWEST = 64
"""Only the newest messages are ever shortened at the join, so only they need a handle there."""


def request_hash(request: Json) -> str:
    return hashlib.sha256(orjson.dumps(request)).hexdigest()


def assemble(
    plan: Plan,
    policy: Policy,
    parts: Sequence[Part],
    own: Sequence[Message],
    *,
    rooms: Rooms,
    counter: TokenCounter,
    zone: tzinfo,
    summarise: Summarise | None,
) -> Context:
    """`own` holds the turn's events and the request that they answer."""
    parts = sorted(parts, key=lambda part: (-part.priority, part.name))
    by_role = {part.role: part for part in parts}
    history = by_role.get("history", _ABSENT)
    chosen_tools = (history.data or {}).get("tools")
    tools: Sequence[Json] = lists.offered(policy, chosen_tools) if "tools" in by_role else ()
    layout = Layout(policy.layout, counter)
    # The history has a new result too, if it had to shorten it.
    by_seq = {message.seq: message for message in chain(own, history.messages)}
    if plan.is_group:
        unnamed = [
            each._replace(speaker=each.user) for each in by_seq.values() if each.role == "user" and not each.speaker
        ]
        by_seq |= {each.seq: each._replace(tokens=counter.message(as_chat_message(each))) for each in unnamed}
    plain, orphans = _candidates(plan, policy, parts, by_seq, rooms, counter, zone, summarise)
    files = Files(plain, by_seq, policy, counter)
    for candidates, is_last in reasoning.attempts(plain, by_seq, plan, counter):
        try:
            chosen, messages, tokens = _within_budget(candidates, files, policy, tools, layout, counter)
        except BudgetError:
            if is_last:
                raise
        else:
            opening = partial(_opening_hash, messages, tools, policy)
            if is_last or reasoning.may_stay(chosen, plan, policy, opening):
                break

    rows = _rows(plan, parts, candidates, chosen, counter)
    rows += chain(receipt.orphan_rows(orphans), reasoning.rows(chosen, by_seq, counter), files.rows())
    rows += receipt.tool_rows(tools, policy.tools, counter) if tools else ()
    degraded = _degraded(plan, parts)
    rows += [receipt.row(name, name, 0, "missing", cause) for name, cause in degraded.items()]
    request = _request(messages, tools, policy)

    new = [message for message in own if message.seq in plan.seqs]
    printed = [line.piece.group for line in chosen.lines if line.given and line.part.role == "memories"]
    is_whole = (chosen.exchanges, len(chosen.rounds)) == (candidates.exchanges, len(candidates.rounds))
    included = [each for each in chain(*chosen.exchanges, chosen.asked, *chosen.rounds) if each.seq]
    is_cut = any(each.whole_tokens and each.seq not in plan.seqs for each in included)
    is_cut |= bool(candidates.folded or history.left_out)
    session = new[-1].session
    return Context.model_validate(
        {
            "turn": plan.turn,
            "tenant": plan.conversation.tenant,
            "conversation": plan.conversation.name,
            "event_ids": [message.id for message in new],
            "at": moment(new[-1].at),
            "mode": plan.mode,
            "format": policy.format,
            "request": request,
            "request_hash": request_hash(request),
            "tokens": tokens,
            "budget": policy.limit,
            "counter": counter.name,
            "policy": plan.policy,
            "model": policy.model,
            "verbosity": (by_role.get("verbosity", _ABSENT).data or {}).get("level", "moderate"),
            "facts_included": printed.count("facts"),
            "messages_included": len(included),
            "messages_recalled": printed.count("recalled"),
            "was_truncated": plan.start > 1 or not is_whole or is_cut or bool(orphans) or files.are_short_of_room,
            "degraded": list(degraded),
            "receipt": receipt.balanced(rows, tokens),
            "session": {"first_seq": session, "is_new": session in plan.seqs, "previous": plan.previous_session},
            "decision": plan.decision,
        }
    )


def _request(messages: Sequence[Json], tools: Sequence[Json], policy: Policy) -> Json:
    request: Json = {"messages": messages} | ({"tools": list(tools)} if tools else {})
    return for_anthropic(request) if policy.format == "anthropic" else request


def _opening_hash(messages: Sequence[Json], tools: Sequence[Json], policy: Policy) -> str:
    """Of the request less its newest tool round."""
    newest = max(n for n, message in enumerate(messages) if message["role"] == "assistant")
    return request_hash(_request(messages[:newest], tools, policy))


def _candidates(
    plan: Plan,
    policy: Policy,
    parts: Sequence[Part],
    by_seq: Mapping[int, Message],
    rooms: Rooms,
    counter: TokenCounter,
    zone: tzinfo,
    summarise: Summarise | None,
) -> tuple[Candidates, list[Message]]:
    by_role = {part.role: part for part in parts}
    history, summary = by_role.get("history", _ABSENT), by_role.get("summary", _ABSENT)
    earlier, current = apart(plan, by_seq)
    way, counted_from = plan.counted
    has_counts = way == way_of_counting(counter) and not history.is_recorded
    shaped_earlier, orphans = shape(earlier, counter, zone, counted_from if has_counts else math.inf)
    shaped_current, more_orphans = shape(current, counter, zone)
    priced, asked = with_ids_usable([*shaped_earlier, *shaped_current], counter), len(plan.asked)
    folding = history.data or {}
    cut, newest = dict(reversed(folding.get("cut", ()))), max(0, len(priced) - _NEWEST)
    for at in range(0 if cut else newest, len(priced)) if policy.builtin_tools or cut else ():
        whole = cut.get((each := priced[at]).seq)
        if whole or (at >= newest and each.seq and each.message["role"] == "tool"):
            handle = offered_handle(plan.conversation.name if policy.builtin_tools else None, by_seq[each.seq])
            priced[at] = each._replace(whole_tokens=whole, handle=handle)
    shaped_earlier, shaped_current = priced[: len(shaped_earlier)], priced[len(shaped_earlier) :]
    caps = {part.name: part.cap for part in parts if part.cap is not None}
    caps |= {part.name: rooms.memories for part in parts if part.role == "memories"}
    candidates = Candidates(
        lines=[line_for(part, piece, counter) for part in parts if part is not summary for piece in part.pieces],
        exchanges=split_before(shaped_earlier, "user"),
        asked=shaped_current[:asked],
        rounds=split_before(shaped_current[asked:], "assistant"),
        summary=summary.pieces[0].text if summary.pieces else "",
        summarise=summarise,
        start=plan.start,
        summary_room=rooms.summary,
        recent_room=max(plan.recent_room, folding.get("history_room", 0)),
        most_history=folding.get("most_history"),
        memories_in_a_loop=rooms.memories_in_a_loop,
        folded=frozenset(folding.get("folded", ())),
        shares=shares_of(policy, counter.room(policy.limit)),
        caps=caps,
        summary_priority=summary.priority,
        history=history,
    )
    return candidates, orphans + more_orphans


def _within_budget(
    candidates: Candidates, files: Files, policy: Policy, tools: Sequence[Json], layout: Layout, counter: TokenCounter
) -> tuple[Selection, list[Json], int]:
    """Pieces priced apart can cost more together, so the request is counted again, and chosen again if it is over."""
    budget = policy.limit
    room = counter.room(budget, tools)
    attempt = 0
    while True:
        for_text = room - files.take_new(candidates, room, layout)
        try:
            chosen = select(candidates, for_text, layout, counter, may_shorten=policy.oversize == "shorten")
        except BudgetError as error:
            raise BudgetError(budget + error.needed - error.budget, budget, _NEVER_LEFT_OUT) from None
        messages, tokens = _printed(chosen, files, tools, layout, counter)
        if tokens <= budget and files.take_old(candidates, chosen, room - counter.room(tokens, tools), room):
            messages, tokens = _printed(chosen, files, tools, layout, counter)
            while tokens > budget:
                files.give_up_oldest()
                messages, tokens = _printed(chosen, files, tools, layout, counter)
        if tokens <= budget:
            return chosen, messages, tokens
        room -= tokens - budget + attempt * attempt
        attempt += 1


def _printed(
    chosen: Selection, files: Files, tools: Sequence[Json], layout: Layout, counter: TokenCounter
) -> tuple[list[Json], int]:
    lines = [line for line in chosen.lines if line.given]
    current = files.put_in([*chosen.asked, *chain(*chosen.rounds)])
    history = files.put_in(list(chain(*chosen.exchanges)))
    messages = layout.render(lines, chosen.summary, history, current)
    # Messages are framed apart, so one that the layout passed on as it was costs what it did.
    priced = {id(each.message): each.tokens for each in history if not each.mark}
    known = list(map(priced.get, map(id, messages)))
    others = [message for message, tokens in zip(messages, known, strict=True) if tokens is None]
    counted = sum(filter(None, known)) + files.cost_of_parts
    return list(map(with_parts, messages)) if files.shown else messages, counter.request(others, tools, counted=counted)


def _rows(
    plan: Plan, parts: Sequence[Part], candidates: Candidates, chosen: Selection, counter: TokenCounter
) -> list[Json]:
    written = next((part.pieces[0].reason for part in parts if part.role == "summary" and part.pieces), "")
    reason = written if chosen.summary == candidates.summary else "all before the recent messages"
    tokens, wanted = counter.text(chosen.summary), counter.text(candidates.summary)
    rows = [
        *receipt.line_rows(line for line in chosen.lines if line.part.stable),
        *receipt.summary_rows(candidates, chosen, tokens, wanted, reason),
        *receipt.message_rows(candidates, chosen, plan.tokens_before_start),
        *receipt.line_rows(line for line in chosen.lines if not line.part.stable),
        *(dict(each) for part in parts for each in part.left_out),
    ]
    if plan.decision:
        rows.append(receipt.row("decision", "first pass", 0, "kept", str(plan.decision.get("reasoning", ""))))
    return rows


def _degraded(plan: Plan, parts: Sequence[Part]) -> dict[str, str]:
    causes = {part.name: part.error for part in parts if part.error is not None}
    for part in parts:
        causes |= dict.fromkeys((part.data or {}).get("degraded", ()), f"it failed, and {part.name} went on without it")
    if fallback := (plan.decision or {}).get("fallback"):
        causes["decider"] = f"{fallback} The rules decided in its place."
    if plan.extractor_failed:
        causes["extractor"] = "the fact extractor failed on the new message"
    return causes
