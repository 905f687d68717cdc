"""Judge a request as a strict API would, with no help from the code that built it."""

from functools import cache

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.schemas.policy import Policy


@cache
def _measure():
    return counter_for(Policy(), offline=True).text


def words_of(message):
    content = message["content"] or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def tokens_in(request):
    """OpenAI's published rule for messages. With tools or files it is a lower bound."""
    measure, total = _measure(), 3
    for message in request["messages"]:
        total += 4 + measure(words_of(message))
        total += sum(measure(text) for call in message.get("tool_calls", ()) for text in call["function"].values())
    return total + sum(measure(tool["function"].get("description", "")) for tool in request.get("tools", ()))


def assert_valid(context):
    messages = context.messages
    assert tokens_in(context.request) <= context.tokens <= context.budget
    assert len(context.request["messages"]) - len(messages) <= 1
    assert messages[0]["role"] == "user"
    assert messages[-1]["role"] in ("user", "tool")
    unanswered, previous = set(), None
    for message in messages:
        role = message["role"]
        assert words_of(message).strip() or message.get("tool_calls")
        if role == "tool":
            unanswered.remove(message["tool_call_id"])
        else:
            assert not unanswered
            assert (previous, role) in (
                (None, "user"),
                ("user", "assistant"),
                ("assistant", "user"),
                ("tool", "assistant"),
            )
            unanswered = {call["id"] for call in message.get("tool_calls", ())}
        previous = role
    assert not unanswered
    assert sum(row.tokens for row in context.receipt if row.outcome in ("kept", "shortened")) == context.tokens


def text_of(context):
    return "\n".join(map(words_of, context.request["messages"]))


def rows(context, section=None, outcome=None):
    return [row for row in context.receipt if section in (None, row.section) and outcome in (None, row.outcome)]
