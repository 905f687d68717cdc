"""Where an event stands in its conversation: its session, its place in reading order, and whose it is."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import orjson

from prebrief.pipeline.rules.text.labels import EXPIRED, labelled
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import Entry, Event, Message

_OPEN_GROUPS = 4


@dataclass
class LogState:
    """What the log so far adds up to. It is kept with the conversation, so that placing an event reads nothing.

    Older nodes cannot read a new field, here or in a plan. Add a migration with one, even if empty, to keep them out.
    """

    at: float | None = None
    tokens: int = 0
    session: int = 1
    session_position: int = 0
    user: str | None = None
    user_seq: int = 0
    group_from: int | None = None
    """The message with which a second user spoke, or which said that others are there."""
    is_declared_group: bool = False
    burst: int = 0
    """The first of the user messages that nothing has come between; 0 once something has."""
    calls: dict[str, list[Any]] = field(default_factory=dict)
    """Tool calls with no result yet: the anchor, seq and user of the message that made each."""
    results: dict[str, list[int]] = field(default_factory=dict)
    """The results so far, by the seq of the message whose calls they answer."""
    counted_by: str = ""
    counted_from: int = 0
    """From this message on, every stored count was made in one way, which `counted_by` names."""
    assistant: str | None = None
    """The last that a message named."""
    space: str | None = None
    """That of the newest messages."""
    is_temporary: bool = False

    @classmethod
    def parse(cls, stored: str | None) -> Self:
        return cls(**orjson.loads(stored)) if stored else cls()

    def dump(self) -> str:
        return orjson.dumps(self).decode()

    @property
    def newest_calls(self) -> dict[str, list[Any]]:
        newest = max((call[1] for call in self.calls.values()), default=0)
        return {name: call for name, call in self.calls.items() if call[1] == newest}

    @property
    def owner(self) -> str | None:
        """The user whose other conversations may recall this one."""
        return None if self.is_temporary or self.group_from is not None else self.user

    def is_group_at(self, seq: int) -> bool:
        return self.group_from is not None and self.group_from <= seq

    def declare_group(self, seq: int) -> None:
        if self.group_from is None:
            self.group_from, self.is_declared_group = seq, True

    def note_counting(self, way: str, seq: int) -> None:
        if way != self.counted_by:
            self.counted_by, self.counted_from = way, seq

    def place(
        self, event: Event, event_id: str, seq: int, now: float, tokens: int, answered: Message | None, idle: float
    ) -> tuple[Entry, list[int]]:
        """Move past one event. Returns its entry, and the events that a model could now answer because of it."""
        at = event.at.timestamp() if event.at else now
        gap = 0.0 if self.at is None else max(0.0, at - self.at)
        call = self.calls.pop(event.tool_call_id, None) if event.tool_call_id else None
        if gap >= idle and answered is None and call is None:
            self.session, self.session_position = seq, self.tokens

        self.assistant = event.assistant or self.assistant
        if event.is_temporary and not self.is_temporary:
            if seq > 1:
                raise InputError(
                    f'field "is_temporary": conversation "{event.conversation}" has messages already, which may have '
                    "been remembered. Start a new conversation, or erase this one."
                )
            self.is_temporary = True
        if event.is_group:
            self.declare_group(seq)
        prompts: list[int] = []
        if event.role == "user":
            anchor, user, prompts = seq, event.user or event.conversation, [seq]
            self._note_speaker(user, seq)
        elif call is not None:
            anchor, user, prompts = call[0], call[2], self._note_result(call[1], seq)
        elif answered is not None:
            anchor, user = answered.anchor, answered.user
        else:
            anchor, user = seq, event.user or self.user or event.conversation
        if event.role != "user" and anchor >= self.user_seq:
            self.burst = 0
        if event.tool_calls:
            self._note_calls([each.id for each in event.tool_calls], [anchor, seq, user])

        message = as_message(event, event_id, at)._replace(
            seq=seq, user=user, tokens=tokens, anchor=anchor, session=self.session, gap=gap, space=self.space
        )
        entry = Entry(
            message,
            self.tokens,
            at_given=event.at is not None,
            answers=None if answered is None else answered.seq,
            is_prompt=bool(prompts),
            session_position=self.session_position,
        )
        self.at = at
        self.tokens += tokens
        return entry, prompts

    def go_back(self, kept: Sequence[Entry], last_user: Message | None, gone: Collection[int]) -> None:
        """To where it stood without the messages `gone`. `kept` is the last exchange that is left, in log order."""
        last = kept[-1] if kept else None
        self.at, self.burst = last and last.message.at, 0
        self.session, self.session_position = (last.message.session, last.session_position) if last else (1, 0)
        self.user, self.user_seq = (last_user.user, last_user.seq) if last_user else (None, 0)
        self.calls = {name: call for name, call in self.calls.items() if call[1] not in gone}
        self.results = {group: [seq for seq in seqs if seq not in gone] for group, seqs in self.results.items()}
        for message in (entry.message for entry in kept):
            if message.tool_calls:
                self.results.pop(str(message.seq), None)
                self._note_calls(
                    [call["id"] for call in message.tool_calls], [message.anchor, message.seq, message.user]
                )
            elif call := self.calls.pop(message.tool_call_id or "", None):
                self._note_result(call[1], message.seq)

    def _note_speaker(self, user: str, seq: int) -> None:
        if self.group_from is None and self.user not in (None, user):
            self.group_from = seq
        self.user, self.user_seq, self.burst = user, seq, self.burst or seq

    def _note_result(self, group: int, seq: int) -> list[int]:
        self.results.setdefault(str(group), []).append(seq)
        return [] if any(call[1] == group for call in self.calls.values()) else self.results.pop(str(group))

    def _note_calls(self, names: list[str], call: list[Any]) -> None:
        calls = self.calls | dict.fromkeys(names, call)
        groups = sorted({each[1] for each in calls.values()})[-_OPEN_GROUPS:]
        self.calls = {name: each for name, each in calls.items() if each[1] in groups}
        self.results = {group: seqs for group, seqs in self.results.items() if int(group) in groups}


def as_message(event: Event, event_id: str = "", at: float = 0.0) -> Message:
    """An event's own content, before it has a place."""
    return Message(
        0,
        event_id,
        event.role,
        event.text or "",
        at,
        speaker=event.speaker,
        tool_calls=[call.model_dump() for call in event.tool_calls] if event.tool_calls else None,
        tool_call_id=event.tool_call_id,
        reply_to=event.reply_to,
        extra=event.extra,
        ending=event.ending,
        attachments=[each.described for each in event.attachments] if event.attachments else None,
    )


def first_difference(event: Event, stored: Entry) -> str | None:
    """The field in which an event differs from the one stored under its id; None if it is a repeat."""
    new, old = as_message(event), stored.message
    if new.attachments and not old.attachments and old.text == labelled(new, EXPIRED):
        new = new._replace(text=old.text, attachments=None)
    if new.extra and "tool_calls" not in (old.extra or {}):
        # The first release did not keep the signatures on an event's calls.
        new = new._replace(extra={key: value for key, value in new.extra.items() if key != "tool_calls"} or None)
    for name in ("role", "text", "speaker", "tool_calls", "tool_call_id", "reply_to", "extra", "attachments"):
        if getattr(new, name) != getattr(old, name):
            return name
    if event.role == "user" and (event.user or event.conversation) != old.user:
        return "user"
    if event.at is not None and stored.at_given and abs(event.at.timestamp() - old.at) > 0.001:
        return "at"
    return None


def steps_of_runs(events: Sequence[Event], *, is_live: bool) -> dict[int, str]:
    """The calls and results that lead up to an answer in the same batch, each with what that answer replies to.

    In a history they must name it too, as an export's do.
    """
    steps: dict[int, str] = {}
    answers: dict[str, tuple[str, list[int], int]] = {}
    for at in reversed(range(len(events))):
        event = events[at]
        target, run, last = answers.pop(event.conversation, (None, [], at))
        names_it = event.reply_to == target or (is_live and event.reply_to is None)
        if target and names_it and event.role != "user" and event.id != target:
            run.append(at)
            answers[event.conversation] = target, run, at
            # Results count only once their call is found, since one that was logged earlier has had its own turn.
            # The agent's words count if a step follows them.
            if (event.tool_calls and len(run) > 1) or (event.role == "assistant" and run == [at] and last in steps):
                steps |= dict.fromkeys(run, target)
                run.clear()
        elif event.role == "assistant" and event.reply_to:
            answers[event.conversation] = event.reply_to, [], at
    return steps
