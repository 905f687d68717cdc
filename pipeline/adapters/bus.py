"""Redis: the parts of batches in flight, the stream of contexts, and wake-up calls. It holds nothing that lasts."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import orjson
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from prebrief.pipeline.adapters.redis_url import NO_CLUSTER, pool_for
from prebrief.schemas.base import Json, digest
from prebrief.schemas.context import Context
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.plan import Posted

log = logging.getLogger(__name__)

Gone = Callable[[Mapping[bytes, str]], list[bytes]]
"""Given entries with the ids of their turns, those to remove."""

TIMEOUT_SECONDS = 3
GROUP = "workers"

_WAKE = "prebrief:wake"
_PING = "prebrief:ping"
_STREAMS = "prebrief:streams"
_OPEN = b"+open"
_PARTS_SECONDS = 120
_DRAFT_SECONDS = 3600
_WATCHED_ENTRIES = 2000
# XDEL only marks an entry until its whole block is empty. Two of this size never share one of 4,096 bytes.
_LEAST_ENTRY = 2048


def stream_name(tenant: str, mode: str = "live") -> str:
    """Recorded traffic and replays have streams of their own, so that no consumer answers them by mistake."""
    return f"prebrief:{'contexts' if mode == 'live' else mode}:{tenant}"


class Bus:
    """With no URL, an in-process fakeredis: it has no socket, so no other local user can reach it."""

    def __init__(self, url: str | None) -> None:
        self.is_shared = url is not None
        self.redis: Any = _connect(url, TIMEOUT_SECONDS) if url else _in_process()
        self._waker: Any = _connect(url, 0.25) if url else None
        self._quiet_until = 0.0
        self._woken = threading.Event()
        self._subscription: Any = None

    @contextmanager
    def reaching(self) -> Iterator[Any]:
        try:
            yield self.redis
        except (redis.RedisError, OSError) as error:
            raise UnavailableError(f"Redis cannot be used: {error} Check PREBRIEF_REDIS_URL.") from error

    def ping(self) -> None:
        """With a write, since a Redis that is full or read-only still answers PING."""
        with self.reaching() as connection:
            try:
                connection.set(_PING, b"", px=1)
            except redis.OutOfMemoryError:
                # Our streams may be what fills it. A context that awaits an answer is published again.
                self.trim(0)
                connection.set(_PING, b"", px=1)

    def refuse_a_cluster(self) -> None:
        """A Redis that is away, or that hides its INFO, passes."""
        with suppress(redis.RedisError, OSError):
            if self.is_shared and self.redis.info("cluster").get("cluster_enabled"):
                raise SettingsError(NO_CLUSTER)

    def try_commands(self) -> None:
        """One of each kind that we and Celery use, for an account whose rights may lack some."""
        self.refuse_a_cluster()
        self.ping()
        with self.reaching() as connection:
            for key in ("prebrief:check", "prebrief.check", "_kombu.binding.prebrief.check"):
                for command, *more in (("LPUSH", 1), ("BRPOP", 1), ("SADD", 1), ("DEL",), ("HSET", 1, 1), ("DEL",)):
                    connection.execute_command(command, key, *more)
            connection.pipeline().xadd("prebrief:check", {"check": 1}).delete("prebrief:check").execute()
            connection.eval("return 1", 0)
            connection.scan(match=_PING)
            connection.publish(_WAKE, b"")

    def wake(self) -> None:
        """Tell the dispatchers to look now. They also poll, so a failure costs only a moment, and is never raised."""
        if self._waker is None:
            self._woken.set()
        elif time.monotonic() >= self._quiet_until:
            try:
                self._waker.publish(_WAKE, b"")
            except (redis.RedisError, OSError):
                # Ingest must not wait out a timeout for every event while Redis is away.
                self._quiet_until = time.monotonic() + 2

    def wait(self, seconds: float) -> None:
        """Sleep until a wake-up call. Only the process's dispatcher calls this."""
        if not self.is_shared:
            self._woken.wait(seconds)
            self._woken.clear()
            return
        try:
            if self._subscription is None:
                self._subscription = self.redis.pubsub()
                self._subscription.subscribe(_WAKE)
            while self._subscription.get_message(timeout=seconds):
                seconds = 0
        except (redis.RedisError, OSError):
            self._unsubscribe()
            time.sleep(seconds)

    def open_batch(self, batch: str, turns: Collection[int]) -> None:
        with self.reaching() as connection:
            pipe = connection.pipeline(transaction=False)
            pipe.hset(_parts(batch), _OPEN, orjson.dumps(list(turns))).expire(_parts(batch), _PARTS_SECONDS).execute()

    def put_part(self, batch: str, branch: str, part: bytes) -> int:
        """Returns how many branches have now reported, or 0 if the batch was joined or lost meanwhile."""
        key = _parts(batch)
        with self.reaching() as connection:
            # Two branches may each find itself the last. Only one of their joins gets the parts.
            pipe = connection.pipeline(transaction=False).hset(key, branch, part)
            if _OPEN in (fields := pipe.hkeys(key).execute()[-1]):
                return len(fields) - 1
            connection.delete(key)
            return 0

    def has_parts(self, batch: str, branches: Sequence[str]) -> bool:
        with self.reaching() as connection:
            return {_OPEN, *map(str.encode, branches)}.issubset(connection.hkeys(_parts(batch)))

    def take_parts(self, batch: str) -> dict[str, bytes] | None:
        """Only one of two joins gets the parts; the other gets None."""
        with self.reaching() as connection:
            pipe = connection.pipeline(transaction=False)
            parts, is_taken = pipe.hgetall(_parts(batch)).delete(_parts(batch)).execute()
        if not is_taken or parts.pop(_OPEN, None) is None:
            return None
        return {branch.decode(): part for branch, part in parts.items()}

    def publish(self, contexts: Sequence[tuple[Context, bool]]) -> list[str]:
        """Add contexts to their streams; the flag says that one awaits an answer. Returns the entries' ids."""
        with self.reaching() as connection:
            pipe = connection.pipeline(transaction=False)
            for context, awaits_answer in contexts:
                body = context.model_dump_json().ljust(_LEAST_ENTRY)
                pipe.xadd(
                    stream_name(context.tenant, context.mode),
                    {"turn": context.turn, "conversation": context.conversation, "context": body},
                    maxlen=None if awaits_answer else _WATCHED_ENTRIES,
                )
            pipe.sadd(_STREAMS, *{stream_name(context.tenant, context.mode) for context, _ in contexts})
            for tenant in {context.tenant for context, awaits_answer in contexts if awaits_answer}:
                # Made anew after a flush. BUSYGROUP is the usual answer.
                pipe.xgroup_create(stream_name(tenant), GROUP, id="0")
            entries = pipe.execute(raise_on_error=False)[: len(contexts)]
            for entry in entries:
                if isinstance(entry, Exception):
                    raise entry
        return [entry.decode() for entry in entries]

    def withdraw(self, posted: Collection[Posted]) -> None:
        """Remove entries that are answered or about to be replaced. What a failure leaves, `trim` removes."""
        if not posted or time.monotonic() < self._quiet_until:
            return
        with suppress(UnavailableError), self.reaching() as connection:
            pipe = connection.pipeline(transaction=False)
            for tenant, entry, mode in posted:
                pipe.xack(stream_name(tenant, mode), GROUP, entry).xdel(stream_name(tenant, mode), entry)
            pipe.execute(raise_on_error=False)

    def keep_draft(self, tenant: str, fields: Json) -> str:
        """What was typed into the inspector, kept for a while under a name that an address can hold."""
        name = secrets.token_hex(12)
        with self.reaching() as connection:
            connection.set(_draft(tenant, name), orjson.dumps(fields), ex=_DRAFT_SECONDS)
        return name

    def draft(self, tenant: str, name: str) -> Json:
        """Empty once it has expired. One that only says what was done is given once."""
        with self.reaching() as connection:
            fields: Json = orjson.loads(connection.get(_draft(tenant, name)) or b"{}")
            if "done" in fields:
                connection.delete(_draft(tenant, name))
        return fields

    def trim(self, seconds: float) -> None:
        with self.reaching() as connection:
            oldest = max(0, int((connection.time()[0] + (not seconds) - seconds) * 1000))
            for stream in connection.smembers(_STREAMS):
                connection.xtrim(stream, minid=oldest, approximate=False)

    def erase(self, tenant: str, gone: Gone, turns: Collection[int]) -> None:
        """Remove the stream entries that `gone` picks, and every batch in flight that holds one of the turns."""
        with self.reaching() as connection:
            for key in connection.scan_iter(_parts("*"), count=1000):
                # One that is not open is a late branch's, whose worker died before it could remove it.
                if not (own := connection.hget(key, _OPEN)) or set(orjson.loads(own)).intersection(turns):
                    connection.delete(key)
            for key in connection.scan_iter(_draft(tenant, "*"), count=1000):
                connection.delete(key)
            for mode in ("live", "recorded", "replay"):
                self._erase_entries(stream_name(tenant, mode), gone)

    def erase_everywhere(self, gone: Gone) -> None:
        with self.reaching() as connection:
            for stream in connection.smembers(_STREAMS):
                self._erase_entries(stream, gone)

    def _erase_entries(self, stream: str, gone: Gone) -> None:
        after = "-"
        while entries := self.redis.xrange(stream, after, "+", count=200):
            if doomed := gone({entry: fields[b"turn"].decode() for entry, fields in entries}):
                self.redis.xdel(stream, *doomed)
            after = "(" + entries[-1][0].decode()

    def close(self) -> None:
        self._unsubscribe()
        for connection in (self.redis, self._waker):
            if connection is not None:
                connection.close()

    def _unsubscribe(self) -> None:
        if self._subscription is not None:
            with suppress(redis.RedisError, OSError):
                self._subscription.close()
            self._subscription = None


def _draft(tenant: str, name: str) -> str:
    return f"prebrief:draft:{digest(tenant)}:{name}"


def _parts(batch: str) -> str:
    return f"prebrief:parts:{batch}"


def _connect(url: str, timeout: float) -> Any:
    # One retry replaces a connection that a restart of Redis left dead.
    retry = Retry(NoBackoff(), 1, (redis.ConnectionError,))
    return redis.Redis.from_pool(pool_for(url, socket_timeout=timeout, socket_connect_timeout=timeout, retry=retry))


def _in_process() -> Any:
    import fakeredis

    return fakeredis.FakeRedis(server=fakeredis.FakeServer(), protocol=2)
