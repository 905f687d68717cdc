"""What is remembered of a conversation: the versions of its summary, and its users' facts."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Form, Query, Response

from prebrief.inspector import picking
from prebrief.inspector.access import Editing, Reading, Visit
from prebrief.inspector.conversations import heading
from prebrief.inspector.picking import Pk, Seq, Words
from prebrief.inspector.routing import new_router
from prebrief.pipeline.admin.replay import turn_again
from prebrief.pipeline.memory import edits
from prebrief.pipeline.memory.summary import WRITTEN, SummaryBuilder
from prebrief.pipeline.providers.registry import rooms_of
from prebrief.pipeline.rules.summary.text import render
from prebrief.pipeline.store import contexts, inspection
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.schemas.base import storable
from prebrief.schemas.policy import Policy

router = new_router()

_VERSIONS = 12
_FACTS = 50
_MOST_MEMBERS = 50


@router.get("/conversations/{pk}/summary")
def summary(visit: Reading, pk: Pk, upto: Seq = None, version: Seq = None) -> Response:
    row = picking.conversation_row(visit, pk)
    top = heading(visit, row)
    recipe, policy = _recipe(visit, row, top["latest"])
    conversation, upto = row.reference, upto or inspection.LAST
    with visit.services.database.read() as tx:
        versions = []
        for name in [WRITTEN + recipe, recipe] if policy.summary_writer == "model" else [recipe]:
            versions += inspection.summary_versions(tx, conversation, name, upto, _VERSIONS + 1)
    # Where a model wrote a version, turns use it in place of the built-in one.
    versions = sorted({each.upto: each for each in reversed(versions)}.values(), key=lambda each: -each.upto)
    place = next((place for place, each in enumerate(versions[:_VERSIONS]) if each.upto == version), 0)
    chosen, before = [*versions, None, None][place : place + 2]
    return visit.page(
        "summary",
        **top,
        versions=versions[:_VERSIONS],
        older=versions[_VERSIONS].upto if len(versions) > _VERSIONS else None,
        upto=upto if upto != inspection.LAST else None,
        chosen=chosen,
        text=render(chosen) if chosen else "",
        known={line.seq for line in before.lines} if before else None,
        gone=[line for line in before.lines if line.seq not in {kept.seq for kept in chosen.lines}]
        if chosen and before
        else [],
        budget=policy.limit,
    )


def _recipe(visit: Visit, row: ConversationRow, latest: ContextRow | None) -> tuple[str, Policy]:
    """Each budget has its own summaries. These are the newest turn's, or those that an import made."""
    services, policy = visit.services, visit.services.settings.policy
    with services.database.read() as tx:
        stored = contexts.by_pk(tx, [latest.pk]) if latest else ()
    if stored and (turn := turn_again(services, stored[0])):
        return SummaryBuilder.of(turn).recipe, turn.policy
    counter = services.counter(policy)
    room = rooms_of(policy, counter).summary
    return SummaryBuilder(services, row.reference, room, counter, visit.zone, visit.services.cache).recipe, policy


@router.get("/conversations/{pk}/facts")
def facts(
    visit: Reading, pk: Pk, user: Words = "", q: Words = "", past: bool = False, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    row = picking.conversation_row(visit, pk)
    with visit.services.database.read() as tx:
        members = inspection.members(tx, pk, _MOST_MEMBERS)
    user = storable(user) or next(iter(members), row.name)
    user_memory = edits.user_memory(visit.services, visit.client.tenant, user)
    pairs = user_memory.past if past else [(fact, None) for fact in user_memory.current]
    wanted = [pair for pair in reversed(pairs) if q.strip().casefold() in pair[0].text.casefold()]
    shown = sorted(wanted, key=lambda pair: not pair[0].pinned)[skip : skip + _FACTS]
    ids = [fact.source_event for fact, _ in shown if fact.source_event and fact.source_conversation == row.name]
    with visit.services.database.read() as tx:
        seqs = inspection.seqs_of(tx, pk, ids)
    return visit.page(
        "facts",
        **heading(visit, row),
        members=members,
        user=user,
        user_memory=user_memory,
        facts=shown,
        seqs=seqs,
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
    row, own, text = picking.conversation_row(visit, pk), visit.client.facts, text.replace("\r\n", "\n")
    if action == "add":
        # A group sees only the facts that were learned in it.
        edits.add_fact(
            visit.services, visit.client.tenant, user, text, importance=0.7, pinned=pinned, source_conversation=row.name
        )
    elif action == "correct":
        own.correct(user, fact, text)
    elif action == "forget":
        own.forget(user, fact)
    else:
        own.pin(user, fact, pinned=action == "pin")
    return visit.redirect(f"/conversations/{pk}/facts?{urlencode({'user': user, 'done': action})}")
