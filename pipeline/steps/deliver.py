"""The outbox's job that sends one reply through one channel."""

from prebrief.pipeline.adapters.channels.base import Channel, Chat, Outgoing
from prebrief.pipeline.rules.request.messages import CUT_OFF
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.outbox import open_calls
from prebrief.pipeline.store import conversations, events, jobs, turns
from prebrief.pipeline.store.jobs import Job
from prebrief.schemas.errors import JobError, SettingsError


def deliver(services: Services, job: Job) -> None:
    """A part is repeated only if its sending was cut off, since no vendor says whether it took that one."""
    if (outgoing := _outgoing(services, job)) is None:
        return
    channel = _channel(services, job, outgoing)
    if outgoing.reply.ending == "cut_off" and isinstance(channel, Chat):
        outgoing = outgoing._replace(reply=outgoing.reply._replace(text=outgoing.reply.text + CUT_OFF))
    parts = channel.parts(outgoing)
    for number in range(job.payload.get("sent", 0), len(parts)):
        try:
            channel.send(outgoing, parts[number])
        except JobError as error:
            which = f", part {number + 1} of {len(parts)}" if len(parts) > 1 else ""
            cause = f'Channel "{channel.name}"{which}: {error}'
            raise JobError(
                cause, is_final=error.is_final, retry_after=error.retry_after, is_outage=error.is_outage
            ) from None
        if number + 1 < len(parts):
            with services.database.write() as tx:
                if not jobs.note_progress(tx, job.claim, job.payload | {"sent": number + 1}):
                    return


def _outgoing(services: Services, job: Job) -> Outgoing | None:
    """None if the reply has been erased or set aside."""
    with services.database.read() as tx:
        row = conversations.by_pk(tx, job.conversation or 0)
        if row is None or not (found := events.at_seqs(tx, row.reference, [job.payload["seq"]])):
            return None
        asked = [each for each in events.at_seqs(tx, row.pk, [found[0].anchor]) if each.role == "user"]
        answered = events.entry_named(tx, row.reference, found[0].reply_to) if found[0].reply_to else None
        turn = turns.holding(tx, row.pk, answered.message.seq) if answered else None
    # The turn's choice holds through its tool loop. A reply can also come before any turn is made.
    choice = turn.plan().choice.model_dump() if turn else (asked[0].choice if asked else None) or {}
    calls = open_calls(found[0], job.payload.get("searched", bool(services.settings.policy.recall_rounds)))
    return Outgoing(
        row.name,
        found[0],
        asked[0] if asked else None,
        row.stored_route() or {},
        calls,
        choice.get("assistant"),
        choice.get("metadata"),
    )


def _channel(services: Services, job: Job, outgoing: Outgoing) -> Channel:
    """These failures are not final, since the next try may fall to a worker with newer settings."""
    # Here, so that a node with no channels loads no HTTP client.
    from prebrief.pipeline.adapters.channels.kinds import channel_named

    name = job.payload["channel"]
    own = services.settings.channels.get(name)
    if own is None or own.tenant != job.tenant:
        raise JobError(f'Channel "{name}" is not in the worker\'s settings for this tenant. Add it to [channels].')
    try:
        channel = channel_named(name, services.settings)
    except SettingsError as error:
        raise JobError(str(error)) from None
    route = outgoing.route
    is_changed = own.kind != route.get("kind") if route.get("channel") == name else isinstance(channel, Chat)
    if is_changed:
        raise JobError(f'Channel "{name}" is now of another kind than when this conversation used it. Change it back.')
    return channel
