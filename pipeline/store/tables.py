"""Every table, with how it is erased and exported. A test fails for a table that is not here."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from prebrief.pipeline.store import assistants, edits, events
from prebrief.pipeline.store.database import Database
from prebrief.schemas.base import Json

Export = Callable[[Database, str, int | None], Iterator[Json]]


class Table(NamedTuple):
    """Each `by_` is the condition on the rows that go with `:conversation`, with its `:seqs`, or with `:user`."""

    export: Export | str
    """What prints its rows, or why nothing needs to."""
    by_conversation: str | None = None
    by_messages: str | None = None
    by_user: str | None = None


_OWN = "conversation = :conversation"
_THOSE = f"{_OWN} AND seq IN :seqs"
_DERIVED = "An import makes it again from the events."
_WORK = "It belongs to this installation's work, not to the conversation."
_IMPERSONAL = Table("It holds nothing of a user's.")

# In the order of export and of deletion.
TABLES = {
    "assistants": Table(assistants.export),
    "events": Table(events.export, _OWN, _THOSE),
    # A rewind holds no text, and the positions of later messages rest on it.
    "revisions": Table("It is printed among the events.", _OWN, f"{_THOSE} AND text IS NOT NULL"),
    "edits": Table(edits.export, _OWN, by_user="owner = :user"),
    # A blob goes with its last use.
    "blob_uses": Table(_DERIVED, _OWN, _THOSE),
    "blobs": Table("Each is printed in the events that use it."),
    "summaries": Table(_DERIVED, _OWN, _OWN),
    "segments": Table(_DERIVED, _OWN, _OWN),
    "user_log": Table(_DERIVED, _OWN, _THOSE, "owner = :user"),
    # An erasure takes single messages out of it.
    "user_segments": Table(_DERIVED, by_user="owner = :user"),
    "members": Table(_DERIVED, _OWN, by_user="member = :user"),
    "marks": Table(_WORK, _OWN, _THOSE),
    "inbox": Table(_WORK, _OWN, _THOSE),
    # Only a job's payload and a turn's plan say which messages they hold, so an erasure reads these three.
    "jobs": Table(_WORK, _OWN),
    "contexts": Table(_WORK, f"turn IN (SELECT pk FROM turns WHERE {_OWN})"),
    "pieces": Table(_WORK, _OWN),
    "turns": Table(_WORK, _OWN),
    "conversations": Table(_DERIVED, "pk = :conversation"),
    "users": Table(_DERIVED, by_user="pk = :user"),
    **dict.fromkeys(("tombstones", "policies", "nodes", "counters", "tallies", "api_keys"), _IMPERSONAL),
}


def export(database: Database, tenant: str, conversation: int | None) -> Iterator[Json]:
    for table in TABLES.values():
        yield from table.export(database, tenant, conversation) if callable(table.export) else ()
