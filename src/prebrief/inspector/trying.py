"""Contexts that are only tried: a past turn with something changed, and a conversation's next message.

Texts are posted, so that no proxy's log and no browser's history gets them.
"""

from typing import Annotated, NamedTuple

from fastapi import Form, Query, Response
from pydantic import BaseModel

from prebrief.client.arguments import policy_with
from prebrief.client.inspection import LARGEST_BUDGET, Case, ConversationTop
from prebrief.inspector import receipts
from prebrief.inspector.access import Reading, Visit
from prebrief.inspector.parameters import Pk, number_in
from prebrief.inspector.routing import new_router
from prebrief.schemas.base import Json, storable
from prebrief.schemas.context import Context
from prebrief.schemas.errors import BudgetError, InputError, SettingsError, TurnError
from prebrief.schemas.event import as_event
from prebrief.schemas.policy import Policy

router = new_router()

_FAILURES = (BudgetError, InputError, SettingsError, TurnError)
_HITS, _HIT_LENGTH, _NOTE_LENGTH = 6, 200, 601


class Side(NamedTuple):
    context: Context
    sections: list[receipts.Section]
    passages: list[receipts.Marked]


class Trial(BaseModel):
    """As typed, so that a form with a mistake in it comes back filled in."""

    budget: str = ""
    strategy: str = ""
    text: str = ""
    user: str = ""
    about: str = ""
    """An earlier message to explain, by number or by words."""
    seq: str = ""
    """One of the messages that those words found."""
    exact: bool = False

    @property
    def message(self) -> str:
        """A browser sends every line break as CR LF."""
        return storable(self.text).replace("\r\n", "\n")

    def policy(self, policy: Policy) -> Policy:
        budget, most = number_in(self.budget), max(LARGEST_BUDGET, policy.limit)
        if self.budget.strip() and not (budget and budget <= most):
            raise InputError(f"The budget must be a whole number from 1 to {most:,}.")
        return policy_with(policy, budget=None if budget == policy.limit else budget, strategy=self.strategy or None)


@router.get("/turns/{turn_id}/what-if")
def what_if_linked(
    visit: Reading, turn_id: str, budget: str = "", strategy: str = "", about: Annotated[str, Query(max_length=20)] = ""
) -> Response:
    return _what_if(visit, turn_id, Trial(budget=budget, strategy=strategy, about=about), bool(budget or strategy))


@router.post("/turns/{turn_id}/what-if")
def what_if_posted(visit: Reading, turn_id: str, trial: Annotated[Trial, Form()]) -> Response:
    return _what_if(visit, turn_id, trial, True)


def _what_if(visit: Visit, turn_id: str, trial: Trial, is_asked: bool) -> Response:
    inspection, top = visit.inspection, visit.inspection.turn(turn_id)
    old = inspection.case(top.built)
    shown: Json = top._asdict() | {"old": old, "new": None, "trial": trial, "problem": None}
    if old.turn is None or old.context.expired or not is_asked:
        return visit.page("what_if", **shown)
    is_same = trial.message.strip() in ("", old.turn.new[-1].text.replace("\r\n", "\n").strip())
    try:
        text = None if is_same else trial.message
        new = inspection.what_if(top.built, trial.policy(old.turn.policy), text, exact=trial.exact)
    except _FAILURES as error:
        return visit.page("what_if", status_code=422, **shown | {"problem": str(error)})
    # Bars that are mostly empty would hide the difference, so both are drawn to the larger request.
    scale = max(old.context.tokens, new.context.tokens)
    message = inspection.message(old.plan.conversation, number_in(trial.about))
    shown |= {
        "new": new,
        "changes": receipts.difference(old, new),
        "sides": [_side(visit, old, new, scale), _side(visit, new, old, scale)],
        "message": message,
        "verdicts": [inspection.verdicts(case, [message])[message.seq] for case in (old, new)] if message else None,
    }
    return visit.page("what_if", **shown)


def _side(visit: Visit, case: Case, other: Case, scale: int) -> Side:
    sections = receipts.sections_of(visit.inspection, case, scale)
    return Side(case.context, sections, receipts.request_of(case.context, other.context))


@router.get("/conversations/{pk}/preview")
def preview_form(visit: Reading, pk: Pk, about: Annotated[str, Query(max_length=20)] = "") -> Response:
    return visit.page("preview", **_preview_top(visit, visit.inspection.conversation(pk), Trial(about=about)))


@router.post("/conversations/{pk}/preview")
def preview(visit: Reading, pk: Pk, trial: Annotated[Trial, Form()]) -> Response:
    top = visit.inspection.conversation(pk)
    shown = _preview_top(visit, top, trial)
    try:
        if not trial.message.strip():
            raise InputError("Write the message that the user would send next.")
        event = as_event({"conversation": top.conversation.name, "text": trial.message, "user": shown["user"]})
        case = visit.inspection.previewed(event, trial.policy(shown["policy"]), exact=trial.exact)
    except _FAILURES as error:
        return visit.page("preview", status_code=422, **shown | {"problem": str(error)})
    shown |= {
        "context": case.context,
        "case": case,
        "sections": receipts.sections_of(visit.inspection, case),
        "passages": receipts.request_of(case.context),
    }
    return visit.page("preview", **shown | _asked_about(visit, top, case, trial))


def _preview_top(visit: Visit, top: ConversationTop, trial: Trial) -> Json:
    return top._asdict() | {
        "trial": trial,
        "policy": visit.inspection.next_policy(top),
        "members": visit.inspection.members(top.conversation.pk, 50),
        "user": trial.user or top.tail.user,
        "context": None,
        "problem": None,
    }


def _asked_about(visit: Visit, top: ConversationTop, case: Case, trial: Trial) -> Json:
    seq, hits = number_in(trial.about), []
    if trial.about.strip() and not (seq and seq <= top.conversation.head):
        hits = visit.inspection.messages_matching(top, trial.about[:1000], _HITS, _HIT_LENGTH).messages
        seq = number_in(trial.seq) or next((each.seq for each in hits), None)
    message = visit.inspection.message(top.conversation.reference, seq)
    verdicts = visit.inspection.verdicts(case, hits)
    return {
        "hits": [(each, verdicts[each.seq]) for each in hits],
        "message": message,
        "notes": visit.inspection.notes_on(top.conversation.reference, [message] if message else [], _NOTE_LENGTH),
        "explanation": visit.inspection.explain(case, message) if message else None,
    }
