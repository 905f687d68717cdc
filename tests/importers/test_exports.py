"""The exports of ChatGPT, Telegram and Slack, and lists of OpenAI messages."""

import json
from pathlib import Path

import pytest

from prebrief import InputError
from tests.importers.files import Files, lines, sample, zipped

PUBLIC_SAMPLES = Path(__file__).parents[3] / "shared" / "data" / "exports"
PEOPLE = [{"id": "U1", "name": "zoe", "profile": {"real_name": "Zoë"}}, {"id": "U2", "name": "bruno"}]


@pytest.mark.skipif(not PUBLIC_SAMPLES.is_dir(), reason="the public export samples are absent")
@pytest.mark.parametrize(
    ("name", "messages", "conversations", "skipped"),
    [
        ("chatgpt.json", 6, 1, {"on another branch": 5, "hidden message": 1}),
        ("whatsapp-ios.txt", 8, 1, {"media": 3, "notice": 1}),
        ("whatsapp-android.txt", 3, 1, {"notice": 2}),
        ("telegram.json", 4, 1, {}),
        ("slack.zip", 4, 3, {"notice": 1}),
        ("openai.jsonl", 20, 10, {"system message": 10}),
    ],
)
def test_public_samples_give_their_known_counts(
    files: Files, name: str, messages: int, conversations: int, skipped: dict[str, int]
) -> None:
    events = files.read(PUBLIC_SAMPLES / name)
    assert len({(event.conversation, event.id) for event in events}) == len(events) == messages
    assert len({event.conversation for event in events}) == conversations
    assert files.reading.skipped == skipped


def test_chatgpt_gives_only_what_was_on_screen(files: Files) -> None:
    events = files.read(sample("chatgpt.json"))
    assert [(event.role, event.text) for event in events] == [
        ("user", "Which chain is this?"),
        ("assistant", "One by Linko."),
        ("user", "Thank you"),
        ("assistant", "Any time"),
    ]
    assert events[1].at == events[0].at
    assert files.reading.skipped == {"hidden message": 2, "tool use": 2, "on another branch": 1}


def test_chatgpt_with_no_current_node_takes_the_newest_branch(files: Files) -> None:
    assert files.read(sample("chatgpt.json").replace('"current_node": "a2"', '"current_node": null'))[-1].id == "a2"


@pytest.mark.parametrize("indent", [None, 2])
def test_one_chatgpt_conversation_needs_no_list(files: Files, indent: int | None) -> None:
    chats = json.loads(sample("chatgpt.json"))
    assert files.read(json.dumps(chats[0], indent=indent)) == files.read(chats)


def test_a_chatgpt_zip_gives_all_its_parts_and_nothing_else(files: Files) -> None:
    export = {
        "conversations-000.json": sample("chatgpt.json"),
        "conversations-001.json": sample("chatgpt.json").replace('"c1"', '"c2"'),
        "shared_conversations.json": [{"id": "c1"}],
        "user.json": {"email": "zoe@example.com"},
        "chat.html": "<html>",
    }
    assert [event.conversation for event in files.read(zipped(export))] == ["chatgpt:c1"] * 4 + ["chatgpt:c2"] * 4
    assert not files.notes


def test_a_loop_in_a_chatgpt_tree_is_an_error(files: Files) -> None:
    assert "loop" in files.refusal(sample("chatgpt.json").replace('"parent": null', '"parent": "a2"'))


def test_the_user_option_joins_one_persons_chats_and_keeps_the_ids(files: Files) -> None:
    events = files.read(sample("openai.jsonl"), user="zoe")
    assert {(event.role, event.user) for event in events} == {("user", "zoe"), ("assistant", None), ("tool", None)}
    assert [event.id for event in events] == [event.id for event in files.read(sample("openai.jsonl"))]


def test_telegram_joins_styled_text_and_prefers_the_time_with_a_zone(files: Files) -> None:
    events = files.read(sample("telegram.json"))
    assert [(event.text, event.user, f"{event.at:%H:%M}") for event in events] == [
        ("Is this bike (https://example.com/b) in?", "telegram:77", "09:15"),
        ("It is", "telegram:78", "10:17"),
        ("A caption", None, "10:18"),
    ]
    assert files.reading.skipped == {"notice": 1, "media": 1}


def test_a_whole_telegram_account_gives_each_chat(files: Files) -> None:
    chat = json.loads(sample("telegram.json"))
    account = {
        "about": "Your data",
        "contacts": {"list": [{"first_name": "Zoë"}]},
        "chats": {"about": "Your chats", "list": [chat, {"type": "saved_messages", "id": 1, "messages": []}]},
        "left_chats": {"list": [chat | {"id": 99}]},
    }
    events = files.read(zipped({"Export/result.json": account, "Export/photos/1.jpg": b"\xff\xd8"}))
    assert [event.conversation for event in events] == ["telegram:77"] * 3 + ["telegram:99"] * 3


def test_a_trimmed_telegram_export_is_still_recognised(files: Files) -> None:
    chat = {"name": "Zoë", "messages": [{"type": "message", "date": "2024-03-05T10:15:00", "text": "hi"}]}
    assert files.read(chat)[0].conversation == "telegram:Zoë"


def test_telegrams_html_export_gets_the_way_to_the_other(files: Files) -> None:
    assert "Machine-readable JSON" in files.refusal(zipped({"Export/messages.html": "<html>"}))


@pytest.mark.parametrize("folder", ["", "./", "Bike Shop Slack export/"])
def test_slack_is_read_in_time_order_with_names_for_markup(files: Files, folder: str) -> None:
    export = {f"{folder}users.json": PEOPLE, f"{folder}general/2024-03-05.json": sample("slack.json")}
    events = files.read(zipped(export), assistants=["stock"])
    assert [(event.role, event.speaker, event.text) for event in events] == [
        ("user", "Zoë", "@bruno see the bike (https://example.com/b) in #sales & tell @here"),
        ("assistant", "Stock", "2 in stock"),
        ("user", "bruno", "A late reply"),
    ]
    assert {event.conversation for event in events} == {"slack:general"}
    assert files.reading.skipped == {"notice": 1, "media": 1, "edit or deletion": 1}


def test_slack_reads_the_same_zipped_unpacked_and_by_the_day(files: Files) -> None:
    export = {"users.json": PEOPLE, "general/2024-03-05.json": sample("slack.json")}
    day = [files.write(content, f"export/{name}") for name, content in export.items()][-1]
    assert files.read(zipped(export)) == files.read(files.folder / "export") == files.read(day)


def test_a_slack_channel_keeps_its_name_when_the_zip_does_not_flag_utf8(files: Files) -> None:
    packed = zipped({"XXXXXX/2024-03-05.json": sample("slack.json")}).replace(b"XXXXXX", "営業".encode())
    assert files.read(packed)[0].conversation == "slack:営業"


def test_a_page_of_slacks_api_reads_like_its_export(files: Files) -> None:
    page = {"ok": True, "messages": json.loads(sample("slack.json"))[::-1], "has_more": False}
    assert files.read(page) == files.read(sample("slack.json"))


def test_openai_calls_of_both_ages_are_paired_with_their_results(files: Files) -> None:
    question, call, result, answer, named, calls, first, second = files.read(sample("openai.jsonl"))
    assert (question.text, answer.text, named.speaker) == ("Is this one in stock?", "Yes, two.", "Bruno")
    assert (result.role, result.tool_call_id, result.speaker) == ("tool", (call.tool_calls or ())[0].id, None)
    assert [each.function.arguments for each in calls.tool_calls or ()] == ['{"of": "chain"}', '{"of":"bell"}']
    assert (first.tool_call_id, second.tool_call_id) == ("a", "b")
    assert question.conversation != named.conversation


ASKED = [("user", "Is it in stock?"), ("assistant", "Yes")]
CALLED = [("user", "Is it in stock?"), ("assistant", None), ("tool", "2")]
QUESTION = {"role": "user", "content": "Is it in stock?"}
CHATS = {
    "a bare list": ([QUESTION, {"role": "assistant", "content": "Yes"}], ASKED),
    "one a line": (
        lines({"role": "system", "content": "Sell."}, QUESTION, {"role": "assistant", "content": "Yes"}),
        ASKED,
    ),
    "a log with parts": (
        lines({"chat_id": 1, "role": "user", "content": [{"type": "text", "text": "Is it in stock?"}]}),
        ASKED[:1],
    ),
    "a list of lists": ([[QUESTION, {"role": "assistant", "content": "Yes"}]], ASKED),
    "a request": ({"model": "m", "messages": [QUESTION, {"role": "assistant", "content": "Yes"}]}, ASKED),
    "ShareGPT": (
        [
            {
                "id": "x",
                "conversations": [{"from": "human", "value": "Is it in stock?"}, {"from": "gpt", "value": "Yes"}],
            }
        ],
        ASKED,
    ),
    "Claude's export": (
        [
            {
                "uuid": "x",
                "name": "Stock",
                "chat_messages": [
                    {"uuid": "1", "sender": "human", "text": "Is it in stock?", "content": []},
                    {"uuid": "2", "sender": "assistant", "text": "", "content": [{"type": "text", "text": "Yes"}]},
                ],
            }
        ],
        ASKED,
    ),
    "Anthropic's blocks": (
        [
            QUESTION,
            {"role": "assistant", "content": [{"type": "tool_use", "id": "t", "name": "stock", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "t", "content": "2"}]},
        ],
        CALLED,
    ),
    "Responses items": (
        [
            QUESTION,
            {"type": "function_call", "call_id": "t", "name": "stock", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "t", "output": "2"},
        ],
        CALLED,
    ),
}


@pytest.mark.parametrize("kind", CHATS)
def test_relatives_of_the_openai_form_are_read(files: Files, kind: str) -> None:
    content, expected = CHATS[kind]
    assert [(event.role, event.text) for event in files.read(content)] == expected


def test_equal_openai_chats_stay_apart_and_a_longer_copy_keeps_its_ids(files: Files) -> None:
    chat = [QUESTION, {"role": "assistant", "content": "Yes"}]
    twice = files.read(lines({"messages": chat}, {"messages": chat}))
    assert len({event.conversation for event in twice}) == 2
    assert files.read(lines({"messages": [*chat, QUESTION]}))[:2] == twice[:2]


def test_an_export_saved_as_a_web_page_says_how_to_get_one_that_can_be_read(files: Files, tmp_path: Path) -> None:
    page = tmp_path / "messages.html"
    page.write_text('<!DOCTYPE html>\n<html>\n <body>\n  <div class="text">Hello, Bruno</div>\n </body>\n</html>\n')
    with pytest.raises(InputError, match="Machine-readable JSON"):
        files.read(page)
