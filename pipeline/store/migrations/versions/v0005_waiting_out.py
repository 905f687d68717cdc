"""Work that waits out an outage, claims by tenant, and ids that show nothing of other tenants."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _index(name: str, table: str, columns: list[str], where: str) -> None:
    op.create_index(name, table, columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def upgrade() -> None:
    for table in ("turns", "jobs"):
        op.add_column(table, sa.Column("waits_for", sa.Text))
        op.add_column(table, sa.Column("waiting_since", sa.Double))
        _index(f"{table}_waiting_out", table, ["waits_for", "due_at"], "waits_for IS NOT NULL AND due_at IS NOT NULL")
    _index("conversations_ready_by_tenant", "conversations", ["tenant", "ready_at"], "ready_at IS NOT NULL")
    op.add_column("jobs", sa.Column("id", sa.Text))
    op.execute("UPDATE jobs SET id = CAST(pk AS text)")
    op.add_column("conversations", sa.Column("address", sa.Text))
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    chance = "lower(hex(randomblob(8)))" if is_sqlite else "substr(md5(CAST(random() AS text)), 1, 16)"
    op.execute(f"UPDATE conversations SET address = {chance}")
    op.create_index("conversations_by_address", "conversations", ["address"])
