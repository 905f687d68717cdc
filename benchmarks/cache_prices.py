"""The vendors' published rules for prompt caches. A price is a multiple of that of one uncached input token."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json
from prebrief.schemas.request_formats.anthropic import for_anthropic

FEWEST_CACHED_TOKENS = 1024
OPENAI_STEP = 128
LOOK_BACK_BLOCKS = 20
LIFETIME = 300.0


class Sent(NamedTuple):
    at: float
    request: Json


@dataclass
class Bill:
    plain: int = 0
    read: int = 0
    written: int = 0

    @property
    def tokens(self) -> int:
        return self.plain + self.read + self.written

    def cost(self, read: float, write: float) -> float:
        return self.plain + self.read * read + self.written * write


def openai_bill(requests: Iterable[Sent], counter: TokenCounter, lifetime: float = LIFETIME) -> Bill:
    """The opening shared with the previous request is read, and the rest is written."""
    bill, last = Bill(), None
    for sent in requests:
        tokens = counter.request(sent.request["messages"])
        shared = shared_opening(last.request, sent.request, counter) if last and sent.at - last.at <= lifetime else 0
        read = shared - shared % OPENAI_STEP if shared >= FEWEST_CACHED_TOKENS else 0
        bill.read += read
        if tokens >= FEWEST_CACHED_TOKENS:
            bill.written += tokens - read
        else:
            bill.plain += tokens
        last = sent
    return bill


def anthropic_bill(requests: Iterable[Sent], counter: TokenCounter, lifetime: float = LIFETIME) -> Bill:
    """Only a breakpoint writes, and it finds an earlier one's prefix up to 20 blocks back."""
    bill, last_used = Bill(), dict[int, float]()
    for at, request in requests:
        prefixes = list(_prefixes(for_anthropic(request), counter))
        marks = [n for n, prefix in enumerate(prefixes) if prefix.is_marked and prefix.tokens >= FEWEST_CACHED_TOKENS]
        near = [prefix for n in marks for prefix in prefixes[max(n + 1 - LOOK_BACK_BLOCKS, 0) : n + 1]]
        alive = [prefix for prefix in near if prefix.key in last_used and at - last_used[prefix.key] <= lifetime]
        read = max((prefix.tokens for prefix in alive), default=0)
        cached = prefixes[marks[-1]].tokens if marks else 0
        bill.read += read
        bill.written += cached - read
        bill.plain += counter.request(request["messages"]) - cached
        last_used |= {prefixes[n].key: at for n in marks}
    return bill


def shared_opening(before: Json, after: Json, counter: TokenCounter) -> int:
    shared = 0
    for old, new in zip(before["messages"], after["messages"], strict=False):
        if old != new:
            pairs = zip(old["content"], new["content"], strict=False) if old["role"] == new["role"] else ()
            return shared + counter.text("".join(pair[0] for pair in takewhile(lambda pair: eq(*pair), pairs)))
        shared += counter.message(new)
    return shared


class _Prefix(NamedTuple):
    key: int
    tokens: int
    is_marked: bool


def _prefixes(request: Json, counter: TokenCounter) -> Iterator[_Prefix]:
    key = tokens = 0
    for message in [{"role": "system", "content": request.get("system", [])}, *request["messages"]]:
        for block in message["content"]:
            key = hash((key, message["role"], block["text"]))
            tokens += counter.message({"role": message["role"], "content": block["text"]})
            yield _Prefix(key, tokens, "cache_control" in block)
