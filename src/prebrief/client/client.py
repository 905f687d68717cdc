"""One tenant's view of the pipeline."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, Self

from prebrief.client.answering import Answering
from prebrief.client.arguments import listed, policy_with, repeatable, settings_from, tenant_name
from prebrief.client.assistants import Assistants
from prebrief.client.facts import Facts
from prebrief.client.operations import DeadLetters, Replay
from prebrief.pipeline.memory import edits
from prebrief.pipeline.queries import stored
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import ingest, take_back
from prebrief.pipeline.steps.ingest import Record
from prebrief.schemas.base import DEFAULT_TENANT, Json, storable
from prebrief.schemas.context import Context
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Accepted, Event, as_event
from prebrief.schemas.fact import Profile
from prebrief.schemas.package import Package
from prebrief.schemas.policy import Strategy
from prebrief.schemas.recalled import Recalled
from prebrief.schemas.reports import Erased, Imported, Status, TurnStatus
from prebrief.schemas.settings.general import Settings
from prebrief.schemas.settings.providers import Point


class Client(Answering):
    """One tenant's way in. Its calls block, and it is safe to share between threads."""

    # Steps that build contexts are imported when first used, to keep ingest light.

    def __init__(self, settings: Settings | Json | str | Path | None = None, *, tenant: str = DEFAULT_TENANT) -> None:
        """`settings` is a settings file, or values that take the place of those in the usual file and environment."""
        self._bind(tenant_name(tenant), Services(settings_from(settings)))

    def _bind(self, tenant: str, services: Services) -> None:
        self.tenant = tenant
        self.settings = services.settings
        self._services = services
        self.facts = Facts(services, tenant)
        self.dead_letters = DeadLetters(services, tenant)
        self.replay = Replay(services, tenant)
        self.assistants = Assistants(services, tenant)

    def for_tenant(self, tenant: str) -> Self:
        """A client of another tenant that shares this one's connections. Close only the first."""
        other = object.__new__(type(self))
        other._bind(tenant_name(tenant), self._services)
        return other

    def send(self, events: Event | Json | Iterable[Record]) -> list[Accepted]:
        """Commit live events, all or none. A repeat is ignored."""
        return ingest.send(self._services, self.tenant, listed(events))

    def preview(
        self, event: Event | Json, *, budget: int | None = None, strategy: Strategy | None = None, point: Point = "turn"
    ) -> Context:
        """The context that an event would get as the next message. Nothing is added."""
        from prebrief.pipeline.steps.preview import preview

        policy_with(self.settings.policy, budget=budget, strategy=strategy)
        return preview(self._services, self.tenant, as_event(event), point, budget=budget, strategy=strategy)

    def edit(self, conversation: str, id: str, text: str) -> None:
        """Later turns read the new text. What followed it stays."""
        take_back.edit(self._services, self.tenant, conversation, id, text, None)

    def rewind(self, conversation: str, id: str) -> None:
        """Later turns read nothing from that message on."""
        take_back.rewind(self._services, self.tenant, conversation, id)

    def regenerate(self, conversation: str) -> Accepted:
        """Set the last reply aside, and start its turn anew. Returns what `wait_for_context` takes."""
        return take_back.regenerate(self._services, self.tenant, conversation)

    def cancel(self, turn: str | Context | Accepted, text: str | None = None) -> TurnStatus:
        """Close an open turn and stop its model call. `text` is what the user has seen, and stays as the reply."""
        if isinstance(turn, Accepted):
            turn = take_back.cancel_event(self._services, self.tenant, turn.conversation, turn.id, text)
        else:
            take_back.cancel(self._services, self.tenant, turn := turn if isinstance(turn, str) else turn.turn, text)
        return self.turn_status(turn)

    def run(self, events: Iterable[Record], *, budget: int | None = None, inline: bool = False) -> Iterator[Context]:
        """Recorded traffic: a context for each user event and completed tool round. It runs as it is iterated."""
        from prebrief.workers.run_recorded import run

        policy = policy_with(self.settings.policy, budget=budget)
        return run(self._services, self.tenant, repeatable(events), policy, inline=inline)

    def import_history(self, events: Iterable[Record], *, progress: Callable[[int], None] | None = None) -> Imported:
        """Store history and build its memory, with no turns. A bad event stores nothing."""
        from prebrief.pipeline.admin.rebuild import build_memory

        records = repeatable(events)
        ingest.check(self._services, self.tenant, records)
        counts: Counter[str] = Counter()
        touched: set[int] = set()
        for statuses, pks in ingest.store_history(self._services, self.tenant, records):
            counts += statuses
            touched |= pks
            if progress is not None:
                progress(counts.total())
        for pk in sorted(touched):
            build_memory(self._services, pk)
        return Imported(stored=counts["stored"], repeated=counts["repeat"], erased=counts["erased"])

    def export(self, conversation: str | None = None) -> Iterator[Json]:
        """All events in log order, then the edits, in the form that `import_history` takes."""
        return stored.export(self._services, self.tenant, conversation)

    def turns(self, conversation: str | None = None) -> Iterator[Context]:
        """The stored contexts, oldest first."""
        chosen = stored.choose(self._services, self.tenant, conversation)
        rows = stored.stored_rows(self._services, self.tenant, chosen)
        return (stored.whole(self._services, row.context()) for row in rows)

    def turn(self, turn: str) -> Context:
        """One stored context."""
        return stored.context(self._services, self.tenant, turn)

    def turn_status(self, turn: str) -> TurnStatus:
        """Its state, error, reply, usage and times, and the model that answered."""
        return stored.turn_status(self._services, self.tenant, turn)

    def profile(self, user: str) -> Profile:
        """The user's name and time zone."""
        return edits.user_memory(self._services, self.tenant, user).profile

    def set_profile(self, user: str, *, name: str | None = None, timezone: str | None = None) -> Profile:
        """None leaves a field as it is, and the empty string clears it."""
        return edits.set_profile(self._services, self.tenant, user, name, timezone)

    def state(self, conversation: str) -> Json:
        """The conversation's state."""
        return edits.state(self._services, self.tenant, conversation)

    def set_state(self, conversation: str, changes: Json) -> Json:
        """Merge keys into the conversation's state, and return it. A key whose value is None is removed."""
        return edits.update_state(self._services, self.tenant, conversation, changes)

    def recall(
        self,
        conversation: str,
        query: str,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int = 10,
        scope: Literal["user", "conversation"] | None = None,
    ) -> list[Recalled]:
        """The messages that best match a query, the best first, among those that the conversation may recall."""
        from prebrief.pipeline.memory.recall import search
        from prebrief.pipeline.memory.recall_reach import Reach

        found = stored.conversation(self._services, self.tenant, conversation)
        if scope not in (None, "user", "conversation"):
            raise InputError(f'There is no scope "{scope}". Choose "user" or "conversation".')
        reach = Reach.as_it_stands(self._services, found, scope or self.settings.policy.recall.scope)
        return search(reach, self.settings.policy, storable(query), since=since, until=until, limit=limit)

    def read_result(
        self,
        conversation: str,
        handle: str,
        *,
        search: str | None = None,
        start: int | None = None,
        end: int | None = None,
        budget: int | None = None,
    ) -> str:
        """Numbered lines of a tool result that a request shortened or folded, in at most `budget` tokens."""
        from prebrief.pipeline.rules.tools import answers

        wanted = answers.reading({"handle": handle, "search": search, "start": start, "end": end})
        policy = policy_with(self.settings.policy, budget=budget)
        found = stored.conversation(self._services, self.tenant, conversation)
        at_seq = partial(stored.messages_at, self._services, found)
        tokens = budget or answers.room_for_answers(policy.limit)
        return answers.read(wanted, found.name, at_seq, tokens, self._services.counter(policy))

    def handoff(self, conversation: str, *, budget: int = 4000) -> Package:
        """A package from which another agent can carry a conversation on."""
        from prebrief.pipeline.queries.handoff import handoff_items
        from prebrief.pipeline.queries.packages import pack

        policy = policy_with(self.settings.policy, budget=budget)
        items = handoff_items(self._services, stored.conversation(self._services, self.tenant, conversation), policy)
        return pack(items, purpose="handoff", budget=budget, settings=self.settings)

    def erase(self, *, user: str | None = None, conversation: str | None = None) -> Erased:
        """Remove all that is held about a user, or a conversation. It cannot be undone."""
        from prebrief.pipeline.admin import erase

        if user is not None and conversation is None:
            return erase.erase_user(self._services, self.tenant, user)
        if conversation is not None and user is None:
            return erase.erase_conversation(self._services, self.tenant, conversation)
        raise InputError("Name either a user or a conversation to erase.")

    def erase_message(self, conversation: str, id: str) -> Erased:
        """Remove one message, with its edits, its attachments and the facts that it gave. It cannot be undone."""
        from prebrief.pipeline.admin import erase

        return erase.erase_message(self._services, self.tenant, conversation, id)

    def erase_tenant(self) -> Erased:
        """Remove all that is held for this client's tenant, and revoke its keys. It cannot be undone."""
        from prebrief.pipeline.admin import erase

        return erase.erase_tenant(self._services, self.tenant)

    def rebuild(self, conversation: str | None = None) -> int:
        """Make the index and summaries anew from the log, and read it for facts. Returns how many conversations."""
        from prebrief.pipeline.admin.rebuild import rebuild

        return rebuild(self._services, self.tenant, conversation)

    def status(self) -> Status:
        """The backlog, the dead letters and the live workers."""
        return stored.status(self._services, self.tenant)

    @contextmanager
    def workers(self, *, queues: Sequence[str] | None = None, conversation: str | None = None) -> Iterator[None]:
        """Run a node in this process while the block lasts: for every tenant, or for one conversation alone."""
        from prebrief.workers.node import Node, scope_of

        with Node(self._services, queues, scope_of(self._services, self.tenant, conversation)).start():
            yield

    def close(self) -> None:
        """Close its connections. A `with` block does this."""
        self._services.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
