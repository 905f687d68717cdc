"""The hourly job that erases the messages and attachments which have outlived their tenant's retention."""

from prebrief.pipeline.admin.erase import erasing
from prebrief.pipeline.admin.erasure import Erasure
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import erasure
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.jobs import Job

_AT_ONCE = 50


def expire(services: Services, _: Job | None = None) -> None:
    reader = services.database.reader
    for tenant in reader(erasure.tenants)():
        expiry = services.settings.retention.of(tenant)
        for days, are_files in ((expiry.message_days, False), (expiry.attachment_days, True)):
            if days:
                _expire(services, tenant, reader(Tx.now)() - days * 86_400, are_files)


def _expire(services: Services, tenant: str, moment: float, are_files: bool) -> None:
    def some(work: Erasure) -> None:
        for name in names[start : start + _AT_ONCE]:
            (work.of_attachments_before if are_files else work.of_messages_before)(name, moment)

    names = services.database.reader(erasure.conversations_with)(tenant, moment, with_attachments=are_files)
    for start in range(0, len(names), _AT_ONCE):  # noqa: B007 - `some` reads it
        erasing(services, tenant, some)
