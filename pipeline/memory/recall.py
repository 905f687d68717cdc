"""Indexing and searching a conversation, with whichever embedder its policy names."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from prebrief.pipeline.adapters import static_vectors
from prebrief.pipeline.adapters.embedder import EmbedderError, outside_embedder
from prebrief.pipeline.memory.recall_index import Recipe, index_before, store_index
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.matching import worth_of_stems
from prebrief.pipeline.rules.recall.passages import passages
from prebrief.pipeline.rules.recall.query import Query, read_query
from prebrief.pipeline.rules.recall.ranking import Ranking, gather_evidence
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors
from prebrief.pipeline.rules.text.labels import in_words
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, events
from prebrief.schemas.base import moment
from prebrief.schemas.errors import InputError
from prebrief.schemas.plan import Conversation
from prebrief.schemas.policy import Policy
from prebrief.schemas.recalled import Recalled
from prebrief.schemas.settings.recall import RecallSettings

log = logging.getLogger(__name__)

MOST_RESULTS = 500
SEARCH_FLOOR = 0.15
"""Someone reads every result, so chance matches cost more than in a context."""


@dataclass(frozen=True)
class Source:
    """What one query is ranked against."""

    index: Index | None
    vectors: WordVectors | None
    embedding: Array | None = None
    is_degraded: bool = False

    def rank(self, index: Index, query: Query, allowed: Array | None = None) -> Ranking:
        return gather_evidence(index, query, self.vectors, embedding=self.embedding, allowed=allowed).weighed()


def vectors_for(settings: RecallSettings) -> WordVectors | None:
    return None if settings.embedder == "none" else static_vectors.word_vectors()


def index_conversation(services: Services, conversation: Conversation, policy: Policy, upto: int) -> None:
    """Index and store every message with seq <= upto. What an outside embedder fails on is left to later turns."""
    if not policy.recall.enabled or not conversation.pk or upto < 1:
        return
    try:
        store_index(services, conversation, _recipe(policy.recall, ".")[0], upto)
    except EmbedderError as error:
        log.warning("%s The messages are stored, and will be embedded when they are first searched.", error)


def open_source(
    services: Services, conversation: Conversation, settings: RecallSettings, query: Query, before: int
) -> Source:
    if not conversation.pk or before <= 1:
        return Source(None, None)
    try:
        recipe, embedding = _recipe(settings, query.text)
        return Source(index_before(services, conversation, recipe, before), recipe.vectors, embedding)
    except EmbedderError as error:
        log.warning("%s Recall goes on with the built-in embedder.", error)
    recipe = _built_in(settings)
    return Source(index_before(services, conversation, recipe, before), recipe.vectors, is_degraded=True)


def search(
    services: Services,
    conversation: Conversation,
    policy: Policy,
    query: str,
    *,
    before: int | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = 10,
) -> list[Recalled]:
    """The best matches first, among messages with seq < before and since <= at < until."""
    if not query.strip():
        raise InputError("The query is empty. Give some words to look for.")
    if not 1 <= limit <= MOST_RESULTS:
        raise InputError(f"The limit must be from 1 to {MOST_RESULTS}.")
    zone, settings = ZoneInfo(policy.timezone), policy.recall
    first, last = _epoch(since, zone, -np.inf), _epoch(until, zone, np.inf)
    if first > last:
        raise InputError("The start of the time filter is after its end. Swap them.")
    with services.database.read() as tx:
        end = conversations.head(tx, conversation.pk) + 1
    asked = read_query(query, datetime.now(UTC).astimezone(zone), is_search=True)
    source = open_source(services, conversation, settings, asked, end if before is None else min(before, end))
    if source.index is None:
        return []
    stored = source.index.messages
    ranking = source.rank(source.index, asked, (stored.at >= first) & (stored.at < last))
    floor = max(settings.floor, SEARCH_FLOOR)
    places = [place for place in ranking.best_first() if ranking.relevance[place] >= floor][:limit]
    seqs: Sequence[int] = stored.seq[ranking.rows[places]].tolist()
    with services.database.read() as tx:
        messages = {message.seq: message for message in in_words(events.at_seqs(tx, conversation, seqs))}
    wanted = worth_of_stems(source.index, ranking.match)
    return [
        Recalled(
            seq=seq,
            id=message.id,
            role=message.role,
            speaker=message.speaker,
            at=moment(message.at),
            text=passages(message.text, wanted, settings.snippet),
            score=round(float(ranking.belief[place]), 4),
        )
        for place, seq in zip(places, seqs, strict=True)
        if (message := messages.get(seq))
    ]


def _epoch(time: datetime | None, zone: ZoneInfo, otherwise: float) -> float:
    return otherwise if time is None else time.replace(tzinfo=time.tzinfo or zone).timestamp()


def _built_in(settings: RecallSettings) -> Recipe:
    vectors = vectors_for(settings)
    return Recipe(static_vectors.NAME if vectors else "words", vectors)


def _recipe(settings: RecallSettings, text: str) -> tuple[Recipe, Array | None]:
    """With the text's embedding, whose width tells apart two models that go by one name."""
    built_in, outside = _built_in(settings), outside_embedder(settings)
    if outside is None:
        return built_in, None
    embedding = outside.embed([text])[0]
    return Recipe(
        f"{built_in.name}+{outside.name}/{len(embedding)}", built_in.vectors, outside, len(embedding)
    ), embedding
