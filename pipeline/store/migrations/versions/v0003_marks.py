"""The gateway's marks."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "marks",
        sa.Column(
            "conversation", sa.BigInteger, sa.ForeignKey("conversations.pk", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("seq", sa.BigInteger, primary_key=True),
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("lone", sa.Integer, nullable=False),
        *(sa.Column(name, sa.Text) for name in ("voice", "request", "feed")),
    )
    op.create_index("marks_by_hash", "marks", ["hash", "conversation"])
