"""Changes to facts, profiles and state. Each is logged, so that an export keeps it and a replay reads past it."""

import uuid
from collections.abc import Sequence
from itertools import groupby
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from prebrief.pipeline.memory.extract_facts import fact_edit, key_of
from prebrief.pipeline.memory.user_memory import memory_of
from prebrief.pipeline.rules.facts.user_memory import UserMemory
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, edits, events
from prebrief.pipeline.store.database import Tx, to_json
from prebrief.pipeline.store.erasure import tombstone
from prebrief.schemas.base import Json, explain, moment
from prebrief.schemas.errors import InputError, NotFoundError
from prebrief.schemas.fact import Edit, Fact, FactChange, Profile
from prebrief.schemas.plan import UserVersion

M = TypeVar("M", bound=BaseModel)

MAX_STATE_BYTES = 256 * 1024


def apply(tx: Tx, tenant: str, given: Sequence[Edit]) -> list[str]:
    """Log edits as `export` printed them. Returns the status of each, in no order."""
    hashes = [tombstone(tenant, edit.user or edit.conversation or "", edit.id, "edit") for edit in given]
    tombstoned = events.tombstoned_and_now(tx, hashes)[0]
    kept = [edit for edit, hashed in zip(given, hashes, strict=True) if hashed not in tombstoned]
    rows = conversations.lock_named(tx, tenant, {edit.conversation for edit in kept if edit.conversation})
    users = edits.ensure_users(tx, tenant, {edit.user or "" for edit in kept if edit.kind != "state"}, lock=True)
    is_new: list[bool] = []
    for is_state, run in groupby(kept, key=lambda edit: edit.kind == "state"):
        own = [(edit, edit.at.timestamp(), rows.get(edit.conversation or "")) for edit in run]
        if is_state:
            is_new += [edits.append_state(tx, row, edit.id, at, edit.body) for edit, at, row in own if row]
            continue
        made = [
            edits.NewEdit(edit.user or "", edit.kind, edit.id, at, edit.body, row and row.pk) for edit, at, row in own
        ]
        users = edits.find_users(tx, tenant, users)
        is_new += [version is not None for version in edits.append(tx, users, made)]
    return ["stored" if new else "repeat" for new in is_new] + ["erased"] * (len(given) - len(kept))


def user_memory(services: Services, tenant: str, user: str) -> UserMemory:
    with services.database.read() as tx:
        cache = services.follow_erasures(tx)
        found = edits.find_users(tx, tenant, [_checked_name(user)]).get(user, UserVersion(user, 0, 0))
    return memory_of(services, cache, found)


def add_fact(services: Services, tenant: str, user: str, text: str, **fields: Any) -> Fact:
    """`fields` are those of a Fact; None leaves one at its default."""
    given = {name: value for name, value in fields.items() if value is not None}
    if not isinstance(text, str) or not text.strip():
        raise InputError('field "text" must not be blank')
    with services.database.write() as tx:
        made = {"id": _new_id(), "key": key_of(text), "valid_from": moment(tx.now())}
        fact = _valid(Fact, made | given | {"user": user, "text": text.strip()})
        source = fact.source_conversation
        pk = conversations.lock_named(tx, tenant, [source])[source].pk if source else None
        edits.append(tx, edits.ensure_users(tx, tenant, [fact.user], lock=True), [fact_edit(fact, pk, derived=False)])
    return fact


def correct_fact(services: Services, tenant: str, user: str, fact_id: str, text: str) -> Fact:
    old = _current(services, tenant, user, fact_id)
    kept = old.model_dump(include={"category", "key", "importance", "pinned", "shared", "source_conversation", "space"})
    return add_fact(services, tenant, user, text, replaces=old.id, **kept)


def pin_fact(services: Services, tenant: str, user: str, fact_id: str, pinned: bool) -> Fact:
    fact = _current(services, tenant, user, fact_id)
    _log(services, tenant, user, "fact_change", FactChange(fact=fact.id, pinned=pinned))
    return fact.model_copy(update={"pinned": pinned})


def forget_fact(services: Services, tenant: str, user: str, fact_id: str) -> None:
    if all(fact.id != fact_id for fact in user_memory(services, tenant, user).history()):
        raise _no_fact(user, fact_id)
    _log(services, tenant, user, "fact_change", FactChange(fact=fact_id, forgotten=True))


def set_profile(services: Services, tenant: str, user: str, name: str | None, timezone: str | None) -> Profile:
    """None leaves a field as it is, and the empty string clears it."""
    changes = {field: value or None for field, value in (("name", name), ("timezone", timezone)) if value is not None}
    profile = _valid(Profile, user_memory(services, tenant, user).profile.model_dump() | changes)
    _log(services, tenant, user, "profile", profile)
    return profile


def state(services: Services, tenant: str, conversation: str) -> Json:
    with services.database.read() as tx:
        row = conversations.find_row(tx, tenant, _checked_name(conversation))
        return edits.state(tx, row.pk, row.state_version) if row else {}


def update_state(services: Services, tenant: str, conversation: str, changes: Json) -> Json:
    """A key whose value is None is removed."""
    edit = _valid(
        Edit, {"kind": "state", "id": _new_id(), "at": moment(0), "conversation": conversation, "body": changes}
    )
    with services.database.write() as tx:
        (row,) = conversations.lock_named(tx, tenant, [edit.conversation or ""]).values()
        merged = edits.state(tx, row.pk, row.state_version) | edit.body
        merged = {key: value for key, value in merged.items() if value is not None}
        if (size := len(to_json(merged).encode())) > MAX_STATE_BYTES:
            raise InputError(f"The state would have {size:,} bytes, and the limit is {MAX_STATE_BYTES:,}.")
        edits.append_state(tx, row, edit.id, tx.now(), merged)
    return merged


def _log(services: Services, tenant: str, user: str, kind: str, change: BaseModel) -> None:
    with services.database.write() as tx:
        edit = edits.NewEdit(user, kind, _new_id(), tx.now(), change.model_dump(mode="json", exclude_defaults=True))
        edits.append(tx, edits.ensure_users(tx, tenant, [user], lock=True), [edit])


def _current(services: Services, tenant: str, user: str, fact_id: str) -> Fact:
    for fact in user_memory(services, tenant, user).current:
        if fact.id == fact_id:
            return fact
    raise _no_fact(user, fact_id)


def _no_fact(user: str, fact_id: str) -> NotFoundError:
    return NotFoundError(f'User "{user}" has no such fact as "{fact_id}". List the facts to see their ids.')


def _checked_name(name: str) -> str:
    if _valid(Profile, {"name": name}).name != name:
        raise InputError("A name must be text with no NUL or lone surrogate in it.")
    return name


def _valid(model: type[M], fields: Json) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        raise InputError(explain(error)) from None


def _new_id() -> str:
    return uuid.uuid4().hex[:16]
