"""Providers and helpers that the tests share."""

import threading
from typing import ClassVar

from prebrief import Provider

HERE = "tests.providers.samples"

HANDBOOK = {
    "returns.md": "---\ndescription: Sending goods back\n---\n# Returns\n\nUnused goods are refunded within 30 days.",
    "shipping.md": "# Shipping\n\nParcels leave our warehouse by courier on weekdays, and delivery takes three days.",
    "care/brakes.md": "# Brakes\n\nSqueaking brake pads are worn or oily. Clean the rotor with alcohol.",
}


class Says(Provider):
    def build(self, turn):
        return self.options.get("text", f"{self.name} speaks")


class Counts(Provider):
    calls: ClassVar[list] = []

    def build(self, turn):
        self.calls.append(turn.user)
        return f"call {len(self.calls)} for {turn.tenant}/{turn.user}"


class Fails(Provider):
    def build(self, turn):
        raise RuntimeError("the CRM is down")


class Meets(Provider):
    """Answers only if two others are running at the same moment."""

    waits_on_io = True
    barrier = threading.Barrier(3)

    def build(self, turn):
        self.barrier.wait(20)
        return f"{self.name} met the others"


class Hangs(Provider):
    released = threading.Event()

    def build(self, turn):
        self.released.wait(60)


class Waits(Provider):
    async def build(self, turn):
        return "never"


class Strict(Says):
    def __init__(self, city):
        self.options = {"text": city}


def use(kind, **settings):
    return {"use": f"{HERE}:{kind}", **settings}


def ask(text, conversation="c", **fields):
    return {"conversation": conversation, "text": text, **fields}


def chat(*texts, conversation="c"):
    return [ask(text, conversation, role=("user", "assistant")[number % 2]) for number, text in enumerate(texts)]


def sent(context):
    return "\n".join(message["content"] or "" for message in context.request["messages"])


def beside(context):
    return context.messages[-1]["content"]


def reason(context, section):
    return next(row.reason for row in context.receipt if row.section == section)


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return str(folder)
