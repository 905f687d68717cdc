"""Skills and knowledge: a folder of Markdown, listed in brief in the system message and loaded beside a message."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from prebrief.pipeline.memory.recall import vectors_for
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import Provider
from prebrief.pipeline.providers.folder import folder_at
from prebrief.pipeline.rules.documents.parse import Document, excerpt
from prebrief.pipeline.rules.documents.ranking import Bar, Match, with_earlier
from prebrief.pipeline.rules.focus.by_rules import is_small_talk
from prebrief.schemas.base import Model
from prebrief.schemas.context import ReceiptRow
from prebrief.schemas.decision import Catalogue, Offer
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.section import Item, Layer, Section
from prebrief.schemas.settings.providers import Point

_COMMAND = re.compile(r"(?<!\S)/([\w./-]*\w)")
_MOST_OFFERED = 60
_LIKELY = 2
"""Documents after these are guesses, which take only room that nothing else wants."""


class _Options(Model):
    folder: Path
    load: Literal["relevant", "all"] = "relevant"
    max_documents: int | None = Field(None, ge=1, le=100)
    document_tokens: int = Field(2000, ge=50, description="Of a longer document, the passages that match are loaded.")
    list_tokens: int = Field(1000, ge=0)


class Knowledge(Provider):
    name = "knowledge"
    # A document that the message needs is worth more than the oldest of the recent messages.
    priority = 75
    points: tuple[Point, ...] = ("turn", "session_start", "before_skill")
    max_documents = 12
    bar = Bar(score=0.15, belief=0.005)
    list_heading = "Documents, of which those that a message needs are shown beside it"

    def __init__(self, **options: Any) -> None:
        self.settings = _Options(**options)
        self.folder = folder_at(self.settings.folder)
        self.max_documents = self.settings.max_documents or self.max_documents
        self.stable = self.settings.load == "all"
        try:
            unreadable = self.folder.contents().unreadable
        except OSError as error:
            raise SettingsError(f"cannot read the folder {error.filename}: {error.strerror}. Check the path") from None
        # Only when a folder is first opened: a bad edit must not stop a node that is running.
        if unreadable and not self.folder.is_in_use:
            file, cause = next(iter(unreadable.items()))
            raise SettingsError(f"{self.settings.folder / file}: {cause}")
        self.folder.is_in_use = True

    def _companion(self) -> Provider | None:
        return Listing(self) if self.settings.load == "relevant" and self.settings.list_tokens else None

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        """Of a large folder, a model is shown those that match best."""
        if self.settings.load == "all":
            super()._offer(turn, catalogue, is_optional=is_optional)
            return
        try:
            catalogue.matches[self.name] = {each.document.name: each.belief for each in self.matches(turn)}
            catalogue.asked_for += [self.name] if self.named(turn) else []
            index = self.folder.index(vectors_for(turn.policy.recall))
        except UnavailableError:
            raise
        except Exception:
            # It fails again in its branch, which puts the cause in the receipt.
            catalogue.asked_for.append(self.name)
            return
        if turn.policy.focus.decider == "model":
            shown = index.likeliest(turn.text, [each.text for each in turn.previous], _MOST_OFFERED)
            catalogue.documents += [Offer(self.name, each.name, each.description) for each in shown]

    def cache_key(self, turn: Turn) -> Hashable:
        return turn.text, *(each.seq for each in turn.previous)

    def matches(self, turn: Turn) -> list[Match]:
        if is_small_talk(turn.text, turn.previous):
            return []
        index = self.folder.index(vectors_for(turn.policy.recall))
        return index.needed(turn.text, [each.text for each in turn.previous], self.max_documents, self.bar)

    def named(self, turn: Turn) -> dict[str, str]:
        """The documents that the application or the user asks for by name, each with the reason."""
        documents, in_state = self.folder.contents().documents, turn.state.get(self.name)
        asked = dict.fromkeys([turn.text.strip(), *_COMMAND.findall(turn.text)], "the message names it")
        listed = in_state if isinstance(in_state, list) else [in_state]
        asked |= {name: "the state names it" for name in listed if isinstance(name, str)}
        return {name: reason for name, reason in asked.items() if name in documents}

    def build(self, turn: Turn) -> Section:
        documents, unreadable, _ = self.folder.contents()
        if self.settings.load == "all":
            items = [_item(each, each.text, "all are loaded") for each in documents.values()]
        else:
            named = self.named(turn)
            items = [_item(documents[name], documents[name].text, named[name]) for name in named if name in documents]
            chosen = [self._loaded(turn, *each) for each in self._chosen(turn) if each[0].name not in named]
            items += chosen[:_LIKELY] + [each.model_copy(update={"tier": 3}) for each in chosen[_LIKELY:]]
        left_out = [self._row(file, "missing", cause) for file, cause in unreadable.items()]
        if rest := len(documents) - len(items):
            left_out.append(self._row(f"{rest} of {len(documents)} documents", "dropped", "not needed for the message"))
        return Section(items=items, left_out=left_out, data={"degraded": [f"{self.name}.file"]} if unreadable else {})

    def _chosen(self, turn: Turn) -> list[tuple[Document, str, float | None]]:
        if turn.plan.decision is None:
            return [(each.document, "it matches the message", each.belief) for each in self.matches(turn)]
        documents, prefix = self.folder.contents().documents, f"{self.name}/"
        names = [each.removeprefix(prefix) for each in turn.plan.decision["documents"] if each.startswith(prefix)]
        chosen = [documents[name] for name in names if name in documents][: self.max_documents]
        return [(each, "the first pass chose it", None) for each in chosen]

    def _loaded(self, turn: Turn, document: Document, reason: str, score: float | None) -> Item:
        room = self.settings.document_tokens
        if turn.counter.text(document.text) <= room or not document.passages:
            return _item(document, document.text, reason, score)
        index = self.folder.index(vectors_for(turn.policy.recall))
        scores = index.passage_scores(document, with_earlier(turn.text, [each.text for each in turn.previous]))
        return _item(document, excerpt(document, scores, room, turn.counter), f"{reason}; its best passages", score)

    def _row(self, source: str, outcome: Literal["missing", "dropped"], reason: str) -> ReceiptRow:
        return ReceiptRow(section=self.name, source=source, tokens=0, outcome=outcome, reason=reason)


class Skills(Knowledge):
    name = "skills"
    priority = 76
    layer: Layer = "system"
    # A document too many costs tokens, but the wrong instructions do harm.
    max_documents = 2
    bar = Bar(score=0.25, belief=0.25)
    list_heading = "Skills, whose instructions are shown beside a message that needs them"

    def _loaded(self, turn: Turn, document: Document, reason: str, score: float | None) -> Item:
        """Instructions with steps missing would mislead."""
        return _item(document, document.text, reason, score)


class Listing(Provider):
    """One line for each document of a folder. It is the same every turn, so prompt caches pay for it."""

    stable = True

    def __init__(self, of: Knowledge) -> None:
        self.of = of
        self.name, self.layer, self.points = f"{of.name}.list", of.layer, of.points

    def _offer(self, turn: Turn, catalogue: Catalogue, *, is_optional: bool) -> None:
        """It goes with its provider."""

    def include(self, turn: Turn) -> bool:
        """Once the first pass has chosen from the list, the second has no use for it."""
        chosen = turn.plan.decision["documents"] if turn.plan.decision else ()
        return not any(name.startswith(f"{self.of.name}/") for name in chosen)

    def build(self, turn: Turn) -> Section:
        documents, room = self.of.folder.contents().documents.values(), self.of.settings.list_tokens
        lines = [f"- {each.name}: {each.description}" for each in documents]
        if turn.counter.text("\n".join(lines)) > room:
            lines = [f"- {each.name}" for each in documents]
        shown = len(lines)
        while shown and (tokens := turn.counter.text("\n".join(lines[:shown]))) > room:
            shown = min(shown - 1, shown * room // tokens)
        if not shown:
            return Section()
        text = "\n".join([*lines[:shown], *([f"and {len(lines) - shown} more"] if lines[shown:] else [])])
        return Section(items=[Item(text=text, source=f"{shown} documents in brief", heading=self.of.list_heading)])


def _item(document: Document, text: str, reason: str, score: float | None = None) -> Item:
    return Item(text=text, source=document.name, heading=document.name, reason=reason, score=score)
