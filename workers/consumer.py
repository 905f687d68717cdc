"""Celery's consumer, made to come back as soon as Redis does."""

import logging
from typing import Any

from celery.worker import consumer, state

log = logging.getLogger(__name__)


class Consumer(consumer.Consumer):  # type: ignore[misc]
    def ensure_connected(self, connection: Any) -> Any:
        """Celery's own pauses grow to 30 s. Dispatchers resume at once, so their leases would end in the queue."""
        errors: list[Exception] = []

        def note(error: Exception, _: float) -> None:
            if not errors:
                log.warning("%s is waiting for Redis: %s", self.hostname, error)
            errors[:] = [error]

        def leave_if_stopped() -> None:
            state.maybe_shutdown()
            if self.blueprint.state in consumer.consumer.STOP_CONDITIONS:
                raise SystemExit(0)

        connection.ensure_connection(note, interval_start=1, interval_max=1, callback=leave_if_stopped)
        self.first_connection_attempt = False
        return connection
