"""Store, list and roll back a tenant's assistants."""

from pydantic import ValidationError

from prebrief.pipeline.services import Services
from prebrief.pipeline.store import assistants
from prebrief.pipeline.store.database import Tx
from prebrief.schemas.assistants import TOP_LEVEL, AssistantSettings, AssistantVersion, check_for_tenant
from prebrief.schemas.base import Json, explain, storable, storable_json
from prebrief.schemas.errors import ConflictError, InputError, NotFoundError
from prebrief.schemas.fact import Edit
from prebrief.schemas.options import MAX_OPTIONS_BYTES, within
from prebrief.schemas.settings.general import Settings


def put(services: Services, tenant: str, name: str, given: Json, share: float | None) -> AssistantVersion:
    wanted = checked(services.settings, {"name": name, "version": 0, "settings": given, "share": share})
    with services.database.write() as tx:
        version = assistants.add(tx, tenant, wanted.name, wanted.settings, wanted.share, tx.now())
        return assistants.versions(tx, tenant, wanted.name, version)[0]


def restore(tx: Tx, services: Services, tenant: str, edit: Edit) -> str:
    """A version as `export` printed it. Returns its status."""
    wanted, at = checked(services.settings, edit.body), edit.at
    if any((each.at, each.settings) == (at, wanted.settings) for each in assistants.versions(tx, tenant, wanted.name)):
        return "repeat"
    assistants.add(tx, tenant, wanted.name, wanted.settings, wanted.share, at.timestamp())
    return "stored"


def newest(services: Services, tenant: str) -> list[AssistantVersion]:
    """Of each assistant, by name."""
    with services.database.read() as tx:
        found = [*map(_declared, services.settings.assistants), *assistants.versions(tx, tenant)]
    return sorted({each.name: each for each in found}.values(), key=lambda each: each.name)


def versions(services: Services, tenant: str, name: str) -> list[AssistantVersion]:
    with services.database.read() as tx:
        found = assistants.versions(tx, tenant, storable(name))
    found = [_declared(name), *found] if name in services.settings.assistants else found
    if not found:
        raise NotFoundError(f'There is no assistant "{storable(name)}".')
    return found


def version_of(services: Services, tenant: str, name: str, version: int) -> AssistantVersion:
    found = {each.version: each for each in versions(services, tenant, name)}
    if version not in found:
        raise NotFoundError(f'Assistant "{name}" has no version {version}. Its newest is {max(found)}.')
    return found[version]


def roll_back(services: Services, tenant: str, name: str, version: int | None) -> AssistantVersion:
    """By default, to the last before the newest that every conversation had."""
    if version is None:
        earlier = [each.version for each in versions(services, tenant, name)[:-1] if each.share is None]
        if not earlier:
            raise ConflictError(f'Assistant "{name}" has no earlier version to roll back to.')
        version = earlier[-1]
    return put(services, tenant, name, version_of(services, tenant, name, version).settings, None)


def _declared(name: str) -> AssistantVersion:
    """With no settings, since the operator's may name files and addresses."""
    return AssistantVersion(name=name, version=0, settings={})


def checked(settings: Settings, fields: Json) -> AssistantVersion:
    try:
        wanted = AssistantVersion.model_validate(storable_json(fields))
        if wanted.name == TOP_LEVEL:
            raise ValueError(f'"{TOP_LEVEL}" stands for the top-level settings. Choose another name')
        within(wanted.settings, MAX_OPTIONS_BYTES)
        below = [settings.assistants[wanted.name].layer] if wanted.name in settings.assistants else []
        declared = settings.setup(below).policy
        check_for_tenant(wanted.settings.get("policy"), declared.providers)
        layer = AssistantSettings.model_validate(wanted.settings).layer
        policy = settings.setup([*below, layer]).policy
        settings.options.check_choice(layer.get("model"), policy.limit if policy.limit > declared.limit else None)
    except ValueError as error:
        cause = explain(error, "setting") if isinstance(error, ValidationError) else error
        raise InputError(storable(f"The assistant was not stored: {cause}.")) from None
    return wanted.model_copy(update={"settings": layer})
