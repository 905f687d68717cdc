"""Requests written by hand, in each API's form."""

APIS = ("openai", "responses", "anthropic")
GPT, CLAUDE = "gpt-5.6-terra", "claude-sonnet-5-6"
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = {
    "openai": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}],
    "responses": [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": False}],
    "anthropic": [{"name": "weather", "input_schema": SCHEMA}],
}
LIMIT = {"openai": "max_completion_tokens", "responses": "max_output_tokens", "anthropic": "max_tokens"}


def body(api, *messages, **fields):
    messages = list(messages) or [user()]
    if api == "anthropic":
        return {"model": CLAUDE, "max_tokens": 2000, "messages": messages} | fields
    return {"model": GPT, "input" if api == "responses" else "messages": messages} | fields


def user(content="Hello"):
    return {"role": "user", "content": content}


def assistant(content="Hi"):
    return {"role": "assistant", "content": content}


def marked(api, text):
    if api == "anthropic":
        return [{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]
    kind = "text" if api == "openai" else "input_text"
    return [{"type": kind, "text": text, "prompt_cache_breakpoint": {"mode": "explicit"}}]


def called(api, call_id="abcdefghi", arguments="{}"):
    if api == "anthropic":
        return assistant([{"type": "tool_use", "id": call_id, "name": "weather", "input": {}}])
    function = {"name": "weather", "arguments": arguments}
    if api == "responses":
        return {"type": "function_call", "call_id": call_id, **function}
    return assistant(None) | {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def result(api, call_id="abcdefghi"):
    if api == "anthropic":
        return user([{"type": "tool_result", "tool_use_id": call_id, "content": "Sunny"}])
    if api == "responses":
        return {"type": "function_call_output", "call_id": call_id, "output": "Sunny"}
    return {"role": "tool", "tool_call_id": call_id, "content": "Sunny"}


def loop(api, call_id="abcdefghi", arguments="{}"):
    return [user(), called(api, call_id, arguments), result(api, call_id)]


def sent_back(api, answer):
    """An answer as the messages or items of the next request."""
    answer = answer.to_dict()
    if api == "openai":
        return [answer["choices"][0]["message"]]
    return answer["output"] if api == "responses" else [assistant(answer["content"])]
