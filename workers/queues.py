"""The queues. Each kind of work has its own, so that slow work never holds up quick work."""

from collections.abc import Sequence

from prebrief.schemas.errors import SettingsError

ASSEMBLE, PROVIDERS, MODEL, BACKGROUND = QUEUES = ("assemble", "providers", "model", "background")

JOB_SLOTS = 16


def spare_for(slots: int) -> int:
    return slots // 8


def queue_name(queue: str) -> str:
    return f"prebrief.{queue}"


def checked(queues: Sequence[str] | None) -> tuple[str, ...]:
    for queue in queues or ():
        if queue not in QUEUES:
            raise SettingsError(f'There is no queue "{queue}". Choose from {", ".join(QUEUES)}.')
    return tuple(queue for queue in QUEUES if not queues or queue in queues)
