"""Which attachments a request holds as files.

Each has a label in its message's text, and the text is chosen as if there were no more to it. A new file is given its
room before that. Older ones get only what the text leaves, so they are the first to go.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

from prebrief.pipeline.rules.request.choose import Candidates, Selection, cost_of_tier_1
from prebrief.pipeline.rules.request.messages import FILES, PricedMessage, cost, repriced
from prebrief.pipeline.rules.request.receipt import row
from prebrief.pipeline.rules.request.render import Layout
from prebrief.pipeline.rules.text import labels
from prebrief.pipeline.rules.text.markup import escape, one_line
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.pipeline.rules.tokens.media_prices import PAGES_BY_URL, price
from prebrief.schemas.base import Json
from prebrief.schemas.event import Message
from prebrief.schemas.files import MAX_TEXT_BYTES, kind_of
from prebrief.schemas.policy import Policy
from prebrief.schemas.request_formats.families import family_of
from prebrief.schemas.request_formats.media import REFERENCE
from prebrief.schemas.request_formats.media_support import kinds_taken

_FRAME = 8
_FRAME_AFTER_RESULTS = 12
"""Chat Completions needs a further message for a tool's files."""
_MEASURES = {"text": "content", "image": "width", "document": "pages", "audio": "seconds"}
# What one request may hold. Past 20 images Anthropic takes only small ones, and base64 adds a third to the bytes.
_MOST = {"files": 20, "pages": 100, "bytes": 20 * 1024 * 1024}
_MOST_FOR_GEMINI = _MOST | {"bytes": 14_000_000}
_CLAUDE_IMAGE_BYTES, _CLAUDE_IMAGE_EDGE = 5 * 1024 * 1024 * 3 // 4, 8000
_NO_ROOM = "no room in the budget"


@dataclass(eq=False)
class _File:
    message: Message
    index: int
    described: Json
    refusal: str | None
    """Why no request for this model can hold it."""
    part: Json | None = None
    text: str = ""
    """A plain document, which goes in as text."""
    tokens: int = 0
    cost: int = 0
    """Its tokens before the model's margin, which is for text and not for a file's own price."""
    reason: str = ""


class Files:
    def __init__(
        self, candidates: Candidates, by_seq: Mapping[int, Message], policy: Policy, counter: TokenCounter
    ) -> None:
        self._counter = counter
        is_unknown = not family_of(policy.model).maker
        model = "claude-latest" if policy.format == "anthropic" and is_unknown else policy.model
        self._most = _MOST_FOR_GEMINI if family_of(model).maker == "gemini" else _MOST
        self._all = [
            _priced(_File(message, index, described, _refusal(described, message.role, policy, model)), model, counter)
            for each in chain(*candidates.exchanges, candidates.asked, *candidates.rounds)
            if each.seq and (message := by_seq[each.seq]).attachments
            for index, described in enumerate(message.attachments)
        ]
        self._new = {each.seq for each in chain(candidates.asked, *candidates.rounds[-1:])}
        self.shown: list[_File] = []

    @property
    def cost_of_parts(self) -> int:
        return sum(file.cost for file in self.shown if file.part)

    @property
    def are_short_of_room(self) -> bool:
        return any(not file.refusal and file not in self.shown for file in self._all)

    def take_new(self, candidates: Candidates, room: int, layout: Layout) -> int:
        """Starts the choice afresh, with those that fit beside tier 1. Returns their cost."""
        self.shown = []
        if new := [file for file in self._all if file.message.seq in self._new and not file.refusal]:
            room -= cost_of_tier_1(candidates.lines, layout) + cost(chain(candidates.asked, *candidates.rounds[-1:]))
            for file in new:
                room -= file.cost * self._take(file, room, "it came with the new message")
        return sum(file.cost for file in self.shown)

    def take_old(self, candidates: Candidates, chosen: Selection, spare: int, room: int) -> bool:
        """The newest first, and none past one that has left, so that none comes back as a tool loop grows."""
        old = [file for file in self._all if file.message.seq not in self._new and not file.refusal]
        before = len(self.shown)
        closed = "text needed the room" if old and _has_lost_text(candidates, chosen) else None
        for file in reversed(old):
            if file.cost > room or self._limit_passed([file]):
                self._take(file, room, "")
            elif closed:
                file.reason = closed
            elif self._take(file, spare, "its message is in the request, and the text left room for it"):
                spare -= file.cost
            else:
                closed = "older than one that was left out"
        chosen.is_pressed |= bool(closed and candidates.rounds)
        return len(self.shown) > before

    def give_up_oldest(self) -> None:
        self.shown.pop().reason = _NO_ROOM

    def _take(self, file: _File, room: int, reason: str) -> bool:
        cause = self._limit_passed([*self.shown, file]) or (_NO_ROOM if file.cost > room else None)
        file.reason = cause or reason
        if not cause:
            self.shown.append(file)
        return not cause

    def _limit_passed(self, files: list[_File]) -> str | None:
        held: Counter[str] = Counter()
        for each in (file.described for file in files if file.part):
            pages = each.get("pages", PAGES_BY_URL) if kind_of(each["media_type"]) == "document" else 0
            held.update(files=1, pages=pages, bytes=each.get("bytes", 0))
        passed = (f"a request holds at most {most:,} {name}" for name, most in self._most.items() if held[name] > most)
        return next(passed, None)

    def put_in(self, priced: list[PricedMessage]) -> list[PricedMessage]:
        by_seq: dict[int, list[_File]] = {}
        for file in sorted(self.shown, key=lambda file: file.index):
            by_seq.setdefault(file.message.seq, []).append(file)
        return [self._with(each, by_seq[each.seq]) if each.seq in by_seq else each for each in priced]

    def _with(self, each: PricedMessage, files: list[_File]) -> PricedMessage:
        text = each.message["content"]
        for file in files:
            label = escape(labels.opening(file.message.attachments or (), file.index))
            text = text.replace(label + labels.NOT_SHOWN, label)
        message = each.message | {"content": text + "".join(file.text for file in files)}
        parts = [file.part for file in files if file.part]
        return repriced(each, message | ({FILES: parts} if parts else {}), self._counter)

    def rows(self) -> Iterator[Json]:
        for file in self._all:
            seq, outcome = file.message.seq, "kept" if file in self.shown else "dropped"
            source = f"{labels.title(file.message.attachments or (), file.index)} of message {file.message.id}"
            reason = file.refusal or file.reason
            if outcome == "kept" and "file_url" in (file.part or {}).get("file", ()):
                reason += "; Chat Completions takes no document by URL, and gets a note"
            tier = 1 if seq in self._new else 3
            yield row("attachments", source, file.tokens, outcome, reason, tier=tier, first_seq=seq, last_seq=seq)


def with_parts(message: Json) -> Json:
    if FILES not in message:
        return message
    content = [*message[FILES], {"type": "text", "text": message["content"]}]
    return {key: value for key, value in message.items() if key != FILES} | {"content": content}


def _has_lost_text(candidates: Candidates, chosen: Selection) -> bool:
    """What a provider's own cap keeps out would be out in any budget."""
    is_whole = chosen.exchanges == candidates.exchanges and len(chosen.rounds) == len(candidates.rounds)
    is_cut = any(line.reason and line.part.name not in candidates.caps for line in chosen.lines)
    return not is_whole or is_cut or chosen.is_pressed or chosen.summary != candidates.summary


def _refusal(described: Json, role: str, policy: Policy, model: str | None) -> str | None:
    kind, maker = kind_of(described["media_type"]), family_of(model).maker
    if "hash" not in described and "url" not in described:
        return "it came with no data and no URL"
    if kind is None:
        return f"the APIs do not take {described['media_type']}"
    if kind not in kinds_taken(policy.model, policy.takes) or (kind, policy.format) == ("audio", "anthropic"):
        return f"the model takes no {kind} attachments"
    if kind != "text" and (role == "assistant" or (role, maker) == ("tool", "mistral")):
        return f"the API takes no file from the {role}"
    if "url" in described:
        is_taken = kind == "image" or (kind == "document" and maker != "gemini")
        return None if is_taken else "the API does not take this type by URL"
    if _MEASURES[kind] not in described:
        return f"it has more than {MAX_TEXT_BYTES:,} bytes of text" if kind == "text" else "it is damaged or locked"
    if kind == "image" and maker == "claude":
        is_over = described["bytes"] > _CLAUDE_IMAGE_BYTES
        if is_over or max(described["width"], described["height"]) > _CLAUDE_IMAGE_EDGE:
            return (
                f"the model takes no image over {_CLAUDE_IMAGE_BYTES:,} bytes or {_CLAUDE_IMAGE_EDGE:,} pixels a side"
            )
    return "the model takes no animated image" if described.get("animated") and maker == "gpt" else None


def _priced(file: _File, model: str | None, counter: TokenCounter) -> _File:
    if file.refusal:
        return file
    if "content" in file.described:
        title = labels.title(file.message.attachments or (), file.index)
        file.text = escape(f"\n[start of {title}]\n{file.described['content']}\n[end of {title}]")
        file.tokens = file.cost = counter.text(file.text)
    else:
        file.part, factor = _part(file.described, model), counter.margin.factor
        file.tokens = price(file.described, model, factor)
        frame = _FRAME + _FRAME_AFTER_RESULTS * (file.message.role == "tool")
        file.cost = (
            math.ceil(file.tokens / factor) + frame + counter.text(file.part.get("file", {}).get("filename", ""))
        )
    return file


def _part(described: Json, model: str | None) -> Json:
    media_type, reference = described["media_type"], REFERENCE + described.get("hash", "")
    address, kind = described.get("url") or f"data:{media_type};base64,{reference}", kind_of(media_type)
    if kind == "image":
        # Left to choose, the newer models keep every pixel, at a price with no bound.
        detail = {"detail": "high"} if family_of(model).maker == "gpt" else {}
        return {"type": "image_url", "image_url": {"url": address} | detail}
    if kind == "audio":
        form = "wav" if media_type == "audio/wav" else "mp3"
        return {"type": "input_audio", "input_audio": {"data": reference, "format": form}}
    name = escape(one_line(described.get("name", "document")))[:100].removesuffix(".pdf") + ".pdf"
    return {"type": "file", "file": {"filename": name, "file_url" if "url" in described else "file_data": address}}
