"""Seeded mixes of sends and take-backs, each step judged against a conversation that was simply typed that way."""

import itertools
import random
import re
from datetime import timedelta

import pytest

from prebrief import ConflictError
from tests.support.events import START, assistant, user, words
from tests.support.requests import assert_valid, text_of

MARK = re.compile(r"Zq[a-z]+")
OPENINGS = ["I live in {}.", "My name is {}.", "Tell me about {}.", "The order code is {}.", "I am allergic to {}."]


class Chat:
    """Does each thing to prebrief, and to a plain list."""

    def __init__(self, client, chance):
        self.client, self.chance = client, chance
        self.typed, self.gone, self.erased, self.hidden = [], set(), set(), []
        self.numbers = itertools.count(1)

    def message(self, make, **fields):
        number = next(self.numbers)
        return make(self.text(number), id=f"m{number}", at=START + timedelta(minutes=number), **fields)

    def text(self, number):
        mark = "Zq" + "".join(chr(ord("a") + int(digit)) for digit in f"{number:04}")
        return f"{self.chance.choice(OPENINGS).format(mark)} {words(self.chance.choice([0, 5, 40]))}".strip()

    def answer(self, accepted):
        context = self.client.wait_for_context(accepted)
        assert self.gone.isdisjoint(MARK.findall(text_of(context)))
        reply = self.message(assistant)
        how = self.chance.choice(["reply", "reply", "reply", "cancel", "cancel with text"])
        if how == "reply":
            assert self.client.send(reply | {"reply_to": accepted.id})[0].status == "stored"
            self.typed.append(reply)
            return
        seen = self.client.cancel(context, reply["text"] if how == "cancel with text" else None).reply
        self.typed += [reply | {"id": seen.id, "at": seen.at}] if seen else []
        late = self.text(next(self.numbers))
        assert self.client.reply(context, late).status == "cancelled"
        self.gone |= set(MARK.findall(late))

    def take_back(self, messages):
        self.gone |= {mark for each in messages for mark in MARK.findall(each["text"])}

    def send(self):
        self.typed.append(self.message(user))
        self.answer(self.client.send(self.typed[-1])[0])

    def edit(self):
        at, text = self.chance.randrange(len(self.typed)), self.text(next(self.numbers))
        self.client.edit("c", self.typed[at]["id"], text)
        self.take_back([self.typed[at]])
        self.typed[at] = self.typed[at] | {"text": text}

    def rewind(self):
        at = max(0, len(self.typed) - self.chance.choice([1, 2, 3, 4, 12]))
        self.client.rewind("c", self.typed[at]["id"])
        self.set_aside(at)

    def set_aside(self, at):
        self.take_back(self.typed[at:])
        self.typed, self.hidden = self.typed[:at], self.hidden + self.typed[at:]

    def regenerate(self):
        asked = [at for at, each in enumerate(self.typed) if "role" not in each]
        if not asked:
            with pytest.raises(ConflictError):
                self.client.regenerate("c")
            return
        accepted = self.client.regenerate("c")
        assert accepted.id == self.typed[asked[-1]]["id"]
        self.set_aside(asked[-1] + 1)
        self.answer(accepted)

    def erase(self):
        among = self.hidden if self.hidden and self.chance.random() < 0.3 else self.typed
        message = among.pop(self.chance.randrange(len(among)))
        self.client.erase_message("c", message["id"])
        self.take_back([message])
        self.erased |= set(MARK.findall(message["text"]))


def marks(context):
    return set(MARK.findall(text_of(context)))


@pytest.mark.parametrize("seed", range(6))
def test_the_next_request_is_that_of_a_conversation_typed_that_way(make_client, request, tmp_path, seed):
    chance = random.Random(seed)
    url = request.getfixturevalue("postgres_url" if seed % 3 == 2 else "sqlite_url")
    settings = {"policy": {"budget": (700, 1200, 8000)[seed // 2 % 3]}, "session_hours": 1e6}
    client = make_client(database_url=url, reply="external", **settings)
    twins = make_client(database_url=f"sqlite:///{tmp_path / 'twins.db'}", **settings)
    chat = Chat(client, chance)
    chat.typed = [chat.message(make) for make in (user, assistant) * 20]
    client.import_history(chat.typed)
    steps = [chat.send] * 4 + [chat.edit, chat.edit, chat.rewind, chat.regenerate, chat.erase]
    with client.workers(queues=["assemble"]):
        for number in range(25):
            (chance.choice(steps) if chat.typed else chat.send)()
            about = MARK.findall(chance.choice(chat.typed + chat.hidden or [{"text": ""}])["text"])
            question = user(f"What did I say about {''.join(about).upper()}?", at=START + timedelta(minutes=200))
            twin = twins.for_tenant(f"twin {number}")
            twin.import_history(chat.typed)
            ours, theirs = client.preview(question), twin.preview(question)
            assert_valid(ours)
            assert chat.gone.isdisjoint(marks(ours))
            assert ours.messages[:-1] == theirs.messages[:-1]
            assert [fact.text for fact in client.facts.list("c")] == [fact.text for fact in twin.facts.list("c")]
            assert marks(theirs) & set(about) <= marks(ours)
            # A summary prints the log's numbers, which have gaps once something is set aside or erased.
            # An edited message is recalled with other neighbours, since its words enter the index last.
            if not (chat.gone or chat.hidden or chat.erased) or not theirs.was_truncated:
                assert marks(theirs) <= marks(ours)
            verified = client.replay.verify()
            assert (verified.differed, verified.other_version) == (0, 0)
            assert not verified.skipped or chat.erased

    exported = list(client.export())
    assert chat.erased.isdisjoint(MARK.findall(str(exported)))
    copy = twins.for_tenant("copy")
    copy.import_history(exported)
    again = copy.preview(question)
    assert again.messages[:-1] == ours.messages[:-1] and (chat.erased or again.request == ours.request)
    assert copy.import_history(exported).stored == 0
