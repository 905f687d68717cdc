"""One reading of a Redis URL, for our own connections and for Celery's."""

from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
from redis.connection import parse_url
from redis.sentinel import Sentinel, SentinelConnectionPool

from prebrief.schemas.errors import SettingsError

_FORMS = (
    "The Redis URL must start with redis://, rediss:// or unix://, or be of the form "
    "redis+sentinel://host:26379,other:26379/master-name/0."
)
_SENTINEL_PORT = 26379
NO_CLUSTER = "Redis Cluster is not supported, since Celery cannot use it. Use one Redis or Valkey, or Sentinel."


def pool_for(url: str, *, changed: Callable[[type], type] = lambda kind: kind, **options: Any) -> Any:
    """`options` outrank the URL's, since leases rest on our time limits. `changed` can subclass the connection."""
    try:
        pool = _behind_sentinels(url, options) if "+sentinel://" in url else _direct(url, options)
        pool.connection_class = changed(pool.connection_class)
        # An option that no connection takes would otherwise fail only when one is first made.
        pool.connection_class(**pool.connection_kwargs)
    except (ValueError, redis.RedisError):
        raise SettingsError(_FORMS) from None
    except TypeError as error:
        raise SettingsError(
            f"The Redis URL has an option that Redis does not take: {str(error).split()[-1]}."
        ) from None
    return pool


def _direct(url: str, options: dict[str, Any]) -> Any:
    return redis.ConnectionPool(**_parsed(url) | options)


def _parsed(url: str) -> dict[str, Any]:
    if "cluster" in url.partition("://")[0]:
        raise SettingsError(NO_CLUSTER)
    return dict(parse_url(url)) | {"protocol": 2, "decode_responses": False}  # type: ignore[no-untyped-call]


def _behind_sentinels(url: str, options: dict[str, Any]) -> Any:
    scheme, _, rest = url.partition("+sentinel://")
    parts = urlsplit(f"//{rest.replace('[', '%5B').replace(']', '%5D')}")
    login, at, hosts = parts.netloc.rpartition("@")
    master, _, number = parts.path.strip("/").partition("/")
    if not master:
        raise ValueError
    own = _parsed(f"{scheme}://{login}{at}/{number}?{parts.query}") | options
    is_secure = own.pop("connection_class", None) is not None
    secure = {name: value for name, value in own.items() if name.startswith("ssl_")} | {"ssl": is_secure}
    asking = {name: own.pop(f"sentinel_{name}", None) for name in ("username", "password")} | secure
    asking |= {"socket_timeout": 1, "socket_connect_timeout": 1, "protocol": 2, "retry": None}
    places = [urlsplit(f"//{unquote(host)}") for host in hosts.split(",")]
    sentinels = Sentinel(
        [(each.hostname or "", each.port or _SENTINEL_PORT) for each in places], sentinel_kwargs=asking
    )
    return SentinelConnectionPool(unquote(master), sentinels, **own | ({"ssl": True} if is_secure else {}))  # type: ignore[no-untyped-call]
