"""Policies by id. Work carries the id, so every worker builds a turn under the policy it was claimed with."""

from prebrief.pipeline.store.database import Tx
from prebrief.schemas.policy import Policy


def save(tx: Tx, policy: Policy) -> None:
    tx.insert("policies", [{"id": policy.id, "body": policy.model_dump_json()}], unless_there=True)


def load(tx: Tx, policy_id: str) -> Policy:
    return Policy.model_validate_json(tx.value("SELECT body FROM policies WHERE id = :id", id=policy_id))
