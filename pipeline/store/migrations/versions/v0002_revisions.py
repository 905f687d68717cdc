"""Revisions of messages. Plans and events also gain fields, which older nodes must not be given."""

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
