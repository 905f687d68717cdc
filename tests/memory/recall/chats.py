"""A stored conversation, and the turn that a new message would get in it."""

import random
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from prebrief.pipeline.memory.recall import index_log
from prebrief.pipeline.memory.recall_index import owner_of
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.facts import Facts
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import turn_of
from prebrief.pipeline.store import conversations, events
from prebrief.schemas.event import Message, Role
from prebrief.schemas.fact import Fact
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.section import Section
from prebrief.schemas.settings.recall import RecallSettings

OPENED = datetime(2025, 3, 3, 9, tzinfo=UTC)
A_DAY = 20
"""Messages."""

_THINGS = "fence curtain kettle bicycle sofa lantern carpet ladder mirror umbrella basket pillow gate shelf vase"
_DEEDS = "painted cleaned moved repaired polished measured wrapped dusted borrowed sketched"
_PLACES = "garden attic hallway porch cellar balcony shed kitchen"


def chatter(count: int, seed: int = 0) -> list[str]:
    pick = random.Random(seed).choice
    return [
        f"The {pick(_THINGS.split())} got {pick(_DEEDS.split())} in the {pick(_PLACES.split())}, "
        f"next to the {pick(_THINGS.split())}."
        for _ in range(count)
    ]


def policy(**recall: Any) -> Policy:
    return Policy(budget=4000, recall=RecallSettings(**recall))


class Chat:
    def __init__(self, services: Services, name: str = "chat") -> None:
        self.services = services
        self.head = 0
        with services.database.write() as tx:
            self.conversation = conversations.lock_named(tx, "default", [name])[name].reference

    def say(self, texts: Iterable[str], role: Role | None = None, speaker: str | None = None) -> int:
        """Roles alternate unless one is given. Returns the last seq."""
        messages = [self._message(seq, text, role, speaker) for seq, text in enumerate(texts, self.head + 1)]
        self.head += len(messages)
        with self.services.database.write() as tx:
            events.append(tx, [(self.conversation.pk, events.Entry(message, 0)) for message in messages])
            tx.run("UPDATE conversations SET head = :head WHERE pk = :pk", head=self.head, pk=self.conversation.pk)
        return self.head

    def index(self, policy: Policy, upto: int) -> None:
        index_log(self.services, owner_of(self.conversation), policy, upto)

    def turn(self, text: str, *, at: int | None = None, facts: Iterable[Fact] = (), **recall: Any) -> Turn:
        """The turn of a message that follows seq `at`, with the six before it as the recent window."""
        head = self.head if at is None else at
        message = self._message(head + 1, text, "user", None)
        plan = Plan(
            turn="turn",
            conversation=self.conversation,
            mode="preview",
            policy="policy",
            counter="bytes",
            seqs=[message.seq],
            request=[message.seq],
            as_of=head,
            until=(message.seq, message.seq),
            start=max(1, head - 5),
            recent_room=1000,
            tokens_before_start=0,
            users=[],
            is_group=False,
            state_version=0,
        )
        turn = turn_of(self.services, self.services.cache, plan, policy(**recall), [message], [message])
        turn.facts = list(facts)
        return turn

    def section(self, text: str, **options: Any) -> Section:
        return Facts().build(self.turn(text, **options))

    def recalled(self, text: str, **options: Any) -> list[str]:
        """The best first. A later word on one of them has no score, and comes last."""
        items = [item for item in self.section(text, **options).items if item.group == "recalled"]
        return [item.text for item in sorted(items, key=lambda item: item.score is None)]

    def _message(self, seq: int, text: str, role: Role | None, speaker: str | None) -> Message:
        day, minute = divmod(seq - 1, A_DAY)
        at = (OPENED + timedelta(days=day, minutes=minute)).timestamp()
        role = role or ("user" if seq % 2 else "assistant")
        return Message(seq, f"m{seq}", role, text, at, "ana", speaker, anchor=seq, session=day * A_DAY + 1)
