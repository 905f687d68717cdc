"""Brings a conversation's index up to date: from the cache, then the stored segments, then the log.

What is stored indexes the log as it was written. Revisions are laid over it in memory, so an edit costs one message.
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
from prebrief.pipeline.rules.recall.segment import Segment, joined, with_rows
from prebrief.pipeline.rules.recall.vectors import WordVectors
from prebrief.pipeline.rules.text.importance import LOOK_BACK
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import events, revisions, segments
from prebrief.schemas.errors import UnavailableError
from prebrief.schemas.plan import Conversation
from prebrief.schemas.revision import Revised

PAGE = 2048
PAGE_CHARACTERS = 1_000_000
"""Indexing a page takes many times its size in memory."""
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


@dataclass(frozen=True)
class _Held:
    segment: Segment | None = None
    stored: int = 0
    """The last seq known to be in the database."""
    index: Index | None = None
    before: int = 0
    revision: int = 0
    """What `index` was made for: its end, and the last revision that touches it."""

    @property
    def last(self) -> int:
        return self.segment.last_seq if self.segment else 0


def index_before(services: Services, conversation: Conversation, recipe: Recipe, before: int) -> Index | None:
    """Of the messages with seq < before, which must all be in the log. None if there are none."""
    if not conversation.pk or before <= 1:
        return None
    key = ("recall", conversation.pk, conversation.generation, recipe.indexer)
    cache = services.cache
    held: _Held = cache.get(key) or _Held()
    revised = [each for each in revisions_of(services, conversation) if each.seq < before]
    revision = last_before(revised, before)
    if (held.before, held.revision) == (before, revision):
        return held.index
    earlier = held.index if held.revision == revision else None
    if held.last < before - 1:
        held = _extended(services, conversation, recipe, held, before - 1, UNSTORED)
    if not held.segment or not (visible := held.segment.before(before)):
        return None
    if revised and not (visible := _as_revised(services, conversation, recipe, visible, revised)):
        return None
    index, size = Index(visible, earlier), held.segment.nbytes + (visible.nbytes if revised else 0)
    cache.put(key, replace(held, index=index, before=before, revision=revision), size + index.nbytes)
    return index


def _as_revised(
    services: Services, conversation: Conversation, recipe: Recipe, segment: Segment, revised: Sequence[Revised]
) -> Segment:
    with services.database.read() as tx:
        gone = [*revisions.seqs_set_aside(tx, conversation), *(each.seq for each in revised)]
        edited = in_words(events.at_seqs(tx, conversation, {each.seq for each in revised if each.kind == "edit"}))
    rows = np.flatnonzero(np.append(np.isin(segment.seq, gone, invert=True), np.ones(len(edited), bool)))
    if edited:
        embeddings = recipe.outside.embed([each.text for each in edited], recipe.width) if recipe.outside else None
        segment = joined([segment, Indexer(recipe.vectors, segment).add(edited, embeddings)])
    return with_rows(segment, rows[np.argsort(segment.seq[rows])])


def store_index(services: Services, conversation: Conversation, recipe: Recipe, upto: int) -> None:
    """An import touches many conversations once, so this leaves the cache to those that are live."""
    _extended(services, conversation, recipe, _Held(), upto, 1)


def _extended(
    services: Services, conversation: Conversation, recipe: Recipe, held: _Held, upto: int, unstored: int
) -> _Held:
    if recipe.outside or not held.segment or upto - held.last > UNSTORED:
        held = _loaded(services, conversation, recipe, held)
    indexer: Indexer | None = None
    # An outside embedder's work is stored as it comes, so that a failure or a deadline loses little of it.
    most = page = 8 * BATCH if recipe.outside else PAGE
    while held.last < upto:
        with services.database.read() as tx:
            messages = in_words(events.between(tx, conversation.pk, held.last + 1, upto + 1, page))
            if messages and indexer is None:
                earlier = events.preceding(tx, conversation.pk, held.last + 1, LOOK_BACK) if held.segment else []
                indexer = Indexer(recipe.vectors, held.segment, in_words(earlier))
        if not messages or indexer is None:
            break
        ends = list(accumulate(len(message.text) for message in messages))
        messages = messages[: bisect_left(ends, PAGE_CHARACTERS) + 1]
        page = min(most, 2 * len(messages))
        texts = [message.text for message in messages]
        embeddings = recipe.outside.embed(texts, recipe.width) if recipe.outside else None
        added = indexer.add(messages, embeddings)
        whole = joined([held.segment, added]) if held.segment else added
        held = _Held(whole, held.stored, held.index)
        if recipe.outside or held.last - held.stored >= unstored:
            # A turn can go on without the copy in the database; a later one will write it.
            with suppress(*([UnavailableError] if unstored > 1 else [])):
                _store(services, conversation, recipe, whole)
                held = replace(held, stored=held.last)
    return held


def _loaded(services: Services, conversation: Conversation, recipe: Recipe, held: _Held) -> _Held:
    with services.database.read() as tx:
        rows = segments.after(tx, conversation, recipe.indexer, held.last)
    if not rows:
        return held
    parts = [Segment.from_bytes(data) for _, data in rows]
    if held.segment and (kept := held.segment.before(rows[0][0])):
        parts.insert(0, kept)
    return _Held(joined(parts), parts[-1].last_seq, held.index)


def _store(services: Services, conversation: Conversation, recipe: Recipe, whole: Segment) -> None:
    with services.database.write() as tx:
        segments.extend(tx, conversation, recipe.indexer, whole.last_seq, lambda seq: whole.since(seq).to_bytes())
