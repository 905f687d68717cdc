"""What a conversation leaves for whoever takes it over, read once from first message to last."""

import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

from prebrief.pipeline.rules.summary.lines import around, kind_of
from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.importance import LOOK_BACK, Reading, read_all
from prebrief.pipeline.rules.text.secrets import WITHHELD, without_secrets, without_secrets_after
from prebrief.schemas.event import Message

MOST_OF_A_KIND = 400
LONGEST_NOTE = 500

_SETTLED = {"decision": "decisions", "change": "decisions", "correction": "decisions", "constraint": "constraints"}
_CUES = {
    "blockers": r"blocked (?:on|by)|blocker(?=:| is)|waiting (?:on|for) (?!you|it\b)|stuck on"
    r"|can(?:not|'t) (?:proceed|continue|go on) (?:until|without)",
    "pending_work": r"to-?do(?=:)|next steps?(?=:| is| are)|next,? (?:we|i)(?:'ll| will| need| should)"
    r"|still (?:need|have) to|still needs?|remains? to be|left to do|(?:we|i) need to|remind me to"
    r"|not (?:yet )?(?:done|finished|implemented|written)|(?:haven't|have not) (?=\w+ [^.]{0,60}yet)",
    "verification": r"to (?:verify|confirm|reproduce|(?:check|test) (?:it|that|this))(?=[,:]| \w+[^.]{0,99}\brun)"
    r"|(?:verify|check|test|confirm) (?:it |this |that )?(?:with(?= `)|by running)|run `[^`]{0,99}(?:test|check|lint)"
    r"|run (?:pytest|make (?:test|check)|npm test|cargo test|go test|the tests)|acceptance criteria|is done when",
    "learnings": r"turn(?:s|ed) out|root cause|(?:cause|problem|bug|issue|culprit|fix) (?:was|is that)|caused by"
    r"|(?:we|i) (?:learn(?:ed|t)|found(?: out)?|discovered|reali[sz]ed|noticed) (?:that|the)|lesson(?=:| is)|gotcha"
    r"|(?:doesn't|does not|didn't|did not|won't) work because",
    "progress": r"(?:is|are) (?:now )?(?:done|finished|complete|fixed|merged|deployed|resolved|unblocked)"
    r"|(?:^|i |we |i've |we've |have )(?:just )?(?:finished|completed|fixed|merged|deployed|implemented|added|wrote"
    r"|written|shipped|received) (?=(?:the|an?|all|our) )|no longer blocked|now pass(?:es)?",
}
_CUE = re.compile(r"\b(?:" + "|".join(f"(?P<{kind}>{cue})" for kind, cue in _CUES.items()) + ")")
_DOUBT = re.compile(r"\b(?:if|maybe|perhaps|might|once|until|when)\b")


class Note(NamedTuple):
    seq: int
    at: float
    who: str
    text: str


class Notes:
    """Bounded in memory: of each kind, the newest are kept."""

    def __init__(self) -> None:
        self.by_kind: dict[str, deque[Note]] = defaultdict(lambda: deque(maxlen=MOST_OF_A_KIND))
        self.opening: Note | None = None
        self.last_reply: Note | None = None
        self.unanswered: deque[Note] = deque(maxlen=5)
        self.last_request: Note | None = None
        self.open_calls: dict[str, Note] = {}
        self.calls: deque[Note] = deque(maxlen=MOST_OF_A_KIND)
        """Calls that were answered. Their results are not kept, since they may be stale."""
        self.results = 0
        self._before: list[Message] = []

    def read(self, page: Sequence[Message]) -> None:
        last = self._before[-1] if self._before else None
        for message, reading in zip(page, read_all(page, self._before), strict=True):
            self._follow_calls(message)
            if message.role != "tool" and message.text.strip():
                self._read_text(message, reading, without_secrets_after(message, last))
            last = message
        self._before = [*self._before, *page][-LOOK_BACK:]

    def _follow_calls(self, message: Message) -> None:
        if message.role == "tool":
            self.results += 1
            if call := self.open_calls.pop(message.tool_call_id or "", None):
                self.calls.append(call)
        elif message.role == "assistant":
            # An assistant that speaks again has given up on the calls that it had open.
            self.open_calls = {}
            for each in message.tool_calls or ():
                arguments = sentences.clipped(
                    sentences.one_line(without_secrets(each["function"].get("arguments", ""))), 160
                )
                self.open_calls[each["id"]] = _note(message, f"{each['function']['name']}({arguments})")

    def _read_text(self, message: Message, reading: Reading, text: str) -> None:
        note = _note(message, text)
        if message.role == "user":
            self.opening = self.opening or (note if len(reading.terms) >= 3 else None)
            self.last_request = note
            self.unanswered.append(note)
        elif not message.tool_calls:
            self.last_reply = note
            self.unanswered.clear()
        noted = [each for each in sentences.sentences(sentences.without_code(text)) if self._note_cue(message, each)]
        settled = _SETTLED.get(kind_of(message, reading))
        if settled and text != WITHHELD:
            own = sentences.one_line(text)
            if noted or len(own) > LONGEST_NOTE:
                rest = " ".join(each for each in sentences.sentences(text) if each == reading.cue or each not in noted)
                own = rest if len(rest) <= LONGEST_NOTE else around(sentences.one_line(rest), reading.cue, LONGEST_NOTE)
            self._add(settled, _note(message, sentences.one_line(own)))

    def _note_cue(self, message: Message, sentence: str) -> bool:
        lowered = sentences.plain(sentence.lower())
        cue = _CUE.search(lowered)
        if not cue or not cue.lastgroup or sentences.is_question(sentence):
            return False
        if cue.lastgroup != "verification" and _DOUBT.search(lowered, 0, cue.start()):
            return False
        if cue.lastgroup == "progress":
            self._close(_stems(sentence))
        self._add(cue.lastgroup, _note(message, sentences.clipped(sentences.one_line(sentence), LONGEST_NOTE)))
        return True

    def _close(self, done: set[str]) -> None:
        """Work is no longer pending once a report of progress names most of it."""
        for kind in ("pending_work", "blockers"):
            for note in list(self.by_kind[kind])[-40:]:
                wanted = _stems(_CUE.sub("", sentences.plain(note.text.lower())))
                if wanted and len(wanted & done) >= 0.6 * len(wanted):
                    self.by_kind[kind].remove(note)

    def _add(self, kind: str, note: Note) -> None:
        notes = self.by_kind[kind]
        if repeat := next((each for each in notes if each.text == note.text), None):
            notes.remove(repeat)
        notes.append(note)


def _note(message: Message, text: str) -> Note:
    return Note(message.seq, message.at, sentences.clipped(message.speaker or message.role, 40), text)


def _stems(text: str) -> set[str]:
    return {word[:4] for word in sentences.content_words(text.replace("wrote", "written"))}
