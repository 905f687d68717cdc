"""Connections and transactions, for SQLite and PostgreSQL alike.

Queries are SQL with `:name` parameters and four portable forms: `IN :list`, `{now}` for the database's clock,
`{lock}` to lock the selected rows, and `{claim}` to lock those that nobody else holds. SQLite needs neither
lock, since it has one writer at a time. Lock in this order: conversations, users, turns, jobs.

Statements go straight to the driver: SQLAlchemy's own execution would cost more than most of them do.
"""

import re
import threading
from collections import namedtuple
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import lru_cache, partial
from typing import Any

import orjson
from sqlalchemy import Connection, exc

from prebrief.pipeline.store.engines import STALLED, engine_for, parse_url
from prebrief.schemas.errors import UnavailableError

Row = Any
"""A named tuple."""

_LIST = re.compile(r"\bIN :(\w+)")
_PARAMETER = re.compile(r"(?<![:\w]):([a-z_]\w*)")


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()


class _Statement:
    """SQL as one driver takes it."""

    def __init__(self, sql: str, is_postgres: bool) -> None:
        self._is_postgres = is_postgres
        self._names = list(dict.fromkeys(_PARAMETER.findall(sql)))
        self._lists = set(_LIST.findall(sql))
        self._row: Callable[[Sequence[Any]], Row] | None = None
        if is_postgres:
            sql = _PARAMETER.sub(lambda found: f"${self._names.index(found[1]) + 1}", _LIST.sub(r"= ANY(:\1)", sql))
            now, lock, claim = "date_part('epoch', statement_timestamp())", "FOR UPDATE", "FOR UPDATE SKIP LOCKED"
        else:
            sql = _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", sql)
            now, lock, claim = "((julianday('now') - 2440587.5) * 86400.0)", "", ""
        self.sql = sql.replace("{now}", now).replace("{lock}", lock).replace("{claim}", claim)

    def values(self, given: Mapping[str, Any]) -> object:
        if self._is_postgres:
            return [_as_array(list(given[name])) if name in self._lists else given[name] for name in self._names]
        return {**given, **{name: to_json(list(given[name])) for name in self._lists}}

    def rows(self, cursor: Any) -> list[Row]:
        if self._row is None:
            names = [column[0] for column in cursor.description]
            self._row = partial(tuple.__new__, namedtuple("Row", names, rename=True))
        return list(map(self._row, cursor.fetchall()))


_statement = lru_cache(maxsize=1024)(_Statement)


def _as_array(values: list[Any]) -> object:
    """As text, whole numbers take their column's type, and cost the driver less."""
    return f"{{{','.join(map(str, values))}}}" if all(type(value) is int for value in values) else values


class Tx:
    """A connection: in a transaction if it came from `write`, and statement by statement if from `read`."""

    def __init__(self, cursor: Any, is_postgres: bool) -> None:
        self._cursor = cursor
        self.is_postgres = is_postgres

    def all(self, sql: str, /, **parameters: Any) -> Sequence[Row]:
        return self._execute(sql, [parameters]).rows(self._cursor)

    def first(self, sql: str, /, **parameters: Any) -> Row | None:
        rows = self.all(sql, **parameters)
        return rows[0] if rows else None

    def value(self, sql: str, /, **parameters: Any) -> Any:
        row = self.first(sql, **parameters)
        return None if row is None else row[0]

    def run(self, sql: str, /, **parameters: Any) -> int:
        """Returns the number of rows changed."""
        self._execute(sql, [parameters])
        return int(self._cursor.rowcount)

    def many(self, sql: str, rows: Sequence[Mapping[str, Any]]) -> None:
        if rows:
            self._execute(sql, rows)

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

    def _execute(self, sql: str, rows: Sequence[Mapping[str, Any]]) -> _Statement:
        statement = _statement(sql, self.is_postgres)
        if len(rows) == 1:
            self._cursor.execute(statement.sql, statement.values(rows[0]))
        else:
            self._cursor.executemany(statement.sql, map(statement.values, rows))
        return statement


class Database:
    def __init__(self, url: str, on_lost: Callable[[], None] = lambda: None) -> None:
        self._url = parse_url(url)
        self._on_lost = on_lost
        self.is_postgres = self._url.get_backend_name() == "postgresql"
        self.engine = engine_for(self._url)
        self._driver: Any = self.engine.dialect.loaded_dbapi
        # SQLite's own wait for the write lock sleeps and polls; threads of one process can queue instead.
        self._writer: AbstractContextManager[Any] = nullcontext() if self.is_postgres else threading.RLock()

    def __str__(self) -> str:
        return self._url.set(query={}).render_as_string(hide_password=True)

    @contextmanager
    def read(self) -> Iterator[Tx]:
        try:
            pooled = self.engine.raw_connection()
        except (self._driver.Error, exc.TimeoutError) as error:
            raise self._unavailable(error) from error
        try:
            with self._using(pooled) as tx:
                yield tx
        finally:
            pooled.close()

    @contextmanager
    def write(self) -> Iterator[Tx]:
        with self._writer, self.read() as tx, self._transaction(tx):
            yield tx

    @contextmanager
    def altering(self) -> Iterator[tuple[Tx, Connection]]:
        """A transaction, with SQLAlchemy's view of its connection for Alembic."""
        try:
            with (
                self._writer,
                self.engine.connect() as connection,
                # Alembic commits by itself unless it finds a transaction begun.
                connection.begin(),
                self._using(connection.connection) as tx,
                self._transaction(tx),
            ):
                yield tx, connection
        except (exc.OperationalError, exc.InterfaceError, exc.TimeoutError) as error:
            raise self._unavailable(getattr(error, "orig", None) or error) from error

    def end_stalled(self) -> None:
        """End the transactions of nodes that froze or vanished in mid-statement, which no server timeout reaches."""
        if self.is_postgres:
            with self.read() as tx:
                tx.run(
                    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'prebrief'
                    AND datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
                    AND state = 'active' AND wait_event IN ('ClientRead', 'ClientWrite')
                    AND state_change < now() - CAST(:stalled AS interval)""",
                    stalled=STALLED,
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

    @contextmanager
    def _using(self, pooled: Any) -> Iterator[Tx]:
        connection, driver = pooled.dbapi_connection, self._driver
        cursor = self._cursor(connection)
        try:
            yield Tx(cursor, self.is_postgres)
        except driver.Error as error:
            is_lost = self.is_postgres and connection.closed
            if is_lost:
                # The server that dropped this one has dropped the idle ones too.
                self.engine.dispose()
                self._on_lost()
            is_outage = isinstance(error, driver.OperationalError | driver.InterfaceError)
            if is_lost or is_outage or type(error) is driver.DatabaseError:
                raise self._unavailable(error) from error
            raise
        finally:
            with suppress(driver.Error):
                cursor.close()
            if not self._is_idle(connection):
                pooled.invalidate()

    def _cursor(self, connection: Any) -> Any:
        if not self.is_postgres:
            return connection.cursor()
        cursor = self._driver.RawCursor(connection)
        cursor.format = self._driver.pq.Format.BINARY
        return cursor

    def _is_idle(self, connection: Any) -> bool:
        """One that is lost, or was interrupted in a transaction, must not go back to the pool."""
        if self.is_postgres:
            return bool(connection.pgconn.transaction_status == self._driver.pq.TransactionStatus.IDLE)
        return not connection.in_transaction

    @contextmanager
    def _transaction(self, tx: Tx) -> Iterator[None]:
        tx.run("BEGIN" if self.is_postgres else "BEGIN IMMEDIATE")
        try:
            yield
            tx.run("COMMIT")
        except BaseException:
            with suppress(self._driver.Error):
                tx.run("ROLLBACK")
            raise

    def _unavailable(self, error: BaseException) -> UnavailableError:
        cause = str(error).strip().partition("\n")[0]
        return UnavailableError(f"The database at {self} cannot be used: {cause}. Check PREBRIEF_DATABASE_URL.")
