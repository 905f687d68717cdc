"""Fit tool rounds to a room, in large steps, so that between two steps a request only grows at its end.

The rounds are gone through in order, as they came. So the outcome follows from the log alone, and what was decided for
one request holds for the next.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, TypeVar

from prebrief.pipeline.rules.request.messages import as_chat_message
from prebrief.pipeline.rules.text.labels import labelled
from prebrief.pipeline.rules.tokens.allot import level
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tools import identifiers, results
from prebrief.schemas.event import Message
from prebrief.schemas.own_tools import offered_handle

T = TypeVar("T")

# As shares of the room:
_CUT_FIRST_ROUND, _CUT_ROUND = 0.75, 0.5
_AFTER_A_FOLD = 0.25
_MOST_FOLDED, _FOLDED_AFTER_A_DROP = 0.6, 0.35

_NEWEST_KEPT, _NAMING_MESSAGES = 3, 12
_LEAST_RESULT, _FRAME, _FOLDED_ARGUMENTS = 24, 24, 100

Round = list[Message]
"""A message with calls, and their results; or any other message, alone."""


@dataclass
class Folding:
    messages: list[Message] = field(default_factory=list)
    tokens: int = 0
    folded: list[int] = field(default_factory=list)
    """The seqs of the rounds whose results are one line each."""
    cut: list[tuple[int, int]] = field(default_factory=list)
    """The seq and the whole tokens of each result that is shortened."""
    gone: list[Round] = field(default_factory=list)
    """Too old to keep, even folded. Messages of plain words stay in `messages`, for the join to decide."""


def rounds_of(messages: Iterable[Message]) -> list[Round]:
    """Each stands where its last message does."""
    rounds: dict[int, Round] = {}
    callers: dict[str | None, int] = {}
    for message in messages:
        if message.role == "tool" and (caller := callers.pop(message.tool_call_id, None)):
            rounds[caller] = [*rounds.pop(caller), message]
        else:
            rounds[message.seq] = [message]
            for call in message.tool_calls or ():
                callers[call["id"]] = message.seq
    return list(rounds.values())


def recounted(message: Message, counter: TokenCounter, budget: int) -> Message:
    """A result that is far too long to fit is not worth counting."""
    if message.role == "tool" and len(message.text) > budget * results.MOST_CHARACTERS_A_TOKEN:
        return message._replace(tokens=max(message.tokens, len(message.text) // 4))
    return message._replace(tokens=counter.message(as_chat_message(message)))


def _afresh(_: Hashable, work: Callable[[], T]) -> T:
    return work()


@dataclass
class Folder:
    counter: TokenCounter
    conversation: str | None
    """For handles. None where the request has no tool that reads them."""
    once: Callable[[Hashable, Callable[[], Any]], Any] = _afresh
    """Remembers the work for each message from one turn to the next."""

    def fit(
        self, rounds: Sequence[Round], room: int, largest: int, *, is_loop: bool, before: Sequence[Round] = ()
    ) -> Folding:
        """A round over `largest` is shortened. What was said `before` the rounds may name things in their results."""
        shown, sizes, folds = list(rounds), list[int](), list[Round]()
        total = old = gone = 0
        for at, own in enumerate(rounds):
            size = self.cost(own, with_reasoning=is_loop)
            if total + size > room and size > largest and len(own) > 1:
                said = [*before[-_NAMING_MESSAGES:], *rounds[:1][:at], *rounds[max(1, at - _NAMING_MESSAGES) : at], own]
                shown[at] = self._cut(own, int(room * (_CUT_ROUND if at else _CUT_FIRST_ROUND)), said)
                size = self.cost(shown[at], with_reasoning=is_loop)
            sizes.append(size)
            if (total := total + size) <= room:
                continue
            while (next_ := len(folds)) < at and total - old > _AFTER_A_FOLD * room:
                if at - next_ < _NEWEST_KEPT and total <= room * (1 - _AFTER_A_FOLD / 2):
                    break
                folds.append(self.folded(rounds[next_]))
                size = self.cost(folds[-1])
                total, old, sizes[next_] = total - sizes[next_] + size, old + size, size
            if old > _MOST_FOLDED * room or total > room:
                while gone < len(folds) and (old > _FOLDED_AFTER_A_DROP * room or total > room):
                    total, old, gone = total - sizes[gone], old - sizes[gone], gone + 1
        pairs = zip(chain(*rounds[len(folds) :]), chain(*shown[len(folds) :]), strict=True)
        plain = [own for own in rounds[:gone] if not is_loop and not own[0].tool_calls]
        changed = (new for new, own in zip(folds[gone:], rounds[gone:], strict=False) if new != own)
        return Folding(
            list(chain(*plain, *folds[gone:], *shown[len(folds) :])),
            total,
            [message.seq for own in changed for message in own],
            [(whole.seq, whole.tokens) for whole, short in pairs if short is not whole],
            list(rounds[:gone]),
        )

    def cost(self, own: Round, *, with_reasoning: bool = False) -> int:
        extra = own[0].extra if with_reasoning else None
        return sum(each.tokens for each in own) + (self.counter.message({"extra": extra}) if extra else 0)

    def folded(self, own: Round) -> Round:
        if not own[0].tool_calls:
            return own
        call, *answers = own
        found: Round = self.once(
            _key(own), lambda: [self._folded_call(call), *(self._folded(call, one) for one in answers)]
        )
        return found

    def handle(self, message: Message) -> str:
        return offered_handle(self.conversation, message)

    def _folded_call(self, message: Message) -> Message:
        def short(arguments: str) -> str:
            return results.shortened(arguments, _FOLDED_ARGUMENTS, self.counter, handle=self.handle(message))

        calls = [
            call | {"function": call["function"] | {"arguments": short(call["function"]["arguments"])}}
            for call in message.tool_calls or ()
        ]
        return message if calls == message.tool_calls else self._counted(message._replace(tool_calls=calls))

    def _folded(self, call: Message, result: Message) -> Message:
        known = identifiers.in_text(" ".join(each["function"]["arguments"] for each in call.tool_calls or ()))
        line = results.folded(labelled(result), result.tokens, self.handle(result), known)
        short = self._counted(result._replace(text=line, attachments=None, extra=None))
        return short if short.tokens < result.tokens or result.attachments else result

    def _cut(self, own: Round, room: int, said: Sequence[Round]) -> Round:
        call, *answers = own
        ceiling = level([each.tokens for each in answers], room - min(call.tokens, room // 2))
        words = [text for each, *_ in said if each.role != "tool" for text in _words(each)]

        def cut(result: Message) -> Message:
            tokens, names = max(_LEAST_RESULT, ceiling - _FRAME), results.names_in(words)
            text = results.shortened(result.text, tokens, self.counter, names, self.handle(result))
            return result if text is result.text else self._counted(result._replace(text=text))

        key = _key(own), ceiling, hash(tuple(words))
        short = self.once(key, lambda: [cut(each) if each.tokens > ceiling else each for each in answers])
        return [call, *(new if new.text != old.text else old for new, old in zip(short, answers, strict=True))]

    def _counted(self, message: Message) -> Message:
        return message._replace(tokens=self.counter.message(as_chat_message(message)))


def _words(message: Message) -> list[str]:
    return [message.text, *(call["function"]["arguments"] for call in message.tool_calls or ())]


def _key(own: Round) -> Hashable:
    """By content too, since a preview's message is in no log."""
    return tuple((each.seq, each.id, hash(each.text)) for each in own)
