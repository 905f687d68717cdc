"""What a failed model call means, and how long to wait before the next."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any

import orjson

from prebrief.schemas.completion import FailureKind, ModelError

_FIRST_DELAY = 0.5
_LONGEST_DELAY = 30.0
_LONGEST_ASKED_DELAY = 600.0

# Every server words an overflow in its own way, so a 400 that speaks of size at all is tried smaller.
_SIZE = re.compile(r"(?<![a-z_])token(?:s|[ _](?:limit|count))|length|_len\b|context|longer|too[ _](?:long|large|big)")
_PLAINLY_OVERFLOW = re.compile(
    r"context[ _](?:length|window|size|limit)|(?:prompt|input) is too long|number of tokens"
    r"|\b(?:prompt|input)[ _](?:token|length)"
)
_OVER_THE_MINUTE = re.compile(r"(?:request|prompt|input) (?:is )?too (?:large|long)")
_LIMIT, _REQUESTED = (
    re.compile(rf"\b{word}\W{{1,3}}(?:of |is )?(\d[\d,]{{0,12}})") for word in ("limit", "request(?:ed)?")
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|billing_(?:hard_limit|error)")
_NO_MODEL = re.compile(r"model_(?:not_found|decommissioned|deprecated)", re.IGNORECASE)
_FILTERED = re.compile(r"content_filter|invalid_prompt|\w*policy_violation|\w+_policy|data_inspection_failed", re.I)
# Anthropic, DeepSeek and OpenRouter have no code for it.
_FILTERED_IN_WORDS = re.compile(
    r"(?:blocked|filtered) (?:by|due to) .{0,40}content|content exists risk|input was flagged"
)
_NEEDS_RESPONSES = r"(?:\buse|\bonly \w+ \w+) (?:the )?(?:/?v1/responses|responses api)"
# Servers quote the request in their errors, so known causes are retold here and only plain codes are passed on.
_CODE = re.compile(r"[a-z]+(?:_[a-z]+){1,5}|[A-Z]+(?:_[A-Z]+){1,5}")
_REMEDY_BY_WORDS = {
    _NEEDS_RESPONSES: 'This model needs the Responses API for that. Set api = "responses" in {table}.',
    "max_completion_tokens": "Check max_tokens and max_tokens_parameter in {table}.",
    "max_(?:output_)?tokens": "Check max_tokens and max_tokens_parameter in {table}.",
    "prompt_cache": 'This server takes no cache breakpoints. Set like = "gpt-5.5" in {table}.',
    "cache_control": "Set cache_breakpoints = false in {table}.",
    "temperature|top_p|top_k": "Remove temperature, top_p and top_k from the options in {table}.",
    r"thinking\.|reasoning[._]effort": "Check the options for reasoning in {table}.",
    "not support tools": "Remove the tools from [policy], or choose a model that takes them.",
    r"tools[.:\[]|invalid_function_parameters": "Check the tools in [policy].",
}
_REMEDY_BY_STATUS = {
    401: "Check the key in {key}.",
    402: "The account has no credit left.",
    403: "Check that the key in {key} may use this model.",
    404: "Check model, api and base_url in {table}.",
}


class RefusedError(ModelError):
    """A filter stopped the request before the model read it."""

    def __init__(self, code: str) -> None:
        super().__init__(f"The model's server refused the request ({code}).")
        self.code = code


def retry_delay(attempt: int, retry_after: float | None) -> float:
    """Seconds to wait after failed attempt number `attempt`, from 1. Never less than the server asked for."""
    backoff = min(_FIRST_DELAY * 2.0 ** min(max(attempt - 1, 0), 32), _LONGEST_DELAY)
    return max(backoff, min(retry_after or 0.0, _LONGEST_ASKED_DELAY))


def asked_delay(headers: Mapping[str, str], now: float) -> float | None:
    """What `retry-after-ms` or `retry-after` asks for; the latter may be a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(ValueError):
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0.0)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(headers.get("retry-after", "")):
            return max(mktime_tz(date) - now, 0.0)
    return None


def error_for(
    status: int, body: str, headers: Mapping[str, str], *, now: float, key_variable: str, table: str = "[llm]"
) -> ModelError:
    """The headers' names are in lower case."""
    code = _code(body)
    if status in (400, 403) and code and _FILTERED.fullmatch(code):
        return RefusedError(code)
    if status in (400, 403) and _FILTERED_IN_WORDS.search(body.lower()):
        return RefusedError("content_filter")
    is_gone = status == 410 or _NO_MODEL.fullmatch(code or "")
    kind, remedy = _diagnosis(404 if is_gone else status, body.lower(), headers.get("x-should-retry"))
    named = f" ({code})" if code else ""
    return ModelError(
        f"The model's server answered {status}{named}. {remedy.format(key=key_variable, table=table)}",
        kind,
        retry_after=asked_delay(headers, now),
        status=status,
        detail=body[:2000],
        is_outage=kind == "retry" or (kind == "fatal" and status >= 500) or remedy in _REMEDY_BY_STATUS.values(),
        share=_share(body),
    )


def _diagnosis(status: int, body: str, should_retry: str | None) -> tuple[FailureKind, str]:
    if _NO_CREDIT.search(body):
        return "fatal", _REMEDY_BY_STATUS[402]
    named = next((remedy for words, remedy in _REMEDY_BY_WORDS.items() if re.search(words, body)), None)
    if status == 429:
        # Any other 429 that speaks of tokens is about a rate.
        is_overflow = _is_over_the_minute(body)
    else:
        # Some gateways pass an overflow on as a 500.
        is_overflow = bool(
            _PLAINLY_OVERFLOW.search(body) or (status in (400, 422) and not named and _SIZE.search(body))
        )
    if is_overflow or status == 413:
        return "overflow", "The request is longer than the model takes. Lower budget in [policy]."
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429, 499) or status >= 500)):
        return "retry", "It is busy or failing. Try again later."
    if named and re.search(_NEEDS_RESPONSES, body):
        return "fatal", named
    return "fatal", _REMEDY_BY_STATUS.get(status) or named or "Check the settings in {table}."


def _is_over_the_minute(body: str) -> bool:
    """One request that is larger than the whole allowance never gets through."""
    limit, requested = _LIMIT.search(body), _REQUESTED.search(body)
    if limit and requested and re.search("token|tpm", body):
        return int(requested[1].replace(",", "")) > int(limit[1].replace(",", ""))
    return bool(_OVER_THE_MINUTE.search(body))


def _share(body: str) -> float | None:
    """An overflow that names just two large numbers has named a size and its limit."""
    words = re.sub(r'"code": ?"?\d+|[\w-]*[a-z_-]\d[\w-]*', "", body[:2000], flags=re.IGNORECASE)
    numbers = {int(each.replace(",", "")) for each in re.findall(r"\b\d{1,3}(?:,\d{3})+|\b\d{4,8}\b", words)}
    return min(numbers) / max(numbers) if len(numbers) == 2 else None


def _code(body: str) -> str | None:
    try:
        error: Any = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error", error)
    codes = [error.get(field) for field in ("code", "type", "status")] if isinstance(error, dict) else []
    return next((code for code in codes if isinstance(code, str) and len(code) < 50 and _CODE.fullmatch(code)), None)
