"""Read what is known about a user as of a version. Edits only accumulate, so a worker fetches just the new ones."""

from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.rules.facts.changes import NOTES, Note, Source, source_of, standing_id
from prebrief.pipeline.rules.facts.log import WHOLE, Log, View
from prebrief.pipeline.rules.facts.user_memory import Change, Standing, UserMemory, add_up
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import edits
from prebrief.schemas.fact import Fact, FactChange, Profile
from prebrief.schemas.plan import UserVersion

_BYTES_A_CHANGE = 1400


class _Known(NamedTuple):
    upto: int
    versions: list[int]
    changes: list[Change]
    summed: int
    """The version of the log and the memory."""
    log: Log
    user_memory: UserMemory


_NOTHING = _Known(0, [], [], 0, Log([]), add_up(Log([])))


def memory_of(services: Services, cache: Cache, user: UserVersion, view: View = WHOLE) -> UserMemory:
    return _known(services, cache, user, view).user_memory


def _known(services: Services, cache: Cache, user: UserVersion, view: View) -> _Known:
    if user.version == 0:
        return _NOTHING
    key = ("user memory", user.pk)
    known: _Known = cache.get(key) or _NOTHING
    if (known.summed, known.log.view) == (user.version, view):
        return known
    versions, changes = known.versions, known.changes
    if user.version > known.upto:
        with services.database.read() as tx:
            rows = edits.of_user(tx, user.pk, known.upto, user.version)
        versions, changes = versions + [row.version for row in rows], changes + [change_of(row) for row in rows]
    log = Log(changes[: bisect_right(versions, user.version)], view, known.log)
    known = _Known(max(known.upto, user.version), versions, changes, user.version, log, add_up(log))
    cache.put(key, known, _BYTES_A_CHANGE * (1 + len(changes)), kind="user memory")
    return known


def memory_with(
    services: Services,
    cache: Cache,
    user: UserVersion,
    unsaved: Sequence[Change],
    view: View,
    undone: Source | None = None,
) -> UserMemory:
    """As it would be with changes that are not stored, such as a preview's, and without those of one message."""

    def is_undone(change: Change) -> bool:
        if isinstance(change, Standing):
            return undone is not None and change.id == standing_id(*undone)
        return isinstance(change, Fact | Note) and source_of(change) == undone

    known = _known(services, cache, user, view)
    stored = known.changes[: known.log.count]
    if undone is None:
        return add_up(Log([*stored, *unsaved], view, known.log))
    return add_up(Log([*(each for each in stored if not is_undone(each)), *unsaved], view))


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
