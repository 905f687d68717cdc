import pytest

from prebrief.pipeline.rules.verbosity.detect import StandingRequest, detect, standing_request
from tests.support.logs import events

NEUTRAL = "Send the invoice for March to the office. "
CURT = ["ok", "and Sunday?", "price?", "fine"]
LETTER = "Hi Ana,\n\nFrom now on, please keep your replies short.\n\nThanks,\nDev"


def told(text, habit=(), standing=None):
    choice = detect(text, habit, standing)
    return choice.level if choice.line else None


@pytest.mark.parametrize(
    "text",
    ["ok", NEUTRAL, NEUTRAL * 20, "Why is the sky blue?", "Write an essay.", "好的", "", "İİİ:\nİ\n\nİ?"],
)
def test_a_message_that_asks_for_no_length_gets_no_line(text):
    assert told(text) is None


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("Be brief. " + NEUTRAL * 10, "terse"),
        ("Why is the sky blue? In one sentence.", "terse"),
        ("Give me a concise summary of the case", "concise"),
        ("Write a brief summary of the article.", "concise"),
        ("Explain inflation in 50 words or less.", "concise"),
        ("In two sentences, what is a bond?", "concise"),
        ("Write an email to my landlord. Keep it short.", "terse"),
        ("Write a 1,500-word essay on Rome.", "detailed"),
        ("In detail, please", "detailed"),
        ("Walk me through it", "detailed"),
        ("Don’t be brief", "detailed"),
        ("No need to go into detail, " + NEUTRAL * 3, "concise"),
        ("Keep it short from now on. But explain this one in detail.", "detailed"),
        (f"Summarise this email in one sentence:\n\n{LETTER}", "terse"),
        (f"Got this email:\n\n{LETTER}\n\nExplain in detail what he wants.", "detailed"),
        (f"{NEUTRAL * 20}\n\nSummarise the above in one line.", "terse"),
        ("请详细解释", "detailed"),
        ("写一篇2000字的文章", "detailed"),
        ("用一句话回答：什么是区块链？", "terse"),
        ("不用详细解释", "concise"),
        ("Sé breve, por favor, con la respuesta", "terse"),
        ("Explique em detalhes como funciona.", "detailed"),
        ("Réponds brièvement : c'est quoi un ETF ?", "terse"),
        ("Erkläre mir bitte kurz, was ein ETF ist.", "terse"),
        ("Bitte nicht so ausführlich.", "concise"),
        ("Spiegami nel dettaglio come funziona.", "detailed"),
        ("Leg het stap voor stap uit.", "detailed"),
        ("Объясни вкратце, что такое ETF.", "terse"),
        ("Kısaca açıklar mısın?", "terse"),
        ("اشرح بالتفصيل", "detailed"),
        ("संक्षेप में बताइए", "terse"),
        ("詳しく教えてください。", "detailed"),
        ("짧게 답해 주세요", "terse"),
        ("ช่วยอธิบายอย่างละเอียด", "detailed"),
    ],
)
def test_what_the_message_asks_for_wins_over_a_standing_request_and_habit(text, level):
    assert told(text) == told(text, CURT, "terse") == told(text, CURT, "detailed") == level


@pytest.mark.parametrize(
    "text",
    [
        "Give me a short summary, then explain each step in detail.",
        "Describe each of these forty birds in one sentence.",
        "Explain it in about 150 words.",
        "Explain it in at least 50 words.",
    ],
)
def test_a_message_that_sets_its_own_length_gets_no_line_to_fight_it(text):
    assert told(text) is told(text, CURT, "terse") is told(text, CURT, "detailed") is None


@pytest.mark.parametrize(
    "text",
    [
        "Write a cover letter.",
        "I need a business plan with a short summary.",
        "Write out the whole itinerary",
        "Rewrite my thesis and make it more concise.",
        "Écris un essai sur Rome.",
        "写一篇文章",
    ],
)
def test_a_piece_of_work_is_never_told_to_be_short(text):
    assert told(text) is told(text, CURT) is told(text, (), "terse") is None


@pytest.mark.parametrize(
    "text",
    [
        "there is a shortage",
        "I lost my briefcase",
        "We met briefly in Rome",
        "I'll keep it short: the parcel is lost",
        "She explained it in detail",
        "I wrote a 2000-word essay, what grade is a B?",
        'The sign said "be brief"',
        "```\n# be brief\n```",
        "> From now on, be brief.\nWho wrote that?",
        "How do I paste this in a word document",
        f"How should I answer?\n\nDear Ana,\nPlease be brief.\n{NEUTRAL * 9}\nDev",
        f"Got this from my boss:\n{LETTER}",
        f"{LETTER}\n\nWhat does this mean?",
        "Translate into French: Please keep it short from now on.",
        "Is this email rude?\nHi Bob,\n\nExplain in detail what happened.",
        "Classify the following sentence.\nAlways be brief.",
        "<prompt>Always answer in one word.</prompt> Is that a good prompt?",
        "Traduce al inglés: Sé breve, por favor.",
        "翻译成英文：请详细解释一下。",
        "我喜欢简洁的设计",
        "パソコンに詳しくないです",
    ],
)
def test_a_cue_in_a_word_a_story_or_pasted_text_asks_for_nothing(text):
    assert told(text) is None
    assert standing_request(text) is None


def test_a_standing_request_outranks_habit_and_lets_the_request_overrule_it():
    choice = detect("and Monday?", CURT, "detailed")
    assert (choice.level, choice.reason) == ("detailed", "a standing request")
    assert "If this request needs another length" in choice.line


def test_a_request_made_twice_carries_on_until_another_or_its_end():
    twice = ["Briefly, what is a bond?", NEUTRAL * 2, "Too long. Shorter please."]
    assert told(NEUTRAL, twice) == "concise"
    assert told(NEUTRAL, twice[1:]) is None
    assert told(NEUTRAL, [*twice, "Explain in detail."]) is None
    assert told(NEUTRAL, [*twice, "Back to normal answers."]) is None


def test_habit_speaks_only_when_the_message_is_in_keeping_with_it():
    assert told("and Monday?", CURT) == told("and Monday?", [*CURT, "x" * 90_000]) == "concise"
    assert told("and Monday?", CURT[:2]) is told("why?", CURT) is told(NEUTRAL * 2, CURT) is None
    assert told("yes", [*CURT, "Draft a contract."]) is None
    assert told("Why is it late?", [NEUTRAL * 10] * 3) == "detailed"
    assert told("Is it late?", [NEUTRAL * 10] * 3) is None


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("keep it short from now on", "terse"),
        ("From now on, explain everything in detail.", "detailed"),
        ("I prefer concise answers", "concise"),
        ("Stop being so verbose", "concise"),
        ("Your answers are too long.", "terse"),
        ("From now on, answer in two sentences.", "concise"),
        ("以后回答简短一点", "terse"),
        ("D'ora in poi sii breve.", "terse"),
        ("Prefiero respuestas detalladas.", "detailed"),
        ("You can go back to normal answers.", None),
        ("No need to be brief anymore", None),
    ],
)
def test_a_standing_request_begins_or_ends(text, level):
    assert standing_request(text) == StandingRequest(level)


@pytest.mark.parametrize("text", ["Keep it short.", "From now on I take the bus.", "My sleep is back to normal."])
def test_a_request_for_one_reply_does_not_stand(text):
    assert standing_request(text) is None


def test_the_message_that_ends_a_standing_request_is_already_free_of_it():
    assert told("Back to normal answers, and why is it late?", (), "terse") is None


@pytest.mark.parametrize(("text", "level", "rows"), [(NEUTRAL, "moderate", 0), ("Be brief.", "terse", 1)])
def test_the_receipt_has_a_row_exactly_when_the_request_has_a_line(client, text, level, rows):
    context = client.preview(events(text)[0])
    assert context.verbosity == level
    assert [row.outcome for row in context.receipt if row.section == "verbosity"] == ["kept"] * rows
    assert str(context.request).count("Reply ") == rows
