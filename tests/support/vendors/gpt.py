"""What OpenAI's two APIs have in common."""

from tests.support.vendors.common import RefusedError, check_ids, require
from tests.support.vendors.sdk_types import mismatch

_MISMATCHES = {
    "unknown": ("Unknown parameter: '{}'.", "unknown_parameter"),
    "missing": ("Missing required parameter: '{}'.", "missing_required_parameter"),
    "invalid": ("Invalid value for '{}'.", "invalid_value"),
}


def error(call, refused):
    kind = "invalid_request_error"
    return {"error": {"message": refused.message, "type": kind, "param": refused.param, "code": refused.code}}


def effort(body):
    return body.get("reasoning_effort") or (body.get("reasoning") or {}).get("effort")


def thinks(call):
    model = call.model
    by_default = "none" if (5, 1) <= model.version < (5, 5) else "medium"
    return model.vendor == "openai" and model.version >= (5, 0) and (effort(call.body) or by_default) != "none"


def check_types(call, status=400):
    if found := mismatch(call.api, call.body):
        wording, code = _MISMATCHES[found.kind]
        raise RefusedError(wording.format(found.place), code=code, param=found.place, status=status)


def unsupported(is_sent, name, advice=""):
    message = f"Unsupported parameter: '{name}' is not supported with this model.{advice}"
    require(not is_sent, message, code="unsupported_parameter", param=name)


def check_breakpoints(call):
    if not call.model.caches_at_breakpoints:
        unsupported(any(block.marks for block in call.blocks), "prompt_cache_breakpoint")
        unsupported("prompt_cache_options" in call.body, "prompt_cache_options")


def check(call):
    body, model = call.body, call.model
    check_types(call)
    check_breakpoints(call)
    check_ids(call, r"(?s).{1,40}", "expected a string with maximum length 40")
    unsupported(thinks(call) and body.get("temperature") not in (None, 1), "temperature")
    name = "reasoning_effort" if call.api == "openai" else "reasoning.effort"
    unsupported(effort(body) and model.version < (5, 0), name)
    require(
        effort(body) != "none" or (model.version >= (5, 1) and model.family != "astra"),
        f"Unsupported value: '{name}' does not support 'none' with this model.",
        code="unsupported_value",
        param=name,
    )
    for tool in body.get("tools") or ():
        function = tool.get("function", tool)
        require(
            not function.get("strict") or _is_closed(function.get("parameters")),
            f"Invalid schema for function '{function.get('name')}': with 'strict', every object must have "
            "'additionalProperties' false and every property in 'required'.",
            code="invalid_function_parameters",
            param="tools",
        )


def overflow(call, tokens, window):
    if call.model.vendor == "compatible":
        message = f"request ({tokens} tokens) exceeds the available context size ({window} tokens), try increasing it"
        return RefusedError(message, code="exceed_context_size_error")
    if call.api == "responses":
        message = "Your input exceeds the context window of this model. Please adjust your input and try again."
        return RefusedError(message, code="context_length_exceeded", param="input")
    if call.model.vendor == "gemini":
        return RefusedError(
            f"The input token count ({tokens}) exceeds the maximum number of tokens allowed ({window})."
        )
    message = f"This model's maximum context length is {window} tokens. However, your messages resulted in {tokens}."
    return RefusedError(message, code="context_length_exceeded" if call.model.vendor == "openai" else None)


def _is_closed(schema):
    if not isinstance(schema, dict):
        return True
    properties = schema.get("properties", {})
    is_closed = schema.get("additionalProperties") is False and set(schema.get("required", ())) == set(properties)
    inner = [*properties.values(), schema.get("items")]
    return (is_closed or schema.get("type") != "object") and all(map(_is_closed, inner))
