"""A stream adds up to the answer that the server would have given whole."""

import json
from itertools import count

import pytest

from prebrief.pipeline.adapters.llm.api import Spoken, without_thought
from prebrief.pipeline.adapters.llm.client import Llm, ModelError
from tests.support.assistant import MODELS, VENDORS, llm, tool
from tests.support.model_server import Failure, Reply
from tests.support.vendors import streams

REQUEST = {"messages": [{"role": "user", "content": "Hi"}], "tools": [tool("a"), tool("b")]}
TEXT = " Olá\u2028mundo 🚲\r\n\ndata: [DONE]\x85 "


class Heard:
    caller = model = None

    def __init__(self):
        self.text = ""

    def heard(self, name, data, text, is_closing, headers):
        self.text += text

    def answered(self, body, headers):
        pass


@pytest.fixture
def make_llm(model):
    made = []
    yield lambda name="chat", **more: made.append(Llm(llm(model, name, **more))) or made[-1]
    for each in made:
        each.close()


def sse(*events):
    return [f"data: {each if isinstance(each, str) else json.dumps(each)}\n\n".encode() for each in events]


def chunks(*deltas):
    return sse(*({"choices": [{"delta": delta}]} for delta in deltas), "[DONE]")


def piece(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}} | fields]}


def in_threes(raw):
    return [raw[at : at + 3] for at in range(0, len(raw), 3)]


@pytest.mark.parametrize("name", MODELS)
def test_a_stream_adds_up_to_the_whole_answer_however_its_bytes_are_cut(model, make_llm, name):
    own, calls = make_llm(name), [("a", {"q": TEXT}), ("b", {}), ("a", {"n": [1]})]
    for reply, end in [
        (Reply(TEXT, calls, thinking="Two\u2028things.", input_tokens=9, cached_tokens=4), b"\r\n"),
        (Reply(TEXT, stop="length"), b"\r"),
        (Reply(refusal="I will not do that."), b"\n"),
    ]:
        model.on_stream = lambda _, events, end=end: in_threes(
            (b"\xef\xbb\xbf" + b": ping\n\ndata:\n\n".join(events)).replace(b"\n", end).rstrip()
        )
        answers, heard = [], Heard()
        for listener in (None, heard):
            model.script(reply)
            model._numbers = count(1)
            answers.append(own.complete(REQUEST, listener=listener))
        assert answers[0] == answers[1] and model.calls[-1].body["stream"]
        # On Responses, words that lead up to a call are a remark, and wait for the log.
        assert heard.text == ("" if name == "responses" and reply.tool_calls else reply.text)


@pytest.mark.parametrize(
    "deltas",
    [
        [piece("a", '{"n"', index=0, id="x"), piece("b", "", index=1, id="y"), piece(None, ":1}", index=0)],
        [piece("a", '{"n":1}', index=0, id="x"), piece("b", "{}", index=0, id="y")],
        [piece("a", '{"n":1}', id=""), piece("b", "{}", id="")],
        [piece("a", '{"n"', index=0, id="x"), piece("a", ":1}", index=0, id="x"), piece("b", index=1, id="y")],
        [piece("a", '{"n"', index=0, id="x"), piece("", ":1}", index=0, id="z"), piece("b", index=1, id="y")],
        [{"tool_calls": [{"index": 0, "function": None}]}, piece("a", '{"n":1}', index=0), piece("b", index=1)],
    ],
    ids=["interleaved", "one index", "no index or id", "name repeated", "an id for each piece", "nulls"],
)
def test_compatible_servers_calls_are_told_apart(model, make_llm, deltas):
    model.on_stream = lambda *_: chunks({"content": None, "tool_calls": None}, *deltas)
    calls = make_llm().complete(REQUEST, listener=Heard()).tool_calls
    assert [tuple(call["function"].values()) for call in calls] == [("a", '{"n":1}'), ("b", "{}")]


def test_content_may_come_in_parts_and_a_surrogate_pair_in_two_events(model, make_llm):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "A "}]
    model.on_stream = lambda *_: chunks(*({"content": each} for each in ("", parts, "\ud83d", "\udeb2")))
    assert make_llm().complete(REQUEST, listener=Heard()).text == "A 🚲"


@pytest.mark.parametrize("name", VENDORS)
def test_an_event_of_two_megabytes_is_read(model, make_llm, name):
    def padded(_, events):
        raw = b"".join(events).replace(b"@@", b"x" * 2**21)
        return (raw[at : at + 4096] for at in range(0, len(raw), 4096))

    model.on_stream = padded
    model.script("@@")
    assert make_llm(name).complete(REQUEST, listener=Heard()).text == "x" * 2**21


@pytest.mark.parametrize("name", VENDORS)
def test_a_stream_that_ends_early_or_in_an_error_is_no_answer(model, make_llm, name):
    own, before_the_end = make_llm(name), -3 if name == "chat" else -1
    for last in [
        b"",
        b'data: {"cho',
        b'data: {"error": {"message": "Overloaded"}}\n\ndata: [DONE]\n\n',
        b'event: error\ndata: {"message": "Overloaded"}\n\ndata: [DONE]\n\n',
        b'error: {"message": "Overloaded"}\n\ndata: [DONE]\n\n',
        b'data: {"type": "error", "error": {"code": 400, "message": "the stream is too long"}}\n\n',
    ]:
        model.on_stream = lambda _, events, last=last: [*list(events)[:before_the_end], last]
        with pytest.raises(ModelError) as failed:
            own.complete(REQUEST, listener=Heard())
        assert failed.value.kind == ("overflow" if b"400" in last else "retry")
    assert model.received == 6


def test_responses_messages_are_set_apart_and_remarks_left_out_as_in_the_whole_answer(model, make_llm):
    said = [("commentary", "Looking."), ("final_answer", "One."), ("final_answer", "Two.")]
    output = [{"type": "message", "phase": p, "content": [{"type": "output_text", "text": t}]} for p, t in said]
    model.on_stream = lambda *_: streams.events("responses", {"status": "completed", "output": output}, {})
    assert make_llm("responses").complete(REQUEST, listener=(heard := Heard())).text == heard.text == "One.\n\nTwo."


@pytest.mark.parametrize(("refused", "sent"), [("stream_options", [2, 1, 1]), ("stream", [2, 0, 0])])
def test_a_field_that_the_server_refuses_is_left_out_from_then_on(model, make_llm, refused, sent):
    refusal = Failure(400, {"error": {"message": f"Unknown parameter: '{refused}'."}})
    model.reply, own = lambda call: refusal if refused in call.body else "Hello", make_llm()
    assert [own.complete(REQUEST, listener=Heard()).text for _ in range(2)] == ["Hello"] * 2
    assert [len(call.body.keys() & {"stream", "stream_options"}) for call in model.calls] == sent


def test_an_outage_that_speaks_of_a_stream_does_not_turn_streams_off(model, make_llm):
    model.script(Failure(500, {"error": {"message": "The stream was reset."}}))
    with pytest.raises(ModelError):
        (own := make_llm()).complete(REQUEST, listener=Heard())
    assert own.complete(REQUEST, listener=Heard()).text and model.calls[-1].body["stream"]


@pytest.mark.parametrize("name", VENDORS)
def test_a_server_may_answer_whole_and_streams_can_be_turned_off(model, make_llm, name):
    model.streams = False
    for stream in (True, False):
        assert make_llm(name, stream=stream).complete(REQUEST, listener=Heard()).text == "Noted."
    assert [call.body.get("stream") for call in model.calls] == [True, None]


@pytest.mark.parametrize(
    "text",
    [
        "<think>Some rather long reasoning.</think>\n\nHello",
        " <thinking>a </think> b</thinking> <thought>c</thought>[THINK]and more of it[/THINK] <b>Hello</b>",
        "<think>It never ends",
        "  <this> is <think>no thought</think>",
        "[1] Hello",
    ],
)
def test_reasoning_in_tags_is_never_shown_however_it_is_cut(text):
    for size in range(1, 15):
        spoken = Spoken()
        assert "".join(spoken.add(text[at : at + size]) for at in range(0, len(text), size)) == without_thought(text)[0]


def test_half_a_surrogate_pair_waits_for_the_other():
    assert list(map(Spoken().add, ["A \ud83d", "\udeb2\x00"])) == ["A ", "🚲\u2400"]
