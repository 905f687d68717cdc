"""The client's side of a live turn: waiting for its context or reply, and answering it as an outside worker."""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from functools import partial
from typing import TypeVar

from prebrief.client.waiting import Steps, Wake, blocking, polling
from prebrief.pipeline.queries import stored
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import ingest, respond_external
from prebrief.pipeline.steps.close import reply_id
from prebrief.schemas.base import Json
from prebrief.schemas.caller import Delta
from prebrief.schemas.completion import Ending
from prebrief.schemas.context import Context
from prebrief.schemas.errors import TurnError, UnavailableError
from prebrief.schemas.event import Accepted, Event, as_event
from prebrief.schemas.reports import FAILED, NO_TURN, UNBUILT, Reply, TurnState, TurnStatus

log = logging.getLogger(__name__)

T = TypeVar("T")


class Answering:
    tenant: str
    _services: Services

    def wait_for_context(self, event: Accepted, *, timeout: float = 30) -> Context:
        """The context of the turn that holds an event which `send` accepted."""
        return next(blocking(partial(self._context_of, event, timeout)))

    def wait_for_reply(self, event: Accepted, *, timeout: float = 120) -> Reply | None:
        """The reply to an event's turn; None if the turn closed without one."""
        return next(blocking(partial(self._reply_to, event, timeout)))

    def stream_reply(self, event: Accepted, *, timeout: float = 120, after: str | None = None) -> Iterator[Delta]:
        """The reply's text as it is written. `timeout` is the longest silence, and `after` the id of a delta."""
        return blocking(partial(self._deltas_of, event, timeout, after))

    def contexts(self, *, timeout: float | None = None) -> Iterator[Context]:
        """Contexts to answer, one at a time, until none has come for `timeout` seconds.

        Each is held for as long as the loop's body runs. One that is left unanswered is delivered again.
        """
        return blocking(partial(self._contexts, timeout))

    def reply(
        self,
        context: Context,
        text: str | None,
        *,
        tool_calls: Sequence[Json] | None = None,
        extra: Json | None = None,
        ending: Ending | None = None,
    ) -> Accepted:
        """Record the reply and close the turn. A second reply is answered with the first."""
        event = {"conversation": context.conversation, "role": "assistant", "reply_to": context.event_ids[-1]}
        event |= {"id": reply_id(context.turn)}
        return ingest.send(
            self._services,
            self.tenant,
            [event | {"text": text, "tool_calls": tool_calls, "extra": extra, "ending": ending}],
        )[0]

    def answer_calls(self, context: Context | str, tool_calls: Sequence[Json]) -> list[Event]:
        """The results for those of a reply's calls that are to built-in tools. Send them as you send your own."""
        from prebrief.pipeline.steps.own_tools import results_for

        turn = context if isinstance(context, str) else context.turn
        calls = as_event({"conversation": turn, "role": "assistant", "text": "", "tool_calls": tool_calls}).tool_calls
        return results_for(self._services, stored.plan(self._services, self.tenant, turn), calls or ())[0]

    def acknowledge(self, context: Context) -> None:
        """Close the turn with no reply."""
        respond_external.acknowledge(self._services, self.tenant, context.turn)

    def _context_of(self, event: Accepted, timeout: float, _: Wake) -> Steps[Context]:
        status = yield from self._wait(event, timeout, lambda status: status.state not in UNBUILT)
        if status.state in FAILED and "join" not in status.timeline:
            raise TurnError(f"Turn {status.turn} failed: {status.error}")
        if status.cancelled and "join" not in status.timeline:
            raise TurnError(f"Turn {status.turn} was cancelled before it had a context.")
        yield [stored.context(self._services, self.tenant, status.turn)]

    def _reply_to(self, event: Accepted, timeout: float, _: Wake) -> Steps[Reply | None]:
        status = yield from self._wait(
            event, timeout, lambda status: status.state in (TurnState.CLOSED, *FAILED), stored.status_of_reply
        )
        if status.state != TurnState.CLOSED:
            raise TurnError(f"Turn {status.turn} failed: {status.error}")
        yield [status.reply]

    def _deltas_of(self, event: Accepted, timeout: float, after: str | None, wake: Wake) -> Steps[Delta]:
        from prebrief.pipeline.queries.follow import follow

        if stored.is_history(self._services, self.tenant, event):
            raise TurnError(NO_TURN)
        if not (yield from follow(self._services, self.tenant, (event.conversation, event.id), after, timeout, wake)):
            raise self._late(f'The reply to event "{event.id}" was silent for {timeout:g} s.')

    def _contexts(self, timeout: float | None, _: Wake) -> Steps[Context]:
        services = self._services
        respond_external.check_offered(services, self.tenant)
        claim = partial(respond_external.claim, services, self.tenant, 1, services.settings.worker.lease_seconds)
        while claimed := (yield from polling(partial(_unless_away, claim), timeout)):
            ((held, context),) = claimed
            with respond_external.holding(services, held):
                yield [context]

    def _wait(
        self,
        event: Accepted,
        timeout: float,
        is_reached: Callable[[TurnStatus], bool],
        status_of: Callable[[Services, str, str, str], TurnStatus | None] = stored.status_of_event,
    ) -> Generator[float, None, TurnStatus]:
        def look() -> TurnStatus | None:
            status = status_of(self._services, self.tenant, event.conversation, event.id)
            return status if status is not None and is_reached(status) else None

        if stored.is_history(self._services, self.tenant, event):
            raise TurnError(NO_TURN)
        status = yield from polling(look, timeout)
        if status is None:
            raise self._late(f'The turn of event "{event.id}" did not get that far in {timeout:g} s.')
        return status

    def _late(self, problem: str) -> TurnError:
        has_workers = bool(stored.status(self._services, self.tenant).workers)
        hint = "" if has_workers else " No worker is running: start `prebrief worker`, or use `client.workers()`."
        return TurnError(f"{problem} It is not lost.{hint}")


def _unless_away(look: Callable[[], T]) -> T | None:
    try:
        return look()
    except UnavailableError as error:
        log.warning("waiting for the database: %s", error)
        time.sleep(1)
        return None
