"""The vendors' prompt caches, with no server around them.

cache = PromptCache(measure=count_tokens)
total, read, written = cache.use("anthropic", body)     # the body names its model
"""

import threading
from collections import OrderedDict
from itertools import accumulate, pairwise
from typing import NamedTuple

from tests.support.vendors.blocks import blocks_of, digest
from tests.support.vendors.names import model_named

_LOOK_BACK = 20
_OPENAI_READS = 80
_STEP_TOKENS = 128
_STEP_CHARACTERS = 512
_MOST_ENTRIES = 50_000
_SECONDS = {"5m": 300, "30m": 1800, "1h": 3600, "12h": 43_200}
_MINIMUMS = {("haiku", (4, 5)): 4096, ("opus", (4, 5)): 4096, ("opus", (4, 6)): 4096, ("opus", (4, 7)): 2048}


class Use(NamedTuple):
    total: int
    read: int
    written: int
    """Those billed as writes. Automatic caching bills none."""


class _Prefix(NamedTuple):
    tokens: int
    key: str


def quarters(text):
    return (len(text) + 3) // 4


class PromptCache:
    def __init__(self, measure=quarters, *, minimum=None):
        """`minimum` replaces the shortest prefix that each model caches, which is 1,024 tokens for most."""
        self.measure = measure
        self.minimum = minimum
        self._entries = OrderedDict()
        self._lock = threading.Lock()

    def use(self, api, body, *, now=0.0, blocks=None):
        """Reads and writes as this request would. Entries expire only if `now`, in seconds, moves on."""
        model, blocks = model_named(api, body["model"]), blocks or blocks_of(api, body)
        sizes = [self.measure(block.text) for block in blocks]
        minimum = self.minimum or _MINIMUMS.get((model.family, model.version), 1024)
        if api != "anthropic" and not model.caches_at_breakpoints:
            steps = _steps(body, blocks, sizes)
            read, _ = self._exchange(steps, dict.fromkeys(steps, "5m"), minimum, now)
            return Use(sum(sizes), read - read % _STEP_TOKENS, 0)
        keys = _keys(api, body, blocks)
        ends = [_Prefix(*pair) for pair in zip(accumulate(sizes), keys, strict=True)]
        reads, writes = (_anthropic_places if api == "anthropic" else _openai_places)(body, blocks)
        read, stored = self._exchange([ends[n] for n in reads], {ends[n]: ttl for n, ttl in writes}, minimum, now)
        return Use(sum(sizes), read, max(stored - read, 0))

    def _exchange(self, reads, writes, minimum, now):
        """The longest prefix that was there, and the longest that is stored now."""
        writes = {prefix: _SECONDS[ttl] for prefix, ttl in writes.items() if prefix.tokens >= minimum}
        with self._lock:
            hit = max((p for p in reads if p.key in self._entries and now <= sum(self._entries[p.key])), default=None)
            renewed = {hit: self._entries[hit.key][1]} if hit else {}
            for prefix, seconds in (renewed | writes).items():
                self._entries[prefix.key] = (now, seconds)
                self._entries.move_to_end(prefix.key)
            while len(self._entries) > _MOST_ENTRIES:
                self._entries.popitem(last=False)
        return hit.tokens if hit else 0, max((prefix.tokens for prefix in writes), default=0)


def _keys(api, body, blocks):
    """A key for the prefix that each block ends."""
    if api == "anthropic":
        key, for_messages = digest(api, body["model"]), [body.get(name) for name in ("tool_choice", "thinking")]
    else:
        key, for_messages = _openai_key(body), None
    for block in blocks:
        key = digest(key, block.content, for_messages if block.message >= 0 else None)
        yield key


def _openai_key(body):
    names = ("model", "prompt_cache_key", "reasoning_effort", "response_format", "verbosity", "text", "service_tier")
    return digest(*map(body.get, names), (body.get("reasoning") or {}).get("effort"))


def _steps(body, blocks, sizes):
    """Automatic caching can end a prefix within a block."""
    steps, key, before = [], _openai_key(body), 0
    for block, size in zip(blocks, sizes, strict=True):
        content = block.content
        for start, end in pairwise([*range(0, len(content), _STEP_CHARACTERS), len(content)]):
            key = digest(key, content[start:end])
            steps.append(_Prefix(before + size * end // len(content), key))
        before += size
    return steps


def _anthropic_places(body, blocks):
    """Where a request looks for an entry, and where it writes one and for how long."""
    marks = [(n, block.marks[-1]) for n, block in enumerate(blocks) if block.marks]
    if body.get("cache_control"):
        marks.append((len(blocks) - 1, body["cache_control"]))
    reads = {near for n, _ in marks for near in range(max(n - _LOOK_BACK + 1, 0), n + 1)}
    return reads, [(n, mark.get("ttl", "5m")) for n, mark in marks]


def _openai_places(body, blocks):
    options = body.get("prompt_cache_options") or {}
    ttl = options.get("ttl", "30m")
    # The types allow a breakpoint on an assistant's text, where users report that it does nothing.
    marks = [(n, b.marks[-1].get("ttl", ttl)) for n, b in enumerate(blocks) if b.marks and b.role != "assistant"]
    implicit = []
    if options.get("mode") != "explicit":
        last_of_each = {block.message: n for n, block in enumerate(blocks) if block.role in ("user", "tool")}
        implicit = [(n, ttl) for n in last_of_each.values()]
    reads = sorted({n for n, _ in marks + implicit})[-_OPENAI_READS:]
    return reads, implicit[-1:] + marks[-3 if implicit else -4 :]
