"""Histories of other tools. Nobody's words go into another's mouth, and what is skipped is counted."""

import base64
import json
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from prebrief import InputError
from prebrief.importers import Reading, ReadOptions
from tests.support.files import png

CASES = Path(__file__).parent / "cases"
LEASE = "> [paste.txt]\n> Lease: rent is 870 a month, notice is 60 days."
MAIL = "My name is Dev. I live in Cork."


def gist(events):
    return [
        f"{each.role[0]}: {each.text or ''}"
        + "".join(f"<{call.function.name} {call.function.arguments}>" for call in each.tool_calls or ())
        + "".join(f"[{file.media_type}]" for file in each.attachments or ())
        for each in events
    ]


@pytest.mark.parametrize(
    ("name", "said", "skipped"),
    [
        ("claude-branches.json", ["u: I'm allergic to prawns. Snack ideas?", "a: Skip prawns."], 2),
        ("claude-order.json", ["u: First", "a: Second", "u: Third", "a: Fourth"], 0),
        ("claude-pasted.json", [f"u: {LEASE}", "a: What would you like to know?"], 0),
        ("librechat.json", ["u: Draft an intro for my pen pal.", "a: My name is Iris. I live in Ghent."], 0),
        ("open-webui.json", ["u: How far is the lake?", "a: About 4 km."], 0),
        (
            "sharegpt-tools.json",
            ["u: Read my newest mail.", "a: <mail {}>", f"t: {MAIL}", "a: Dev wrote to say hello."],
            0,
        ),
        ("responses-items.json", ["u: Is the pass open?", "a: Yes, since May."], 1),
        ("tool-parts.json", ["u: Where is order 7?", 'a: <track {"id":7}>', "t: in Lyon", "a: It is in Lyon."], 0),
        ("tickets-unsorted.csv", ["u: It is broken", "u: Still broken", "u: It works now"], 0),
        ("whatsapp-lrm.txt", ["u: Are we on?", "u: Yes, meet at gate 4", "u: Good"], 0),
        ("whatsapp-placeholders.txt", ["u: Tot morgen"], 4),
        ("whatsapp-headers.txt", ["u: สวัสดี", "u: ครับ"], 0),
    ],
)
def test_each_case_has_its_right_result(files, name, said, skipped):
    events = files.read(CASES / name)
    assert (gist(events), files.reading.skipped.total()) == (said, skipped)
    assert "headers" not in name or {f"{each.at:%F}" for each in events} == {"2025-03-21"}


@pytest.mark.parametrize(("name", "product"), [("messenger.json", "Messenger"), ("discord.json", "Discord")])
def test_what_is_not_read_is_refused_by_name(files, name, product):
    with pytest.raises(InputError, match=product):
        files.read(CASES / name)


def test_no_fact_comes_from_words_that_are_anothers(client):
    names = ["telegram-forwarded.json", "speakers-no-user.csv", "librechat.json", "sharegpt-tools.json"]
    with Reading([CASES / name for name in names], ReadOptions(timezone="UTC")) as reading:
        client.import_history(reading)
    users = {event["user"] for event in client.export()}
    assert {user: texts for user in users if (texts := sorted(fact.text for fact in client.facts.list(user)))} == {
        "telegram:71": ["Lives in Split"],
        "room:Ada": ["Is allergic to sesame"],
        "room:Ben": ["Lives in Cork", "Name is Ben"],
    }


def test_undated_messages_are_counted_for_a_warning(files):
    files.read(CASES / "undated-old-chat.jsonl")
    assert list(map(files.reading.undated, files.reading.understood)) == [1]


@pytest.mark.parametrize("other", [{"from": "bard", "value": "I live in Cork."}, {"value": "I live in Cork."}])
def test_a_message_whose_role_is_unknown_is_refused(files, other):
    with pytest.raises(InputError, match="no role that is known"):
        files.read([{"conversations": [{"from": "human", "value": "Hello"}, other]}])


@pytest.mark.parametrize(
    "text", ["I deleted the message", "Use <your name>", "Mail <ana@example.org>", "a <3", "Was the message deleted?"]
)
def test_words_that_only_resemble_whatsapps_own_are_kept(files, text):
    assert files.texts(f"21/\u200f03/\u200f2025, 09:00 - Ada: {text}\n") == [text]


def test_calls_inside_an_answer_and_files_are_kept_in_every_app(files):
    image, at = f"data:image/png;base64,{base64.b64encode(png()).decode()}", "2025-02-01T10:00:00Z"
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "tool_use", "id": None, "name": "find", "input": {}}]
    blocks += [{"type": "tool_result", "content": [{"type": "text", "text": "ok"}]}, {"type": "text", "text": "Done."}]
    claude = [
        {"uuid": "a", "sender": "human", "text": "Look.", "created_at": at, "files": [{"file_name": "a.png"}]},
        {"uuid": "b", "sender": "assistant", "content": blocks, "created_at": at},
    ]
    used = {"type": "tool_call", "tool_call": {"id": "c", "name": "find", "args": "{}", "output": "ok"}}
    answers = [
        {"messageId": "old", "isCreatedByUser": False, "text": "Wrong."},
        {"messageId": "b", "isCreatedByUser": False, "content": [{"type": "think"}, used, blocks[-1]]},
    ]
    libre = {"messageId": "a", "isCreatedByUser": True, "text": "Look.", "children": answers}
    libre["files"] = [{"filename": "a.png", "type": "image/png"}]
    details = '<details type="reasoning">Hm.</details>\n<details type="tool_calls" id="c" name="find" '
    details += 'arguments="&quot;{}&quot;" result="&quot;ok&quot;"><summary>Tool</summary></details>\nDone.'
    webui = {
        "a": {"role": "user", "content": "Look.", "files": [{"type": "image", "url": image}]},
        "b": {"role": "assistant", "parentId": "a", "content": details, "timestamp": 1738404001},
        "newer": {"role": "assistant", "parentId": "a", "content": "Wrong.", "timestamp": 1738404002},
    }
    for chat in (
        {"uuid": "1", "chat_messages": claude},
        {"conversationId": "1", "messagesTree": [libre]},
        {"id": "1", "chat": {"history": {"currentId": "b", "messages": webui}}},
    ):
        events = files.read([chat])
        assert gist(events) == ["u: Look.[image/png]", "a: <find {}>", "t: ok", "a: Done."]
        assert events[2].tool_call_id == events[1].tool_calls[0].id and files.reading.skipped["reasoning"] == 1


def spans():
    """Made by the real SDK: a tool loop with a call for a title beside it, and then a second question."""

    def says(role, **part):
        return {"role": role, "parts": [{"type": "text"} | part]}

    said = [
        says("user", content="Where is order 7?"),
        says("assistant", type="tool_call", id="c", name="track", arguments={"id": 7}),
        says("tool", type="tool_call_response", id="c", response="in Lyon"),
        says("assistant", content="In Lyon."),
        says("user", content="Thanks."),
        says("assistant", content="Any time."),
    ]
    title = [says("user", content="Write a title. I live in Cork."), says("assistant", content="Order 7")]
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("app")
    for calls in ([said[:2], said[:4], title], [said]):
        with tracer.start_as_current_span("request"):
            for *sent, answer in calls:
                content = {"gen_ai.input.messages": json.dumps(sent), "gen_ai.output.messages": json.dumps([answer])}
                tracer.start_span("chat", attributes=content | {"user.id": "ana"}).end()
    return exporter.get_finished_spans()


def test_traces_give_each_message_once_in_either_form(files):
    from google.protobuf.json_format import MessageToDict
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

    wanted = ["u: Where is order 7?", 'a: <track {"id":7}>', "t: in Lyon", "a: In Lyon.", "u: Thanks.", "a: Any time."]
    for content in (MessageToDict(encode_spans(spans())), "\n".join(span.to_json() for span in spans())):
        events = files.read(content)
        assert gist(events) == wanted and len({each.conversation for each in events}) == 1 and events[0].user == "ana"
        assert files.reading.skipped == {"span with no messages": 2, "call beside the conversation": 1}
    with pytest.raises(InputError, match="capture of content"):
        files.read(spans()[3].to_json())
