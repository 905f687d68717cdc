"""Summaries, keyed by how they were made and where they end. A stored one is never rewritten."""

import zlib
from collections.abc import Sequence

from prebrief.pipeline.store import conversations
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.plan import Conversation
from prebrief.schemas.summary import Summary


def latest(tx: Tx, conversation: Conversation, recipe: str, most: int, step: int, upto: int) -> Summary | None:
    """The one that ends at `upto`, or else the newest that ends on a multiple of `step`; none past `most`."""
    body = tx.value(
        """SELECT body FROM summaries WHERE conversation = :pk AND generation = :generation AND recipe = :recipe
        AND upto <= :most AND (upto = :upto OR upto % :step = 0) ORDER BY upto DESC LIMIT 1""",
        pk=conversation.pk,
        generation=conversation.generation,
        recipe=recipe,
        most=most,
        upto=upto,
        step=step,
    )
    return None if body is None else Summary.model_validate_json(zlib.decompress(body))


def save(tx: Tx, conversation: Conversation, made: Sequence[tuple[str, Summary]]) -> None:
    """Each with its recipe."""
    if not conversations.hold(tx, conversation):
        return
    key = {"pk": conversation.pk, "generation": conversation.generation}
    tx.many(
        """INSERT INTO summaries (conversation, generation, recipe, upto, body, created_at)
        VALUES (:pk, :generation, :recipe, :upto, :body, {now}) ON CONFLICT DO NOTHING""",
        [
            key | {"recipe": recipe, "upto": one.upto, "body": zlib.compress(one.model_dump_json().encode(), 1)}
            for recipe, one in made
        ],
    )
