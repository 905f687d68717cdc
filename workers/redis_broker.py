"""Celery's Redis transport, on connections that are made as our own are."""

from typing import Any

from kombu.transport import redis

from prebrief.pipeline.adapters.bus import TIMEOUT_SECONDS
from prebrief.pipeline.adapters.redis_url import pool_for


class Channel(redis.Channel):
    def _get_pool(self, asynchronous: bool = False) -> Any:
        channel: Any = self

        def watched(kind: Any) -> type:
            class Connection(kind):  # type: ignore[misc]
                def disconnect(self, *arguments: object, **named: object) -> None:
                    super().disconnect(*arguments, **named)
                    if channel._registered:  # noqa: SLF001
                        channel._on_connection_disconnect(self)  # noqa: SLF001

            return Connection if asynchronous else kind

        url = self.connection.client.transport_options["url"]
        limits = {"socket_timeout": TIMEOUT_SECONDS + 2, "socket_connect_timeout": TIMEOUT_SECONDS}
        return pool_for(url, changed=watched, max_connections=self.max_connections, **limits)


class Transport(redis.Transport):
    Channel = Channel
