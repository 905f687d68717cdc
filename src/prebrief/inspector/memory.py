"""What is remembered of a conversation: the versions of its summary, and its users' facts."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Form, Query, Response

from prebrief.inspector.access import Editing, Reading
from prebrief.inspector.parameters import Pk, Seq, Words
from prebrief.inspector.routing import new_router
from prebrief.pipeline.rules.summary.text import render
from prebrief.schemas.base import storable

router = new_router()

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
        known={line.seq for line in before.lines} if before else None,
        gone=[line for line in before.lines if line.seq not in {kept.seq for kept in chosen.lines}]
        if chosen and before
        else [],
        budget=budget,
    )


@router.get("/conversations/{pk}/facts")
def facts(
    visit: Reading, pk: Pk, user: Words = "", q: Words = "", past: bool = False, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    inspection, top = visit.inspection, visit.inspection.conversation(pk)
    row, members = top.conversation, inspection.members(pk, _MOST_MEMBERS)
    user = storable(user) or next(iter(members), row.name)
    user_memory = inspection.user_memory(user)
    pairs = user_memory.past if past else [(fact, None) for fact in user_memory.current]
    wanted = [pair for pair in reversed(pairs) if q.strip().casefold() in pair[0].text.casefold()]
    shown = sorted(wanted, key=lambda pair: not pair[0].pinned)[skip : skip + _FACTS]
    ids = [fact.source_event for fact, _ in shown if fact.source_event and fact.source_conversation == row.name]
    return visit.page(
        "facts",
        **top._asdict(),
        members=members,
        user=user,
        user_memory=user_memory,
        facts=shown,
        seqs=inspection.seqs_of(pk, ids),
        past=past,
        q=q,
        newer=max(0, skip - _FACTS) if skip else None,
        older=skip + _FACTS if skip + _FACTS < len(wanted) else None,
    )


@router.post("/conversations/{pk}/facts")
def change_fact(
    visit: Editing,
    pk: Pk,
    user: Annotated[str, Form()],
    action: Annotated[Literal["add", "correct", "pin", "unpin", "forget"], Form()],
    fact: Annotated[str, Form()] = "",
    text: Annotated[str, Form()] = "",
    pinned: Annotated[bool, Form()] = False,
) -> Response:
    row, own, text = visit.inspection.conversation(pk).conversation, visit.client.facts, text.replace("\r\n", "\n")
    if action == "add":
        # A group sees only the facts that were learned in it.
        visit.inspection.add_fact(user, text, importance=0.7, pinned=pinned, source_conversation=row.name)
    elif action == "correct":
        own.correct(user, fact, text)
    elif action == "forget":
        own.forget(user, fact)
    else:
        own.pin(user, fact, pinned=action == "pin")
    return visit.redirect(f"/conversations/{pk}/facts?{urlencode({'user': user, 'done': action})}")
