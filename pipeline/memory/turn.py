"""A turn as its providers see it: its plan, and what that lets them read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from zoneinfo import ZoneInfo

from prebrief.pipeline.cache import Cache
from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.user_memory import memory_of, memory_with
from prebrief.pipeline.rules.facts.log import View
from prebrief.pipeline.rules.facts.user_memory import Change, UserMemory
from prebrief.pipeline.rules.request.window import Rooms
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import edits, events
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact, Profile
from prebrief.schemas.part import Part
from prebrief.schemas.plan import Plan
from prebrief.schemas.policy import Policy
from prebrief.schemas.recalled import SEARCHED_CHARACTERS
from prebrief.schemas.settings.providers import Point

_PREVIOUS, _LOOK_BACK = 2, 12


@dataclass
class Turn:
    """What a provider is told. Its properties are public; its fields are for the built-in providers."""

    services: Services = field(repr=False)
    plan: Plan
    policy: Policy = field(repr=False)
    new: list[Message] = field(repr=False)
    """The turn's own events: user messages, or tool results."""
    asked: list[Message] = field(repr=False)
    """The user's messages that the turn answers. Empty only if a tool loop began without one."""
    cache: Cache = field(repr=False)
    """As it was before the turn was read."""
    rooms: Rooms = field(repr=False)
    cited: dict[str, Json] | None = None
    """In a replay or a tool loop, what each provider put under "cites" in its section's data."""
    unsaved: Sequence[Change] = ()
    """In a preview, what the new message would add to its user's facts."""
    reused: Mapping[str, Part] | None = field(default=None, repr=False)
    """In a tool loop, all that its first turn recorded, failures too, so that the opening stays as it is."""
    stand_in_room: int | None = None
    """In the inspector's trials, a room whose stored summaries stand in for those that would take long to roll."""

    @property
    def tenant(self) -> str:
        return self.plan.conversation.tenant

    @property
    def conversation(self) -> str:
        return self.plan.conversation.name

    @property
    def user(self) -> str:
        return (self.asked or self.new)[-1].user

    @property
    def is_group(self) -> bool:
        return self.plan.is_group

    @property
    def space(self) -> str | None:
        """The assistant that answers, if it keeps its memory to itself."""
        return (self.asked or self.new)[-1].space

    @property
    def point(self) -> Point:
        return self.plan.point

    @property
    def text(self) -> str:
        """What the user asked, with captions and transcripts. It stays the same through a tool loop."""
        captions = (each.get("text") for message in self.asked for each in message.attachments or ())
        return "\n".join([*(message.text for message in self.asked), *filter(None, captions)])

    @lazy
    def previous(self) -> list[Message]:
        """The last two messages before the user's, oldest first. Tool calls and results are passed over."""
        with self.services.database.read() as tx:
            first = (self.asked or self.new)[0].seq
            before = events.preceding(tx, self.plan.conversation, first, _LOOK_BACK, most=SEARCHED_CHARACTERS)
        return [message for message in before if message.role != "tool" and message.text.strip()][-_PREVIOUS:]

    @property
    def now(self) -> datetime:
        """When the user asked, in their zone. Use this and not the wall clock, so that a replay agrees."""
        return moment((self.asked or self.new)[-1].at).astimezone(self.zone)

    @lazy
    def zone(self) -> tzinfo:
        return ZoneInfo(self.profile.timezone or self.policy.timezone)

    @lazy
    def profile(self) -> Profile:
        """Empty in a group, since it was given in private."""
        return Profile() if self.is_group or not self.user_memories else self.user_memories[0].profile

    @lazy
    def facts(self) -> list[Fact]:
        """The current facts of those who are speaking, less what a group must not see."""
        return [fact for user_memory in self.user_memories for fact in user_memory.current]

    @lazy
    def state(self) -> Json:
        """What the application has set for this conversation."""
        if not self.plan.state_version:
            return {}
        with self.services.database.read() as tx:
            return edits.state(tx, self.plan.conversation.pk, self.plan.state_version)

    @property
    def view(self) -> View:
        return View(self.conversation if self.is_group else None, self.space, is_whole=False)

    @lazy
    def user_memories(self) -> list[UserMemory]:
        if self.unsaved:
            return [memory_with(self.services, self.cache, self.plan.users[0], self.unsaved, self.view)]
        return [memory_of(self.services, self.cache, user, self.view) for user in self.plan.users]

    @lazy
    def counter(self) -> TokenCounter:
        return self.services.counter(self.policy, self.plan.counter)
