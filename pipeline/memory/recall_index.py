"""Brings the index of a user's log, or a conversation's, up to date: from the cache, the stored segments, the log.

What is stored indexes the log as it was written. A conversation's revisions are laid over it in memory, so an edit
costs one message. A user's log has them as lines of its own.
"""

from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from prebrief.pipeline.adapters.embedder import BATCH, Embedder
from prebrief.pipeline.memory.revisions import revisions_of
from prebrief.pipeline.rules.positions import last_before
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.indexing import VERSION, Indexer
from prebrief.pipeline.rules.recall.segment import Segment, joined, with_rows, without
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import events, revisions, segments, user_log
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.segments import Owner
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.event import Message, Placed
from prebrief.schemas.plan import Conversation
from prebrief.schemas.recall_tool import is_copy
from prebrief.schemas.recalled import SEARCHED_CHARACTERS
from prebrief.schemas.revision import Revised

PAGE = 2048
PAGE_CHARACTERS = 1_000_000
"""Indexing a page takes many times its size in memory."""
_FIRST_PAGE = 128
UNSTORED = 32
"""Fewer messages than this are quicker to index again than to commit."""


class Recipe(NamedTuple):
    """How messages are indexed. Each name has its own segments, so a change of embedder never mixes vectors."""

    name: str
    vectors: WordVectors | None
    outside: Embedder | None = None
    width: int | None = None

    @property
    def indexer(self) -> str:
        return f"{VERSION}/{self.name}"

    def embed(self, placed: Sequence[Placed]) -> Array | None:
        return self.outside.embed([each.message.text for each in placed], self.width) if self.outside else None


@dataclass(frozen=True)
class _Held:
    segment: Segment | None = None
    stored: int = 0
    """The last place known to be in the database."""
    index: Index | None = None
    before: int = 0
    revision: int = 0
    """What `index` was made for: its end, and the last revision that touches it."""

    @property
    def last(self) -> int:
        return self.segment.last_place if self.segment else 0


def owner_of(conversation: Conversation) -> Owner:
    return Owner("conversations", conversation.pk, conversation.generation)


def readable(placed: Sequence[Placed]) -> list[Placed]:
    """The recall tool's results are copies, which would outlive their originals."""
    return [
        each._replace(message=message._replace(text="") if is_copy(message) else message)
        for each, message in zip(placed, in_words([each.message for each in placed]), strict=True)
    ]


def in_place(conversation: int, name: str, messages: Sequence[Message]) -> list[Placed]:
    return [Placed(message.seq, conversation, name, message) for message in messages]


def index_before(
    services: Services, owner: Owner, recipe: Recipe, before: int, read_as: Conversation | None = None
) -> Index | None:
    """Of the messages with place < before, which must all be in the log. None if there are none."""
    if not owner.pk or before <= 1:
        return None
    key, cache = ("recall", owner, recipe.indexer), services.cache
    held: _Held = cache.get(key) or _Held()
    revised = [each for each in revisions_of(services, read_as) if each.seq < before] if read_as else []
    revision = last_before(revised, before)
    if (held.before, held.revision) == (before, revision):
        return held.index
    earlier = held.index if held.revision == revision else None
    if held.last < before - 1:
        held = _extended(services, owner, recipe, held, before - 1, UNSTORED)
    if not held.segment or not (visible := held.segment.before(before)):
        return None
    if read_as and revised and not (visible := _as_revised(services, read_as, recipe, visible, revised)):
        return None
    index, size = Index(visible, earlier), held.segment.nbytes + (visible.nbytes if revised else 0)
    cache.put(key, replace(held, index=index, before=before, revision=revision), size + index.nbytes, kind="index")
    return index


def _as_revised(
    services: Services, conversation: Conversation, recipe: Recipe, segment: Segment, revised: Sequence[Revised]
) -> Segment:
    with services.database.read() as tx:
        gone = [*revisions.seqs_set_aside(tx, conversation), *(each.seq for each in revised)]
        edited = events.at_seqs(tx, conversation, {each.seq for each in revised if each.kind == "edit"})
    rows = np.flatnonzero(np.append(np.isin(segment.seq, gone, invert=True), np.ones(len(edited), bool)))
    if placed := readable(in_place(conversation.pk, "", edited)):
        segment = joined([segment, Indexer(recipe.vectors, segment).add(placed, recipe.embed(placed))])
    return with_rows(segment, rows[np.argsort(segment.seq[rows])])


def store_index(services: Services, owner: Owner, recipe: Recipe, upto: int) -> None:
    """An import touches many logs once, so this leaves the cache to those that are live."""
    with services.database.read() as tx:
        is_stored = segments.last_place(tx, owner, recipe.indexer) >= upto
    if not is_stored:
        _extended(services, owner, recipe, _Held(), upto, 1)


def take_out(tx: Tx, user: int, places: Sequence[int]) -> None:
    """From a user's stored index. To build it again would hold up their next turn, and cost an embedder's fees."""
    owner, taken = segments.take_all(tx, user)
    for indexer, parts in taken.items():
        if indexer.startswith(f"{VERSION}/") and (kept := without(joined([*map(Segment.from_bytes, parts)]), places)):
            _store(tx, owner, indexer, kept)


def _extended(services: Services, owner: Owner, recipe: Recipe, held: _Held, upto: int, unstored: int) -> _Held:
    if recipe.outside or not held.segment or upto - held.last > UNSTORED:
        held = _loaded(services, owner, recipe, held)
    indexer: Indexer | None = None
    # An outside embedder's work is stored as it comes, so that a failure or a deadline loses little of it.
    most = 8 * BATCH if recipe.outside else PAGE
    page = min(most, _FIRST_PAGE)
    while held.last < upto:
        with services.database.read() as tx:
            if owner.table == "users":
                placed = user_log.between(tx, owner.pk, held.last + 1, upto + 1, page)
            else:
                placed = in_place(
                    owner.pk, "", events.between(tx, owner.pk, held.last + 1, upto + 1, page, most=SEARCHED_CHARACTERS)
                )
        if not (placed := readable(placed)):
            break
        ends = list(accumulate(len(each.message.text) for each in placed))
        placed = placed[: bisect_left(ends, PAGE_CHARACTERS) + 1]
        page = min(most, 2 * len(placed))
        indexer = indexer or Indexer(recipe.vectors, held.segment)
        added = indexer.add(placed, recipe.embed(placed))
        whole = joined([held.segment, added]) if held.segment else added
        held = _Held(whole, held.stored, held.index)
        if recipe.outside or held.last - held.stored >= unstored:
            # A turn can go on without the copy in the database; a later one will write it.
            with suppress(*([UnavailableError] if unstored > 1 else [])):
                with services.database.write() as tx:
                    _store(tx, owner, recipe.indexer, whole)
                held = replace(held, stored=held.last)
    return held


def _loaded(services: Services, owner: Owner, recipe: Recipe, held: _Held) -> _Held:
    with services.database.read() as tx:
        rows = segments.after(tx, owner, recipe.indexer, held.last)
    if not rows:
        return held
    parts = [Segment.from_bytes(data) for _, data in rows]
    if held.segment and (kept := held.segment.before(rows[0][0])):
        parts.insert(0, kept)
    return _Held(joined(parts), parts[-1].last_place, held.index)


def _store(tx: Tx, owner: Owner, indexer: str, whole: Segment) -> None:
    segments.extend(tx, owner, indexer, whole.last_place, lambda place: whole.since(place).to_bytes())
