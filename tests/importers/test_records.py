"""Our own events and other people's tables: what is mapped, what is skipped, and what is refused."""

import gzip
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prebrief.importers import Reading, ReadOptions, json_stream, recording, scratch, sources
from prebrief.importers.csv_export import guarded, unguarded, write_csv
from prebrief.schemas.errors import InputError
from prebrief.schemas.event import MAX_EVENT_BYTES, Event
from prebrief.schemas.fact import Edit
from tests.importers.files import Files, lines, sample, zipped

HI = {"conversation": "a", "text": "hi"}
EDIT = {"kind": "profile", "id": "e", "at": "2024-03-05T09:00:00Z", "user": "zoe", "body": {"name": "Zoë"}}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ('{"conversation": "a", "text": "hi"', "not valid JSON"),
        ("[1]", "must be a JSON object"),
        ('{"text": "hi"}', 'field "conversation" is required'),
        ('{"conversation": "a"}', 'field "text" is required'),
        (json.dumps(HI | {"text": ["hi"]}), 'field "text"'),
        (json.dumps(HI | {"role": "customer"}), "Map it with --role customer=user"),
        (json.dumps(HI | {"role": "system"}), "--role system=skip"),
        (json.dumps(HI | {"role": "tool"}), 'field "tool_call_id"'),
        (json.dumps(HI | {"at": "soon"}), 'field "at"'),
        (json.dumps(HI | {"at": "0001-01-01T00:00:00"}), 'field "at"'),
        (json.dumps(HI | {"id": "1", "text": "other"}), 'field "id"'),
        (json.dumps(HI | {"id": "1", "extra": {"a": 1}}), 'field "id"'),
        (json.dumps(EDIT | {"user": None}), 'field "user"'),
        pytest.param(json.dumps(HI | {"text": "x" * (MAX_EVENT_BYTES + 1)}), "limit is 4,194,304", id="too long"),
        pytest.param('{"extra": ' + "[" * 100_000, "nested too deeply", id="too deep"),
    ],
)
def test_a_bad_line_is_named_with_its_file_and_field(files: Files, line: str, complaint: str) -> None:
    refusal = files.refusal(f"{lines(HI | {'id': '1'})}\n{line}\n", "chats.jsonl")
    assert refusal.startswith("chats.jsonl, line 3: ")
    assert complaint in refusal


def test_odd_text_and_a_message_of_megabytes_are_ordinary(files: Files) -> None:
    texts = ["<|endoftext|>", "a\u2028b\x85c", " " * 200_000, "é" * 1_000_000]
    assert files.texts(lines(*(HI | {"text": text} for text in texts))) == texts
    assert files.texts(lines(HI | {"text": "a\0\ud800"})) == ["a␀\ufffd"]


def test_a_long_number_as_a_name_keeps_every_digit(files: Files) -> None:
    assert files.read(lines(HI | {"conversation": 10**25 + 1}))[0].conversation == str(10**25 + 1)


def test_made_up_ids_tell_equal_messages_apart_and_survive_appending(files: Files) -> None:
    first = files.read(lines(HI, HI))
    assert first[0].id != first[1].id
    assert files.read(lines(HI, HI | {"conversation": "b"}, HI, HI))[:3:2] == first


def test_the_recipe_for_ids_never_changes(files: Files) -> None:
    """A change would store every file imported by an earlier release a second time."""
    made = [files.read(content)[0] for content in (lines(HI), sample("whatsapp.txt"), sample("openai.jsonl"))]
    assert [(event.conversation, event.id) for event in made] == [
        ("a", "14e29c42469bb3163f46efe1"),
        ("whatsapp:2024-03-05-fcaa65d3", "88a194882c3e41bfdb39d11d"),
        ("openai:d5456f04c48c4be2", "df2e49985f6c9ddda1bd5571"),
    ]


def test_ids_and_conflicts_are_the_same_once_they_no_longer_fit_in_memory(
    files: Files, monkeypatch: pytest.MonkeyPatch
) -> None:
    timed = [HI | {"text": str(number % 20), "at": "2024-03-05"} for number in range(60)]
    numbered = [HI | {"id": number} for number in range(30)]
    expected = files.read(lines(*timed))
    monkeypatch.setattr(scratch, "IN_MEMORY", 7)
    assert files.read(lines(*timed)) == expected
    assert "line 31" in files.refusal(lines(*numbered, HI | {"id": 2, "text": "other"}))


@pytest.mark.parametrize("chunk", [1, 2, 3, 7, 64])
def test_json_reads_the_same_wherever_its_chunks_end(files: Files, monkeypatch: pytest.MonkeyPatch, chunk: int) -> None:
    contents = [sample("events.json"), sample("telegram.json"), {"total": 1.5e3, "data": [HI | {"text": "🚲\n"}]}]
    expected = [files.read(content) for content in contents]
    monkeypatch.setattr(json_stream, "_CHUNK", chunk)
    assert [files.read(content) for content in contents] == expected


@pytest.mark.parametrize("room", [0, 1_000_000], ids=["parsed again", "recorded"])
def test_a_reading_can_be_repeated_and_keeps_edits_in_place(
    files: Files, monkeypatch: pytest.MonkeyPatch, room: int
) -> None:
    monkeypatch.setattr(recording, "MAX_RECORDED_BYTES", room)
    reported: list[tuple[int, int]] = []
    paths = [files.write(lines(HI, EDIT, *[HI] * 1500)), files.write(sample("whatsapp.txt"), "more")]
    reading = Reading(paths, progress=lambda done, total: reported.append((done, total)))
    next(iter(reading))
    first = [(record, reading.place) for record in reading]
    assert [type(record) for record, _ in first[:3]] == [Event, Edit, Event]
    assert first[-1][1].endswith("more, line 6")
    assert [(record, reading.place) for record in reading] == first
    assert reading.skipped == {"notice": 1, "media": 1}
    assert reported[-1] == (sum(path.stat().st_size for path in paths),) * 2


def test_a_field_that_is_not_used_is_reported(files: Files) -> None:
    files.read(lines(HI | {"rol": "assistant"}))
    assert files.reading.understood[0].ignored == ["rol"]


DESK = (
    "Ticket ID,Author type,Author,Comment,Public,Date,Time\n"
    "7,agent,Al,It is ready,true,21/03/2024,14:05\n"
    "7,agent,Al,She still owes us,false,21/03/2024,14:04\n"
    "7,end user,Zoë,,true,21/03/2024,14:03\n"
    "7,end user,Zoë,Is it ready?,true,21/03/2024,14:02\n"
)


def test_a_help_desks_table_is_read_forwards_and_without_its_internal_notes(files: Files) -> None:
    assert "--role agent=assistant" in files.refusal(DESK)
    assert '--role "end user=user"' in files.refusal(DESK, roles={"agent": "assistant"})
    events = files.read(DESK, roles={"Agent": "assistant", "end user": "user"})
    assert [(event.role, event.text, f"{event.at:%d %H:%M}") for event in events] == [
        ("user", "Is it ready?", "21 14:02"),
        ("assistant", "It is ready", "21 14:05"),
    ]
    assert files.reading.skipped == {"internal note": 1, "no text": 1}
    assert "newest messages first" in files.notes


@pytest.mark.parametrize(
    ("column", "cells"),
    [("sender", ("Human", "bot")), ("direction", ("inbound", "outbound-api")), ("type", ("in", "out"))],
)
def test_roles_are_taken_from_words_that_mean_nothing_else(files: Files, column: str, cells: tuple[str, str]) -> None:
    events = files.read(f"chat,body,{column}\na,hi,{cells[0]}\na,hello,{cells[1]}\n")
    assert [(event.role, event.speaker) for event in events] == [("user", None), ("assistant", None)]


def test_a_second_column_for_the_text_is_reported_even_if_every_row_is_skipped(files: Files) -> None:
    assert files.read("chat,message,body\na,,hi\n") == []
    assert files.reading.understood[0].ignored == ["body"]


def test_columns_can_be_named_and_left_unread(files: Files) -> None:
    table = "id;Fall;Inhalt\n1;a;hi\n1;a;ho\n"
    columns = {"conversation": "fall", "text": "Inhalt"}
    assert "--column text=NAME" in files.refusal(table)
    assert "--column id=" in files.refusal(table, columns=columns)
    assert files.texts(table, columns=columns | {"id": ""}) == ["hi", "ho"]


@pytest.mark.parametrize("name", ["events.csv", "events.jsonl"])
def test_naming_a_column_that_is_not_there_is_an_error(files: Files, name: str) -> None:
    assert "--column user=Customer" in files.refusal(sample(name), columns={"user": "Customer"})


def test_a_table_with_no_conversation_needs_one_given(files: Files) -> None:
    assert "--conversation" in files.refusal("sender,message\nZoë,hi\n")
    assert files.read("sender,message\nZoë,hi\n", conversation="shop")[0].conversation == "shop"


@pytest.mark.parametrize(
    ("row", "complaint"),
    [
        ("a,hi, there", "3 cells"),
        ('a,"hi', "not closed"),
        ("a", 'field "text" is missing'),
        ("3.51912E+11,hi", "rounded"),
    ],
)
def test_a_broken_row_is_named_by_its_line(files: Files, row: str, complaint: str) -> None:
    refusal = files.refusal(f'chat,text\na,"two\nlines"\n{row}\n')
    assert refusal.startswith("chats, line 4: ")
    assert complaint in refusal


def test_a_databases_tsv_may_hold_stray_quotes(files: Files) -> None:
    assert files.texts('chat\ttext\na\t"Fast" is a 28" wheel\na\tok\n') == ['"Fast" is a 28" wheel', "ok"]


def test_an_empty_file_says_so(files: Files) -> None:
    assert files.read("") == []
    assert "empty" in files.notes


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (zipped({"[Content_Types].xml": "<x/>"}), "Save it as CSV"),
        (zipped({"inner.zip": zipped({"a.jsonl": lines(HI)})}), "holds other archives"),
        (zipped({"a.jsonl": lines(HI)})[:-30], "damaged"),
        (b"<html><body>hi</body></html>", "--format"),
    ],
    ids=["spreadsheet", "nested", "cut short", "page"],
)
def test_what_is_not_a_chat_gets_the_way_out(files: Files, content: bytes, complaint: str) -> None:
    assert complaint in files.refusal(content)


def test_a_missing_file_is_named(files: Files) -> None:
    assert files.refusal(files.folder / "gone.csv").startswith("gone.csv: cannot be read")


def test_text_files_passed_over_in_a_zip_are_named(files: Files) -> None:
    files.read(zipped({"result.json": sample("telegram.json"), "more.csv": sample("events.csv")}))
    assert "more.csv" in files.notes


def test_an_archive_past_the_limit_is_refused_but_its_media_do_not_count(
    files: Files, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setattr(sources, "MAX_UNPACKED_BYTES", 1000)
    assert "limit of 1,000 bytes" in files.refusal(zipped({"a.jsonl": lines(HI) * 100}))
    assert "limit of 1,000 bytes" in files.refusal(gzip.compress(lines(HI).encode() * 100))
    assert files.texts(zipped({"a.jsonl": lines(HI), "film.mp4": bytes(5000)})) == ["hi"]


@pytest.mark.parametrize(
    "options",
    [{"timezone": "Mars"}, {"encoding": "zip"}, {"date_order": "d"}, {"roles": {"a": "b"}}, {"columns": {"a": "b"}}],
)
def test_a_bad_option_is_named(options: dict[str, object]) -> None:
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-').removesuffix('s')}"):
        ReadOptions(**options)  # type: ignore[arg-type]


def exported(records: list[Event]) -> str:
    out = io.StringIO(newline="")
    write_csv(records, out)
    return out.getvalue()


def test_exported_csv_imports_back_the_same(files: Files) -> None:
    texts = ["=1+1", "'=1", "a;=b\r\n-c\r", "\t@x", " padded ", "NULL", "", '"', "a\n\ufeffb", "a\n\x1ab"]
    events = files.read(sample("openai.jsonl")) + files.read(sample("events.jsonl"))
    events += [Event(conversation="=c", id=str(place), text=text, extra={"a": [1]}) for place, text in enumerate(texts)]
    assert files.read(exported(events)) == events


def test_exported_csv_keeps_log_order_even_against_its_times(files: Files) -> None:
    events = files.read(sample("events.jsonl"))[::-1]
    assert files.read(exported(events)) == events


@settings(derandomize=True, max_examples=300, database=None, deadline=None)
@given(st.text("=+-@＝'\" \t\r\n;,a", max_size=8))
def test_no_exported_cell_starts_a_formula_whatever_the_local_separator(text: str) -> None:
    cell = guarded(text)
    assert unguarded(cell) == text
    assert not cell.startswith(("\t", "\r"))
    assert not any(piece.lstrip('" ').startswith(tuple("=+-@＝")) for piece in re.split(r"[;\t\r\n]", cell))
