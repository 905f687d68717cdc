"""Bring a database to the current schema, once, however many nodes start together."""

from pathlib import Path

from prebrief.pipeline.store.database import Database, Tx
from prebrief.schemas.errors import SettingsError

REVISIONS = ("0001", "0002", "0003", "0004", "0005", "0006")
"""Oldest first. Listed here so that an ordinary start need not import Alembic."""

_ADVISORY_LOCK = 0x70726562


def migrate(database: Database) -> None:
    if _is_current(database):
        return
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    with database.altering() as (tx, connection):
        if tx.is_postgres:
            tx.run("SELECT pg_advisory_xact_lock(:key)", key=_ADVISORY_LOCK)
        config.attributes["connection"] = connection
        command.upgrade(config, REVISIONS[-1])


def _is_current(database: Database) -> bool:
    if not database.has_table("alembic_version"):
        return False
    with database.read() as tx:
        return is_current(tx)


def is_current(tx: Tx) -> bool:
    """Raises if the schema is newer than this prebrief."""
    found = tx.value("SELECT version_num FROM alembic_version")
    if found is not None and found not in REVISIONS:
        raise SettingsError(
            f"The database has schema version {found}, and this prebrief knows only up to {REVISIONS[-1]}. "
            "It was written by a newer prebrief, or by another application. Upgrade, or use a database of its own."
        )
    return bool(found == REVISIONS[-1])
