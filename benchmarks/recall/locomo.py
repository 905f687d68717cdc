"""LoCoMo's file format (Maharana et al., arXiv:2402.17753) as messages and questions."""

import json
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from prebrief.schemas.event import Message

UNANSWERABLE = 5


class Question(NamedTuple):
    text: str
    evidence: frozenset[int]
    """The seqs of the messages that answer it."""
    category: int = 0
    upto: int | None = None
    """How many messages precede it; by default all."""
    at: datetime | None = None


class Chat(NamedTuple):
    name: str
    messages: list[Message]
    questions: list[Question]
    conversations: Sequence[int] = ()
    """For each message, if they are not all in one."""

    @property
    def asked_at(self) -> datetime:
        return datetime.fromtimestamp(self.messages[-1].at, UTC) + timedelta(days=1)


def load(path: Path) -> list[Chat]:
    return [_chat(sample) for sample in json.loads(path.read_bytes())]


def _chat(sample: dict[str, Any]) -> Chat:
    dialogue = sample["conversation"]
    messages: list[Message] = []
    for name in takewhile(dialogue.__contains__, (f"session_{number}" for number in count(1))):
        opened = datetime.strptime(f"{dialogue[f'{name}_date_time']} +0000", "%I:%M %p on %d %B, %Y %z").timestamp()
        first = len(messages) + 1
        for seq, line in enumerate(dialogue[name], first):
            picture = line.get("blip_caption")
            messages.append(
                Message(
                    seq=seq,
                    id=line["dia_id"],
                    role="user" if line["speaker"] == dialogue["speaker_a"] else "assistant",
                    text=f"{line['text']} [image: {picture}]" if picture else line["text"],
                    at=opened + 30 * (seq - first),
                    speaker=line["speaker"],
                    session=first,
                )
            )

    seqs = {_numbers(message.id)[0]: message.seq for message in messages}
    questions = []
    for label in sample["qa"]:
        evidence = frozenset(seqs[cited] for cited in _numbers(" ".join(label["evidence"])) if cited in seqs)
        if evidence and label["category"] != UNANSWERABLE:
            questions.append(Question(label["question"], evidence, label["category"]))
    return Chat(sample["sample_id"], messages, questions)


def _numbers(ids: str) -> list[tuple[int, int]]:
    """The labels spell ids in several ways: "D1:3", "D:1:3", "D1:03; D2:1"."""
    return [(int(session), int(line)) for session, line in re.findall(r"(\d+):(\d+)", ids)]
