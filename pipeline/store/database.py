"""Connections and transactions, for SQLite and PostgreSQL alike.

Queries are SQL with `:name` parameters and five portable forms: `IN :list`, `{now}` for the database's clock,
`{lock}` to lock the selected rows, `{claim}` or `{claim alias}` to lock those that nobody else holds, and `{keep}` to
stop their deletion. SQLite needs no lock, since it has one writer at a time. Lock in this order: conversations, users,
turns, jobs. SQL for PostgreSQL alone can also take a list as `{array :name type}`.

SQLAlchemy compiles each statement once, and it then goes straight to the driver, since SQLAlchemy's own execution
would cost more than most of them do.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import EnumType
from functools import cache
from itertools import chain
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from sqlalchemy import Connection, exc, inspect

from prebrief.pipeline.store.sql import statements
from prebrief.pipeline.store.sql.engines import STALLED, begin, parse_url, postgres_engine, sqlite_engine
from prebrief.pipeline.store.sql.statements import to_json as to_json
from prebrief.schemas.errors import UnavailableError

R = TypeVar("R", bound=NamedTuple)
T = TypeVar("T")
P = ParamSpec("P")

_READ_ONLY = "25006"


def columns(kind: type[NamedTuple]) -> str:
    return ", ".join(kind._fields)


@cache
def record(kind: type[R]) -> Callable[[Sequence[Any]], R]:
    enums = {at: hint for at, hint in enumerate(kind.__annotations__.values()) if isinstance(hint, EnumType)}
    if not enums:
        return kind._make
    return lambda row: kind._make(enums[at](value) if at in enums else value for at, value in enumerate(row))


class Tx:
    """A connection: in a transaction if it came from `write`, and statement by statement if from `read`."""

    def __init__(self, cursor: Any, is_postgres: bool) -> None:
        self._cursor = cursor
        self.is_postgres = is_postgres
        self._put_off: list[tuple[str, list[Any]]] | None = None

    def all(self, sql: str, /, **parameters: Any) -> list[tuple[Any, ...]]:
        self.run(sql, **parameters)
        return list(self._cursor.fetchall())

    def rows(self, kind: type[R], sql: str, /, **parameters: Any) -> list[R]:
        """The statement's columns are the record's fields, in order."""
        return list(map(record(kind), self.all(sql, **parameters)))

    def value(self, sql: str, /, **parameters: Any) -> Any:
        return next((row[0] for row in self.all(sql, **parameters)), None)

    def run(self, sql: str, /, **parameters: Any) -> int:
        """Returns the number of rows changed."""
        statement = statements.written(sql, self.is_postgres)
        self._cursor.execute(statement.sql, statement.values([parameters])[0])
        return int(self._cursor.rowcount)

    def many(self, sql: str, rows: Sequence[Mapping[str, Any]]) -> None:
        self._execute(statements.written(sql, self.is_postgres), rows)

    def returning(self, kind: type[R], sql: str, rows: Sequence[Mapping[str, Any]]) -> list[R]:
        """`many`, for a statement that returns records."""
        if len(rows) < 2 or not self.is_postgres:
            return [each for row in rows for each in self.rows(kind, sql, **row)]
        statement = statements.written(sql, self.is_postgres)
        self._cursor.executemany(statement.sql, statement.values(rows), returning=True)
        return [record(kind)(row) for result in self._cursor.results() for row in result.fetchall()]

    @contextmanager
    def together(self) -> Iterator[None]:
        """PostgreSQL gets every `insert` and `update`, and each `many` of one row, as one statement at the end.

        Anything else runs at once. So nothing inside may rest on the order, and no two writes may change one row.
        """
        writes = self._put_off = [] if self.is_postgres else None
        try:
            yield
        finally:
            self._put_off = None
        if writes:
            sql, values = zip(*writes, strict=True)
            self._cursor.execute(statements.as_one(*sql), list(chain(*values)))

    def insert(self, table: str, rows: Sequence[Mapping[str, Any]], *, unless_there: bool = False) -> None:
        """Rows of text and numbers, keyed by column."""
        if rows:
            self._execute(statements.inserting(table, tuple(rows[0]), unless_there, self.is_postgres), rows)

    def update(self, table: str, rows: Sequence[Mapping[str, Any]]) -> None:
        """Each row has a `pk`, and the text and numbers to set."""
        if rows:
            self._execute(statements.updating(table, tuple(rows[0]), len(rows) > 1, self.is_postgres), rows)

    def now(self) -> float:
        return float(self.value("SELECT {now}"))

    def _execute(self, statement: statements.Statement, rows: Sequence[Mapping[str, Any]]) -> None:
        values = statement.values(rows)
        if len(values) == 1 and self._put_off is not None:
            self._put_off.append((statement.sql, values[0]))
        elif len(values) == 1:
            self._cursor.execute(statement.sql, values[0])
        elif values:
            self._cursor.executemany(statement.sql, values)


class Database:
    def __init__(self, url: str, on_lost: Callable[[], None] = lambda: None) -> None:
        self._url = parse_url(url)
        self._on_lost = on_lost
        self.is_postgres = self._url.get_backend_name() == "postgresql"
        self.engine = postgres_engine(self._url) if self.is_postgres else sqlite_engine(self._url)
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

    def reader(self, query: Callable[Concatenate[Tx, P], T]) -> Callable[P, T]:
        """The query as a function that opens its own transaction."""

        def read(*arguments: P.args, **named: P.kwargs) -> T:
            with self.read() as tx:
                return query(tx, *arguments, **named)

        return read

    def has_table(self, name: str) -> bool:
        try:
            return inspect(self.engine).has_table(name)
        except (exc.DBAPIError, exc.TimeoutError) as error:
            raise self._unavailable(getattr(error, "orig", None) or error) from error

    def end_stalled(self) -> None:
        """End the transactions of nodes that froze or vanished where no server timeout reaches.

        That is in mid-statement, or after a pipeline, whose closing Flush stops the server's timer for idleness.
        """
        if self.is_postgres:
            with self.read() as tx:
                tx.run(
                    """SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'prebrief'
                    AND datname = current_database() AND usename = current_user AND backend_xid IS NOT NULL
                    AND wait_event IN ('ClientRead', 'ClientWrite')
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
            is_lost = self.is_postgres and (connection.closed or error.sqlstate == _READ_ONLY)
            if is_lost:
                # The server that dropped this one has dropped the idle ones too. One that turned read-only may have
                # handed over to another, which only a new connection finds.
                pooled.invalidate()
                self.engine.dispose()
                self._on_lost()
            is_outage = isinstance(error, driver.OperationalError | driver.InterfaceError)
            if is_lost or is_outage or type(error) is driver.DatabaseError:
                raise self._unavailable(error) from error
            raise
        finally:
            with suppress(driver.Error):
                cursor.close()
            if pooled.is_valid and not self._is_idle(connection):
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
        if self.is_postgres:
            begin(tx._cursor.connection)
        else:
            tx.run("BEGIN IMMEDIATE")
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
