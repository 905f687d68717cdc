import pytest

from tests.importers.files import Files, sample, zipped

IOS = (
    "[3/21/24, 2:01:00\u202fPM] Shop: \u200eMessages and calls are end-to-end encrypted. Only you can read them.\r\n"
    "[3/21/24, 2:02:00\u202fPM] Zoë: Is it ready?\r\n"
    "\u200e[3/21/24, 2:03:00\u202fPM] Zoë: \u200eimage omitted\r\n"
)


def test_notices_and_media_are_counted_and_equal_lines_are_both_kept(files: Files) -> None:
    events = files.read(sample("whatsapp.txt"), assistants=["bike shop"])
    assert [(event.role, event.user, event.text) for event in events] == [
        ("user", "Zoë", "Hi, is the café's e-bike ready?"),
        ("assistant", None, "Not yet: it costs €1,250.\nShall I reserve it?"),
        ("user", "Zoë", "yes"),
        ("user", "Zoë", "yes"),
    ]
    assert len({event.id for event in events}) == 4
    assert files.reading.skipped == {"notice": 1, "media": 1}


@pytest.mark.parametrize(
    "header",
    [
        "21/03/2024, 14:02 - ",
        "3/21/24, 2:02\u202fPM - ",
        "21/3/24 2:02\xa0p.\xa0m. - ",
        "21.03.24, 14:02 - ",
        "21.03.24, 2:02 nachm. - ",
        "21-03-2024 14:02 - ",
        "21/03/24 14.02 - ",
        "21.3.2024 klo 14.02 - ",
        "21/03/2024 2:02 da tarde - ",
        "21/03/2024, 2:02 in the afternoon - ",
        "2024/3/21 下午2:02 - ",
        "2024. 3. 21. 오후 2:02 - ",
        "2024-03-21, 2:02 p.m. - ",
        "21/3/2567 14:02 - ",
        "٢١\u200f/٣\u200f/٢٠٢٤، ٢:٠٢ م - ",
        "[21/03/2024, 14:02:59] ",
        "[21.03.24, 14:02:00] ",
        "[21/03/2024 à 14:02:00] ",
        "[2024/3/21 午後2:02:00] ",
        "[14:02, 21/03/2024] ",
        "21/03/2024 14:02:00: ",
    ],
)
def test_every_phones_way_to_write_a_time_is_read(files: Files, header: str) -> None:
    assert files.times(f"{header}Zoë: hi\n") == ["2024-03-21 14:02"]


@pytest.mark.parametrize(
    ("clock", "hour"),
    [("12:05 AM", "00"), ("12:05 PM", "12"), ("11:05 at night", "23"), ("1:05 at night", "01"), ("中午11:05", "11")],
)
def test_noon_and_midnight_fall_on_the_right_side(files: Files, clock: str, hour: str) -> None:
    assert files.times(f"21/03/2024, {clock} - Zoë: hi\n") == [f"2024-03-21 {hour}:05"]


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("\u202a+351\xa0912\u2011345\u202c", "+351 912-345"),
        ("~\u202fZoë", "Zoë"),
        ("🚲", "🚲"),
        ("Dr. A - B", "Dr. A - B"),
    ],
)
def test_names_can_be_numbers_emoji_or_unsaved(files: Files, written: str, name: str) -> None:
    assert files.read(f"[21/03/2024, 14:02:00] {written}: hi: there\n")[0].speaker == name


@pytest.mark.parametrize(
    ("entry", "text", "reason"),
    [
        ('Zoë changed the subject from "Ride: Monday" to "Ride"', None, "notice"),
        ("Zoë hat die Gruppe „Tour: Montag“ erstellt.", None, "notice"),
        ("Zoë: \u200eMissed voice call", None, "notice"),
        ("Zoë: This message was deleted", None, "deleted message"),
        ("Zoë: <Medien ausgeschlossen>", None, "media"),
        ("Zoë: \u200eBild weggelassen", None, "media"),
        ("Zoë: \u200e<attached: 0001-PHOTO.jpg>", None, "media"),
        ("Zoë: bill.pdf • \u200e2 pages \u200edocument omitted", None, "media"),
        ("Zoë: IMG-1.jpg (file attached)\nThe frame", "The frame", None),
        ("Zoë: The frame \u200eimage omitted", "The frame", None),
        ("Zoë: At six <This message was edited>", "At six", None),
        ("Zoë: the image omitted a wheel", "the image omitted a wheel", None),
        ("Zoë: Plan:\n22/03/2024 10:00 - dentist", "Plan:\n22/03/2024 10:00 - dentist", None),
        ("Zoë: He wrote\n[20/03/2024, 10:00:00] Al: no", "He wrote\n[20/03/2024, 10:00:00] Al: no", None),
    ],
)
def test_only_what_a_person_wrote_is_kept(files: Files, entry: str, text: str | None, reason: str | None) -> None:
    assert files.texts(f"21/03/2024, 14:02 - {entry}\n") == ([text] if text else [])
    assert files.reading.skipped == ({reason: 1} if reason else {})


def test_two_styles_in_one_file_are_announced(files: Files) -> None:
    assert len(files.read("21/03/2024, 14:02 - Zoë: hi\n[22/03/2024, 10:00:00] Al: no\n")) == 1
    assert "Line 2 begins like a message" in files.notes


def test_an_ios_export_saved_as_windows_1252_loses_only_its_invisible_marks(files: Files) -> None:
    assert files.read(IOS.encode("cp1252", "replace")) == files.read(IOS)
    assert files.texts(IOS) == ["Is it ready?"]


def test_a_late_date_decides_day_and_month_for_the_whole_file(files: Files) -> None:
    assert files.times("03/04/24, 10:00 - A: x\n13/04/24, 10:00 - A: y\n") == ["2024-04-03 10:00", "2024-04-13 10:00"]
    assert not files.notes


def test_an_order_that_is_inferred_is_announced(files: Files) -> None:
    assert files.times("03/04/24, 10:00 - A: x\n01/05/24, 10:00 - A: y\n") == ["2024-04-03 10:00", "2024-05-01 10:00"]
    assert "--date-order" in files.notes


def test_an_order_that_nothing_shows_is_asked_for(files: Files) -> None:
    chat = "03/04/24, 10:00 - A: x\n"
    assert "03 April 2024 or 04 March 2024" in files.refusal(chat)
    assert files.times(chat, date_order="mdy", timezone="Asia/Tokyo") == ["2024-03-04 01:00"]


def test_a_chat_has_one_name_whichever_phone_exported_it(files: Files) -> None:
    android = files.read(IOS, "WhatsApp Chat with Zoë (2).txt")
    ios = files.read(zipped({"_chat.txt": IOS, "notes.txt": "an attachment"}), "WhatsApp Chat - Zoë.zip")
    assert android[0].conversation == ios[0].conversation == "whatsapp:Zoë"


def test_a_later_export_keeps_its_ids_when_a_contact_was_renamed(files: Files) -> None:
    before = files.read(sample("whatsapp.txt"))
    later = files.read(sample("whatsapp.txt").replace("Zoë", "Zoë Silva") + "22/03/2024, 08:00 - Zoë Silva: yes\n")
    assert [(event.conversation, event.id) for event in later[:4]] == [(each.conversation, each.id) for each in before]


def test_an_assistant_who_never_speaks_is_an_error_that_lists_the_speakers(files: Files) -> None:
    assert 'The speakers are: "Zoë", "Bike Shop"' in files.refusal(sample("whatsapp.txt"), assistants=["Shop"])
