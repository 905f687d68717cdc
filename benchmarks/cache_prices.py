"""What a vendor would bill for the bodies that are really sent. Its cache is that of the tests' stand-in."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import takewhile
from operator import eq
from typing import NamedTuple

from prebrief.pipeline.adapters.llm import anthropic, chat, responses
from prebrief.pipeline.adapters.llm.api import Call
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json
from prebrief.schemas.settings.llm import LlmSettings
from tests.support.vendors.cache import PromptCache, Use

_BODIES = {"openai": chat.body, "responses": responses.body, "anthropic": anthropic.body}
_IMPLICIT = {"prompt_cache_options": {"mode": "implicit"}}
_AT_THE_NEWEST: dict[str, Json] = {
    "openai": _IMPLICIT,
    "responses": _IMPLICIT,
    "anthropic": {"cache_control": {"type": "ephemeral"}},
}


class Sent(NamedTuple):
    at: float
    request: Json


def bill(
    requests: Sequence[Sent], settings: LlmSettings, counter: TokenCounter, marks_newest: Sequence[bool] | None = None
) -> list[Use]:
    """With our breakpoints, or else with the vendor's own on the newest message of each request that asks for it."""
    vendor = PromptCache(cache(lambda text: counter.message({"role": "user", "content": text})))
    uses = []
    for number, (at, request) in enumerate(requests):
        body = _BODIES[settings.api](settings, Call(request, cache=marks_newest is None)) | {"model": settings.model}
        body |= _AT_THE_NEWEST[settings.api] if marks_newest and marks_newest[number] else {}
        uses.append(vendor.use(settings.api, body, now=at))
    return uses


def cost(uses: Iterable[Use], read: float, write: float) -> float:
    """A price is a multiple of that of one uncached input token."""
    return float(sum(use.total + use.read * (read - 1) + use.written * (write - 1) for use in uses))


def shared_opening(before: Json, after: Json, counter: TokenCounter) -> int:
    shared = 0
    for old, new in zip(before["messages"], after["messages"], strict=False):
        if old != new:
            pairs = zip(old["content"], new["content"], strict=False) if old["role"] == new["role"] else ()
            return shared + counter.text("".join(pair[0] for pair in takewhile(lambda pair: eq(*pair), pairs)))
        shared += counter.message(new)
    return shared
