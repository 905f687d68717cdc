"""Anthropic's Messages API."""

from tests.support.vendors.blocks import digest, open_loop
from tests.support.vendors.common import RefusedError, as_object, check_arguments, check_ids, check_shape, require
from tests.support.vendors.sdk_types import mismatch

_MISMATCHES = {"unknown": "Extra inputs are not permitted", "missing": "Field required", "invalid": "Input is invalid"}
# The SDK no longer has these, but older models still take them.
_SAMPLING = ("temperature", "top_p", "top_k")
_STOPS = {"length": "max_tokens", "content_filter": "refusal"}


def error(call, refused):
    return {"type": "error", "error": {"type": "invalid_request_error", "message": refused.message}}


def overflow(call, tokens, window):
    return RefusedError(f"prompt is too long: {tokens} tokens > {window} maximum")


def thinks(call):
    mode = _mode(call)
    return mode != "disabled" if mode else call.model.binds_thinking


def limit(body):
    return body["max_tokens"]


def _mode(call):
    return (call.body.get("thinking") or {}).get("type")


def check(call):
    body, is_claude = call.body, call.model.vendor == "anthropic"
    require("max_tokens" in body, "max_tokens: Field required")
    if is_claude and (found := mismatch("anthropic", {k: v for k, v in body.items() if k not in _SAMPLING})):
        raise RefusedError(f"{found.place}: {_MISMATCHES[found.kind]}")
    check_shape(call, may_end_with_assistant=is_claude and call.model.version < (4, 6) and not thinks(call))
    check_ids(call, r"[A-Za-z0-9_-]+", "should match pattern '^[a-zA-Z0-9_-]+$'")
    check_arguments(call)
    marks = sum(len(block.marks) for block in call.blocks) + bool(body.get("cache_control"))
    require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
    if is_claude:
        for name in _SAMPLING:
            require(name not in body or call.model.version < (4, 7), f"`{name}` is deprecated for this model.")
        is_default = body.get("temperature", 1) == 1
        require(is_default or not thinks(call), "`temperature` may only be set to 1 when thinking is enabled.")
        if _mode(call) == "enabled":
            _check_manual_thinking(call)
        _check_signatures(call)


def _check_manual_thinking(call):
    budget = call.body["thinking"]["budget_tokens"]
    require(call.model.version < (4, 7), '"thinking.type.enabled" is not supported for this model. Use "adaptive".')
    require(budget >= 1024, "thinking.enabled.budget_tokens: Input should be greater than or equal to 1024")
    require(budget < call.body["max_tokens"], "`max_tokens` must be greater than `thinking.budget_tokens`.")
    if loop := open_loop(call.blocks):
        require(
            loop[0].kind == "thinking",
            f"messages.{loop[0].message}.content.0.type: Expected `thinking` or `redacted_thinking`. When `thinking` "
            "is enabled, a final `assistant` message must start with a thinking block.",
        )


def _thoughts(call):
    """Each thinking block with the prefix before it, then None with the prefix of the answer."""
    prefix = digest(call.body["model"])
    for block in call.blocks:
        if block.kind == "thinking":
            yield block, prefix
        else:
            prefix = digest(prefix, block.content)
    yield None, prefix


def _signature(thinking, prefix, earlier):
    return f"{digest(thinking, prefix, earlier)}.{prefix}.{earlier}"


def _check_signatures(call):
    """Thinking may be left out from the start or from the end, but not from between other thinking."""
    kept = ""
    for block, prefix in list(_thoughts(call))[:-1]:
        index = call.body["messages"][block.message]["content"].index(block.raw)
        invalid = f"messages.{block.message}.content.{index}: Invalid `signature` in `thinking` block."
        seal, signed_prefix, earlier, *_ = [*block.id.split("."), "", ""]
        require(block.id == _signature(block.text, signed_prefix, earlier), invalid)
        require(
            not call.model.binds_thinking or (signed_prefix == prefix and kept in ("", earlier)),
            f"{invalid} The block is bound to a different conversation. Remove the block, or set "
            '`thinking.block_binding.prefix_mismatch_behavior` to "drop_block".',
        )
        kept = seal


def _thinking_block(call, said):
    is_shown = said.is_thinking_shown or not call.model.binds_thinking
    display = (call.body.get("thinking") or {}).get("display") or ("summarized" if is_shown else "omitted")
    text, signature = said.thinking if display == "summarized" else "", f"sig{said.number}"
    if call.model.vendor == "anthropic":
        *before, (_, prefix) = _thoughts(call)
        signature = _signature(text, prefix, before[-1][0].id.partition(".")[0] if before else "")
    return {"type": "thinking", "thinking": text, "signature": signature}


def answer(call, said):
    usage, stop = said.usage, _STOPS.get(said.stop, said.stop) or ("tool_use" if said.calls else "end_turn")
    blocks = [] if said.thinking is None else [_thinking_block(call, said)]
    blocks += [{"type": "text", "text": said.text}] if said.text else []
    for n, (name, arguments, chosen) in enumerate(said.calls):
        own = chosen or f"toolu_{said.number}_{n}"
        # Arguments that were cut off come as an empty input.
        blocks.append({"type": "tool_use", "id": own, "name": name, "input": as_object(arguments) or {}})
    details = {"type": "refusal", "category": "general_harms", "explanation": said.refusal}
    return {
        "id": f"msg_{said.number}",
        "type": "message",
        "role": "assistant",
        "model": call.body["model"],
        "content": blocks,
        "stop_reason": stop,
        "stop_details": details if stop == "refusal" else None,
        "usage": {
            "input_tokens": usage.input - usage.cache_read - usage.cache_written,
            "cache_read_input_tokens": usage.cache_read,
            "cache_creation_input_tokens": usage.cache_written,
            "output_tokens": usage.output,
            "output_tokens_details": {"thinking_tokens": usage.reasoning},
        },
    }
