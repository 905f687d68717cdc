"""Run the application with uvicorn, and with the workers where there is no Redis."""

import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from types import FrameType

import uvicorn

from prebrief import telemetry
from prebrief.api.app import create_app
from prebrief.api.gate import is_loopback
from prebrief.client import Client
from prebrief.schemas.errors import SettingsError
from prebrief.signals import handling
from prebrief.web.runtime import Runtime

log = logging.getLogger(__name__)

# Longer than the 60 s of common load balancers, which would otherwise send into a connection as it closes.
_KEEP_ALIVE_SECONDS = 75
_TICKS_A_SECOND = 10


def serve(
    client: Client, host: str = "127.0.0.1", port: int = 8000, *, on_ready: Callable[[str], object] | None = None
) -> None:
    """Returns after SIGTERM or SIGINT, once the work in hand is finished. `on_ready` gets the address."""
    app = create_app(client)
    runtime: Runtime = app.state.runtime
    if not runtime.has_keys.of().result() and not is_loopback(host):
        raise SettingsError(
            f"No API key exists, so the server listens only on loopback, not on {host}. "
            "Make one with `prebrief keys create --tenant default`."
        )
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=max(1, round(client.settings.worker.drain_seconds)),
    )
    server = _Server(config, runtime)
    with ExitStack() as stack:
        listener = stack.enter_context(_listening(host, port))
        # uvicorn raises the signal again when it has stopped, which would end the process before the workers drain.
        stack.enter_context(handling([signal.SIGTERM, signal.SIGINT], server.stop))
        telemetry.configure(client.settings)
        runtime.operator.warm_up()
        if not client.settings.redis_url:
            stack.enter_context(client.workers())
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        log.info("listening on %s", address)
        if on_ready is not None:
            on_ready(address)
        server.run([listener])
    if runtime.operator.failure:
        raise runtime.operator.failure


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, runtime: Runtime) -> None:
        super().__init__(config)
        self._runtime = runtime
        self._idle: dict[object, float] = {}

    async def on_tick(self, counter: int) -> bool:
        self._runtime.follow_erasures()
        if counter % _TICKS_A_SECOND == 0:
            self._runtime.schema.of()
            self._close_silent()
        if self._runtime.operator.failure:
            self._runtime.stop_waiting()
            self.stop()
        return await super().on_tick(counter)

    def _close_silent(self) -> None:
        """uvicorn waits for ever for a first request, and for the rest of any that has begun."""
        now, before, self._idle = time.monotonic(), self._idle, {}
        for connection in list(self.server_state.connections):
            cycle = getattr(connection, "cycle", None)
            if cycle is None or cycle.response_complete:
                since = self._idle[connection, cycle] = before.get((connection, cycle), now)
                if now - since > (self._runtime.settings.request_seconds if cycle is None else _KEEP_ALIVE_SECONDS):
                    connection.transport.close()

    def stop(self, *_: object) -> None:
        self.should_exit = True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self._runtime.stop_waiting()
        super().handle_exit(sig, frame)


def _listening(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"Cannot listen on {host}, port {port}: {cause}. Choose another host or port.") from None
    # Connections inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
