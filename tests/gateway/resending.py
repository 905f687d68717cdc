"""Send histories to the gateway, and look at what the model saw and what the log holds."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import pytest

from tests.support.gateway import Gateway, text_in
from tests.support.model_server import ModelServer


def user(text):
    return {"role": "user", "content": text}


def answer(text):
    return {"role": "assistant", "content": text}


@dataclass
class Desk:
    gateway: Gateway
    model: ModelServer

    def ask(self, history, *, api="chat", system=None, fields=None, **headers):
        history = [{"role": "system", "content": system}, *history] if system else history
        own = {f"Prebrief-{name}": value for name, value in headers.items()}
        return answer(text_in(api, self.gateway.ask(api, history, extra_headers=own, **fields or {})))

    def talk(self, *texts, after=(), **more):
        chat = list(after)
        for text in texts:
            chat += [user(text), self.ask([*chat, user(text)], **more)]
        return chat

    def seen(self, call=None):
        """The messages of a model call, less the notes that come before the newest."""
        blocks = (call or self.model.calls[-1]).blocks
        return [block.text.split("\n")[-1] for block in blocks if block.role in ("user", "assistant")]

    def at_once(self, *requests):
        """No call is answered until all have reached the model, so none can have waited for another."""
        barrier, reply = threading.Barrier(len(requests), timeout=20), self.model.reply
        self.model.reply = lambda call: (barrier.wait(), reply(call))[1]
        with ThreadPoolExecutor(len(requests)) as pool:
            results = list(pool.map(lambda request: request(), requests))
        self.model.reply = reply
        return results

    @contextmanager
    def hanging_up(self, history, **headers):
        over, usual = threading.Event(), self.model.on_stream

        def stalled(call, events):
            yield from itertools.islice(events, 2)
            over.wait(20)

        self.model.on_stream = stalled
        own = {f"Prebrief-{name}": value for name, value in headers.items()}
        calls = self.gateway.openai.chat.completions
        with calls.create(model=self.gateway.model, messages=history, stream=True, extra_headers=own) as stream:
            next(stream)
            self.model.on_stream = usual
            yield
        threading.Timer(1, over.set).start()


def live(desk):
    """Each conversation's texts, as its edits and rewinds leave them."""
    logs = {}
    for record in desk.gateway.client.export():
        if "role" in record:
            logs.setdefault(record["conversation"], {})[record["id"]] = record.get("text")
        elif record["kind"] == "revision":
            log, body = logs[record["conversation"]], record["body"]
            if body["kind"] == "edit":
                log[body["message"]] = body["text"]
            while body["kind"] == "rewind" and body["message"] in log:
                log.popitem()
    return {name: list(log.values()) for name, log in logs.items() if log}


def facts(desk, name="ann"):
    return " ".join(fact.text for fact in desk.gateway.client.facts.list(name))


@contextmanager
def checked(gateway, model):
    yield Desk(gateway, model)
    verified = gateway.client.replay.verify()
    assert verified.matched and not verified.differed and not model.refused


@pytest.fixture
def desk(make_gateway, model):
    with checked(make_gateway(), model) as own:
        yield own


@pytest.fixture(params=["same", "different"])
def replies(request, model):
    numbers = itertools.count()
    if request.param == "different":
        model.reply = lambda call: f"Answer {next(numbers)}."
    return request.param
