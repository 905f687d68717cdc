"""Answer "why was this left out?" for one message and one context, and find what would bring it in."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor

from prebrief.pipeline.admin.replay import turn_again
from prebrief.pipeline.memory.recall_turn import Recall, standing_of
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.loading import traits_of
from prebrief.pipeline.providers.registry import rooms_of, settings_of
from prebrief.pipeline.rules.explain import reasons as rules
from prebrief.pipeline.rules.explain.reasons import Evidence, Explanation, Remedy
from prebrief.pipeline.rules.positions import as_read
from prebrief.pipeline.rules.request.window import start_position
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, events, revisions
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.schemas.context import Context
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.recalled import Standing

LARGEST_BUDGET = 1_000_000
"""The most that is suggested or tried. A larger one would read more of the log than a page should."""

_BUDGET_STEP = 1.1
_MOST_RECALLED = 1000


@dataclass
class Case:
    """A context, stored or previewed, with the turn that it was built from."""

    context: Context
    plan: Plan
    turn: Turn | None
    """None once its events have been erased."""

    @cached_property
    def facts(self) -> list[tuple[Fact, Fact | None]]:
        user_memories = self.turn.user_memories if self.turn else []
        current: list[tuple[Fact, Fact | None]] = [(fact, None) for each in user_memories for fact in each.current]
        return [*current, *(pair for each in user_memories for pair in each.past)]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.context, self.plan, self.facts)


def stored_case(services: Services, row: ContextRow) -> Case:
    turn = turn_again(services, row)
    if turn is not None:
        # After an erasure only the new generation has an index, and ranking under the old one would build another.
        with services.database.read() as tx:
            now = conversations.by_pk(tx, turn.plan.conversation.pk)
        if now is not None:
            turn.plan = turn.plan.model_copy(
                update={"conversation": turn.plan.conversation._replace(generation=now.generation)}
            )
    return Case(row.context(), row.plan(), turn)


def explain(case: Case, message: Message) -> Explanation:
    evidence, turn = case.evidence, case.turn
    verdict = evidence.verdict(message)
    if verdict == "unseen":
        return Explanation(verdict, [rules.unseen_way(evidence, message)], [Remedy("Ask about a later turn.")])
    recent = rules.recent_way(evidence, message)
    if verdict == "kept":
        return Explanation(verdict, [recent])
    larger = list(_larger_budget(turn, message)) if turn else []
    if verdict == "shortened":
        return Explanation(verdict, [recent], larger)

    standing = _why_no_recall(case) or (standing_of(turn, message.seq) if turn else "")
    ways = [recent, rules.summary_way(evidence, message), rules.recall_way(evidence, message, standing)]
    ways += rules.fact_ways(evidence, message)
    ranked = standing if isinstance(standing, Standing) else None
    if verdict == "recalled" or turn is None:
        return Explanation(verdict, ways)
    remedies = [*_more_recall(case, turn, message, ranked), *larger, *_pinning(evidence, message)]
    return Explanation(verdict, ways, remedies)


def _why_no_recall(case: Case) -> str | None:
    if case.turn is None:
        return "the turn's own message has been erased"
    policy = case.turn.policy
    if policy.strategy == "minimal":
        return "the minimal strategy has no memories"
    memories = [name for name, own in settings_of(policy).items() if traits_of(name).role == "memories" and own.enabled]
    if not memories:
        return "the facts provider is turned off"
    missing = (row for row in case.context.receipt if row.outcome == "missing" and row.section in memories)
    return next((row.reason for row in missing), None)


def _more_recall(case: Case, turn: Turn, message: Message, standing: Standing | None) -> Iterator[Remedy]:
    """Each setting that is named has been tried on this turn's ranking."""
    settings = turn.policy.recall
    if turn.policy.strategy != "full":
        yield Remedy("The full strategy looks through all the memories.", strategy="full")
    if standing is None or message.seq >= turn.plan.start:
        return
    if not (settings.enabled and settings.cap and settings.count):
        yield Remedy("Turn recall on in [policy.recall].")
    elif case.evidence.recalled_row(message.seq):
        yield Remedy(f"More room for memories: a larger budget, or a cap above {settings.cap:,} in [policy.recall].")
    else:
        if standing.rank is not None and (changes := _recall_changes(turn, turn.plan.conversation.pk, standing)):
            named = " and ".join(f"{name} = {value:g}" for name, value in changes.items())
            yield Remedy(f"With {named} in [policy.recall], recall would offer it for this message.")
        yield Remedy("A question that names its subject, or its date, would rank it higher.")


def _recall_changes(turn: Turn, conversation: int, standing: Standing) -> dict[str, float] | None:
    settings, recall = turn.policy.recall, Recall(turn)
    row = recall.source.index.row_of(conversation, standing.seq) if recall.source.index else None
    if any(pick.row == row for pick in recall.selection.picks):
        return None
    floors: list[dict[str, float]] = [{}, {"floor": 0}]
    if standing.relevance < standing.floor:
        floors[0] = {"floor": floor(100 * settings.floor * standing.relevance / standing.floor) / 100}
    rooms: list[dict[str, float]] = [{}, {"cap": 2 * settings.cap}]
    if len(recall.selection.picks) >= settings.count:
        rooms = [room | {"count": min(_MOST_RECALLED, times * settings.count)} for room in rooms for times in (2, 4)]
    for changes in (lower | room for lower in floors for room in rooms):
        policy = turn.policy.model_copy(update={"recall": settings.model_copy(update=changes)})
        trial = Recall(replace(turn, policy=policy))
        # Neither setting changes the ranking, which is most of the work.
        trial.query, trial.source, trial.ranking = recall.query, recall.source, recall.ranking
        if any(pick.row == row for pick in trial.selection.picks):
            return changes
    return None


def _larger_budget(turn: Turn, message: Message) -> Iterator[Remedy]:
    """The start of recent history follows from token counts alone, so no context is built to find this."""
    plan = turn.plan
    with turn.services.database.read() as tx:
        opening = events.last_user_entry(tx, plan.conversation, message.seq)
        last = events.preceding(tx, plan.conversation, max(plan.seqs + plan.asked) + 1, 1)
        newest = events.entries_at(tx, plan.conversation, [each.seq for each in last])
        revised = revisions.of(tx, plan.conversation)
    if not newest:
        return
    total = as_read(revised, newest[0].tokens_before) + newest[0].message.tokens
    if newest[0].message.seq < plan.seqs[-1]:
        total += turn.new[-1].tokens
    needed = as_read(revised, opening.tokens_before) if opening else 0
    for budget in _budgets_above(turn.policy):
        rooms = rooms_of(turn.policy.model_copy(update={"budget": budget}), turn.counter, plan.state_version > 0)
        position = start_position(rooms, total, as_read(revised, newest[0].session_position))
        if position <= needed and total - position <= (rooms.recent if position else rooms.whole):
            is_full = turn.policy.strategy == "full"
            how = f"A budget of {budget:,} tokens" + ("" if is_full else ", with the full strategy,")
            yield Remedy(f"{how} keeps it whole among the recent messages.", budget, None if is_full else "full")
            return


def _budgets_above(policy: Policy) -> Iterator[int]:
    """Round numbers."""
    budget = policy.limit
    if policy.strategy != "full":
        yield budget
    while (budget := int(float(f"{budget * _BUDGET_STEP + 5:.2g}"))) <= LARGEST_BUDGET:
        yield budget


def _pinning(evidence: Evidence, message: Message) -> Iterator[Remedy]:
    current = [fact for fact, successor, _ in evidence.facts_from(message) if successor is None]
    if not current:
        yield Remedy("If it must never be missed, add it as a pinned fact: those are in every context.")
    elif not all(fact.pinned for fact in current):
        yield Remedy("Pin the fact that came from it, and it is in every context.")
