"""Anthropic's Messages API."""

from prebrief.pipeline.adapters.llm.api import Answer, Call, Outcome, calls_from, number, options_for, outcome_of
from prebrief.schemas.base import Json
from prebrief.schemas.completion import Usage
from prebrief.schemas.request_formats.anthropic import for_anthropic, is_anthropic
from prebrief.schemas.request_formats.canonical import PASSED
from prebrief.schemas.request_formats.families import family_of
from prebrief.schemas.request_formats.reasoning import THINKING_BLOCKS
from prebrief.schemas.settings.llm import LlmSettings

SDK, PATH = "anthropic", "/v1/messages"

_LIMIT, _LIMIT_WITH_THINKING = 4096, 16_384
_OUTCOMES: dict[Outcome, str] = {
    "whole": "end_turn stop_sequence tool_use",
    "cut_off": "max_tokens",
    "refused": "refusal",
    "overflow": "model_context_window_exceeded compaction",
    "retry": "pause_turn schema_enforcement_failed server_timeout",
}


def body(settings: LlmSettings, call: Call) -> Json:
    rendered = call.request if is_anthropic(call.request) else for_anthropic(call.request, cache=call.cache)
    options = options_for(settings, call) | ({} if call.may_use_tools else {"tool_choice": {"type": "none"}})
    limit = call.max_tokens or (_LIMIT_WITH_THINKING if family_of(settings.family).is_from("claude", 5) else _LIMIT)
    thinking = options.get("thinking")
    if isinstance(thinking, dict) and isinstance(budget := thinking.get("budget_tokens"), int):
        if _loop_lacks_thinking(rendered["messages"]):
            # With a budget for thinking, a loop that began without any is refused.
            del options["thinking"]
        elif limit <= budget:
            limit += budget
    return options | rendered | {"max_tokens": limit}


def _loop_lacks_thinking(messages: list[Json]) -> bool:
    first = None
    for message in messages:
        if message["role"] == "assistant":
            first = first or message["content"][0]
        elif message["content"][-1]["type"] != "tool_result":
            first = None
    return first is not None and first["type"] not in THINKING_BLOCKS


def read(settings: LlmSettings, call: Call, body: Json) -> Answer:
    blocks, stop, usage = body["content"], body.get("stop_reason"), body.get("usage")
    uses = [block for block in blocks if block["type"] == "tool_use"]
    thinking = [block for block in blocks if block["type"] in THINKING_BLOCKS]
    unknown = [block for block in blocks if block["type"] not in ("text", "tool_use", *THINKING_BLOCKS)]
    cached, written = number(usage, "cache_read_input_tokens"), number(usage, "cache_creation_input_tokens")
    return Answer(
        "".join(block["text"] for block in blocks if block["type"] == "text"),
        calls_from([(use.get("id"), use["name"], use.get("input")) for use in uses]),
        ({"thinking_blocks": thinking} if uses and thinking else {})
        | ({PASSED: {"api": "anthropic", "blocks": unknown}} if unknown and call.keeps_unknown else {}),
        stop,
        outcome_of(stop, _OUTCOMES),
        Usage(
            input_tokens=number(usage, "input_tokens") + cached + written,
            output_tokens=number(usage, "output_tokens"),
            cache_read_tokens=cached,
            cache_write_tokens=written,
        ),
    )
