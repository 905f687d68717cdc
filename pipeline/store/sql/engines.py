"""SQLAlchemy's engines, which pool the connections, and the settings that each database needs."""

import re
import sqlite3
import time
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine, event, exc, make_url

from prebrief.schemas.errors import SettingsError

STALLED = "10s"
"""How long a transaction may wait for its client."""

# A node that froze inside a transaction must not hold its conversations' locks for ever.
_NO_STALLING = f"idle_in_transaction_session_timeout = '{STALLED}'"
_LEAST_SQLITE = (3, 35)
_BUSY_SECONDS = 30
# The driver prepares a statement anew for each width of integer that it is given.
_PREPARED_KEPT = 400


def parse_url(text: str) -> URL:
    try:
        url = make_url(_with_hosts_in_query(text))
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if backend != "sqlite":
        raise SettingsError("The database URL must be sqlite:///path.db or postgresql://user:password@host/name.")
    if url.database in (None, "", ":memory:"):
        raise SettingsError("An in-memory SQLite database cannot be shared by workers. Use sqlite:///path.db.")
    return url.set(drivername="sqlite", database=str(Path(str(url.database)).expanduser().absolute()))


def _with_hosts_in_query(text: str) -> str:
    """SQLAlchemy takes a list of hosts only there. Of several, the one that takes writes is the one we want."""
    if not (found := re.fullmatch(r"(postgres\w*://(?:[^/]*@)?)([^/@]+,[^/@]+)(/[^?]*)\??(.*)", text)):
        return text
    query = [*(f"host={host}" for host in found[2].split(",")), found[4]]
    query += [] if "target_session_attrs" in found[4] else ["target_session_attrs=read-write"]
    return f"{found[1]}{found[3]}?{'&'.join(filter(None, query))}"


def _engine(url: URL, **connect_args: object) -> Engine:
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=8,
        max_overflow=12,
        pool_use_lifo=True,
        pool_reset_on_return=None,
        hide_parameters=True,
        connect_args=connect_args,
    )


def postgres_engine(url: URL) -> Engine:
    try:
        limits = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}
        engine = _engine(url, application_name="prebrief", client_encoding="UTF8", **limits)
    except ImportError:
        raise SettingsError("PostgreSQL needs its driver. Install prebrief with the extra [postgres].") from None

    @event.listens_for(engine, "connect", insert=True)
    def _configure(connection: Any, _: object) -> None:
        connection.autocommit, connection.prepared_max = True, _PREPARED_KEPT
        sql = "SELECT pg_backend_pid(), current_setting('server_encoding')"
        process, encoding = connection.execute(sql, prepare=False).fetchone()
        if encoding == "SQL_ASCII":
            connection.close()
            raise SettingsError("The database's encoding is SQL_ASCII. Create one with ENCODING 'UTF8'.")
        if process != connection.info.backend_pid:
            # A pooler answers with an id of its own, and lends each transaction another session.
            connection.prepare_threshold = None
        else:
            connection.execute(f"SET {_NO_STALLING}")

    return engine


def begin(connection: Any) -> None:
    """On PostgreSQL. Our locks rest on reading what was last committed, whatever the server's default."""
    is_pooled = connection.prepare_threshold is None
    connection.execute(
        f"BEGIN ISOLATION LEVEL READ COMMITTED{f'; SET LOCAL {_NO_STALLING}' * is_pooled}", prepare=False
    )


def sqlite_engine(url: URL) -> Engine:
    if sqlite3.sqlite_version_info < _LEAST_SQLITE:
        raise SettingsError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and prebrief needs 3.35 or later. Use another Python, "
            "or PostgreSQL."
        )
    path = Path(str(url.database))
    try:
        # Opening and closing a file that SQLite has open would drop its locks, so touch only a new one.
        if not path.exists():
            path.touch(mode=0o600)
    except OSError as error:
        raise SettingsError(f"The database file {path} cannot be made: {error.strerror}.") from None
    engine = _engine(url, timeout=_BUSY_SECONDS, check_same_thread=False)

    @event.listens_for(engine, "connect")
    def _configure(connection: sqlite3.Connection, _: object) -> None:
        _enter_wal_mode(connection)
        # Its own knows only ASCII.
        connection.create_function("lower", 1, lambda text: text and text.lower(), deterministic=True)
        for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _enter_wal_mode(connection: sqlite3.Connection) -> None:
    """The switch ignores the busy timeout, so nodes that start together must try again by hand."""
    give_up = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").close()
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > give_up:
                raise
            time.sleep(0.02)
