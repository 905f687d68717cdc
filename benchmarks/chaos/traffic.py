"""The application's side: it sends each event until it is acknowledged, some of them twice, and runs the tools."""

import json
import random
import threading
import time
from collections import defaultdict
from contextlib import suppress
from queue import SimpleQueue

from prebrief import UnavailableError

_SENDERS = 4
_SENTENCES = (
    "I live in {town}.",
    "Where is the parcel that I ordered last week?",
    "The chain on my bike skips in the highest gear, and the rear brake squeals when it rains.",
    "Please keep it short.",
    "My sister in {town} wants the same saddle, but in brown leather and a size narrower.",
    "Do you remember what I said about {town}?",
)
_TOWNS = ("Porto", "Oslo", "Lima", "Accra", "Hanoi")


def user_events(seed, count, conversations):
    """Every conversation speaks, and one message in five follows hard on the last."""
    chance = random.Random(f"traffic {seed}")
    name = ""
    for number in range(count):
        if number < conversations:
            name = f"c{number}"
        elif chance.random() > 0.2:
            name = f"c{chance.randrange(conversations)}"
        text = " ".join(chance.sample(_SENTENCES, chance.randint(1, 3))).format(town=chance.choice(_TOWNS))
        yield {"conversation": name, "id": f"u{number}", "text": f"@u{number}@ {text}"}


class Traffic:
    def __init__(self, cluster, events, tenant="default"):
        self.acknowledged = defaultdict(list)
        """Ids by conversation, in the order of their acknowledgement."""
        self.errors = []
        self._cluster, self._events = cluster, iter(events)
        self._client = cluster.client.for_tenant(tenant)
        self._queues = [SimpleQueue() for _ in range(_SENDERS)]
        self._released, self._sent = 0, []
        self._stopped = threading.Event()
        self._threads = [threading.Thread(target=self._guard, args=(self._run_tools,))]
        self._threads += [threading.Thread(target=self._guard, args=(self._send_from, own)) for own in self._queues]

    def release(self, count, seconds):
        """Spread the next events over the coming seconds. A conversation keeps to one sender."""
        now = time.monotonic()
        for number, event in zip(range(count), self._events, strict=False):
            self._released += 1
            self._queues[int(event["conversation"][1:]) % _SENDERS].put((now + seconds * number / count, event))

    @property
    def is_sent(self):
        return len(self._sent) == self._released or bool(self.errors)

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for queue in self._queues:
            queue.put(None)
        for thread in self._threads:
            thread.join()

    def _guard(self, work, *arguments):
        try:
            work(*arguments)
        except Exception as error:
            self.errors.append(f"{type(error).__name__}: {error}")

    def _send_from(self, queue):
        for at, event in iter(queue.get, None):
            if self._stopped.wait(at - time.monotonic()):
                return
            self._perform(event)
            self._sent.append(event["id"])

    def _perform(self, event):
        self._send(event)
        if len(self._sent) % 20 == 0:
            self._send(event)

    def _send(self, event):
        own = self.acknowledged[event["conversation"]]
        if self._until_acknowledged(self._client.send, event) and event["id"] not in own:
            own.append(event["id"])

    def _until_acknowledged(self, call, *arguments):
        while not self._stopped.is_set():
            try:
                return call(*arguments)
            except UnavailableError:
                time.sleep(0.2)
        return None

    def _run_tools(self):
        sql = "SELECT name, tail FROM conversations WHERE held_until IS NOT NULL AND tenant = :tenant"
        while not self._stopped.wait(0.2):
            with suppress(UnavailableError):
                for row in self._cluster.rows(sql, tenant=self._client.tenant):
                    for call in json.loads(row.tail)["calls"]:
                        result = {"role": "tool", "tool_call_id": call, "id": call, "text": f"@{call}@ Shipped."}
                        self._send({"conversation": row.name} | result)
