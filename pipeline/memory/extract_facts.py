"""Read a user's message for what lasts: facts, a standing request for a verbosity, and a request to forget."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from prebrief.pipeline.loading import load_object
from prebrief.pipeline.rules.facts.changes import standing_id
from prebrief.pipeline.rules.facts.extract import extract
from prebrief.pipeline.rules.facts.user_memory import Change, Standing
from prebrief.pipeline.rules.text.forgetting import Forget, asks_to_forget
from prebrief.pipeline.rules.verbosity.detect import StandingRequest, standing_request
from prebrief.pipeline.store.edits import NewEdit
from prebrief.schemas.base import digest, moment
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact, Finding, Origin

log = logging.getLogger(__name__)

Extractor = Callable[[str], Iterable[Finding | str]]


class Noticed(NamedTuple):
    findings: Sequence[Finding] = ()
    standing: StandingRequest | None = None
    failed: bool = False
    forget: Forget | None = None
    is_read: bool = False


NOTHING = Noticed()


@cache
def extractor_named(name: str) -> Extractor:
    if name in ("builtin", "none"):
        return extract if name == "builtin" else lambda text: ()
    extractor: Extractor = load_object(name, "extractor")
    return extractor


def findings_in(extractor: Extractor, text: str) -> list[Finding]:
    findings = [Finding(each, "general") if isinstance(each, str) else Finding(*each) for each in extractor(text)]
    for finding in findings:
        Fact(id="-", user="-", valid_from=moment(0), **finding._asdict())
    return findings


def notice(extractor: Extractor, text: str) -> Noticed:
    """A message is stored whatever the extractor does with it."""
    noticed = Noticed((), standing_request(text), forget=asks_to_forget(text), is_read=True)
    try:
        return noticed if noticed.forget else noticed._replace(findings=findings_in(extractor, text))
    except Exception as error:
        log.warning("the fact extractor failed: %s", type(error).__name__)
        return noticed._replace(failed=True)


def facts_from(findings: Sequence[Finding], conversation: str, message: Message, origin: Origin) -> list[Fact]:
    """The ids follow from the message, so that reading it again, or importing it elsewhere, makes the same facts."""
    return [
        Fact(
            id=digest(conversation, message.id, origin, finding.text, length=16),
            user=message.user,
            origin=origin,
            source_conversation=conversation,
            source_event=message.id,
            space=message.space,
            valid_from=moment(message.at),
            **finding._replace(key=finding.key or key_of(finding.text))._asdict(),
        )
        for finding in findings
    ]


def key_of(text: str) -> str:
    """For a fact with no key of its own, so that saying it again makes no second one."""
    return "said:" + digest(" ".join(text.casefold().split()), length=12)


def changes_from(noticed: Noticed, conversation: str, message: Message) -> list[Change]:
    changes: list[Change] = [*facts_from(noticed.findings, conversation, message, "extractor")]
    return (
        changes
        if noticed.standing is None
        else [*changes, Standing(message.at, noticed.standing.level, standing_id(conversation, message.id))]
    )


def fact_edit(fact: Fact, conversation: int | None, *, derived: bool) -> NewEdit:
    body = fact.model_dump(mode="json", exclude_defaults=True)
    return NewEdit(fact.user, "fact", fact.id, fact.valid_from.timestamp(), body, conversation, derived)


def edits_from(noticed: Noticed, conversation: str, pk: int, message: Message) -> list[NewEdit]:
    facts = facts_from(noticed.findings, conversation, message, "extractor")
    edits = [fact_edit(fact, pk, derived=True) for fact in facts]
    if noticed.standing is not None:
        edit_id = standing_id(conversation, message.id)
        edits.append(NewEdit(message.user, "verbosity", edit_id, message.at, noticed.standing._asdict(), pk, True))
    return edits
