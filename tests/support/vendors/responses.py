"""OpenAI's Responses API. It stores nothing, so reasoning must come back encrypted whatever `store` says."""

import re
import time
from itertools import pairwise

from tests.support.vendors import gpt
from tests.support.vendors.blocks import digest
from tests.support.vendors.common import check_arguments, check_shape, require

error, overflow, thinks = gpt.error, gpt.overflow, gpt.thinks

_STATUSES = ("completed", "in_progress", "cancelled", "queued", "incomplete")
_INCOMPLETE = ("max_output_tokens", "max_messages", "content_filter", "steered", "reasoning_deadline_exceeded")
# The items of one answer share a stem in their ids, which ends in "r" if the answer has reasoning.
_STEM = re.compile(r"(?:rs|fc|msg)_(\d+r?)(?:_\d+)?")


def limit(body):
    return body.get("max_output_tokens")


def check(call):
    is_openai = call.model.vendor == "openai"
    if is_openai:
        gpt.check(call)
        require(
            limit(call.body) is None or limit(call.body) >= 16,
            "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16.",
            code="integer_below_min_value",
            param="max_output_tokens",
        )
        if isinstance(call.body["input"], list):
            _check_items(call.body["input"])
    check_shape(call, may_end_with_assistant=is_openai)
    if not is_openai:
        check_arguments(call)


def _check_items(items):
    reasoned = set()
    for item, following in pairwise([*items, {}]):
        kind, own, stem = item.get("type", "message"), item.get("id"), _stem(item)
        if kind == "reasoning":
            _check_reasoning(item, following)
            reasoned.add(stem)
        require(
            not stem.endswith("r") or stem in reasoned,
            f"Item '{own}' of type '{kind}' was provided without its required 'reasoning' item: 'rs_{stem}'.",
            param="input",
        )
        if kind == "function_call" and own is not None:
            require(own.startswith("fc"), f"Invalid id: '{own}'. Expected an ID that begins with 'fc'.", param="input")
        if item.get("role") == "assistant" and isinstance(item["content"], list):
            require(
                all(part["type"] != "input_text" for part in item["content"]),
                "Invalid value: 'input_text'. Supported values are: 'output_text' and 'refusal'.",
                code="invalid_value",
                param="input",
            )


def _check_reasoning(item, following):
    own, encrypted = item["id"], item.get("encrypted_content")
    lost = f"Item with id '{own}' not found. Items are not persisted when `store` is set to false."
    require(encrypted, lost, param="input", status=404)
    require(
        encrypted == _encrypted(own, len(encrypted)),
        f"The encrypted content for item {own} could not be verified.",
        code="invalid_encrypted_content",
    )
    is_output = following.get("type") == "function_call" or following.get("role") == "assistant"
    require(
        is_output and ("id" not in following or _stem(following) == _stem(item)),
        f"Item '{own}' of type 'reasoning' was provided without its required following item.",
        param="input",
    )


def _stem(item):
    found = _STEM.fullmatch(item.get("id") or "")
    return found[1] if found else ""


def _encrypted(item_id, size):
    """As long as the thought that it stands for, so that it counts alike."""
    size = max(size, 24)
    return (digest(item_id, size) * (size // 24 + 1))[:size]


def answer(call, said):
    usage, stop = said.usage, {"length": "max_output_tokens", "refusal": None}.get(said.stop, said.stop) or "completed"
    status = stop if stop in _STATUSES else "incomplete" if stop in _INCOMPLETE else "failed"
    output = _output(call, said)
    if output and status != "completed":
        output[-1]["status"] = "incomplete"
    failure = {"code": "server_error" if stop == "failed" else stop, "message": "The response failed."}
    return {
        "id": f"resp_{said.number}",
        "object": "response",
        "created_at": time.time(),
        "model": call.body["model"],
        "status": status,
        "error": failure if status == "failed" else None,
        "incomplete_details": {"reason": stop} if stop in _INCOMPLETE else None,
        "output": output,
        "parallel_tool_calls": call.body.get("parallel_tool_calls") is not False,
        "tool_choice": call.body.get("tool_choice", "auto"),
        "tools": call.body.get("tools", []),
        "usage": {
            "input_tokens": usage.input,
            "input_tokens_details": {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_written},
            "output_tokens": usage.output,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.input + usage.output,
        },
    }


def _output(call, said):
    stem = f"{said.number}{'' if said.thinking is None else 'r'}"
    output = [] if said.thinking is None else [_reasoning(call, f"rs_{stem}", said.thinking)]
    parts = [{"type": "output_text", "text": said.text, "annotations": []}] if said.text else []
    parts += [{"type": "refusal", "refusal": said.refusal}] if said.refusal else []
    if parts:
        message = {"type": "message", "id": f"msg_{stem}", "role": "assistant", "status": "completed", "content": parts}
        phase = {"phase": "commentary" if said.calls else "final_answer"} if call.model.version >= (5, 3) else {}
        output.append(message | phase)
    for n, (name, arguments, chosen) in enumerate(said.calls):
        ids = {"id": f"fc_{stem}_{n}", "call_id": chosen or f"call_{said.number}_{n}"}
        output.append({"type": "function_call", **ids, "name": name, "arguments": arguments, "status": "completed"})
    return output


def _reasoning(call, item_id, thinking):
    item = {"type": "reasoning", "id": item_id, "summary": []}
    if call.model.vendor != "openai":
        return item | {"content": [{"type": "reasoning_text", "text": thinking}]}
    if (call.body.get("reasoning") or {}).get("summary"):
        item["summary"] = [{"type": "summary_text", "text": thinking}]
    return item | {"encrypted_content": _encrypted(item_id, len(thinking))}
