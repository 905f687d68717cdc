"""Indexing and searching, with whichever embedder the policy names."""

import logging
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np

from prebrief.pipeline.adapters import static_vectors
from prebrief.pipeline.adapters.embedder import EmbedderError, outside_embedder
from prebrief.pipeline.lazy import lazy
from prebrief.pipeline.memory.recall_index import Recipe, store_index
from prebrief.pipeline.memory.recall_reach import Reach
from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.matching import worth_of_stems
from prebrief.pipeline.rules.recall.passages import passages
from prebrief.pipeline.rules.recall.query import Query, read_query
from prebrief.pipeline.rules.recall.ranking import Ranking, gather_evidence, weights_for
from prebrief.pipeline.rules.recall.vectors import Array, WordVectors
from prebrief.pipeline.services import Services
from prebrief.pipeline.store.segments import Owner
from prebrief.schemas.base import moment
from prebrief.schemas.errors import InputError
from prebrief.schemas.policy import Policy
from prebrief.schemas.recalled import Recalled
from prebrief.schemas.settings.recall import RecallSettings

log = logging.getLogger(__name__)

MOST_RESULTS = 500
SEARCH_FLOOR = 0.15
"""Someone reads every result, so chance matches cost more than in a context."""


@dataclass
class Source:
    """What one query is ranked against."""

    index: Index | None
    vectors: WordVectors | None
    embedding: Array | None = None
    is_degraded: bool = False
    barred: dict[str, Array] = field(default_factory=dict)

    @lazy
    def allowed(self) -> Array | None:
        return ~np.any(list(self.barred.values()), axis=0) if self.barred else None

    def rank(self, index: Index, query: Query, within: Array | None = None) -> Ranking:
        allowed = self.allowed if within is None else within if self.allowed is None else within & self.allowed
        return gather_evidence(index, query, self.vectors, embedding=self.embedding, allowed=allowed).weighed(
            weights_for(index)
        )


def vectors_for(settings: RecallSettings) -> WordVectors | None:
    return None if settings.embedder == "none" else static_vectors.word_vectors()


def index_log(services: Services, owner: Owner, policy: Policy, upto: int) -> None:
    """Index and store every message up to a place. What an outside embedder fails on is left to later turns."""
    if not policy.recall.enabled or not owner.pk or upto < 1:
        return
    try:
        store_index(services, owner, _recipe(policy.recall, ".")[0], upto)
    except EmbedderError as error:
        log.warning("%s The messages are stored, and will be embedded when they are first searched.", error)


def open_source(reach: Reach, settings: RecallSettings, query: Query) -> Source:
    if reach.is_empty:
        return Source(None, None)
    try:
        recipe, embedding = _recipe(settings, query.text)
        source = Source(reach.index(recipe), recipe.vectors, embedding)
    except EmbedderError as error:
        log.warning("%s Recall goes on with the built-in embedder.", error)
        recipe = _built_in(settings)
        source = Source(reach.index(recipe), recipe.vectors, is_degraded=True)
    return replace(source, barred=reach.barred(source.index.messages)) if source.index else source


def search(
    reach: Reach,
    policy: Policy,
    query: str,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    limit: int = 10,
) -> list[Recalled]:
    """The best matches first, among messages with since <= at < until."""
    if not query.strip():
        raise InputError("The query is empty. Give some words to look for.")
    if not 1 <= limit <= MOST_RESULTS:
        raise InputError(f"The limit must be from 1 to {MOST_RESULTS}.")
    zone, settings = ZoneInfo(policy.timezone), policy.recall
    first, last = _epoch(since, zone, -np.inf), _epoch(until, zone, np.inf)
    if first > last:
        raise InputError("The start of the time filter is after its end. Swap them.")
    asked = read_query(query, datetime.now(UTC).astimezone(zone), is_search=True)
    source = open_source(reach, settings, asked)
    if source.index is None:
        return []
    stored = source.index.messages
    ranking = source.rank(source.index, asked, (stored.at >= first) & (stored.at < last))
    floor = max(settings.floor, SEARCH_FLOOR)
    best = [each for each in ranking.best_first() if ranking.relevance[each] >= floor][: 2 * limit]
    places = stored.place[ranking.rows[best]].tolist()
    found, wanted = reach.read(places), worth_of_stems(source.index, ranking.match)
    scored = [(found[place], each) for place, each in zip(places, best, strict=True) if place in found]
    return [
        Recalled(
            conversation=name,
            seq=message.seq,
            id=message.id,
            role=message.role,
            speaker=message.speaker,
            at=moment(message.at),
            text=passages(message.text, wanted, settings.snippet),
            score=round(float(ranking.belief[each]), 4),
        )
        for (_, _, name, message), each in scored[:limit]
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
