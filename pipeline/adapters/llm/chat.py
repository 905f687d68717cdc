"""Chat Completions."""

from urllib.parse import urlsplit

from prebrief.pipeline.adapters.llm.api import (
    Answer,
    Call,
    Outcome,
    calls_from,
    number,
    options_for,
    outcome_of,
    with_options,
)
from prebrief.schemas.base import Json
from prebrief.schemas.completion import Usage
from prebrief.schemas.request_formats.chat import REASONING_FIELDS, for_openai
from prebrief.schemas.request_formats.families import family_of
from prebrief.schemas.settings.llm import LlmSettings

SDK, PATH = "openai", "/chat/completions"

# OpenAI's words come first in each row, and then those of compatible servers.
_OUTCOMES: dict[Outcome, str] = {
    "whole": "stop tool_calls function_call tool_call tool_use eos eos_token end_turn stop_sequence complete completed",
    "cut_off": "length max_tokens",
    "refused": "content_filter content_filtered refusal safety sensitive recitation prohibited_content blocklist spii "
    "guardrail_intervened",
    "overflow": "model_length model_context_window_exceeded",
    "retry": "error abort network_error insufficient_system_resource malformed_function_call function_call_filter",
}


def body(settings: LlmSettings, call: Call) -> Json:
    fields = with_options(for_openai(call.request, settings.family, cache=call.cache), options_for(settings, call))
    fields |= {} if call.may_use_tools else {"tool_choice": "none"}
    return fields | ({_limit_parameter(settings): call.max_tokens} if call.max_tokens else {})


def _limit_parameter(settings: LlmSettings) -> str:
    if settings.max_tokens_parameter != "auto":
        return settings.max_tokens_parameter
    family = family_of(settings.family)
    is_openai = urlsplit(settings.base_url or "https://api.openai.com").hostname == "api.openai.com"
    return "max_completion_tokens" if is_openai or family.is_from("gpt", 5) else "max_tokens"


def read(settings: LlmSettings, call: Call, body: Json) -> Answer:
    choice = body["choices"][0]
    # A filtered or cut-off choice may have no message at all.
    message, stop = choice.get("message") or {}, choice.get("finish_reason")
    given = message.get("tool_calls") or [{"function": old} for old in [message.get("function_call")] if old]
    calls = calls_from(
        [(each.get("id"), each["function"]["name"], each["function"].get("arguments")) for each in given]
    )
    reasoning = {field: message[field] for field in REASONING_FIELDS if message.get(field) is not None}
    signed = zip(calls, given, strict=True)
    if by_call := {
        ours["id"]: {"extra_content": its} for ours, theirs in signed if (its := theirs.get("extra_content"))
    }:
        reasoning["tool_calls"] = by_call
    # Most servers need it back only beside tool calls. On a final reply it would only use up the budget.
    is_wanted = calls or (family_of(settings.family).maker == "deepseek" and call.request.get("tools"))
    text, refusal = message.get("content") or "", message.get("refusal") or ""
    if isinstance(text, list):
        refusal += "".join(part["refusal"] for part in text if part.get("type") == "refusal")
        text = "".join(part["text"] for part in text if part.get("type") == "text")
    usage = body.get("usage") or {}
    details = usage.get("prompt_tokens_details")
    return Answer(
        text,
        calls,
        reasoning if is_wanted else {},
        stop,
        "refused" if refusal else outcome_of(stop, _OUTCOMES),
        Usage(
            input_tokens=number(usage, "prompt_tokens"),
            output_tokens=number(usage, "completion_tokens"),
            cache_read_tokens=number(details, "cached_tokens") or number(usage, "prompt_cache_hit_tokens"),
            cache_write_tokens=number(details, "cache_write_tokens"),
        ),
        refusal,
    )
