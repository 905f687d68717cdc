"""A request of any API as one list of blocks, in the order that the model reads them: tools, system, messages."""

import hashlib
import json
from typing import NamedTuple


class Block(NamedTuple):
    message: int
    """Its place in `messages` or `input`, or -1."""
    role: str
    """tools, system, user, assistant or tool. A result's role is tool on every API."""
    kind: str
    """definition, text, thinking, call, result, or the type of some other part."""
    text: str
    id: str = ""
    name: str = ""
    marks: tuple = ()
    """The cache breakpoints on it."""
    raw: dict | None = None

    @property
    def content(self):
        """What the model sees of it, whichever way it was written."""
        return f"{self.role}\0{self.kind}\0{self.id}\0{self.name}\0{self.text}"


def digest(*parts):
    return hashlib.sha256("\1".join(map(str, parts)).encode(errors="surrogatepass")).hexdigest()[:24]


def blocks_of(api, body):
    """A request that is too malformed to read raises LookupError, TypeError or AttributeError."""
    blocks = [_definition(tool) for tool in body.get("tools") or ()]
    blocks += _parts(-1, "system", body.get("system") or body.get("instructions") or [])
    messages = body["input" if api == "responses" else "messages"]
    if api == "responses" and isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    read = {"openai": _chat_message, "responses": _item, "anthropic": _anthropic_message}[api]
    for n, message in enumerate(messages):
        blocks += read(n, message) or [Block(n, message["role"], "text", "")]
    if not all(isinstance(field, str) for block in blocks for field in (block.text, block.id, block.name)):
        raise TypeError("text, arguments, ids and names must be strings")
    return blocks


def open_loop(blocks):
    """The blocks after the user's last words."""
    asked = max((n for n, block in enumerate(blocks) if block.role == "user"), default=-1)
    return blocks[asked + 1 :]


def _marks(*parts):
    return tuple(
        mark for part in parts for key in ("cache_control", "prompt_cache_breakpoint") if (mark := part.get(key))
    )


def _listed(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _definition(tool):
    text = json.dumps({key: value for key, value in tool.items() if key != "cache_control"}, ensure_ascii=False)
    return Block(-1, "tools", "definition", text, "", tool.get("function", tool).get("name", ""), _marks(tool), tool)


def _part(n, role, part, name=""):
    role = "system" if role == "developer" else role
    if part["type"] in ("text", "input_text", "output_text"):
        return Block(n, role, "text", part["text"], "", name, _marks(part), part)
    return Block(n, role, part["type"], "", "", name, _marks(part), part)


def _parts(n, role, content, name=""):
    return [_part(n, role, part, name) for part in _listed(content)]


def _result(n, call_id, content, raw):
    parts = _listed(content)
    text = "".join(part.get("text", "") for part in parts)
    return Block(n, "tool", "result", text, call_id, "", _marks(raw, *parts), raw)


def _chat_message(n, message):
    role = message["role"]
    if role == "tool":
        return [_result(n, message["tool_call_id"], message["content"], message)]
    thought = message.get("reasoning_content")
    blocks = [Block(n, role, "thinking", thought)] if thought else []
    blocks += _parts(n, role, message.get("content") or [], message.get("name", ""))
    return blocks + [
        Block(n, role, "call", call["function"]["arguments"], call["id"], call["function"]["name"], raw=call)
        for call in message.get("tool_calls") or ()
    ]


def _item(n, item):
    match item.get("type", "message"):
        case "message":
            return _parts(n, item["role"], item["content"])
        case "function_call":
            return [Block(n, "assistant", "call", item["arguments"], item["call_id"], item["name"], raw=item)]
        case "function_call_output":
            return [_result(n, item["call_id"], item["output"], item)]
        case "reasoning":
            text = item.get("encrypted_content") or "".join(part["text"] for part in item.get("content") or ())
            return [Block(n, "assistant", "thinking", text, item["id"], raw=item)]
        case other:
            raise TypeError(f"items of type {other} are not served")


def _anthropic_message(n, message):
    return [_anthropic_block(n, message["role"], part) for part in _listed(message["content"])]


def _anthropic_block(n, role, part):
    match role, part["type"]:
        case "assistant", "tool_use":
            text = json.dumps(part["input"], ensure_ascii=False)
            return Block(n, role, "call", text, part["id"], part["name"], _marks(part), part)
        case "user", "tool_result":
            return _result(n, part["tool_use_id"], part.get("content", ""), part)
        case "assistant", "thinking":
            return Block(n, role, "thinking", part["thinking"], part["signature"], raw=part)
        case "assistant", "redacted_thinking":
            return Block(n, role, "thinking", "", part["data"], raw=part)
        case _, "tool_use" | "tool_result" | "thinking" | "redacted_thinking":
            raise TypeError(f"a {part['type']} block cannot be in a message of the {role}")
    return _part(n, role, part)
