"""Chat Completions, as OpenAI, DeepSeek, Gemini, Mistral and compatible servers speak it."""

import re
import time
from itertools import groupby

from tests.support.vendors import gpt
from tests.support.vendors.blocks import digest, open_loop
from tests.support.vendors.common import check_arguments, check_ids, check_shape, require

overflow = gpt.overflow
# Google documents this value for calls that Gemini did not make.
_UNSIGNED = "skip_thought_signature_validator"


def error(call, refused):
    if call.model.vendor == "gemini":
        return [{"error": {"code": refused.status, "message": refused.message, "status": "INVALID_ARGUMENT"}}]
    body = gpt.error(call, refused)
    return {"object": "error", **body["error"]} if call.model.vendor == "mistral" else body


def thinks(call):
    if call.model.vendor == "deepseek":
        return call.body.get("thinking") != {"type": "disabled"}
    return call.model.vendor == "gemini" or gpt.thinks(call)


def limit(body):
    return body.get("max_completion_tokens") or body.get("max_tokens")


def check(call):
    vendor = call.model.vendor
    if vendor != "compatible":
        {"openai": _openai, "deepseek": _deepseek, "gemini": _gemini, "mistral": _mistral}[vendor](call)
        gpt.check_breakpoints(call)
    check_shape(call, may_end_with_assistant=vendor == "openai")
    if vendor != "openai":
        check_arguments(call)


def _openai(call):
    body = call.body
    gpt.check(call)
    advice = " Use 'max_completion_tokens' instead."
    gpt.unsupported("max_tokens" in body and call.model.version >= (5, 0), "max_tokens", advice)
    require(
        not (body.get("tools") and call.model.version >= (5, 6) and gpt.thinks(call)),
        f"Function tools with reasoning_effort are not supported for {body['model']} in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
        param="reasoning_effort",
    )
    for n, message in enumerate(body["messages"]):
        is_plain = re.fullmatch(r"[^\s<|\\/>]+", message.get("name", "x"))
        require(is_plain, f"Invalid 'messages.{n}.name': string does not match pattern.", code="invalid_value")
        require(message.get("tool_calls") != [], f"Invalid 'messages.{n}.tool_calls': empty array.", code="empty_array")


def _deepseek(call):
    if call.body.get("tools") and thinks(call):
        for n, message in enumerate(call.body["messages"]):
            require(
                message["role"] != "assistant" or isinstance(message.get("reasoning_content"), str),
                f"The `reasoning_content` in the thinking mode must be passed back to the API (messages.{n}).",
            )


def _gemini(call):
    calls = (block for block in open_loop(call.blocks) if block.kind == "call")
    for _, (first, *_) in groupby(calls, lambda block: block.message):
        signature = first.raw.get("extra_content", {}).get("google", {}).get("thought_signature")
        require(signature, f"Function call `{first.name}` is missing a thought_signature in functionCall parts.")
        require(signature in (_UNSIGNED, _signature(signature.partition(".")[0])), "Corrupted thought signature.")


def _mistral(call):
    gpt.check_types(call, status=422)
    require("max_completion_tokens" not in call.body, "Unknown parameter: 'max_completion_tokens'.", status=422)
    check_ids(call, r"[A-Za-z0-9]{9}", "must be a-z, A-Z, 0-9, with a length of 9")


def _signature(number):
    return f"{number}.{digest('gemini', number)}"


def answer(call, said):
    vendor, usage = call.model.vendor, said.usage
    message = {"role": "assistant", "content": said.text or None}
    if said.refusal:
        message["refusal"] = said.refusal
    if said.thinking and vendor in ("deepseek", "compatible"):
        message["reasoning_content"] = said.thinking
    for n, (name, arguments, chosen) in enumerate(said.calls):
        own = digest(said.number, n)[:9] if vendor == "mistral" else f"call_{said.number}_{n}"
        made = {"id": chosen or own, "type": "function", "function": {"name": name, "arguments": arguments}}
        if vendor == "gemini" and n == 0:
            made["extra_content"] = {"google": {"thought_signature": _signature(said.number)}}
        message.setdefault("tool_calls", []).append(made)
    finish = "stop" if said.refusal else said.stop or ("tool_calls" if said.calls else "stop")
    written = {"cache_write_tokens": usage.cache_written} if call.model.caches_at_breakpoints else {}
    return {
        "id": f"chatcmpl-{said.number}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": call.body["model"],
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": usage.input,
            "completion_tokens": usage.output,
            "total_tokens": usage.input + usage.output,
            "prompt_tokens_details": {"cached_tokens": usage.cache_read, **written},
            "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
        },
    }
