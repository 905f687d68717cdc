"""Answer "why was this left out?" for one message and one context, and find what would bring it in."""

from collections.abc import Iterator

from prebrief.pipeline.memory.recall_turn import standing_of
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.loading import traits_of
from prebrief.pipeline.providers.registry import settings_of
from prebrief.pipeline.queries.remedies import Trials
from prebrief.pipeline.queries.what_if import Case
from prebrief.pipeline.rules.explain import reasons as rules
from prebrief.pipeline.rules.explain.reasons import Explanation, Remedy
from prebrief.schemas.event import Message
from prebrief.schemas.plan import Conversation


def explain(case: Case, message: Message, elsewhere: Conversation | None = None) -> Explanation:
    """`elsewhere` is the message's conversation, if that is not the turn's."""
    evidence, turn, name = case.evidence, case.turn, elsewhere and elsewhere.name
    verdict = evidence.verdict(message, name)
    if verdict == "unseen":
        return Explanation(verdict, [rules.unseen_way(evidence, message)])
    ways = [] if elsewhere else [rules.recent_way(evidence, message)]
    if verdict not in ("kept", "shortened"):
        standing = _why_no_recall(case) or (standing_of(turn, message.seq, elsewhere and elsewhere.pk) if turn else "")
        ways += [] if elsewhere else [rules.summary_way(evidence, message)]
        ways += [rules.recall_way(evidence, message, standing, name), *rules.fact_ways(evidence, message, name)]
    if verdict in ("kept", "recalled") or turn is None or case.context.expired:
        return Explanation(verdict, ways)

    trials = Trials(case, turn, lambda tried: tried.evidence.verdict(message, name) in ("kept", "recalled"))
    if trials.works({}):
        return Explanation(verdict, ways, limit=rules.BUILT_OTHERWISE)
    remedies = list(filter(None, (trials.of_settings(), trials.of_budget(None if elsewhere else message))))
    limit = rules.limit_in_words(turn.policy, remedies)
    return Explanation(verdict, ways, [*remedies, *_pinning(case, turn, message, name)], limit)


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


def _pinning(case: Case, turn: Turn, message: Message, elsewhere: str | None) -> Iterator[Remedy]:
    for fact, successor, row in case.evidence.facts_from(message, elsewhere):
        tried = case.tried(turn.policy, pinned=fact.id) if successor is None and not rules.is_in(row) else None
        now = tried.evidence.facts_from(message, elsewhere) if tried else []
        if any(own.id == fact.id and rules.is_in(there) for own, _, there in now):
            yield Remedy({}, pin=fact)
