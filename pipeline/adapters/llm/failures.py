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

_OVERFLOW = re.compile(
    r"context_length_exceeded|prompt is too long|exceed_context_size_error|maximum context length"
    r"|exceeds the maximum number of tokens|exceeds the available context size"
    r"|exceeds? (?:the )?context (?:limit|window)|input is too long|request_too_large"
)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low|billing_hard_limit")
# Servers quote the request in their errors, so known causes are retold here and only plain codes are passed on.
_CODE = re.compile(r"[a-z]+(?:_[a-z]+){1,5}|[A-Z]+(?:_[A-Z]+){1,5}")
_REMEDY_BY_WORDS = {
    "max_completion_tokens": "Change max_tokens_parameter in [llm].",
    "max_tokens": "Check max_tokens and max_tokens_parameter in [llm].",
    "temperature": "Remove temperature from the options in [llm].",
    "not support tools": "Remove the tools from [policy], or choose a model that takes them.",
}
_REMEDY_BY_STATUS = {
    401: "Check the key in {key}.",
    402: "The account has no credit left.",
    403: "Check that the key in {key} may use this model.",
    404: "Check model and base_url in [llm].",
}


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


def refusal(status: int, body: str, headers: Mapping[str, str], *, now: float, key_variable: str) -> ModelError:
    """The error for a server's answer. The headers' names are in lower case."""
    kind, remedy = _diagnosis(status, body.lower(), headers.get("x-should-retry"))
    code = _code(body)
    named = f" ({code})" if code else ""
    return ModelError(
        f"The model's server answered {status}{named}. {remedy.format(key=key_variable)}",
        kind,
        retry_after=asked_delay(headers, now),
        status=status,
        detail=body[:2000],
    )


def _diagnosis(status: int, body: str, should_retry: str | None) -> tuple[FailureKind, str]:
    if _NO_CREDIT.search(body):
        return "fatal", _REMEDY_BY_STATUS[402]
    # Some gateways pass an overflow on as a 500. A 429 that speaks of tokens is about a rate.
    if status == 413 or (status != 429 and _OVERFLOW.search(body)):
        return "overflow", "The request is longer than the model's window. Lower budget in [policy]."
    if should_retry == "true" or (should_retry != "false" and (status in (408, 409, 429) or status >= 500)):
        return "retry", "It is busy or failing. Try again later."
    by_words = (remedy for words, remedy in _REMEDY_BY_WORDS.items() if words in body)
    return "fatal", _REMEDY_BY_STATUS.get(status) or next(by_words, "Check the settings in [llm] and the tools.")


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
