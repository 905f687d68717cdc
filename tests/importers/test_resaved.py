"""Files as editors, Windows and spreadsheets save them give the same events as clean ones."""

import csv
import gzip
import io
import json
from collections.abc import Callable

import pytest

from tests.importers.files import Files, as_bytes, lines, sample, zipped

OURS = ["events.jsonl", "events.json", "events.csv"]
SAVINGS: dict[str, Callable[[str], object]] = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "two BOMs": lambda text: "\ufeff\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16 big-endian with no mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "Windows-1252": lambda text: text.encode("cp1252"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "blank lines around": lambda text: f"\n\n{text}\n \n",
    "Ctrl-Z": lambda text: text + "\x1a",
    "gzip": lambda text: gzip.compress(text.encode()),
    "a zip from macOS": lambda text: zipped({"export/chats.txt": text, "__MACOSX/export/._chats.txt": b"\0\5"}),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", [*OURS, "whatsapp.txt", "telegram.json", "chatgpt.json", "openai.jsonl"])
def test_a_resaved_file_gives_the_same_events(files: Files, name: str, saving: str) -> None:
    assert files.read(SAVINGS[saving](sample(name))) == files.read(sample(name)) != []


@pytest.mark.parametrize("name", OURS)
def test_the_three_plain_forms_agree(files: Files, name: str) -> None:
    events = files.read(sample(name).replace("user", "User").replace("assistant", " ASSISTANT "))
    assert events == files.read(sample("events.jsonl"))
    assert events[1].text == 'Not yet; the "Señor" model costs €1,250.\nShall I reserve it?'


@pytest.mark.parametrize("name", ["events.jsonl", "events.json", "whatsapp.txt"])
def test_spaces_at_the_ends_of_lines_change_nothing(files: Files, name: str) -> None:
    assert files.read(sample(name).replace("\n", " \n")) == files.read(sample(name))


@pytest.mark.parametrize("name", ["events.jsonl", "events.json", "telegram.json"])
@pytest.mark.parametrize("above", ["```json\n", "// saved on Monday\n"])
def test_text_above_json_is_named_as_the_cause(files: Files, name: str, above: str) -> None:
    assert files.refusal(above + sample(name)).startswith("chats, line 1: not valid JSON (a title, a comment")


@pytest.mark.parametrize("name", ["events.jsonl", "telegram.json", "chatgpt.json", "slack.json"])
def test_json_with_its_keys_in_another_order_gives_the_same_events(files: Files, name: str) -> None:
    texts = sample(name).splitlines() if name.endswith("l") else [sample(name)]
    turned = (json.loads(text, object_pairs_hook=lambda pairs: dict(reversed(pairs))) for text in texts)
    assert files.read(lines(*turned)) == files.read(sample(name))


def test_an_openai_chat_keeps_its_name_when_its_keys_are_sorted(files: Files) -> None:
    chat = sample("openai.jsonl").splitlines()[0]
    assert files.read(json.dumps(json.loads(chat), sort_keys=True)) == files.read(chat)


def test_a_telegram_export_that_was_edited_is_not_misread(files: Files) -> None:
    chat = sample("telegram.json")
    assert files.read(chat.replace('"message"', '"Message "').replace("service", "SERVICE")) == files.read(chat)
    assert "--date-order" in files.refusal(chat.replace("2024-03-05T", "03/05/2024 "))


def table(separator: str = ",", quoting: int = csv.QUOTE_MINIMAL) -> str:
    out = io.StringIO()
    rows = csv.reader(io.StringIO(sample("events.csv")))
    csv.writer(out, delimiter=separator, quoting=quoting).writerows(rows)  # type: ignore[arg-type]
    return out.getvalue()


HEADER = "conversation_id,message_id,role,sender,message,timestamp"
TABLES = {
    "semicolons": table(";"),
    "tabs": table("\t"),
    "bars": table("|"),
    "all quoted": table(quoting=csv.QUOTE_ALL),
    "Excel's sep line": "sep=;\n" + table(";"),
    "a title": "Chat report, March\n,,,,,\n" + table(),
    "a title that is a column's name": "Messages;;;;;\nmessage;;;;;\n" + table(";"),
    "other case and spaces": table().replace(HEADER, "Conversation ID, Message-ID ,ROLE,Sender,Body,Created At (UTC)"),
    "empty rows": table().replace("\r\n", "\r\n,,,,,\r\n\r\n"),
    "empty columns": table().replace("\r\n", ",,\r\n"),
    "a repeated header": table().replace("4471", f"{HEADER}\r\n4471"),
    "numbers kept as text": table().replace("+351912345678", '"=""+351912345678"""'),
    "NULL for nothing": table().replace("assistant,,", "assistant,NULL,"),
}


@pytest.mark.parametrize("kind", TABLES)
def test_a_table_saved_another_way_gives_the_same_events(files: Files, kind: str) -> None:
    assert files.read(TABLES[kind]) == files.read(sample("events.jsonl"))


@pytest.mark.parametrize(
    "written",
    [
        "2024-03-21T14:02:00Z",
        "2024-03-21 15:02:00+01",
        "2024-03-21 14:02:00 UTC",
        "2024-03-21 09:02:00 -0500",
        "2024/3/21 14:02",
        "21/03/2024 14:02",
        "3/21/24 2:02 PM",
        "21.03.2024 14.02",
        "03/21/2024 10:02 EDT",
        "21-Mar-24 14:02",
        "March 21, 2024 at 2:02pm",
        "Thu, 21 Mar 2024 14:02:00 GMT",
        "Thu Mar 21 2024 16:02:00 GMT+0200 (Eastern European Standard Time)",
        "20240321140200",
        "1711029720",
        "1711029720.25",
        "1711029720000",
        "1711029720000000",
        "45372.584722",
        "45372,584722",
    ],
)
def test_a_time_spelled_another_way_is_the_same_time(files: Files, written: str) -> None:
    assert files.times(f'chat,text,time\na,hi,"{written}"\n') == ["2024-03-21 14:02"]


@pytest.mark.parametrize(
    "written", ["14:02", "March 21", "yesterday", "31/31/2024", "2024-03-21 14:02 IST", "7", "1.7E+12"]
)
def test_a_time_that_is_not_whole_is_never_completed_by_guessing(files: Files, written: str) -> None:
    assert files.refusal(f"chat,text,time\na,hi,{written}\n").startswith(f'chats, line 2: field "time": "{written}"')


def test_mixed_orders_of_day_and_month_are_refused(files: Files) -> None:
    assert "line 3" in files.refusal("chat,text,time\na,hi,21/03/2024\na,ho,03/22/2024\n")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["Zoë", "€5", "ÉÉÉ", "Größe ÄÖÜ", "50°C ½ ±2", "Crème costs €2.", "It’s “fine” – ok…"])
def test_a_very_short_file_is_read_rightly(files: Files, text: str, encoding: str) -> None:
    assert files.texts(f"chat,text\na,{text}\n".encode(encoding)) == [text]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
@pytest.mark.parametrize("place", [2**16 - 1, 2**19 - 1, 2**19])
def test_the_first_accent_may_come_late_and_at_the_edge_of_a_block(files: Files, place: int, encoding: str) -> None:
    plain = ("chat,text\n" + f"a,{'word ' * 200}\n" * 600)[:place]
    assert files.texts(f"{plain}ë\n".encode(encoding))[-1].endswith("ë")


def test_a_code_page_with_bytes_that_windows_1252_lacks_is_asked_for(files: Files) -> None:
    saved = "chat,text\na,こんにちは、自転車はできましたか\n".encode("shift_jis")
    assert files.refusal(saved).startswith("chats, line 2: not valid")
    assert "--encoding" in files.refusal(saved)
    assert files.texts(saved, encoding="shift_jis") == ["こんにちは、自転車はできましたか"]


def test_a_code_page_that_passes_for_windows_1252_is_announced_and_can_be_named(files: Files) -> None:
    saved = "chat,text\na,Здравствуйте! Мой велосипед готов?\n".encode("cp1251")
    files.read(saved)
    assert "read as Windows-1252; --encoding" in files.notes
    assert files.texts(saved, encoding="cp1251") == ["Здравствуйте! Мой велосипед готов?"]
    assert files.notes == ""


def test_one_line_in_another_encoding_is_found(files: Files) -> None:
    assert "line 3" in files.refusal(as_bytes("chat,text\na,café\n") + "a,Zoë\n".encode("cp1252"))
