"""Policies by id. Work carries the id, so every worker builds a turn under the policy it was claimed with.

A prompt or tool list that came with an event is a user's. A row holds only its hash, so that an erasure reaches it.
"""

from collections.abc import Collection
from typing import Any

import orjson

from prebrief.pipeline.store import blobs
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.base import Json, digest
from prebrief.schemas.options import NO_CHOICE, Choice
from prebrief.schemas.policy import Policy

_WORTH_SHARING = 512


def stretches_of(persona: Any, tools: Any, *, least: int = _WORTH_SHARING) -> dict[str, bytes]:
    """What a policy's row and its requests would otherwise each repeat."""
    forms = dict(persona).values() if persona and not isinstance(persona, str) else [persona]
    values = [*(form.strip() for form in forms if isinstance(form, str)), tools or ()]
    return {hashed: data for hashed, data in map(blobs.stretch_of, values) if len(data) >= least}


def keep_stretches(tx: Tx, stretches: blobs.Blobs, choice: Choice) -> None:
    """Those of a turn's options are kept by its event."""
    blobs.add_for_good(tx, {hashed: data for hashed, data in stretches.items() if hashed not in choice.blobs.values()})


def save(tx: Tx, policy: Policy, choice: Choice = NO_CHOICE) -> None:
    # One id can come from options first and from the settings later, so every stretch is kept, however short.
    _save(tx, policy.id, policy.model_dump(mode="json"), stretches_of(policy.persona, policy.tools, least=1), choice)


def save_layer(tx: Tx, layer: Json) -> str:
    """Some keys of an assistant's settings. Returns their id."""
    policy, layer_id = layer.get("policy", {}), digest("layer", orjson.dumps(layer))
    _save(tx, layer_id, layer, stretches_of(policy.get("persona"), policy.get("tools")), NO_CHOICE)
    return layer_id


def _save(tx: Tx, row_id: str, fields: Json, stretches: blobs.Blobs, choice: Choice) -> None:
    keep_stretches(tx, stretches, choice)
    body = blobs.folded(orjson.dumps(fields), stretches).decode()
    tx.insert("policies", [{"id": row_id, "body": body}], unless_there=True)


def load_layer(tx: Tx, row_id: str) -> Json:
    body = tx.value("SELECT body FROM policies WHERE id = :id", id=row_id).encode()
    return dict(orjson.loads(blobs.unfolded(body, blobs.load(tx, blobs.hashes_in(body)))))


def load(tx: Tx, policy_id: str) -> Policy:
    return Policy.model_validate(load_layer(tx, policy_id))


def used_by(tx: Tx, tenant: str) -> set[str]:
    """The ids of the policies and senders' settings that a tenant's turns name."""
    field = "CAST(plan AS json) #>> '{{{},{}}}'" if tx.is_postgres else "json_extract(plan, '$.{}.{}')"
    policy = "CAST(plan AS json) ->> 'policy'" if tx.is_postgres else "json_extract(plan, '$.policy')"
    sql = f"SELECT DISTINCT {policy}, {field.format('choice', 'sender')} FROM turns WHERE tenant = :tenant"
    return {each for row in tx.all(sql, tenant=tenant) for each in row if each}


def delete_unused(tx: Tx, ids: Collection[str]) -> None:
    """With the prompts and tool lists that no other policy has."""
    for row_id in sorted(ids):
        sql = "SELECT 1 FROM turns WHERE plan LIKE :mark UNION ALL SELECT 1 FROM inbox WHERE choice LIKE :mark LIMIT 1"
        if not tx.value(sql, mark=f"%{row_id}%"):
            body = tx.value("DELETE FROM policies WHERE id = :id RETURNING body", id=row_id) or ""
            shared = "SELECT 1 FROM policies WHERE body LIKE :mark LIMIT 1"
            blobs.give_up(tx, [one for one in blobs.hashes_in(body.encode()) if not tx.value(shared, mark=f"%{one}%")])
