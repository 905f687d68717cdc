"""An unreliable model that remembers what it saw before each answer."""

import hashlib
import json
import random
import re
import threading
import time
from collections import Counter
from queue import Empty, SimpleQueue
from typing import NamedTuple

from tests.support.model_server import Reply

MODEL = "test-model"
TOOLS = [{"type": "function", "function": {"name": "find_order", "parameters": {"type": "object", "properties": {}}}}]

# Every message carries a mark such as @u17@, by which it is found in a request.
_MARK = re.compile(r"@(\w+)@")
_BLOCK = re.compile(r"<context>\n.*?</context>", re.DOTALL)
_FAILURES = {429: 0.04, 500: 0.03, "hang": 0.01, "drop": 0.01, "overflow": 0.01}
_LONG_ENOUGH_TO_OVERFLOW = 20


class Seen(NamedTuple):
    marks: list[str]
    digest: str


def marks_in(text):
    return _MARK.findall(text)


def said_in(request):
    """The conversation itself. The summary and recalled messages quote out of order."""
    messages = [message for message in request["messages"] if message["role"] != "system"]
    return "\n".join(_BLOCK.sub("", message.get("content") or "") for message in messages)


def seen_in(request):
    whole = json.dumps([(message["role"], message.get("content") or "") for message in request["messages"]])
    return Seen(marks_in(said_in(request)), hashlib.sha256(whole.encode()).hexdigest())


class Model:
    def __init__(self, seed):
        self.seen = {}
        """By the mark of the answer."""
        self.requests = {}
        """Those to any other model than the top-level one, whole, by the word of the answer."""
        self.outcomes = Counter()
        self._random = random.Random(f"model {seed}")
        self._lock = threading.Lock()
        self._holder = None
        self.is_down = False

    def hold_next_call(self, seconds):
        """Returns the next call while it is still waiting for its answer, or None if none comes."""
        self._holder = holder = SimpleQueue()
        try:
            return holder.get(timeout=seconds)
        except Empty:
            return None
        finally:
            self._holder = None

    def __call__(self, call):
        if self.is_down:
            self.outcomes["503, in an outage"] += 1
            return 503
        if holder := self._holder:
            holder.put(call)
            time.sleep(1)
        seen = seen_in(call.body)
        with self._lock:
            (outcome,) = self._random.choices([*_FAILURES, "answer"], [*_FAILURES.values(), 0.9])
            if outcome == "overflow" and len(seen.marks) < _LONG_ENOUGH_TO_OVERFLOW:
                outcome = "answer"
            self.outcomes[outcome] += 1
            if call.body["model"] == MODEL:
                mark = f"a{len(self.seen)}"
                self.seen[mark] = seen
            else:
                mark = f"b{len(self.requests)}"
                self.requests[f"@{mark}@"] = call.body
            calls = self._random.choices([0, 1, 2], [0.9, 0.07, 0.03])[0]
            delay = self._random.uniform(0.02, 0.3)
        if outcome != "answer":
            return outcome
        return Reply(f"@{mark}@ I will look into it.", tool_calls=(("find_order", {}),) * calls, delay=delay)
