"""An application that talks through our LLM worker, and runs its tools."""

from tests.support.events import result, user

MODELS = {
    "chat": ("openai", "gpt-5.6-sol", {"options": {"reasoning_effort": "none"}}),
    "responses": ("responses", "gpt-6.2-sol", {}),
    "anthropic": ("anthropic", "claude-sonnet-5-6", {}),
    "older claude": (
        "anthropic",
        "claude-sonnet-4-6",
        {"options": {"thinking": {"type": "enabled", "budget_tokens": 1024}}},
    ),
    "deepseek": ("openai", "deepseek-reasoner", {}),
    "gemini": ("openai", "gemini-3-pro", {}),
    "mistral": ("openai", "mistral-large", {}),
}
VENDORS = ["chat", "responses", "anthropic"]


def llm(server, name, **more):
    api, model, own = MODELS[name]
    return server.settings(api, model=model, **own | more)


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": {}}}}


def converse(client, text, run=lambda call: "done", conversation="c", **fields):
    """The final reply to a message, with each of its tool calls answered by `run`."""
    reply = client.wait_for_reply(client.send(user(text, conversation, **fields))[0], timeout=60)
    while reply.tool_calls:
        calls = [call for call in reply.tool_calls if call["function"]["name"] != "recall_past_conversation"]
        sent = client.send([result(call["id"], run(call), conversation) for call in calls])
        reply = client.wait_for_reply(sent[-1], timeout=60)
    return reply
