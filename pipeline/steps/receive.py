"""Store what a channel has read: a new message, or a change to an earlier one."""

import time
from contextlib import suppress

from prebrief.pipeline.adapters.channels.base import Chat, Incoming
from prebrief.pipeline.adapters.channels.files import attachments
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps import ingest, take_back
from prebrief.pipeline.store import conversations, events, revisions
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.erasure import tombstone
from prebrief.schemas.attachment import MAX_ATTACHMENTS, Attachment
from prebrief.schemas.base import MAX_NAME_LENGTH, storable
from prebrief.schemas.errors import ConflictError, InputError, NotFoundError
from prebrief.schemas.event import Event, Message, as_event

_EDIT = "channel-edit:"
_LOOK_BACK = 200


def store(services: Services, channel: Chat, incoming: Incoming) -> str:
    """Returns what became of the message, once that is committed."""
    own, name = channel.own, storable(f"{channel.name}:{incoming.chat}")
    if incoming.is_group and own.groups == "off":
        return "skipped: groups are off"
    row, known, is_erased = _look_up(services, own.tenant, name, incoming)
    if known is None:
        # An edit can overtake its message. It then stands for the message, which comes as a repeat.
        status = "erased" if is_erased else _add(services, channel, name, row, incoming)
        if status != "repeat":
            return status
        row, known, _ = _look_up(services, own.tenant, name, incoming)
    return _edit(services, row, known, incoming) if row and known else "repeat"


def _look_up(
    services: Services, tenant: str, name: str, incoming: Incoming
) -> tuple[ConversationRow | None, Message | None, bool]:
    """Its conversation, the message as it was first stored, and whether that was erased."""
    ids = [storable(each) for each in (incoming.id, incoming.former_id) if each]
    with services.database.read() as tx:
        erased, _ = events.tombstoned_and_now(tx, [tombstone(tenant, name, each) for each in ids])
        if (row := conversations.find_row(tx, tenant, name)) is None:
            return None, None, bool(erased)
        found = [each.message for each in events.entries_by_id(tx, [(row.pk, each) for each in ids]).values()]
        if not found and incoming.edit is not None and incoming.former_id:
            recent = events.at_seqs(tx, row.pk, range(row.head - _LOOK_BACK, row.head + 1))
            found = [each for each in recent if each.role == "user" and each.id.endswith(incoming.former_id)]
    return row, found[-1] if found else None, bool(erased)


def _add(services: Services, channel: Chat, name: str, row: ConversationRow | None, incoming: Incoming) -> str:
    own, album = channel.own, incoming.address.get("album")
    # Only one photo of an album has the caption that speaks to the bot.
    is_addressed = incoming.is_addressed or bool(album and row and album == (row.stored_route() or {}).get("album"))
    is_answered = incoming.wants_reply and (is_addressed or not incoming.is_group or own.groups == "all")
    if not is_answered and row is None:
        return "skipped: it needs no reply, and has no conversation"
    event = _event(channel, name, incoming)
    route = {"channel": channel.name, "kind": own.kind, "is_group": incoming.is_group} | incoming.address
    route |= {"assistant": own.assistant} if own.assistant else {}
    try:
        if is_answered:
            return ingest.send(services, own.tenant, [event], quiet=own.quiet_seconds, route=route)[0].status
        list(ingest.store_history(services, own.tenant, [event]))
    except ConflictError:
        # A vendor never gives two messages one id. This is one message told twice, and an error would bring it again.
        return "repeat"
    return "kept as history"


def _event(channel: Chat, name: str, incoming: Incoming) -> Event:
    give_up = time.monotonic() + channel.FETCH_SECONDS
    fields = {
        "conversation": name,
        "user": f"{channel.name}:{incoming.sender}",
        "speaker": (incoming.speaker or "")[:MAX_NAME_LENGTH],
        "id": incoming.id,
        "text": channel.whole_text(incoming, give_up),
        "at": incoming.at,
    }
    files = attachments(
        channel.name,
        incoming.files[:MAX_ATTACHMENTS],
        lambda place: channel.download(incoming, place, give_up),
        give_up,
    )
    # Together they can be more than one message may hold. The last then lose their data.
    for last in reversed(range(len(files))):
        with suppress(InputError):
            return as_event(fields | {"attachments": files})
        files[last] = Attachment(**files[last].model_dump(exclude={"data"}))
    return as_event(fields | {"attachments": files})


def _edit(services: Services, row: ConversationRow, known: Message, incoming: Incoming) -> str:
    if incoming.edit is None or incoming.at is None:
        return "repeat"
    # These ids sort as the edits were made, which need not be as they arrive.
    edit_id = f"{_EDIT}{incoming.at.timestamp():018.6f}:{incoming.edit:012}"
    with services.database.read() as tx:
        made = [each for group in revisions.exported(tx, row.tenant, row.pk).values() for each in group]
    earlier = [each["id"] for each in made if each["body"]["message"] == known.id and each["id"].startswith(_EDIT)]
    if incoming.at.timestamp() < known.at or edit_id < max(earlier, default=""):
        return "skipped: a later edit has come"
    try:
        return take_back.edit(services, row.tenant, row.name, known.id, incoming.text, edit_id)
    except NotFoundError:
        return "skipped: its message was set aside"
