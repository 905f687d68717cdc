"""Statements as each driver takes them, compiled once by SQLAlchemy's dialects."""

import re
from collections.abc import Collection, Mapping, Sequence
from functools import lru_cache
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

_LIST = re.compile(r"\bIN :(\w+)")
_ARRAY = re.compile(r"\{array :(\w+) (\w+)\}")
_PARAMETER = re.compile(r"\$(\d+)")
_LOCK = re.compile(r"\{(lock|claim)( \w+)?\}")


class Statement:
    def __init__(self, made: sa.ClauseElement, is_postgres: bool, lists: Collection[str] = ()) -> None:
        dialect: Any = postgresql.dialect if is_postgres else sqlite.dialect
        compiled: Any = made.compile(dialect=dialect(paramstyle="numeric_dollar" if is_postgres else "qmark"))
        self.sql: str = compiled.string
        self._names: list[str] = compiled.positiontup
        self._lists, self._as_list = lists, _as_array if is_postgres else to_json

    def values(self, rows: Sequence[Mapping[str, Any]]) -> list[list[Any]]:
        if "all_rows" in self._names:
            rows = [{"all_rows": to_json(list(rows)), "all_pks": [row.get("pk") for row in rows]}]
        lists, as_list = self._lists, self._as_list
        return [[as_list(list(row[name])) if name in lists else row[name] for name in self._names] for row in rows]


@lru_cache(maxsize=1024)
def written(sql: str, is_postgres: bool) -> Statement:
    lists = set(_LIST.findall(sql))
    if is_postgres:
        lists |= {name for name, _ in _ARRAY.findall(sql)}
        # A planner that could see the array's length would plan the statement anew each time.
        sql = _ARRAY.sub(r"(SELECT CAST(:\1 AS \2[]))", sql)
        sql = _LIST.sub(r"= ANY(:\1)", sql.replace("{keep}", "FOR KEY SHARE")).replace(
            "{now}", "date_part('epoch', statement_timestamp())"
        )
        sql = _LOCK.sub(lambda m: f"FOR UPDATE{f' OF{m[2]}' if m[2] else ''}{' SKIP LOCKED' * (m[1] == 'claim')}", sql)
    else:
        sql = _LIST.sub(r"IN (SELECT value FROM json_each(:\1))", _LOCK.sub("", sql.replace("{keep}", "")))
        sql = sql.replace("{now}", "((julianday('now') - 2440587.5) * 86400.0)")
    return Statement(sa.text(sql), is_postgres, lists)


@lru_cache(maxsize=256)
def inserting(name: str, columns: tuple[str, ...], unless_there: bool, is_postgres: bool) -> Statement:
    table = sa.table(name, *map(sa.column, columns))
    made: postgresql.Insert | sqlite.Insert = sqlite.insert(table)
    if is_postgres:
        made = postgresql.insert(table).from_select(columns, _all_rows(table).select())
    return Statement(made.on_conflict_do_nothing() if unless_there else made, is_postgres)


@lru_cache(maxsize=256)
def updating(name: str, columns: tuple[str, ...], are_many: bool, is_postgres: bool) -> Statement:
    table = sa.table(name, *map(sa.column, columns))
    made, given = sa.update(table), {column: sa.text(f":{column}") for column in columns}
    if is_postgres and are_many:
        # The list of keys keeps the planner on the index, whatever it guesses of the rows.
        made, given = made.where(table.c.pk == sa.any_(sa.bindparam("all_pks"))), dict(_all_rows(table).c)  # type: ignore[arg-type]
    return Statement(made.where(table.c.pk == given.pop("pk")).values(given), is_postgres, {"all_pks"})


@lru_cache(maxsize=256)
def as_one(*writes: str) -> str:
    """For PostgreSQL. Each one's parameters are numbered on from those of the one before."""
    parts, before = [], 0
    for sql in writes:
        pieces = _PARAMETER.split(sql)
        numbers = [before + int(number) for number in pieces[1::2]]
        pieces[1::2], before = [f"${number}" for number in numbers], max(numbers, default=before)
        parts.append("".join(pieces))
    *first, last = parts
    return "WITH " * bool(first) + ", ".join(f"w{number} AS ({sql})" for number, sql in enumerate(first)) + last


def _all_rows(table: sa.TableClause) -> sa.TableValuedAlias:
    """PostgreSQL gets many rows as one value, which is cheaper to bind."""
    rows = sa.cast(sa.text(":all_rows"), sa.JSON)
    return sa.func.json_populate_recordset(sa.text(f"CAST(NULL AS {table.name})"), rows).table_valued(*table.c.keys())


def to_json(value: object) -> str:
    return orjson.dumps(value).decode()


def _as_array(values: list[Any]) -> object:
    """As text, whole numbers take their column's type, and cost the driver less."""
    return f"{{{','.join(map(str, values))}}}" if all(type(value) is int for value in values) else values
