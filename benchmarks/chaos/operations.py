"""A second tenant, whose application picks assistants and takes things back, and notes when each was acknowledged."""

import math
import random
import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.chaos.model import TOOLS
from benchmarks.chaos.traffic import Traffic
from prebrief import ConflictError, NotFoundError

TENANT = "revising"
DECLARED, STORED = ("bikes", "boats", "books"), "stored"

# Every text has a word of its own, such as Zq17x, which survives in a fact, a summary or an index.
_WORD = re.compile(r"zq\d+x|@b\d+@")
_WEIGHTS = {
    "send": 10,
    "run": 2,
    "interrupt": 1,
    "edit": 3,
    "rewind": 1,
    "regenerate": 1.5,
    "cancel": 1,
    "cancel with text": 1,
    "erase": 2,
}
_SENDS = ("send", "run", "interrupt")
_TEXTS = ("I live in {}.", "My dog is called {}.", "Is the saddle that I ordered from {} on its way? It is urgent.")
_PADDING = " The chain skips in the highest gear, and the rear brake squeals when it rains."


class Setup(NamedTuple):
    """What a request must have, and no other's."""

    prompts: list[str]
    tools: list[str]
    model: str


@dataclass
class Said:
    """A user's message."""

    id: str
    conversation: str
    setup: Setup
    words: list[str] = field(default_factory=list)
    """Of its first text and its edits."""
    steps: list[str] = field(default_factory=list)
    """The words of the agent's run that came with it, which are its events' ids too."""
    fate: str = "stands"
    assistant: str = ""
    options: dict = field(default_factory=dict)


class Done(NamedTuple):
    kind: str
    conversation: str
    began: float
    acknowledged: float


@dataclass
class Ledger:
    said: list[Said] = field(default_factory=list)
    done: list[Done] = field(default_factory=list)
    written: dict[str, float] = field(default_factory=dict)
    """When each word was first sent."""
    taken_back: dict[str, float] = field(default_factory=dict)
    """When the call that took each word back returned."""
    cancelled: dict[str, list[str]] = field(default_factory=dict)
    """By turn, the words that its user had seen."""

    @property
    def counts(self):
        return Counter(each.kind for each in self.done)


def words_in(text):
    return _WORD.findall(text.lower())


def assistant(name):
    tool = {"type": "function", "function": TOOLS[0]["function"] | {"name": f"tool_{name}"}}
    return {"model": name, "policy": {"budget": 1500, "persona": f"You are prompt_{name}.", "tools": [*TOOLS, tool]}}


def setup_of(name, options):
    return Setup(
        re.findall(r"prompt_\w+", options.get("system", f"prompt_{name}")), [f"tool_{name}"], options.get("model", name)
    )


def operations(seed, count, conversations):
    """Half of them follow hard on the last, so that they meet an open turn."""
    chance = random.Random(f"operations {seed}")
    name = "r0"
    for number in range(count):
        name = name if chance.random() < 0.5 else f"r{chance.randrange(conversations)}"
        (kind,) = chance.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        yield {"conversation": name, "id": number, "kind": kind, "seed": chance.random()}


class Reviser(Traffic):
    def __init__(self, cluster, events):
        super().__init__(cluster, events, TENANT)
        self.ledger = Ledger()
        self._standing, self._accepted = defaultdict(list), {}
        self._client.assistants.put(STORED, assistant(STORED))

    def say_last_words(self):
        """One more message in each conversation, which nothing takes back, so that a stuck one shows."""
        last = [{"conversation": name, "kind": "send", "seed": name} for name in sorted(self._standing)]
        self._events = (each | {"id": 10**6 + number} for number, each in enumerate(last))
        self.release(len(last), 0)

    def _perform(self, event):
        name, chance = event["conversation"], random.Random(event["seed"])
        standing = self._standing[name]
        kind, word, began = event["kind"] if standing else "send", f"zq{event['id']}x", time.time()
        self.ledger.written[word] = began
        text = chance.choice(_TEXTS).format(word.title()) + _PADDING * chance.randint(0, 4)
        gone = []
        if kind in _SENDS:
            self._say(kind, name, event["id"], text, chance)
        elif kind == "regenerate":
            self._until_acknowledged(self._client.regenerate, name)
        elif kind == "rewind":
            gone = self._rewind(standing, chance.randint(1, min(3, len(standing))))
        elif kind.startswith("cancel"):
            self._cancel(standing[-1], None if kind == "cancel" else text)
        else:
            said = chance.choice([standing[-1], chance.choice(standing)])
            gone = list(said.words)
            if kind == "edit":
                self._until_acknowledged(self._client.edit, name, said.id, text)
                said.words.append(word)
            else:
                self._until_acknowledged(self._client.erase_message, name, said.id)
                said.fate = "unknown" if self._stopped.is_set() else "erased"
                standing.remove(said)
        now = math.inf if self._stopped.is_set() else time.time()
        self.ledger.done.append(Done(kind, name, began, now))
        for each in gone:
            self.ledger.taken_back.setdefault(each, now)

    def _say(self, kind, name, number, text, chance):
        own = chance.choice([*DECLARED, STORED])
        choices = {"system": f"You are prompt_{number}.", "model": chance.choice(DECLARED), "budget": 1200}
        options = {option: value for option, value in choices.items() if chance.random() < 0.2}
        said = Said(f"m{number}", name, setup_of(own, options), words_in(text), assistant=own, options=options)
        options["interrupt"] = kind == "interrupt"
        events = [{"id": said.id, "text": text, "assistant": own, "options": options}]
        if kind == "run":
            said.steps = call, result, answer = [f"zq{step}0000000{number}x" for step in (1, 2, 3)]
            calls = [{"id": call, "type": "function", "function": {"name": "find_order", "arguments": "{}"}}]
            events += [
                {"id": call, "role": "assistant", "text": call, "tool_calls": calls},
                {"id": result, "role": "tool", "text": result, "tool_call_id": call},
                {"id": answer, "role": "assistant", "text": answer, "reply_to": said.id},
            ]
        events = [each | {"conversation": name} for each in events]
        if accepted := self._until_acknowledged(self._client.send, events):
            self._accepted[said.id] = accepted[0]
            self._standing[name].append(said)
            self.ledger.said.append(said)

    def _rewind(self, standing, count):
        gone, standing[-count:] = standing[-count:], []
        # A try whose acknowledgement was lost has set it aside already. If none has, the checks find the words.
        with suppress(NotFoundError):
            self._until_acknowledged(self._client.rewind, gone[0].conversation, gone[0].id)
        for said in gone:
            said.fate = "set aside"
        return [word for said in gone for word in said.words + said.steps]

    def _cancel(self, said, text):
        # A message has no turn left if another in its burst was erased.
        with suppress(ConflictError):
            status = self._until_acknowledged(self._client.cancel, self._accepted[said.id], text)
            if status and status.cancelled:
                self.ledger.cancelled.setdefault(status.turn, words_in(text or ""))
