"""What is remembered of a conversation: the versions of its summary, and its users' facts."""

import re
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Form, Query, Response
from pydantic import BaseModel

from prebrief.inspector.access import Editing, Pk, Reading, Visit
from prebrief.inspector.parameters import Seq, Words
from prebrief.inspector.routing import new_router
from prebrief.pipeline.rules.summary.text import render
from prebrief.schemas.base import Json, storable
from prebrief.schemas.summary import Summary

router = new_router()

_SENTENCE = re.compile(r"\S.*?(?:[.!?](?=\s)|[。！？]|$)\s*")
_VERSIONS = 12
_FACTS = 50
_MOST_MEMBERS = 50


@router.get("/conversations/{pk}/summary")
def summary(visit: Reading, pk: Pk, upto: Seq = None, version: Seq = None) -> Response:
    top = visit.inspection.conversation(pk)
    versions, budget = visit.inspection.summaries(top, upto, _VERSIONS + 1)
    place = next((place for place, each in enumerate(versions[:_VERSIONS]) if each.upto == version), 0)
    chosen, before = [*versions, None, None][place : place + 2]
    return visit.page(
        "summary",
        **top._asdict(),
        versions=versions[:_VERSIONS],
        older=versions[_VERSIONS].upto if len(versions) > _VERSIONS else None,
        upto=upto,
        chosen=chosen,
        text=render(chosen) if chosen else "",
        known=set(_statements(before)) if before else None,
        gone=[each for each in _statements(before) if each not in set(_statements(chosen))]
        if chosen and before
        else [],
        sentences=_SENTENCE.findall,
        budget=budget,
    )


def _statements(version: Summary) -> list[str]:
    """Its lines, and each sentence of what a model wrote."""
    rows = [row for row in render(version).split("\n") if row.startswith(("#", ">"))]
    return [each.strip() for row in rows for each in ([row] if row[0] == "#" else _SENTENCE.findall(row[1:]))]


@router.get("/conversations/{pk}/facts")
def facts(
    visit: Reading, pk: Pk, user: Words = "", q: Words = "", past: bool = False, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    inspection, top = visit.inspection, visit.inspection.conversation(pk)
    row, members = top.conversation, inspection.members(pk, _MOST_MEMBERS)
    user = storable(user) or next(iter(members), row.name)
    return visit.page("facts", **top._asdict(), members=members, **facts_of(visit, user, q, past, skip))


def facts_of(visit: Visit, user: str, q: str, past: bool, skip: int) -> Json:
    user_memory = visit.inspection.user_memory(user)
    pairs = user_memory.past if past else [(fact, None) for fact in user_memory.current]
    wanted = [pair for pair in reversed(pairs) if q.strip().casefold() in pair[0].text.casefold()]
    return {
        "user": user,
        "user_memory": user_memory,
        "facts": sorted(wanted, key=lambda pair: not pair[0].pinned)[skip : skip + _FACTS],
        "past": past,
        "q": q,
        "newer": max(0, skip - _FACTS) if skip else None,
        "older": skip + _FACTS if skip + _FACTS < len(wanted) else None,
    }


class FactForm(BaseModel):
    user: str
    action: Literal["add", "correct", "pin", "unpin", "forget"]
    fact: str = ""
    text: str | None = None
    pinned: bool = False


@router.post("/conversations/{pk}/facts")
def change_fact(visit: Editing, pk: Pk, form: Annotated[FactForm, Form()]) -> Response:
    # A group sees only the facts that were learned in it.
    done = changed_fact(visit, form, visit.inspection.conversation(pk).conversation.name)
    return visit.redirect(f"/conversations/{pk}/facts?{urlencode({'user': form.user})}", done=done)


def changed_fact(visit: Visit, form: FactForm, conversation: str | None) -> str:
    """Says what was done."""
    own, user, fact, text = visit.client.facts, form.user, form.fact, (form.text or "").replace("\r\n", "\n")
    if form.action == "add":
        visit.inspection.add_fact(user, text, importance=0.7, pinned=form.pinned, source_conversation=conversation)
        return "The fact was added."
    if form.action == "forget":
        own.forget(user, fact)
        return "The fact is forgotten. The message that it came from stays until it is erased."
    done, before = [], next((each.text for each in own.list(user) if each.id == fact), None)
    if (form.text is not None or form.action == "correct") and text.strip() != before:
        fact = own.correct(user, fact, text).id
        done.append("The fact was corrected. Later turns use the new words, and the old ones stay as history.")
    if form.action != "correct":
        own.pin(user, fact, pinned=form.action == "pin")
        done.append("The fact is pinned." if form.action == "pin" else "The fact is no longer pinned.")
    return " ".join(done) or "The words are the same, so nothing was changed."
