"""Log a revision inside the caller's transaction, and take back the facts that its messages gave."""

from collections.abc import Sequence

from prebrief.pipeline.memory.extract_facts import extractor_named, notice
from prebrief.pipeline.memory.learn import Learner
from prebrief.pipeline.memory.retraction import in_their_place, retract
from prebrief.pipeline.rules.request.messages import as_chat_message, way_of_counting
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import conversations, dead, edits, events, inbox, revisions, user_log
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.erasure import add_tombstones, tombstone
from prebrief.schemas.base import digest, moment
from prebrief.schemas.errors import NotFoundError
from prebrief.schemas.event import Entry, Message
from prebrief.schemas.fact import Edit
from prebrief.schemas.recall_tool import OUTDATED
from prebrief.schemas.revision import WITHHELD, Revised, Revision


def revise(tx: Tx, services: Services, tenant: str, edit: Edit) -> str:
    """Returns its status."""
    name, wanted = edit.conversation or "", Revision.model_validate(edit.body)
    row = conversations.lock_named(tx, tenant, [name], create=False).get(name)
    if row and revisions.has(tx, row.pk, edit.id):
        return "repeat"
    entry = events.entry_named(tx, row.reference, wanted.message) if row else None
    if row is None or entry is None:
        if events.tombstoned_and_now(tx, [tombstone(tenant, name, wanted.message)])[0]:
            return "erased"
        raise NotFoundError(f'Conversation "{name}" has no message "{wanted.message}", or it has been set aside.')
    if wanted.kind == "rewind":
        _rewind(tx, row, edit, _set_aside_by(tx, row, wanted, entry.message))
    else:
        _reword(tx, services, row, edit, wanted, entry)
    return "stored"


def revision(row: ConversationRow, at: float, wanted: Revision, edit_id: str | None = None) -> Edit:
    edit_id = edit_id or digest(row.name, wanted.message, row.head, row.revision, length=16)
    body = wanted.model_dump(exclude_none=True)
    return Edit(kind="revision", id=edit_id, at=moment(at), conversation=row.name, body=body)


def withhold(tx: Tx, services: Services, row: ConversationRow, messages: Sequence[Message], at: float) -> None:
    """A model goes on refusing a conversation that keeps the refused message."""
    for message in messages:
        revise(tx, services, row.tenant, revision(row, at, Revision(kind="withhold", message=message.id)))


def outdate(tx: Tx, services: Services, row: ConversationRow, search: Message, at: float) -> None:
    """Later turns no longer read what the recall tool found."""
    if events.entry_named(tx, row.reference, search.id):
        wanted = Revision(kind="edit", message=search.id, text=OUTDATED)
        revise(tx, services, row.tenant, revision(row, at, wanted))


def _set_aside_by(tx: Tx, row: ConversationRow, rewind: Revision, first: Message) -> list[Entry]:
    if rewind.keeps is None:
        return events.read_from(tx, row.reference, first)
    later = events.entries_at(tx, row.reference, range(first.seq, row.head + 1))
    return [entry for entry in later if entry.message.id == first.id or entry.message.id not in rewind.keeps]


def _rewind(tx: Tx, row: ConversationRow, edit: Edit, found: Sequence[Entry]) -> None:
    gone, state = [entry.message for entry in found], row.log_state()
    seqs, shift = {message.seq for message in gone}, -sum(message.tokens for message in gone)
    revised = Revised(row.revision + 1, "rewind", gone[0].seq, row.head, found[0].tokens_before, state.tokens, shift)
    revisions.add(tx, row.pk, edit.id, edit.at.timestamp(), revised)
    revisions.set_aside(tx, row.pk, revised.version, seqs)
    user_log.end(tx, row.pk, seqs)
    row, was_open = row._replace(revision=revised.version), set(state.calls)

    user, last = events.last_user_entry(tx, row.reference, row.head), events.last_entry(tx, row.reference)
    kept = events.read_from(tx, row.reference, start.message) if (start := user or last) else []
    state.go_back(kept, user and user.message, seqs)
    if any("assistant" in (message.choice or ()) for message in gone):
        state.assistant = events.last_assistant(tx, row.reference, row.head)
    held_until = row.held_until if was_open & state.newest_calls.keys() else None
    conversations.save(tx, [row._replace(tail=state.dump(), held_until=held_until)], "revision", "tail", "held_until")
    # A tool that is still running will send its result.
    add_tombstones(tx, [tombstone(row.tenant, row.name, call, "call") for call in was_open - state.calls.keys()])
    # A round that is open again waits whole.
    inbox.forget(tx, row.pk, seqs.union(*state.results.values()))
    inbox.look_now(tx, row.pk)
    dead.drop_turns(tx, row.pk, seqs)
    retract(tx, row, gone, [], edit)


def _reword(tx: Tx, services: Services, row: ConversationRow, edit: Edit, wanted: Revision, entry: Entry) -> None:
    old, counter, state = entry.message, services.counter(services.settings.policy), row.log_state()
    new = old.reworded(WITHHELD if wanted.text is None else wanted.text, 0)
    new = new._replace(tokens=counter.message(as_chat_message(new)))
    state.note_counting(way_of_counting(counter), row.head + 1)
    end = entry.tokens_before + events.at_seqs(tx, row.pk, [old.seq])[0].tokens
    revised = Revised(
        row.revision + 1, wanted.kind, old.seq, row.head, entry.tokens_before, end, new.tokens - old.tokens
    )
    revisions.add(tx, row.pk, edit.id, edit.at.timestamp(), revised, new)
    conversations.save(tx, [row._replace(revision=revised.version, tail=state.dump())], "revision", "tail")
    user_log.end(tx, row.pk, [old.seq])
    if wanted.kind == "edit" and state.owner:
        owners = edits.find_users(tx, row.tenant, [state.owner], lock=True).values()
        user_log.enter(tx, [(owner, user_log.Line(row.pk, old.seq, revised.version)) for owner in owners])
    is_read = wanted.kind == "edit" and new.role == "user" and not state.is_temporary
    found = []
    for user in edits.ensure_users(tx, row.tenant, [new.user] if is_read else [], lock=True).values():
        noticed = notice(extractor_named(services.settings.extractor), new.text)
        found += Learner(tx, services, tx.now()).read(row, user, new, noticed, is_group=state.is_group_at(new.seq))
    retract(tx, row, [old], in_their_place(tx, row, old, found), edit)
