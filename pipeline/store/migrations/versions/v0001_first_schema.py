"""The first schema. Times are seconds since the epoch, and JSON is text, so that one SQL serves both databases."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_BIG = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_TYPES: dict[str, Any] = {"int": _BIG, "text": sa.Text, "real": sa.Double, "blob": sa.LargeBinary}


def _table(name: str, columns: str, primary: str = "pk") -> None:
    """Columns read `name:type`, with `?` if nullable or `=default`. Those named after a table refer to it."""
    made = []
    for column in columns.split():
        label, kind = column.split(":")
        kind, _, default = kind.partition("=")
        refers = [sa.ForeignKey(f"{label}s.pk", ondelete="CASCADE")] if label in ("conversation", "turn") else []
        made.append(
            sa.Column(
                label,
                _TYPES[kind.rstrip("?")],
                *refers,
                nullable=kind.endswith("?"),
                server_default=sa.text(default) if default else None,
                autoincrement=label == "pk",
            )
        )
    # Caches are keyed by pk, so SQLite must not hand out an erased one again.
    op.create_table(name, *made, sa.PrimaryKeyConstraint(*primary.split()), sqlite_autoincrement=primary == "pk")


def _index(name: str, table: str, columns: str, where: str | None = None, unique: bool = False) -> None:
    condition = sa.text(where) if where else None
    op.create_index(name, table, columns.split(), unique=unique, sqlite_where=condition, postgresql_where=condition)


def upgrade() -> None:
    _log()
    _work()
    _derived()
    _operations()


def _log() -> None:
    _table(
        "conversations",
        """pk:int tenant:text name:text generation:int=0 head:int=0 tail:text? state_version:int=0 route:text?
        updated_at:real=0 ready_at:real? open_turn:int? held_until:real?""",
    )
    _index("conversations_by_name", "conversations", "tenant name", unique=True)
    _index("conversations_by_activity", "conversations", "tenant updated_at pk")
    _index("conversations_ready", "conversations", "ready_at", "ready_at IS NOT NULL")
    _table(
        "events",
        """pk:int conversation:int seq:int id:text role:text text:text at:real at_given:int author:text speaker:text?
        details:text? tokens:int tokens_before:int anchor:int answers:int? session:int gap:real author_version:int
        unread:int=0 is_prompt:int=0 session_position:int=0""",
    )
    _index("events_in_order", "events", "conversation seq", unique=True)
    _index("events_by_id", "events", "conversation id", unique=True)
    _index("events_one_reply", "events", "conversation answers", "answers IS NOT NULL", unique=True)
    _index("events_by_position", "events", "conversation tokens_before", "role = 'user'")
    _table("users", "pk:int tenant:text name:text version:int=0")
    _index("users_by_name", "users", "tenant name", unique=True)
    _table("members", "conversation:int member:int first_seq:int", primary="conversation member")
    _index("members_by_user", "members", "member")
    _table("edits", "pk:int owner:int? conversation:int? version:int id:text kind:text at:real derived:int body:text")
    _index("edits_in_order", "edits", "owner version", unique=True)
    _index("edits_by_id", "edits", "owner id", unique=True)
    _index("edits_by_conversation", "edits", "conversation kind version")
    _table("tombstones", "hash:text", primary="hash")


def _work() -> None:
    _table(
        "inbox",
        "conversation:int seq:int anchor:int burst:int is_retry:int=0 received_at:real quiet_until:real",
        primary="conversation seq",
    )
    _table("policies", "id:text body:text", primary="id")
    _table(
        "turns",
        """pk:int id:text tenant:text conversation:int mode:text state:text reply_mode:text last_seq:int plan:text
        at:real owner:text? node:text? fence:int=0 due_at:real? is_solo:int=0 attempts:int=0 calls:int=0 error:text?
        received_at:real claimed_at:real? built_at:real? closed_at:real? tokens:int? reply_seq:int? usage:text?
        timeline:text? stats:text? entry:text?""",
    )
    _index("turns_by_id", "turns", "id", unique=True)
    _index("turns_by_conversation", "turns", "conversation pk")
    _index("turns_by_event", "turns", "conversation last_seq")
    _index("turns_by_tenant", "turns", "tenant pk")
    _index("turns_open", "turns", "state due_at", "due_at IS NOT NULL")
    _index("turns_by_time", "turns", "built_at")
    _index("turns_by_clock", "turns", "tenant at")
    _index("turns_dead", "turns", "tenant", "state = 'dead'")
    _table("contexts", "turn:int built_at:real builder:text receipt:blob request:blob? inputs:blob?", primary="turn")
    _index("contexts_expiring", "contexts", "built_at", "request IS NOT NULL")
    _table(
        "jobs",
        """pk:int tenant:text conversation:int? kind:text key:text? lane:text? payload:text state:text due_at:real?
        node:text? fence:int=0 attempts:int=0 error:text? created_at:real""",
    )
    _index("jobs_by_key", "jobs", "key", unique=True)
    _index("jobs_by_lane", "jobs", "lane pk")
    _index("jobs_by_conversation", "jobs", "conversation")
    _index("jobs_due", "jobs", "due_at", "due_at IS NOT NULL")


def _derived() -> None:
    _table(
        "summaries",
        "conversation:int generation:int recipe:text upto:int body:blob created_at:real",
        primary="conversation generation recipe upto",
    )
    _table(
        "segments",
        "conversation:int generation:int indexer:text first_seq:int last_seq:int data:blob",
        primary="conversation generation indexer first_seq last_seq",
    )


def _operations() -> None:
    _table("nodes", "id:text queues:text is_shared:int started_at:real seen_at:real", primary="id")
    _table("counters", "name:text value:int", primary="name")
    op.execute("INSERT INTO counters (name, value) VALUES ('erasures', 0)")
    _table("tallies", "pk:int body:text")
    _table("api_keys", "id:text hash:text tenant:text? scopes:text name:text? created_at:real revoked_at:real?", "id")
    _index("api_keys_by_hash", "api_keys", "hash", unique=True)
