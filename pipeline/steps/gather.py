"""One branch of the fan-out: its parts for every turn of a batch."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import orjson

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.providers.run import parts_for
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import turns_for
from prebrief.pipeline.store import turns
from prebrief.schemas.part import Part, as_lists, from_lists
from prebrief.schemas.plan import Batch, Claim
from prebrief.schemas.reports import TurnState


class Held(NamedTuple):
    claim: Claim
    turn: Turn


class Gathered(NamedTuple):
    began: float
    ended: float
    parts: dict[str, list[Part]]
    """By the turn's id, which unlike its row's number is no other turn's after a restore."""


def held_turns(services: Services, batch: Batch) -> list[Held]:
    held: list[Held] | None = services.batches.get(batch.id)
    if held is None:
        # A batch's branches start together, and each would read the same rows.
        with services.reading_batch:
            held = services.batches.get(batch.id) or _read(services, batch)
    return held


def keep_read(services: Services, batch: Batch, read: Mapping[int, Turn]) -> None:
    """What its claim has read, by the turns' rows, so that branches on this node need not read it again."""
    batches, held = services.batches, [Held(claim, read[claim.pk]) for claim in batch.claims if claim.pk in read]
    # An erasure since then has replaced the cache.
    if len(held) == len(batch.claims) and all(turn.cache is services.cache for _, turn in held):
        batches.put(batch.id, held, 1)


def _read(services: Services, batch: Batch) -> list[Held]:
    batches = services.batches
    with services.database.read() as tx:
        rows = turns.held(tx, batch.claims, TurnState.GATHERING)
        loaded = turns_for(tx, services, [row.plan() for row in rows])
    held = [Held(row.claim, turn) for row, turn in zip(rows, loaded, strict=True) if turn is not None]
    batches.put(batch.id, held, 1)
    return held


def collect(held: Sequence[Held], branch: str | None = None) -> Gathered:
    """The parts of one branch, or of all."""
    began = time.time()
    providers = [bound for bound in providers_of(held[0].turn.policy) if branch in (None, bound.branch)] if held else []
    parts = parts_for([turn for _, turn in held], providers)
    return Gathered(began, time.time(), {turn.plan.turn: own for (_, turn), own in zip(held, parts, strict=True)})


def gather(services: Services, batch: Batch, branch: str) -> bool:
    """True for the last branch to report, which then sends the join."""
    with services.leases.keeping(turns.renew, batch.claims):
        began, ended, parts = collect(held_turns(services, batch), branch)
    encoded = orjson.dumps([began, ended, [[pk, list(map(as_lists, own))] for pk, own in parts.items()]])
    return services.bus.put_part(batch.id, branch, encoded) == len(batch.branches)


def decode(encoded: bytes) -> Gathered:
    began, ended, parts = orjson.loads(encoded)
    return Gathered(began, ended, {pk: list(map(from_lists, own)) for pk, own in parts})
