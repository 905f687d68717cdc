"""Revisions, assistants and blobs. Plans and events also gain fields, which older nodes must not be given."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("conversations", sa.Column("revision", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("events", sa.Column("set_aside", sa.BigInteger))
    numbers = ("seq", "head", "tokens", "start_position", "end_position", "shift")
    op.create_table(
        "revisions",
        sa.Column(
            "conversation", sa.BigInteger, sa.ForeignKey("conversations.pk", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("version", sa.BigInteger, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in numbers),
        sa.Column("text", sa.Text),
    )
    op.create_index("revisions_by_id", "revisions", ["conversation", "id"], unique=True)
    op.create_index("revisions_by_message", "revisions", ["conversation", "seq"])
    aside = sa.text("set_aside IS NOT NULL")
    op.create_index(
        "events_set_aside", "events", ["conversation", "seq", "set_aside"], sqlite_where=aside, postgresql_where=aside
    )

    op.add_column("inbox", sa.Column("choice", sa.Text))
    op.add_column("turns", sa.Column("is_cancelled", sa.Integer, nullable=False, server_default="0"))
    op.add_column("turns", sa.Column("ends_at", sa.Double))
    op.add_column("contexts", sa.Column("blobs", sa.Text))
    op.create_table(
        "assistants",
        sa.Column("tenant", sa.Text, primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("version", sa.BigInteger, primary_key=True),
        sa.Column("body", sa.Text, nullable=False),
        sa.Column("share", sa.Double),
        sa.Column("last_conversation", sa.BigInteger, nullable=False),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "blobs", sa.Column("hash", sa.Text, primary_key=True), sa.Column("data", sa.LargeBinary, nullable=False)
    )
    op.create_table(
        "blob_uses",
        sa.Column("conversation", sa.BigInteger, primary_key=True),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, primary_key=True),
    )
    op.create_index("blob_uses_by_hash", "blob_uses", ["hash"])
