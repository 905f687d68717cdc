"""OpenAI's Responses API."""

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
from prebrief.schemas.request_formats.reasoning import ITEM_IDS
from prebrief.schemas.request_formats.responses import for_responses
from prebrief.schemas.settings.llm import LlmSettings

SDK, PATH = "openai", "/responses"

_LEAST_LIMIT = 16
# An error's code, or the reason that an answer is incomplete, or else its status.
_OUTCOMES: dict[Outcome, str] = {
    "whole": "completed",
    "cut_off": "max_output_tokens",
    "refused": "content_filter invalid_prompt bio_policy misalignment_policy_violation image_content_policy_violation",
    "overflow": "context_length_exceeded",
    "retry": "failed incomplete cancelled steered reasoning_deadline_exceeded server_error rate_limit_exceeded "
    "vector_store_timeout",
}


def body(settings: LlmSettings, call: Call) -> Json:
    fields = with_options(for_responses(call.request, settings.family, cache=call.cache), options_for(settings, call))
    fields |= {} if call.may_use_tools else {"tool_choice": "none"}
    return fields | ({"max_output_tokens": max(call.max_tokens, _LEAST_LIMIT)} if call.max_tokens else {})


def read(settings: LlmSettings, call: Call, body: Json) -> Answer:
    # A response that failed may have no output at all.
    items = (body.get("output") or []) if body.get("status") else body["output"]
    messages = [item for item in items if item["type"] == "message"]
    uses = [item for item in items if item["type"] == "function_call"]
    # What the model remarks on its way to a final answer is not part of it.
    said = [item for item in messages if item.get("phase") == "final_answer"] or messages
    parts = [[part for part in item["content"] if part["type"] == "output_text"] for item in said]
    text = "\n\n".join("".join(part["text"] for part in own) for own in parts if own)
    refusal = "".join(part["refusal"] for item in messages for part in item["content"] if part["type"] == "refusal")
    # With nothing stored, an item that holds no thought cannot be sent back.
    thoughts = [each for each in items if each["type"] == "reasoning"]
    thoughts = [each for each in thoughts if each.get("encrypted_content") or each.get("content")]
    ids = [item.get("id") for item in (*(said[:1] if text.strip() else ()), *uses)]
    stop = (body.get("error") or {}).get("code") or (body.get("incomplete_details") or {}).get("reason")
    stop = stop or body.get("status")
    outcome = outcome_of(stop, _OUTCOMES)
    usage = body.get("usage") or {}
    # llama.cpp calls every response completed, so only the count shows that it reached the limit.
    is_at_limit = call.max_tokens and number(usage, "output_tokens") == max(call.max_tokens, _LEAST_LIMIT)
    if outcome == "whole" and (is_at_limit or any(item.get("status") == "incomplete" for item in (*said, *uses))):
        outcome = "cut_off"
    return Answer(
        text,
        calls_from([(use.get("call_id"), use["name"], use.get("arguments")) for use in uses]),
        {"reasoning_items": thoughts} | ({ITEM_IDS: ids} if all(ids) else {}) if thoughts and uses else {},
        stop,
        "refused" if refusal else outcome,
        Usage(
            input_tokens=number(usage, "input_tokens"),
            output_tokens=number(usage, "output_tokens"),
            cache_read_tokens=number(usage.get("input_tokens_details"), "cached_tokens"),
            cache_write_tokens=number(usage.get("input_tokens_details"), "cache_write_tokens"),
        ),
        refusal,
    )
