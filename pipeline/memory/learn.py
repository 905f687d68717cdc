"""All that a message changes in its user's memory, given what came before it. It runs where the message is stored."""

from collections.abc import Callable, Sequence
from functools import cache

from prebrief.pipeline.memory.extract_facts import Noticed, edits_from, facts_from
from prebrief.pipeline.rules.facts import answers
from prebrief.pipeline.rules.facts.changes import NOTES, Forgetting, Misdated, Note, Remark, aim_at
from prebrief.pipeline.rules.facts.extract import extract
from prebrief.pipeline.rules.facts.remarks import Watched, remarks_in, watched
from prebrief.pipeline.services import Services
from prebrief.pipeline.store import edits, events
from prebrief.pipeline.store.conversations import ConversationRow
from prebrief.pipeline.store.database import Tx
from prebrief.pipeline.store.edits import NewEdit
from prebrief.schemas.base import digest
from prebrief.schemas.event import Message
from prebrief.schemas.fact import Fact
from prebrief.schemas.plan import UserVersion
from prebrief.schemas.recalled import SEARCHED_CHARACTERS

LOOK_BACK = 6
_CLOCKS_DIFFER = 86_400
_BYTES_A_FACT = 2500
_KINDS = {kind: name for name, kind in NOTES.items()}


class Learner:
    """For one transaction, with its users locked. Give it their messages in order."""

    def __init__(self, tx: Tx, services: Services, now: float) -> None:
        self._tx, self._services, self._now = tx, services, now
        self._facts: dict[int, dict[str, Watched]] = {}

    def read(
        self,
        row: ConversationRow,
        user: UserVersion,
        message: Message,
        noticed: Noticed,
        *,
        is_group: bool,
        unstored: Sequence[Message] = (),
    ) -> list[NewEdit]:
        """`unstored` are the last messages before it, where those are not in the log yet."""
        if not noticed.is_read:
            return []

        @cache
        def before() -> Sequence[Message]:
            first = unstored[0].seq if unstored else message.seq
            wanted = LOOK_BACK - len(unstored) if first > 1 else 0
            read = (
                events.preceding(self._tx, row.reference, first, wanted, most=SEARCHED_CHARACTERS) if wanted > 0 else ()
            )
            return [*read, *unstored]

        def just_said() -> list[str]:
            return [each.id for each in before() if (each.role, each.user) == ("user", message.user)][-2:]

        is_built_in = self._services.settings.extractor == "builtin"
        if is_built_in and not (noticed.findings or noticed.forget or is_group) and answers.may_answer(message.text):
            noticed = noticed._replace(findings=extract(answers.statement(answers.question_in(before()), message.text)))
        notes = self._notes(row.name, user, message, noticed, just_said, is_group)
        if (notes or noticed.findings) and message.at > self._now + _CLOCKS_DIFFER:
            notes.append(
                Misdated(digest(row.name, message.id, "misdated", length=16), message.at, row.name, message.id)
            )
        for key, each in watched(facts_from(noticed.findings, row.name, message, "extractor")).items():
            self._watched(user).pop(key, None)
            self._watched(user)[key] = each
        noted = [
            NewEdit(user.name, _KINDS[type(each)], each.id, each.at, each._asdict(), row.pk, True) for each in notes
        ]
        return [*edits_from(noticed, row.name, row.pk, message), *noted]

    def _notes(
        self,
        name: str,
        user: UserVersion,
        message: Message,
        noticed: Noticed,
        just_said: Callable[[], list[str]],
        is_group: bool,
    ) -> list[Note]:
        source, notes = (message.at, name, message.id), list[Note]()
        if forget := noticed.forget:
            text = "".join(just_said()[-1:]) if forget.scope == "previous" else forget.matter
            notes.append(Forgetting(digest(name, message.id, "forget", length=16), *source, forget.scope, text))
        if facts := self._watched(user):
            stated = {each.key for each in noticed.findings}
            notes += [
                Remark(
                    digest(name, message.id, "remark", said.about, length=16),
                    *source,
                    aim_at(said.about),
                    said.text,
                    said.force,
                    is_group,
                    message.space,
                )
                for said in remarks_in(message.text, message.at, name, facts, just_said)
                if said.about not in stated
            ]
        return notes

    def _watched(self, user: UserVersion) -> dict[str, Watched]:
        if user.pk not in self._facts:
            self._facts[user.pk] = self._stored(user) if user.version else {}
        return self._facts[user.pk]

    def _stored(self, user: UserVersion) -> dict[str, Watched]:
        """A transaction may have made the user's version and then fail, so the cache is checked by its last edit."""
        kept, key = self._services.follow_erasures(self._tx), ("watched facts", user.pk)
        version, last, facts = kept.get(key) or (0, "", {})
        rows = edits.of_user(self._tx, user.pk, version - 1, user.version)
        if version and not (rows and rows[0][:2] == (version, last)):
            version, facts, rows = 0, {}, edits.of_user(self._tx, user.pk, 0, user.version)
        if rows and rows[-1].version > version:
            new = watched(
                Fact.model_validate_json(row.body) for row in rows if row.kind == "fact" and row.version > version
            )
            facts = {name: each for name, each in facts.items() if name not in new} | new
            kept.put(key, (*rows[-1][:2], facts), _BYTES_A_FACT * (1 + len(facts)))
        return dict[str, Watched](facts)
