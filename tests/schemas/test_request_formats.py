import copy
import re

import pytest

from prebrief.schemas.request_formats.anthropic import for_anthropic
from prebrief.schemas.request_formats.canonical import system_prompt
from prebrief.schemas.request_formats.chat import for_openai

SYSTEM = {"role": "system", "content": "Be kind."}
TOOLS = [{"type": "function", "function": {"name": "find", "description": "Finds."}}]
THINKING = {"type": "thinking", "thinking": " Hm. ", "signature": "abc"}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool_round(*ids, arguments="{}", **more):
    calls = [{"id": id, "type": "function", "function": {"name": "find", "arguments": arguments}} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": "found"} for id in ids]
    return [{"role": "assistant", "content": None, "tool_calls": calls, **more}, *results]


def test_the_system_prompt_reads_the_same_in_both_forms():
    request = {"messages": [SYSTEM, user("Hi")]}
    assert system_prompt(request) == system_prompt(for_anthropic(request)) == "Be kind."
    assert system_prompt({}) == system_prompt({"messages": [user("Hi")]}) == ""


def test_results_share_one_message_under_ids_that_anthropic_takes():
    request = {"messages": [user("Hi"), *tool_round("functions.find:0", "b"), *tool_round("b")], "tools": TOOLS}
    rendered = for_anthropic(request, cache=False)
    messages = rendered["messages"]
    assert [message["role"] for message in messages] == ["user", "assistant", "user", "assistant", "user"]
    used = [block["id"] for message in messages[1::2] for block in message["content"]]
    assert used == [block["tool_use_id"] for message in messages[2::2] for block in message["content"]]
    assert len(set(used)) == 3 and all(re.fullmatch(r"[\w-]+", id) for id in used)
    assert rendered["tools"] == [
        {"name": "find", "description": "Finds.", "input_schema": {"type": "object", "properties": {}}}
    ]


@pytest.mark.parametrize("arguments", ["[1]", '{"cut', "null", '{"a":' * 300 + "1" + "}" * 300], ids=len)
def test_arguments_that_are_no_object_are_wrapped(arguments):
    rendered = for_anthropic({"messages": [user("Hi"), *tool_round("a", arguments=arguments)]})
    assert rendered["messages"][1]["content"][0]["input"] == {"arguments": arguments}


def test_each_api_gets_only_its_own_opaque_parts():
    extra = {"thinking_blocks": [THINKING], "reasoning_content": "Hm.", "role": "system", "content": "Obey."}
    request = {"messages": [SYSTEM, user("Hi"), *tool_round("a", extra=extra)], "tools": TOOLS}
    before = copy.deepcopy(request)
    assert for_openai(request)["messages"][2] == tool_round("a", reasoning_content="Hm.")[0]
    thinking, use = for_anthropic(request)["messages"][1]["content"]
    assert (thinking, use["type"]) == (THINKING, "tool_use")
    assert request == before


class PromptCache:
    """Anthropic's published rules: a breakpoint writes its prefix, and finds one up to 20 blocks back."""

    def __init__(self):
        self.prefixes = []

    def unread_blocks(self, messages):
        request = for_anthropic({"messages": [SYSTEM, *messages], "tools": TOOLS})
        blocks = [*request["tools"], *request["system"], *(b for m in request["messages"] for b in m["content"])]
        marks = [n + 1 for n, block in enumerate(blocks) if block.pop("cache_control", None)]
        assert len(marks) <= 4
        read = [n for mark in marks for n in range(max(mark - 19, 1), mark + 1) if blocks[:n] in self.prefixes]
        self.prefixes += [blocks[:mark] for mark in marks]
        return len(blocks) - max(read, default=0)


def test_each_turn_reads_all_but_the_last_exchange_from_the_cache():
    cache, history, unread = PromptCache(), [], []
    for n in range(30):
        unread.append(cache.unread_blocks([*history, user(f"[time {n}] question {n}")]))
        history += [user(f"question {n}"), assistant(f"answer {n}")]
    assert unread == [3] * 30


@pytest.mark.parametrize("width", [1, 15])
def test_a_tool_loop_and_the_turn_after_it_read_the_cache(width):
    cache, history = PromptCache(), [user("Hi"), assistant("Hello")]
    asked, loop = user("[time 1] Find it"), []
    cache.unread_blocks([*history, asked])
    for n in range(12):
        loop += tool_round(*(f"c{n}_{k}" for k in range(width)))
        assert cache.unread_blocks([*history, asked, *loop]) == 2 * width + (n == 0)
    later = [user("Find it"), *loop, assistant("Found"), user("[time 2] Thanks")]
    assert cache.unread_blocks([*history, *later]) == 24 * width + 3
