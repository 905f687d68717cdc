import gzip
import json
import re

import pytest
from pydantic import BaseModel

from tests.support.assistant import llm
from tests.support.gateway import APIS, HELLO, calls_in, text_in, tool_for, user_says
from tests.support.model_server import Failure, Reply

ENDINGS = {
    "chat": ["stop", "tool_calls", "length"],
    "responses": ["completed", "completed", "incomplete"],
    "anthropic": ["end_turn", "tool_use", "max_tokens"],
}


def gist(api, answer):
    """Its words, calls and ending."""
    if api == "chat":
        choice = answer.choices[0]
        given = [json.loads(call.function.arguments) for call in choice.message.tool_calls or ()]
        return text_in(api, answer), given, choice.finish_reason
    if api == "responses":
        given = [json.loads(item.arguments) for item in answer.output if item.type == "function_call"]
        return text_in(api, answer), given, answer.status
    return text_in(api, answer), [each.input for each in answer.content if each.type == "tool_use"], answer.stop_reason


def split_characters(_, events):
    """Cut within each character that has several bytes."""
    return re.split(rb"(?=[\x80-\xbf])", b"".join(events))


@pytest.mark.parametrize("upstream", APIS)
def test_a_stream_adds_up_to_the_unstreamed_answer(make_gateway, model, upstream):
    gateway, text = make_gateway(upstream), "语言\u2028é😀\u0085 end\r\n"
    replies = [Reply(text), Reply(tool_calls=[("a", {"q": text}), ("a", {})]), Reply("Half a", stop="length")]
    wanted = [(text, []), ("", [{"q": text}, {}]), ("Half a", [])]
    model.on_stream = split_characters
    for api in APIS:
        for reply, said, ending in zip(replies, wanted, ENDINGS[api], strict=True):
            model.script(reply, reply)
            for stream in (False, True):
                answer = gateway.ask(
                    api, user_says(f"{api} {model.received}"), stream=stream, tools=[tool_for(api, "a")]
                )
                assert gist(api, answer) == (*said, ending), (api, stream)


@pytest.mark.parametrize("api", APIS)
def test_the_models_own_answer_comes_back_whether_or_not_its_server_streams(make_gateway, model, api):
    gateway = make_gateway(api)
    thinking = None if api == "chat" else "Hmm."
    replies = [Reply("Look.", [("a", {"q": 1})], thinking), Reply(stop="refusal", thinking="")]
    for reply in replies + [Reply("So far", stop="pause_turn")] * (api == "anthropic"):
        seen = []
        for model.streams, stream in [(True, False), (True, True), (False, True)]:
            model.script(reply)
            answer = gateway.ask(api, user_says(f"Ask {model.received}"), stream=stream, tools=[tool_for(api, "a")])
            parts = (
                answer.choices[0].message.refusal
                if api == "chat"
                else getattr(answer, "output", None) or answer.content
            )
            seen.append((gist(api, answer), parts if api == "chat" else [part.type for part in parts]))
        assert seen[0] == seen[1] == seen[2]


def test_an_event_of_two_megabytes_comes_through(make_gateway, model):
    gateway, big = make_gateway(), "word " * 420_000
    model.reply = lambda _: "BIG"
    model.on_stream = lambda _, events: (each.replace(b"BIG", big.encode()) for each in events)
    for api in ("chat", "anthropic"):
        assert text_in(api, gateway.ask(api, user_says(api), stream=True)) == big


def test_server_tools_unknown_fields_and_headers_come_back_and_their_blocks_go_on(make_gateway, model, any_blocks):
    gateway = make_gateway("anthropic", llm=model.settings("anthropic"))
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "tides"}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []},
        {"type": "text", "text": "At noon."},
    ]
    body = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": blocks, "novel": 1}
    body |= {"stop_reason": "end_turn", "usage": {"input_tokens": 3, "output_tokens": 2}}
    headers = {"request-id": "r1", "anthropic-ratelimit-tokens-limit": "9", "set-cookie": "a=b"}
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    for stream in (False, True):
        model.script(Failure(200, body, headers))
        chat = gateway.chat("anthropic")
        answer = chat.say(f"Tides, {stream}?", stream=stream, tools=tools)
        assert [each.model_dump(exclude_none=True) for each in answer.content] == blocks and answer.novel == 1
        chat.say("Thanks.", tools=tools)
        sent = model.calls[-1].body
        assert [each["type"] for each in sent["messages"][1]["content"]] == [each["type"] for each in blocks]
        assert sent["tools"] == tools
    model.script(Failure(200, body, headers))
    got = gateway.post("/anthropic/v1/messages", json={"model": "m", "messages": HELLO}).headers
    assert [got.get(name) for name in headers] == ["r1", "9", None]
    assert gateway.client.turn(got["prebrief-turn"]).turn == got["prebrief-turn"]


def test_a_compressed_answer_goes_back_plain(make_gateway, model, monkeypatch):
    def packed(handler, status, body, headers=None):
        raw = gzip.compress(json.dumps(body).encode())
        handler._begin(status, {"content-length": len(raw), "content-encoding": "gzip"})
        handler.wfile.write(raw)

    monkeypatch.setattr("tests.support.model_server._Handler.answer", packed)
    gateway = make_gateway()
    answer = gateway.post("/openai/v1/chat/completions", json={"model": gateway.model, "messages": HELLO})
    assert answer.json()["choices"][0]["message"]["content"] == "Noted." and "content-encoding" not in answer.headers


@pytest.mark.parametrize("upstream", ["chat", "anthropic"])
def test_usage_is_the_models_own_with_its_cache_reads(make_gateway, model, upstream):
    gateway = make_gateway(upstream)
    model.reply = lambda _: Reply("Hi.", input_tokens=900, cached_tokens=600)
    for stream in (False, True):
        asked = {"stream_options": {"include_usage": True}} if stream else {}
        used = gateway.ask("chat", HELLO, stream=stream, **asked).usage
        assert (used.prompt_tokens, used.prompt_tokens_details.cached_tokens) == (900, 600)
        used = gateway.ask("responses", HELLO, stream=stream).usage
        assert (used.input_tokens, used.input_tokens_details.cached_tokens) == (900, 600)
        used = gateway.ask("anthropic", HELLO, stream=stream).usage
        assert (used.input_tokens, used.cache_read_input_tokens) == (300, 600)
    assert all(chunk.choices for chunk in gateway.create("chat", HELLO, stream=True))


class Trip(BaseModel):
    why: str
    city: str


@pytest.mark.parametrize("upstream", APIS)
def test_structured_output_is_parsed_and_its_schema_keeps_its_order(make_gateway, model, upstream):
    gateway, trip = make_gateway(upstream), Trip(why="sun", city="Porto")
    model.reply, own = lambda _: trip.model_dump_json(), {"model": gateway.model}
    chat = gateway.openai.chat.completions.parse(**own, messages=HELLO, response_format=Trip)
    response = gateway.openai.responses.parse(**own, input="Where?", text_format=Trip)
    message = gateway.anthropic.messages.parse(**own, messages=HELLO, max_tokens=999, output_format=Trip)
    assert chat.choices[0].message.parsed == response.output_parsed == message.parsed_output == trip
    assert all(0 < (sent := json.dumps(call.body)).index('"why"') < sent.index('"city"') for call in model.calls)


@pytest.mark.parametrize("upstream", ["older claude", "responses"])
def test_thinking_goes_back_to_the_model_in_a_tool_loop(make_gateway, model, upstream):
    gateway = make_gateway(upstream)
    for api in APIS:
        model.script(Reply(tool_calls=[("a", {})], thinking="I should look."))
        chat, fields = gateway.chat(api), {"stream": True, "tools": [tool_for(api, "a")]}
        fields |= {"max_tokens": 4000} if api == "anthropic" else {}
        chat.give(dict.fromkeys(calls_in(api, chat.say(api, **fields)), "seen"), **fields)
        assert any(word in json.dumps(model.calls[-1].body) for word in ('"signature"', '"encrypted_content"'))
    assert not model.refused


def test_the_models_own_searches_are_hidden_from_the_caller(make_gateway, model):
    gateway = make_gateway(llm=llm(model, "chat", recall_rounds=2))
    for api, stream in [(api, stream) for api in APIS for stream in (False, True)]:
        model.script(Reply(tool_calls=[("recall_past_conversation", {"query": "cat"})]), "Tom.")
        chat = gateway.chat(api)
        answer = chat.say(question := f"My cat, {api} {stream}?", stream=stream)
        assert (text_in(api, answer), calls_in(api, answer)) == ("Tom.", {})
        chat.say("Thanks.")
        assert gateway.logged().count(question) == 1


def test_words_said_before_a_search_or_a_final_answer_do_not_break_the_chat(make_gateway, model):
    gateway = make_gateway(llm=llm(model, "responses", recall_rounds=2))
    model.script(Reply("Let me think. ", [("recall_past_conversation", {"query": "cat"})]), "Tom.")
    chat = gateway.chat()
    assert text_in("chat", chat.say("My cat?", stream=True)).endswith("Tom.")
    chat.say("Thanks.")
    assert len(gateway.conversations()) == 1 and gateway.logged().count("My cat?") == 1

    def remarking(_, events):
        first, *others = events
        return [first, b'data: {"type": "response.output_text.delta", "delta": "Well. "}\n\n', *others]

    model.on_stream = remarking
    assert chat.say("And?", stream=True).choices[0].finish_reason == "stop"
