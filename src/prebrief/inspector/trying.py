"""Contexts that are only tried: a past turn with something changed, and a conversation's next message.

Texts are posted and then kept as drafts, so that no proxy's log and no browser's history gets them.
"""

import re
from typing import Annotated, NamedTuple

from fastapi import Depends, Request, Response
from pydantic import BaseModel, ValidationError

from prebrief.client.inspection import LARGEST_BUDGET, Case, ConversationTop, changed
from prebrief.inspector import receipts
from prebrief.inspector.access import Pk, Reading, Visit
from prebrief.inspector.parameters import number_in
from prebrief.inspector.routing import new_router
from prebrief.schemas.base import Json, explain, storable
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
    cap: str = ""
    count: str = ""
    floor: str = ""
    enabled: str = ""
    scope: str = ""
    text: str | None = None
    user: str = ""
    about: str = ""
    """An earlier message to explain, by number or by words."""
    seq: str = ""
    """One of the messages that those words found."""
    exact: bool = False

    @property
    def message(self) -> str:
        """A browser sends every line break as CR LF."""
        return storable(self.text or "").replace("\r\n", "\n")

    def problems(self, policy: Policy) -> dict[str, str]:
        """By field."""
        found, most = {}, max(LARGEST_BUDGET, policy.limit)
        for name, least in (("budget", 1), ("cap", 0), ("count", 0)):
            if (typed := getattr(self, name).strip()) and not least <= (
                -1 if (own := number_in(typed)) is None else own
            ) <= most:
                found[name] = f"The {name} must be a whole number from {least} to {most:,}, such as 4500."
        if not re.fullmatch(r"|0|1|[01]?[.,][0-9]{1,9}|[0-9.]+e-[0-9]{1,2}", self.floor.strip()):
            found["floor"] = "The floor must be a number from 0 to 1, such as 0.04."
        return found | ({"text": "Write a message."} if self.text is not None and not self.text.strip() else {})

    def policy(self, policy: Policy) -> Policy:
        given: Json = {name: number_in(getattr(self, name)) for name in ("budget", "cap", "count")}
        given |= {"floor": self.floor.strip().replace(",", "."), "strategy": self.strategy, "scope": self.scope}
        given |= {
            "enabled": self.enabled.lower(),
            "budget": None if given["budget"] == policy.limit else given["budget"],
        }
        try:
            return changed(policy, {name: value for name, value in given.items() if value not in (None, "")})
        except ValidationError as error:
            raise InputError(explain(error, "setting")) from None


async def _typed(request: Request) -> Json:
    """FastAPI would take an empty field for a missing one."""
    return {name: value for name, value in (await request.form()).items() if isinstance(value, str)}


Typed = Annotated[Json, Depends(_typed)]


def _trial_in(visit: Visit) -> tuple[Trial, bool]:
    """From a form, or from a link, which holds no text. Also whether anything is to be tried."""
    linked = {name: value for name, value in visit.request.query_params.items() if name not in ("text", "draft")}
    typed = visit.draft.get("trial")
    try:
        return Trial.model_validate(typed or linked), bool(typed or linked.keys() - {"about"})
    except ValidationError as error:
        raise InputError(explain(error)) from None


@router.post("/turns/{turn_id}/what-if")
def what_if_posted(visit: Reading, turn_id: str, typed: Typed) -> Response:
    return visit.redirect(f"/turns/{visit.inspection.turn(turn_id).turn.id}/what-if", trial=typed)


@router.get("/turns/{turn_id}/what-if")
def what_if(visit: Reading, turn_id: str) -> Response:
    return _what_if(visit, turn_id, *_trial_in(visit))


def _what_if(visit: Visit, turn_id: str, trial: Trial, is_asked: bool) -> Response:
    inspection, top = visit.inspection, visit.inspection.turn(turn_id)
    old = inspection.case(top.built)
    shown: Json = top._asdict() | {"old": old, "new": None, "trial": trial, "problem": None, "problems": {}}
    if old.turn is None or old.context.expired or not is_asked:
        return visit.page("what_if", **shown)
    if problems := trial.problems(old.turn.policy):
        return visit.page("what_if", status_code=422, **shown | {"problems": problems})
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
        "changes": receipts.difference(inspection, old, new),
        "sides": [_side(visit, old, new, scale), _side(visit, new, old, scale)],
        "message": message,
        "verdicts": [inspection.verdicts(case, [message])[message.seq] for case in (old, new)] if message else None,
    }
    return visit.page("what_if", **shown)


def _side(visit: Visit, case: Case, other: Case, scale: int) -> Side:
    sections = receipts.sections_of(visit.inspection, case, scale)
    return Side(case.context, sections, receipts.request_of(case.context, other.context))


@router.post("/conversations/{pk}/preview")
def preview_posted(visit: Reading, pk: Pk, typed: Typed) -> Response:
    return visit.redirect(
        f"/conversations/{visit.inspection.conversation(pk).conversation.pk}/preview", trial={"text": ""} | typed
    )


@router.get("/conversations/{pk}/preview")
def preview(visit: Reading, pk: Pk) -> Response:
    top, (trial, _) = visit.inspection.conversation(pk), _trial_in(visit)
    shown = _preview_top(visit, top, trial)
    if (problems := trial.problems(shown["policy"])) or trial.text is None:
        return visit.page("preview", status_code=422 if problems else 200, **shown | {"problems": problems})
    try:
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
        "problems": {},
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
