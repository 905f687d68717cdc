"""Run the outbox's jobs. One that keeps failing becomes a dead letter."""

import logging
from collections.abc import Callable, Mapping

from prebrief.pipeline.adapters.llm.failures import retry_delay
from prebrief.pipeline.memory.by_model import find_facts
from prebrief.pipeline.memory.extract_facts import extractor_named, fact_edit, facts_from, findings_in
from prebrief.pipeline.memory.summary import SummaryBuilder
from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.memory.user_memory import memory_of
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.providers.run import cause_of, parts_for
from prebrief.pipeline.rules.facts.answers import question_in
from prebrief.pipeline.rules.facts.log import View
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import turns_for
from prebrief.pipeline.steps.deliver import deliver
from prebrief.pipeline.store import conversations, edits, events, inbox, jobs, outages, revisions, turns
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.jobs import Job
from prebrief.schemas.completion import ModelError
from prebrief.schemas.errors import JobError, UnavailableError
from prebrief.schemas.fact import Origin
from prebrief.schemas.plan import Claim

log = logging.getLogger(__name__)

Handler = Callable[[Services, Job], None]


def run_job(services: Services, claim: Claim, more: Mapping[str, Handler]) -> None:
    """`more` has the kinds of job that are no step's."""
    with services.database.read() as tx:
        job = jobs.held(tx, claim)
    if job is None:
        return
    most = _ATTEMPTS.get(job.kind, services.settings.worker.job_attempts)
    try:
        if job.attempts > most:
            raise JobError("its workers stopped or hung each time that it was tried", is_final=True)
        with services.leases.keeping(jobs.renew, [claim]):
            {**_HANDLERS, **more}[job.kind](services, job)
    except UnavailableError:
        raise
    except Exception as error:
        log.warning("a job of kind %s failed: %s", job.kind, type(error).__name__)
        with services.database.write() as tx:
            cause = str(error) if isinstance(error, JobError | ModelError) else cause_of(error)
            if _waits_out(tx, services, job, error, most):
                asked = getattr(error, "retry_after", None)
                outages.wait(tx, "jobs", claim, _service_of(job), cause, retry_delay(0, asked))
            else:
                jobs.fail(tx, claim, cause, _retry_in(error, job.attempts, most))
    else:
        with services.database.write() as tx:
            jobs.finish(tx, claim)
            services.outages.note_success(tx, _service_of(job), job.waiting_since)
    services.wake()


def _service_of(job: Job) -> str:
    return f"channel {job.payload['channel']}" if job.kind == "deliver" else job.kind.replace("_", " ")


def _waits_out(tx: Tx, services: Services, job: Job, error: Exception, most: int) -> bool:
    if not (isinstance(error, JobError | ModelError) and error.is_outage and _retry_in(error, 0, 1) is not None):
        return False
    services.outages.note_failure(service := _service_of(job))
    is_given_up = job.attempts >= most or services.outages.is_failing(service)
    return services.outages.should_wait(tx, service, job.waiting_since, is_given_up=is_given_up)


def _look_again(services: Services, job: Job) -> None:
    """For a conversation that could not be read. If it still cannot, it is a dead letter again."""
    with services.database.write() as tx:
        jobs.finish(tx, job.claim)
        inbox.look_now(tx, job.conversation or 0)


def _retry_in(error: Exception, attempts: int, most: int) -> float | None:
    is_final = (
        error.is_final if isinstance(error, JobError) else isinstance(error, ModelError) and error.kind != "retry"
    )
    if is_final or attempts >= most:
        return None
    return retry_delay(attempts, error.retry_after if isinstance(error, JobError | ModelError) else None)


def _turn_of(services: Services, job: Job) -> Turn | None:
    with services.database.read() as tx:
        row = turns.find(tx, job.tenant, job.payload["turn"])
        return turns_for(tx, services, [row.plan()])[0] if row else None


def _write_summary(services: Services, job: Job) -> None:
    if (turn := _turn_of(services, job)) is not None:
        SummaryBuilder.of(turn).write(job.payload["upto"])


def _ask_provider_again(services: Services, job: Job) -> None:
    """The turn has gone on without it. A retry only shows whether the provider is mended."""
    if (turn := _turn_of(services, job)) is not None:
        providers = [bound for bound in providers_of(turn.policy) if bound.name == job.payload["provider"]]
        for part in parts_for([turn], providers)[0]:
            if part.error is not None:
                raise JobError(f'provider "{part.name}": {part.error}', is_final=True)


def _read_facts(services: Services, job: Job) -> None:
    with services.database.read() as tx:
        cache, row = services.follow_erasures(tx), conversations.by_pk(tx, job.conversation or 0)
        is_read = row and not row.log_state().is_temporary
        messages = events.at_seqs(tx, row.reference, [job.payload["seq"]]) if row and is_read else []
        users = edits.find_users(tx, job.tenant, [each.user for each in messages])
        before = events.preceding(tx, row.reference, messages[0].seq, 1) if row and messages else []
    if row is None or not users:
        return
    message = messages[0]
    origin: Origin = "extractor" if job.kind == "extractor" else "model"
    if origin == "extractor":
        findings = findings_in(extractor_named(services.settings.extractor), message.text)
    else:
        # Only what this conversation may see, since the model could repeat it in a new fact.
        known = memory_of(services, cache, users[message.user], View(row.name, message.space, is_whole=False)).current
        findings = find_facts(services, message, known, question_in(before))
    facts = facts_from(findings, row.name, message, origin)
    with services.database.write() as tx:
        now = conversations.lock(tx, [row.pk]).get(row.pk)
        # It may have been erased or edited meanwhile.
        if facts and now and events.at_seqs(tx, now.reference, [message.seq]) == [message]:
            if origin == "model" and (edited := len(revisions.texts_of(tx, row.pk, message.seq))):
                # Each edit retracts the ids that were read before it.
                facts = [fact.model_copy(update={"id": f"{fact.id}@{edited}"}) for fact in facts]
            owners = edits.ensure_users(tx, job.tenant, [message.user], lock=True)
            edits.append(tx, owners, [fact_edit(fact, row.pk, derived=origin == "extractor") for fact in facts])


_HANDLERS: dict[str, Handler] = {
    "conversation": _look_again,
    "deliver": deliver,
    "extractor": _read_facts,
    "model_facts": _read_facts,
    "model_summary": _write_summary,
    "provider": _ask_provider_again,
}
# These have already failed once, in the turn or at ingest.
_ATTEMPTS = {"extractor": 1, "provider": 1}
