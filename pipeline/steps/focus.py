"""The first pass of the focused strategy. Its decision joins the plan, so every branch, and a replay, follows it."""

import logging
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import lru_cache

from prebrief.pipeline.memory.recall import vectors_for
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.persona import persona_of
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.rules.documents.parse import Document
from prebrief.pipeline.rules.documents.ranking import DocumentIndex
from prebrief.pipeline.rules.focus import by_model as model_pass
from prebrief.pipeline.rules.focus.by_rules import by_rules
from prebrief.pipeline.rules.recall.vectors import WordVectors
from prebrief.pipeline.rules.request.persona import persona_text
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.gather import held_turns
from prebrief.pipeline.steps.plan import with_last_messages
from prebrief.pipeline.store import turns
from prebrief.schemas.base import Json
from prebrief.schemas.completion import ModelError
from prebrief.schemas.decision import Catalogue, Decision, Offer
from prebrief.schemas.plan import Batch

log = logging.getLogger(__name__)


def decide(services: Services, batch: Batch) -> None:
    """Store the decisions of a batch. A turn that has one, from an earlier attempt or its tool loop, keeps it."""
    with services.leases.keeping(turns.renew, batch.claims):
        open_turns = [(claim, turn) for claim, turn in held_turns(services, batch) if _is_undecided(turn)]
        if not open_turns:
            return
        done = decided([turn for _, turn in open_turns])
    with services.database.write() as tx:
        turns.replan(tx, [(claim, turn.plan) for (claim, _), turn in zip(open_turns, done, strict=True)])
    services.batches.discard(batch.id)


def decided(given: Sequence[Turn], *, may_call: bool = True) -> list[Turn]:
    """The turns of one policy, each under its decision. Recorded traffic calls no model."""
    passes = {place: _FirstPass(turn) for place, turn in enumerate(given) if _is_undecided(turn)}
    decisions = {place: each.by_rules() for place, each in passes.items()}
    asking = {place: each for place, each in passes.items() if may_call and each.wants_the_model}
    for place, answer in zip(asking, _answers(list(asking.values())), strict=True):
        decisions[place] = answer if isinstance(answer, Decision) else _in_its_place(decisions[place], answer)
    return [
        _following(turn, decisions[place].model_dump()) if place in decisions else turn
        for place, turn in enumerate(given)
    ]


def decided_again(turn: Turn, stored: Json | None) -> Turn:
    """For a replay under another policy, which calls no model: where one is to decide, its first answer stands."""
    if _is_undecided(turn) and turn.policy.focus.decider == "model" and stored and stored["by"] == "model":
        return _following(turn, stored)
    return decided([turn], may_call=False)[0]


def _following(turn: Turn, decision: Json) -> Turn:
    plan = turn.plan.model_copy(update={"decision": decision})
    if decision["history"] is not None:
        with turn.services.database.read() as tx:
            plan = with_last_messages(tx, plan, decision["history"])
    return replace(turn, plan=plan)


def _is_undecided(turn: Turn) -> bool:
    return turn.policy.strategy == "focused" and turn.plan.decision is None


class _FirstPass:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.wants_the_model = turn.policy.focus.decider == "model" and turn.plan.mode != "recorded"
        self.catalogue = Catalogue()
        for bound in providers_of(turn.policy):
            if "turn" in bound.provider.points:
                bound.provider._offer(turn, self.catalogue, is_optional=bound.is_optional)

    def by_rules(self) -> Decision:
        turn, catalogue = self.turn, self.catalogue
        described = tuple(each for each in (*catalogue.providers, *catalogue.tools) if each.description)
        index = _index_of(described, vectors_for(turn.policy.recall))
        found = index.related(turn.text, [each.text for each in turn.previous])
        matching = [offer for offer, is_related in zip(described, found, strict=True) if is_related]
        return self._completed(by_rules(turn.text, turn.previous, catalogue, matching))

    def by_model(self, seconds: float) -> Decision | str:
        """The decision, or why there is none."""
        turn, policy = self.turn, self.turn.policy
        tools = [tool["function"]["name"] for tool in (*policy.tools, *policy.own_tools)]
        persona, now = persona_text(persona_of(turn)[1], "minimal"), f"{turn.now:%Y-%m-%d %H:%M}"
        asked = model_pass.question(persona, now, turn.previous, turn.text, tools, self.catalogue)
        try:
            answer = turn.services.models.ask(
                model_pass.INSTRUCTIONS, asked, timeout=seconds, tokens=model_pass.MAX_TOKENS
            )
        except ModelError as error:
            return str(error)
        decision = model_pass.read_answer(answer, self.catalogue)
        return self._completed(decision) if decision else "The model's answer was not a decision."

    def _completed(self, decision: Decision) -> Decision:
        return decision.model_copy(
            update={"providers": list(dict.fromkeys(decision.providers + self.catalogue.asked_for))}
        )


@lru_cache(maxsize=64)
def _index_of(offers: tuple[Offer, ...], vectors: WordVectors | None) -> DocumentIndex:
    return DocumentIndex([Document(offer.name, "", offer.description, "", "", ()) for offer in offers], vectors)


def _answers(passes: Sequence[_FirstPass]) -> list[Decision | str]:
    """All at once, under one deadline."""
    if not passes:
        return []
    first = passes[0].turn
    seconds = first.policy.focus.deadline
    try:
        first.services.models.side.connect()
    except ModelError as error:
        return [str(error)] * len(passes)
    give_up = time.monotonic() + seconds
    pool = ThreadPoolExecutor(len(passes), "prebrief-decide")
    # The calls' own limit is the longer, so that lateness always has the one wording.
    calls = [pool.submit(each.by_model, seconds + 1) for each in passes]
    pool.shutdown(wait=False)
    wait(calls, max(0.0, give_up - time.monotonic()))
    return [_answer_of(call, seconds) for call in calls]


def _answer_of(call: "Future[Decision | str]", seconds: float) -> Decision | str:
    if not call.done():
        return f"The model missed the deadline of {seconds:g} s."
    return f"The first pass failed ({type(error).__name__})." if (error := call.exception()) else call.result()


def _in_its_place(decision: Decision, cause: str) -> Decision:
    log.warning("the rules decide in the model's place: %s", cause)
    return decision.model_copy(update={"fallback": cause})
