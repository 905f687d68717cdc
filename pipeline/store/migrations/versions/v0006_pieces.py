"""What stored requests share. Those that were stored before stay whole."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "pieces",
        sa.Column("hash", sa.Text, primary_key=True),
        sa.Column("conversation", sa.BigInteger, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_index("pieces_by_conversation", "pieces", ["conversation"])
    op.add_column("contexts", sa.Column("pieces", sa.Text))
