"""The shape that every provider takes. It is asked of every model, though some vendors forgive parts of it."""

import json
import re
from itertools import groupby

_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_MAY_FOLLOW = {
    None: ("system", "user"),
    "system": ("user",),
    "user": ("assistant",),
    "assistant": ("user", "tool"),
    "tool": ("assistant", "tool"),
}


class RefusedError(Exception):
    def __init__(self, message, *, code=None, param=None, status=400):
        super().__init__(message)
        self.message, self.code, self.param, self.status = message, code, param, status


def require(condition, message, **details):
    if not condition:
        raise RefusedError(message, **details)


def check_shape(call, *, may_end_with_assistant=False):
    require(call.body.get("stream") or "stream_options" not in call.body, "It needs stream.", param="stream_options")
    _check_tools(call)
    previous, waiting = None, []
    spoken = (block for block in call.blocks if block.role != "tools")
    for (n, role), group in groupby(spoken, lambda block: (block.message, block.role)):
        blocks, place = list(group), f"{'input' if call.api == 'responses' else 'messages'}.{n}"
        # One turn is several items on Responses, and Anthropic's results share a message with the user's words.
        goes_on = (call.api, previous, role) in (("responses", "assistant", "assistant"), ("anthropic", "tool", "user"))
        # Chat Completions has no other place for a tool's files.
        has_files = any(block.kind != "text" for block in blocks) and call.model.vendor != "mistral"
        goes_on |= (call.api, previous, role) == ("openai", "tool", "user") and has_files
        if role == "tool":
            for block in blocks:
                require(block.id in waiting, f"{place}: the result for '{block.id}' answers no open tool call.")
                waiting.remove(block.id)
        elif not (goes_on and role == "assistant"):
            _require_answered(waiting)
        require(
            goes_on or role in _MAY_FOLLOW[previous],
            f"{place}: roles must alternate, and '{role}' cannot follow '{previous or 'the start'}'.",
        )
        is_blank = any(block.kind == "text" and not block.text.strip() for block in blocks)
        require(not is_blank, f"{place}: text content blocks must contain non-whitespace text.")
        waiting += [block.id for block in blocks if block.kind == "call"]
        previous = role
    _require_answered(waiting)
    require(previous not in (None, "system"), "At least one message is required.")
    require(
        previous != "assistant" or may_end_with_assistant,
        "This model does not support assistant message prefill. The conversation must end with a user message.",
    )


def check_ids(call, pattern, wording):
    seen = set()
    for block in call.blocks:
        if block.kind == "call":
            require(re.fullmatch(pattern, block.id), f"Invalid tool call id '{block.id}': {wording}.")
            require(block.id not in seen, f"Tool call ids must be unique, and '{block.id}' is repeated.")
            seen.add(block.id)


def check_arguments(call):
    """A server that renders past calls with a chat template parses their arguments."""
    for block in call.blocks:
        if block.kind == "call":
            require(as_object(block.text) is not None, f"The arguments of call '{block.id}' are not a JSON object.")


def as_object(arguments):
    try:
        value = json.loads(arguments)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _require_answered(waiting):
    require(not waiting, f"Each tool call needs its result right after it. These have none: {', '.join(waiting)}.")


def _check_tools(call):
    names = call.tool_names
    for name in names:
        require(_NAME.fullmatch(name), f"tools: the name '{name}' does not match '^{_NAME.pattern}$'.", param="tools")
    require(len(set(names)) == len(names), "tools: Tool names must be unique.", param="tools")
    require(names or not call.body.get("tool_choice"), "'tool_choice' is only allowed when 'tools' are specified.")
