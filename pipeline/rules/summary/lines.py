"""What one message leaves in the summary."""

import re

from prebrief.pipeline.rules.text import sentences
from prebrief.pipeline.rules.text.importance import Reading
from prebrief.pipeline.rules.text.pasted import without_pasted
from prebrief.schemas.event import Message
from prebrief.schemas.summary import Line

LONGEST_WHOLE = 1200
ORDINARY_SHARE, ORDINARY_LEAST, ORDINARY_MOST = 0.4, 80, 280

_NAME = re.compile(r"(?<=[a-z,] )[A-Z][A-Za-z]|\d|@")
_NOT_IN_A_NAME = re.compile(r"[:#()\[\]]")


def names_something(message: Message) -> bool:
    """A name, a figure or a call. Where a script has no capitals, all that its user says may hold a name."""
    text = sentences.ends(message.text)
    is_caseless = message.role == "user" and not sentences.in_ascii_letters(text)
    return bool(message.tool_calls or is_caseless or (message.role != "tool" and _NAME.search(text)))


def kind_of(message: Message, reading: Reading) -> str:
    """An assistant's advice is full of "must" and "let's use", and would crowd out what the user settled."""
    kind = reading.weight.kind
    if message.role == "assistant" and kind != "routine":
        return kind if kind not in ("constraint", "open") and len(message.text) <= ORDINARY_MOST else "ordinary"
    return kind


def line_for(message: Message, reading: Reading, safe_text: str, day: str) -> Line | None:
    """`safe_text` is the message's text, bounded and without secrets. None leaves the message to its heading."""
    kind = kind_of(message, reading)
    if kind in ("routine", "ordinary") and not names_something(message):
        return None
    if kind == "routine":
        text = sentences.clipped(sentences.one_line(safe_text), ORDINARY_LEAST) if message.tool_calls else ""
    elif kind == "ordinary":
        text = _gist(safe_text, reading)
    else:
        # A decision that introduces a pasted document does not make that document a decision.
        text = sentences.one_line(
            without_pasted(safe_text) if len(safe_text) > ORDINARY_MOST and message.role == "user" else safe_text
        )
        if len(text) > LONGEST_WHOLE:
            text = around(text, reading.cue, LONGEST_WHOLE // 2)
    if not text:
        return None
    who = sentences.one_line(_NOT_IN_A_NAME.sub(" ", message.speaker[:32])) if message.speaker else ""
    return Line(message.seq, day, who or message.role, kind, round(reading.weight.score * 100), text)


def around(text: str, cue: str, length: int) -> str:
    """From the sentence that settles something, onwards."""
    start = max(0, text.find(sentences.one_line(cue)))
    return ("…" if start else "") + sentences.clipped(text[start:], length)


def _gist(text: str, reading: Reading) -> str:
    """The sentences with the most that is new, in their own order."""
    length = max(ORDINARY_LEAST, min(int(len(text) * ORDINARY_SHARE), ORDINARY_MOST))
    if len(text) <= ORDINARY_LEAST:
        return sentences.one_line(text)
    said = sentences.sentences(sentences.without_code(text))[:40] or [text]
    news = [len(sentences.words(each) & reading.new_terms) * (0.5 if each.endswith("?") else 1) for each in said]
    best, *others = sorted(range(len(said)), key=news.__getitem__, reverse=True)
    chosen, left = [best], length - len(said[best])
    for index in others:
        if news[index] and len(said[index]) < left:
            chosen.append(index)
            left -= len(said[index]) + 1
    # One sentence may run over, since half a sentence can say the opposite of the whole.
    return sentences.clipped(sentences.one_line(" ".join(said[index] for index in sorted(chosen))), length * 3 // 2)
