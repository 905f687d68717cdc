"""Each user's log of their private conversations, filled from what is stored, and its recall index."""

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"

_PAGE = 2000


def upgrade() -> None:
    for name in ("place", "generation"):
        op.add_column("users", sa.Column(name, sa.BigInteger, nullable=False, server_default="0"))
    op.create_table(
        "user_log",
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("owner", "place")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("conversation", "seq", "revision")),
        sa.Column("ended", sa.BigInteger),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "user_segments",
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("owner", "generation")),
        sa.Column("indexer", sa.Text, primary_key=True),
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("first_seq", "last_seq")),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    _fill_log()
    ended = sa.text("ended IS NOT NULL")
    op.create_index("user_log_ended", "user_log", ["owner", "ended"], sqlite_where=ended, postgresql_where=ended)
    op.create_index("user_log_by_message", "user_log", ["conversation", "seq"])
    op.execute("UPDATE users SET place = coalesce((SELECT max(place) FROM user_log WHERE owner = users.pk), 0)")
    # Their form has changed, and they are made again when they are needed.
    op.execute("DELETE FROM segments")


def _fill_log() -> None:
    op.execute(
        """UPDATE conversations SET tail = '{"is_temporary"\\:true,' || substr(tail, 2)
        WHERE pk IN (SELECT conversation FROM marks WHERE seq = 0 AND hash = 'no memory')"""
    )
    op.execute("CREATE TEMPORARY TABLE owners (conversation bigint PRIMARY KEY, name text)")
    connection, after = op.get_bind(), 0
    page = sa.text(f"SELECT pk, tail FROM conversations WHERE pk > :after ORDER BY pk LIMIT {_PAGE}")
    while rows := connection.execute(page, {"after": after}).all():
        if owners := [{"pk": pk, "name": name} for pk, tail in rows if (name := _owner(tail))]:
            connection.execute(sa.text("INSERT INTO owners VALUES (:pk, :name)"), owners)
        after = rows[-1][0]
    op.execute(
        """INSERT INTO user_log (owner, place, conversation, seq, revision)
        SELECT u.pk, row_number() OVER (PARTITION BY u.pk ORDER BY e.pk), e.conversation, e.seq, coalesce(r.version, 0)
        FROM owners o JOIN conversations c ON c.pk = o.conversation
        JOIN users u ON u.tenant = c.tenant AND u.name = o.name JOIN events e ON e.conversation = c.pk
        LEFT JOIN revisions r ON r.conversation = c.pk AND r.version = (
            SELECT max(version) FROM revisions WHERE conversation = c.pk AND seq = e.seq AND text IS NOT NULL)
        WHERE e.set_aside IS NULL AND coalesce(r.kind, 'edit') = 'edit'"""
    )
    op.execute("DROP TABLE owners")


def _owner(tail: str | None) -> str | None:
    """A conversation whose state cannot be read must not stop an upgrade."""
    try:
        state = orjson.loads(tail or "{}")
        return None if state.get("group_from") is not None or state.get("is_temporary") else state.get("user")
    except (ValueError, AttributeError):
        return None
