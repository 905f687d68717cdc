"""Read what is known about a user as of a version. Edits only accumulate, so a worker fetches just the new ones."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.rules.facts.changes import NOTES, Note, Source, source_of, standing_id
from prebrief.pipeline.rules.facts.user_memory import WHOLE, Change, Standing, UserMemory, View, add_up
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import edits
from prebrief.schemas.fact import Fact, FactChange, Profile
from prebrief.schemas.plan import UserVersion

_BYTES_A_CHANGE = 1400


class _Known(NamedTuple):
    upto: int
    versions: list[int]
    changes: list[Change]
    summed: tuple[int, View]
    user_memory: UserMemory


_NOTHING = _Known(0, [], [], (0, WHOLE), add_up([]))


def memory_of(services: Services, cache: Cache, user: UserVersion, view: View = WHOLE) -> UserMemory:
    key = ("user memory", user.pk)
    known: _Known = cache.get(key) or _NOTHING
    if user.version == 0:
        return _NOTHING.user_memory
    if known.summed == (user.version, view):
        return known.user_memory
    versions, changes = known.versions, known.changes
    if user.version > known.upto:
        with services.database.read() as tx:
            rows = edits.of_user(tx, user.pk, known.upto, user.version)
        versions, changes = versions + [row.version for row in rows], changes + [change_of(row) for row in rows]
    user_memory = add_up(changes[: bisect_right(versions, user.version)], view)
    updated = _Known(max(known.upto, user.version), versions, changes, (user.version, view), user_memory)
    cache.put(key, updated, _BYTES_A_CHANGE * (1 + len(changes)))
    return user_memory


def memory_with(
    services: Services, user: UserVersion, unsaved: Sequence[Change], view: View, undone: Source | None = None
) -> UserMemory:
    """As it would be with changes that are not stored, such as a preview's, and without those of one message."""

    def is_undone(change: Change) -> bool:
        if isinstance(change, Standing):
            return undone is not None and change.id == standing_id(*undone)
        return isinstance(change, Fact | Note) and source_of(change) == undone

    with services.database.read() as tx:
        rows = edits.of_user(tx, user.pk, 0, user.version)
    return add_up([*(each for each in map(change_of, rows) if not is_undone(each)), *unsaved], view)


def change_of(row: edits.EditRow) -> Change:
    if row.kind == "fact":
        return Fact.model_validate_json(row.body)
    if row.kind == "fact_change":
        return FactChange.model_validate(orjson.loads(row.body) | {"at": row.at})
    if row.kind in NOTES:
        return NOTES[row.kind](**orjson.loads(row.body))
    if row.kind == "profile":
        return Profile.model_validate_json(row.body)
    return Standing(row.at, orjson.loads(row.body)["level"], row.id)
