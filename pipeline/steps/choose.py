"""Who answers a turn, and how. The sender's choice is bound at ingest, and laid over the worker's settings later."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pydantic import ValidationError

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import assistants, blobs, policies
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.assistants import TOP_LEVEL
from prebrief.schemas.base import Json, digest, explain, merged
from prebrief.schemas.caller import Caller
from prebrief.schemas.errors import InputError, SettingsError
from prebrief.schemas.event import Event
from prebrief.schemas.options import NO_CHOICE, Choice, Options
from prebrief.schemas.plan import Conversation
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.general import Setup

_BYTES_A_SETUP = 4000
_NOTHING_CHOSEN = NO_CHOICE.key


class Given(NamedTuple):
    """What came with one event."""

    choice: Json | None
    blobs: blobs.Blobs
    """Its prompt, tools and attachments."""


def given_with(event: Event) -> Given:
    options = event.options.model_dump(exclude_defaults=True) if event.options else {}
    stretches = {name: blobs.stretch_of(options.pop(name)) for name in ("system", "tools") if name in options}
    hashes = {name: hashed for name, (hashed, _) in stretches.items()}
    fields = {"assistant": event.assistant, "options": options, "blobs": hashes, "metadata": event.metadata}
    files = {each.described["hash"]: each.content for each in event.attachments or () if each.content is not None}
    return Given({name: value for name, value in fields.items() if value} or None, dict(stretches.values()) | files)


def _lasting_options(given: Json) -> Json:
    """An interrupt is done at ingest, so it is no part of a turn's choice."""
    return {name: value for name, value in given.get("options", {}).items() if name != "interrupt"}


def check_options(services: Services, options: Options | None) -> None:
    if options is not None:
        try:
            services.settings.model_key(options.model)
            services.settings.options.check(options)
        except ValueError as error:
            raise InputError(f'field "options": {error}') from None


def sender_of(services: Services) -> str | None:
    """The id of this process's settings from code. They are committed first, so that any worker can read them."""
    cache = services.cache
    if (sender := cache.get("sender")) is None:
        sender = ""
        if layer := services.settings.senders_layer:
            with services.database.write() as tx:
                sender = policies.save_layer(tx, layer)
        cache.put("sender", sender, _BYTES_A_SETUP)
    return sender or None


class Binder:
    """For one tenant's events in one transaction."""

    def __init__(
        self, tx: Tx, services: Services, tenant: str, sender: str | None, caller: Caller | None = None
    ) -> None:
        self._services, self._caller = services, caller
        self._tx, self._settings, self._tenant, self._sender = tx, services.settings, tenant, sender
        self._rollouts: dict[str, list[assistants.Rollout]] = {}

    def check(self, name: str | None) -> None:
        if name not in (None, TOP_LEVEL, *self._settings.assistants) and not self._rollouts_of(name or ""):
            stored = {each.name for each in assistants.versions(self._tx, self._tenant)}
            known = ", ".join(sorted({TOP_LEVEL, *self._settings.assistants, *stored}))
            raise InputError(f'field "assistant": there is no assistant "{name}". Choose from {known}.')

    def bind(self, conversation: Conversation, assistant: str | None, given: Json | None) -> Choice:
        if not (assistant or given or self._sender or self._caller):
            return NO_CHOICE
        fields: Json = (given or {}) | {"assistant": assistant, "sender": self._sender, "caller": self._caller}
        fields["options"] = _lasting_options(fields)
        return Choice(**fields, version=self._version(conversation, assistant) if assistant else None)

    def space(self, conversation: Conversation, assistant: str | None) -> str | None:
        """The assistant's name, if it keeps its memory to itself. One that is not known here might."""
        policy = self._settings.policy
        if assistant:
            choice = Choice(assistant=assistant, version=self._version(conversation, assistant))
            try:
                policy = setup_for(self._tx, self._services, self._tenant, choice, is_sender=True).policy
            except SettingsError:
                return assistant
        return (assistant or TOP_LEVEL) if policy.recall.scope == "assistant" else None

    def _version(self, conversation: Conversation, name: str) -> int | None:
        """A conversation's draw never changes, so it stays on the version that it began with."""
        draw = int(digest(self._tenant, name, conversation.name, length=8), 16) / 16**8
        place, until = conversation.pk or float("inf"), float("inf")
        for version, share, after in self._rollouts_of(name):
            if share is None or (after < place <= until and draw < share):
                return version
            until = after
        return 0 if self._rollouts_of(name) else None

    def _rollouts_of(self, name: str) -> list[assistants.Rollout]:
        if name not in self._rollouts:
            self._rollouts[name] = assistants.rollouts(self._tx, self._tenant, name)
        return self._rollouts[name]


def bound_again(tx: Tx, services: Services, conversation: Conversation, choice: Choice) -> Choice:
    """For a turn that is tried anew: its assistant's version of today, and this process's keys over its sender's."""
    layer = merged(policies.load_layer(tx, choice.sender) if choice.sender else {}, services.settings.senders_layer)
    binder = Binder(tx, services, conversation.tenant, policies.save_layer(tx, layer) if layer else None)
    return binder.bind(conversation, choice.assistant, choice.model_dump(include={"options", "blobs", "metadata"}))


def choice_in_history(tx: Tx, services: Services, given: Json | None) -> Choice:
    """An import does not check options, so they are checked when they first make a turn."""
    choice = Choice(**given or {})
    stretches = blobs.load(tx, choice.blobs.values())
    check_options(services, Options(**choice.options, **blobs.options_from(choice.blobs, stretches)))
    return choice


def in_a_loop(loop: Choice, now: Choice, given: Sequence[Json]) -> Choice:
    """A tool loop keeps its choice, but for what its results were `given`. One that is handed on starts afresh."""
    for each in given:
        if each.get("assistant", loop.assistant) != loop.assistant:
            loop = now.model_copy(update={"options": {}, "blobs": {}, "metadata": loop.metadata})
        changes = {"options": loop.options | _lasting_options(each), "blobs": loop.blobs | each.get("blobs", {})}
        loop = loop.model_copy(update=changes | {"metadata": each.get("metadata", loop.metadata)})
    return loop.model_copy(update={"caller": now.caller}) if now.caller else loop


def setup_for(
    tx: Tx,
    services: Services,
    tenant: str,
    choice: Choice,
    base: Policy | None = None,
    *,
    unsaved: blobs.Blobs | None = None,
    is_sender: bool = False,
) -> Setup:
    """Laid over `base`, or else over this process's settings. Raises `SettingsError`.

    A preview stores nothing, so it gives what is `unsaved`, and this process `is_sender`.
    """
    settings, cache = services.settings, services.cache
    if (chosen := choice.key) == _NOTHING_CHOSEN:
        return Setup(base or settings.policy, settings.reply)
    key = ("setup", tenant, chosen, base and base.id, is_sender)
    if (setup := cache.get(key)) is None:
        stretches = {**blobs.load(tx, choice.blobs.values()), **(unsaved or {})}
        try:
            layers = [*_assistants_layers(tx, services, tenant, choice)]
            if choice.sender or is_sender:
                layers.append(policies.load_layer(tx, choice.sender) if choice.sender else settings.senders_layer)
            setup = settings.setup([*layers, _options_layer(choice, stretches)], base)
        except ValueError as error:
            cause = explain(error, "setting") if isinstance(error, ValidationError) else error
            raise SettingsError(f"The turn's assistant or options do not fit these settings: {cause}.") from None
        cache.put(key, setup, _BYTES_A_SETUP + 2 * len(setup.policy.model_dump_json()))
    return Setup(*setup)


def _assistants_layers(tx: Tx, services: Services, tenant: str, choice: Choice) -> list[Json]:
    """A tenant's version is laid over the operator's assistant of that name."""
    declared = services.settings.assistants.get(choice.assistant or "")
    if declared is None and choice.version is None and choice.assistant not in (None, TOP_LEVEL):
        raise ValueError(f"there is no [assistants.{choice.assistant}]")
    stored = assistants.versions(tx, tenant, choice.assistant, choice.version) if choice.version else []
    return [*([declared.layer] if declared else []), *(each.settings for each in stored)]


def _options_layer(choice: Choice, stretches: Mapping[str, bytes]) -> Json:
    options = choice.options | blobs.options_from(choice.blobs, stretches)
    replacing: Json = {name: options[name] for name in ("tools", "budget") if name in options}
    replacing |= {"persona": options["system"], "personas": {}} if "system" in options else {}
    layer = {"model": options.get("model"), "replacing": replacing}
    return layer | ({"reply": "llm", "named": choice.caller.model} if choice.caller else {})
