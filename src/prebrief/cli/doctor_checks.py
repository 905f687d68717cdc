"""The checks of `doctor`. Each uses the real part, and none changes what is stored."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Literal, NamedTuple

from prebrief.cli.doctor_model import RAISE_THE_MARGIN, try_side_call, try_turn
from prebrief.cli.opening import loaded_settings, missing_database, opened, scratch_database
from prebrief.cli.output.terminal import counted, one_line
from prebrief.client.operator import ModelCall, Operator
from prebrief.config import DEFAULT_FILE
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.memory.extract_facts import extractor_named
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.completion import ModelError
from prebrief.schemas.errors import PrebriefError
from prebrief.schemas.policy import Policy
from prebrief.schemas.reports import Status
from prebrief.schemas.settings.general import Settings

Outcome = Literal["ok", "skipped", "warning", "failed"]
Result = tuple[Outcome, str]

_RECENT_TURNS = 1000


class Finding(NamedTuple):
    check: str
    status: Outcome
    detail: str


def examine(*, call_model: bool) -> Iterator[Finding]:
    try:
        settings = loaded_settings("error")
    except PrebriefError as error:
        yield Finding("settings", "failed", str(error))
        return
    patient = _Installation(settings, call_model)
    checks: dict[str, Callable[[], Result]] = {
        "settings": patient.settings_file,
        "vocabulary": patient.vocabulary,
        "providers": patient.providers,
        "embedder": patient.embedder,
        "context": patient.context,
        "database": patient.database,
        "redis": patient.redis,
        "channels": patient.channels,
        "workers": patient.workers,
        **_model_checks(patient, settings),
        "usage": patient.usage,
    }
    for name, check in checks.items():
        try:
            yield Finding(name, *check())
        except PrebriefError as error:
            yield Finding(name, "failed", f"{error} {one_line(getattr(error, 'detail', ''), 300)}".strip())
        except Exception as error:
            # Providers and embedders are the user's code, and one fault must not hide the other findings.
            yield Finding(name, "failed", f"{type(error).__name__}: {one_line(error, 300)}")


def _model_checks(patient: "_Installation", settings: Settings) -> dict[str, Callable[[], Result]]:
    """Each model, as the settings will use it. One that nothing uses yet is tried as if it answered."""
    policy, side_model = settings.policy, settings.llm.side_model
    makes_side_calls = settings.llm.extract_facts or "model" in (policy.summary_writer, policy.focus.decider)
    sides = set(settings.with_fallbacks(side_model)) if side_model or makes_side_calls else set()
    sides -= set(settings.with_fallbacks(None) if settings.reply == "llm" else ())
    checks: dict[str, Callable[[], Result]] = {"model": partial(patient.model, None, policy, is_side=None in sides)}
    for name, llm in settings.models.items():
        checks[f"model {name}"] = partial(patient.model, name, policy.for_model(llm), is_side=name in sides)
    return checks


class _Installation:
    def __init__(self, settings: Settings, call_model: bool) -> None:
        self._settings, self._policy, self._call_model = settings, settings.policy, call_model
        self._has_providers = False
        self._status: Status | None = None
        self._outages: list[str] = []
        self._calls: list[ModelCall] = []

    def settings_file(self) -> Result:
        named = os.environ.get("PREBRIEF_CONFIG", "").strip()
        source = named or (DEFAULT_FILE if os.access(DEFAULT_FILE, os.F_OK) else f"no {DEFAULT_FILE}, so the defaults")
        return "ok", f'{source}: a budget of {self._policy.limit:,} tokens, reply = "{self._settings.reply}"'

    def vocabulary(self) -> Result:
        wanted, found = self._policy.counter, self._counter().name
        if found != wanted:
            return "warning", (
                f"{wanted} was not found, so every byte counts as a token and contexts hold about a quarter of what "
                f'they could. Run pip install "prebrief[offline]", or put {wanted}.tiktoken in vocabulary_dir.'
            )
        return "ok", found if found.endswith("_base") else f'none is needed with counter = "{found}"'

    def providers(self) -> Result:
        extractor_named(self._settings.extractor)
        names = [bound.name for bound in providers_of(self._policy)]
        self._has_providers = True
        return "ok", ", ".join(names)

    def embedder(self) -> Result:
        from prebrief.pipeline.adapters.embedder import BATCH, outside_embedder
        from prebrief.pipeline.memory.recall import vectors_for

        recall = self._policy.recall
        if not recall.enabled:
            return "skipped", "recall is switched off"
        vectors_for(recall)
        if (outside := outside_embedder(recall)) is None:
            return "ok", recall.embedder
        return "ok", f"{recall.embedder}, {outside.embed(['Hello'] * BATCH).shape[1]} dimensions"

    def context(self) -> Result:
        """Shows a persona that overflows the budget, or a provider that fails, before a customer does."""
        if not self._has_providers:
            return "skipped", "it needs the providers"
        with scratch_database() as url:
            settings = self._settings.model_copy(update={"database_url": url, "redis_url": None})
            with opened(settings=settings) as client:
                context = client.preview({"conversation": "doctor", "text": "Hello"})
        size = f'a first "Hello" takes {context.tokens:,} of {context.budget:,} tokens'
        missing = [f"{row.section} ({row.reason})" for row in context.receipt if row.outcome == "missing"]
        return ("warning", f"{size}, and lacks {', '.join(missing)}") if missing else ("ok", size)

    def database(self) -> Result:
        if missing := missing_database(self._settings):
            if not os.access(missing.parent, os.W_OK | os.X_OK):
                return "failed", f"{missing} cannot be made. Check its folder, or PREBRIEF_DATABASE_URL."
            return "ok", f"{missing} will be made when something is first stored"
        with opened(settings=self._settings) as client:
            operator = Operator(client)
            self._status, self._calls = operator.status(), operator.model_calls(_RECENT_TURNS)
            faults = operator.database_faults()
            self._outages = [f"{count:,} waiting for {service}" for service, count, _ in operator.waiting_out()]
        return "warning" if faults else "ok", ", but ".join([operator.database_name, *faults])

    def redis(self) -> Result:
        if not self._settings.redis_url:
            return "ok", "embedded in each process; PREBRIEF_REDIS_URL names a shared one"
        from prebrief.pipeline.adapters.bus import Bus

        with closing(Bus(self._settings.redis_url)) as bus:
            bus.try_commands()
        return "ok", "it answers"

    def channels(self) -> Result:
        if not self._settings.channels:
            return "skipped", "none is set"
        from prebrief.pipeline.adapters.channels.kinds import channels_of

        return "ok", f"the secrets of {', '.join(channels_of(self._settings))} are set; no vendor was called"

    def workers(self) -> Result:
        from prebrief.workers.queues import QUEUES

        status = self._status
        if status is None:
            return "skipped", "there is no database to ask"
        unserved = [queue for queue in QUEUES if not any(queue in worker.queues for worker in status.workers)]
        problems = self._outages
        if not status.workers and (waiting := status.backlog + status.open_turns + status.jobs):
            problems.append(
                f"none is running, with {counted(waiting, 'item')} of work waiting: start `prebrief worker`"
            )
        elif status.workers and unserved:
            problems.append(f"none takes {', '.join(unserved)}: start `prebrief worker --queues {','.join(unserved)}`")
        if status.dead_letters:
            problems.append(f"{counted(status.dead_letters, 'dead letter')}: see `prebrief dead list`")
        return ("warning", "; ".join(problems)) if problems else ("ok", f"{len(status.workers)} running")

    def model(self, name: str | None, policy: Policy, *, is_side: bool) -> Result:
        settings = self._settings.model_named(name)
        if not settings.model:
            return "skipped", "none is set in [llm], so the pipeline stops at the context"
        if not self._call_model:
            return "skipped", f"{settings.model} was not called"
        began = time.monotonic()
        try:
            with closing(Llm(settings, name)) as llm:
                did, warning = try_side_call(llm) if is_side else try_turn(llm, policy, self._settings)
        except ModelError as error:
            if error.status == 429 and error.kind == "retry":
                return "warning", str(error)
            raise
        answered = f"{settings.model} answered in {time.monotonic() - began:.1f} s: {did}"
        return ("warning", f"{answered}. {warning}") if warning else ("ok", answered)

    def usage(self) -> Result:
        if not self._calls:
            return "skipped", "no model has reported its usage yet"
        over = [(theirs / ours, turn, ours, theirs) for turn, ours, theirs in self._calls if theirs > ours]
        calls = counted(len(self._calls), "recent call")
        if not over:
            return "ok", f"reported usage was within our count in {calls}"
        ratio, turn, ours, theirs = max(over)
        return "warning", (
            f"reported usage exceeded our count in {len(over):,} of {calls}, by up to {ratio:.2f} times "
            f"({theirs:,} against {ours:,} in turn {turn}). {RAISE_THE_MARGIN.format(table='[policy]')}"
        )

    def _counter(self) -> TokenCounter:
        return counter_for(self._policy, offline=self._settings.offline, vocabulary_dir=self._settings.vocabulary_dir)
