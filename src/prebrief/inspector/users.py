"""A user: their conversations, what is remembered of them and from where, and the ways to export and erase it."""

from collections.abc import Iterator
from typing import Annotated
from urllib.parse import urlencode

import orjson
from fastapi import Form, Query, Response
from fastapi.responses import StreamingResponse

from prebrief.client.inspection import LAST
from prebrief.inspector import wording
from prebrief.inspector.access import Editing, Operating, Reading
from prebrief.inspector.memory import FactForm, changed_fact, facts_of
from prebrief.inspector.parameters import Words
from prebrief.inspector.routing import new_router
from prebrief.schemas.base import storable
from prebrief.schemas.errors import InputError

router = new_router()

_NEWEST = 20


@router.get("/user")
def user_page(
    visit: Reading, user: Words, q: Words = "", past: bool = False, skip: Annotated[int, Query(ge=0)] = 0
) -> Response:
    rows = visit.inspection.newest_conversations(None, _NEWEST + 1, user=storable(user))
    visit.addresses |= {row.pk: row.address for row in rows}
    return visit.page(
        "user", rows=rows[:_NEWEST], has_more=len(rows) > _NEWEST, **facts_of(visit, storable(user), q, past, skip)
    )


@router.post("/user")
def change_fact(visit: Editing, form: Annotated[FactForm, Form()]) -> Response:
    return visit.redirect(f"/user?{urlencode({'user': form.user})}", done=changed_fact(visit, form, None))


@router.get("/user/export")
def export(visit: Reading, user: Words) -> Response:
    """From a group, only their own messages and the answers to them."""
    client, name = visit.client, storable(user)

    def pieces() -> Iterator[bytes]:
        facts = [fact.model_dump(mode="json") for fact in client.facts.list(name, history=True)]
        yield orjson.dumps({"user": name, "profile": client.profile(name).model_dump(), "facts": facts})[:-1]
        rows = visit.inspection.newest_conversations(None, LAST, user=name)
        own = (each for row in reversed(rows) for each in client.export(row.name) if each.get("user") == name)
        yield b',"events":['
        yield from (b"," * bool(number) + b"\n" + orjson.dumps(each) for number, each in enumerate(own))
        yield b"]}\n"

    headers = {"Content-Disposition": 'attachment; filename="user.json"'}
    return StreamingResponse(pieces(), media_type="application/json", headers=headers)


@router.post("/user/erase")
def erase(visit: Operating, user: Annotated[str, Form()], again: Annotated[str, Form()] = "") -> Response:
    if again.strip() != user.strip():
        raise InputError("Nothing was erased. Type the user's name exactly, to show that it is meant.")
    erased = visit.client.erase(user=user)
    done = f"The user is erased, with {wording.count(erased.events, 'message')} and all that was remembered."
    return visit.redirect("/conversations", done=done)
