"""Connections and transactions, for SQLite and PostgreSQL alike.

Queries are SQL with `:name` parameters and four portable forms: `IN :list`, `{now}` for the database's clock,
`{lock}` to lock the selected rows, and `{claim}` to lock those that nobody else holds. SQLite needs neither
lock, since it has one writer at a time. Lock in this order: conversations, users, turns, jobs.
"""

import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson
from sqlalchemy import URL, Connection, CursorResult, Engine, create_engine, event, exc, make_url

from prebrief.schemas.errors import SettingsError, UnavailableError

Row = Any

_BUSY_SECONDS = 30
_STALLED = "10s"
_LIST = re.compile(r"\bIN :(\w+)")
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]\w*)")


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()


@lru_cache(maxsize=1024)
def _translate(sql: str, is_postgres: bool) -> tuple[str, tuple[str, ...]]:
    lists = tuple(_LIST.findall(sql))
    if is_postgres:
        sql = _PARAMETER.sub(r"%(\1)s", _LIST.sub(r"= ANY(:\1)", sql.replace("%", "%%")))
        now, lock, claim = "date_part('epoch', statement_timestamp())", "FOR UPDATE", "FOR UPDATE SKIP LOCKED"
    else:
        sql = _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql)
        now, lock, claim = "((julianday('now') - 2440587.5) * 86400.0)", "", ""
    return sql.replace("{now}", now).replace("{lock}", lock).replace("{claim}", claim), lists


class Tx:
    """A connection: in a transaction if it came from `write`, and statement by statement if from `read`."""

    def __init__(self, connection: Connection, is_postgres: bool) -> None:
        self.connection = connection
        self.is_postgres = is_postgres

    def all(self, sql: str, /, **parameters: Any) -> Sequence[Row]:
        return self._execute(sql, parameters).all()

    def first(self, sql: str, /, **parameters: Any) -> Row | None:
        rows = self.all(sql, **parameters)
        return rows[0] if rows else None

    def value(self, sql: str, /, **parameters: Any) -> Any:
        row = self.first(sql, **parameters)
        return None if row is None else row[0]

    def run(self, sql: str, /, **parameters: Any) -> int:
        """Returns the number of rows changed."""
        result = self._execute(sql, parameters)
        result.close()
        return result.rowcount

    def many(self, sql: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if len(rows) == 1:
            self.run(sql, **rows[0])
        elif rows:
            self.connection.exec_driver_sql(_translate(sql, self.is_postgres)[0], list(rows))

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], conflict: str = "") -> None:
        """Rows of text and numbers, keyed by column. PostgreSQL gets them as one value, which is cheaper to bind."""
        if not rows:
            return
        columns = ", ".join(rows[0])
        if self.is_postgres:
            source = f"SELECT {columns} FROM json_populate_recordset(CAST(NULL AS {table}), CAST(:rows AS json))"
            self.run(f"INSERT INTO {table} ({columns}) {source} {conflict}", rows=to_json(rows))
        else:
            self.many(f"INSERT INTO {table} ({columns}) VALUES (:{', :'.join(rows[0])}) {conflict}", rows)

    def now(self) -> float:
        return float(self.value("SELECT {now}"))

    def _execute(self, sql: str, parameters: dict[str, Any]) -> CursorResult[Any]:
        translated, lists = _translate(sql, self.is_postgres)
        for name in set(lists):
            values = list(parameters[name])
            parameters[name] = values if self.is_postgres else to_json(values)
        return self.connection.exec_driver_sql(translated, parameters)


class Database:
    def __init__(self, url: str) -> None:
        self._url = _parse(url)
        self.is_postgres = self._url.get_backend_name() == "postgresql"
        self.engine = _postgres(self._url) if self.is_postgres else _sqlite(self._url)
        # SQLite's own wait for the write lock sleeps and polls; threads of one process can queue instead.
        self._writer: AbstractContextManager[Any] = nullcontext() if self.is_postgres else threading.RLock()

    def __str__(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Tx]:
        try:
            with self.engine.connect() as connection:
                yield Tx(connection, self.is_postgres)
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            raise self._unavailable(error) from error
        except exc.DatabaseError as error:
            if error.connection_invalidated or type(error) is exc.DatabaseError:
                raise self._unavailable(error) from error
            raise

    @contextmanager
    def write(self) -> Iterator[Tx]:
        with self._writer, self.read() as tx:
            tx.run("BEGIN" if self.is_postgres else "BEGIN IMMEDIATE")
            try:
                yield tx
                tx.run("COMMIT")
            except BaseException:
                with suppress(exc.SQLAlchemyError):
                    tx.run("ROLLBACK")
                raise

    def end_stalled(self) -> None:
        """End the transactions of nodes that froze or vanished in mid-statement, which no server timeout reaches."""
        if self.is_postgres:
            with self.read() as tx:
                tx.run(
                    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'prebrief'
                    AND datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
                    AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
                    AND state_change < now() - CAST(:stalled AS interval)""",
                    stalled=_STALLED,
                )

    def scrub(self) -> bool:
        """Leave no deleted bytes in the SQLite file or its log. False if a reader kept the log from emptying."""
        if self.is_postgres:
            return True
        with self._writer, self.read() as tx:
            tx.run("VACUUM")
            return not tx.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()

    def _unavailable(self, error: exc.SQLAlchemyError) -> UnavailableError:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        return UnavailableError(f"The database at {self} cannot be used: {cause}. Check PREBRIEF_DATABASE_URL.")


def _parse(text: str) -> URL:
    try:
        url = make_url(text)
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


def _engine(url: URL, **connect_args: object) -> Engine:
    return create_engine(
        url,
        isolation_level="AUTOCOMMIT",
        pool_size=8,
        max_overflow=12,
        pool_use_lifo=True,
        hide_parameters=True,
        connect_args=connect_args,
    )


def _postgres(url: URL) -> Engine:
    try:
        limits = {"connect_timeout": 5, "keepalives_idle": 10, "keepalives_interval": 2, "tcp_user_timeout": 20_000}
        engine = _engine(url, application_name="prebrief", **limits)
    except ImportError:
        raise SettingsError("PostgreSQL needs its driver. Install prebrief with the extra [postgres].") from None

    @event.listens_for(engine, "connect")
    def _limit_idle_locks(connection: Any, _: object) -> None:
        # A node that froze inside a transaction must not hold its conversations' locks for ever.
        connection.execute(f"SET idle_in_transaction_session_timeout = '{_STALLED}'")
        connection.commit()

    return engine


def _sqlite(url: URL) -> Engine:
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
