import pytest

from prebrief.pipeline.rules.verbosity.detect import INSTRUCTIONS, StandingRequest, detect, standing_request

NEUTRAL = "Send the invoice for March to the office."


@pytest.mark.parametrize(
    ("length", "level"),
    [(2, "terse"), (14, "terse"), (15, "concise"), (79, "concise"), (80, "moderate"), (300, "detailed")],
)
def test_the_level_follows_the_length(length, level):
    assert detect("x" * length, (), None).level == level
    assert "\n" not in INSTRUCTIONS[level]


def test_a_chinese_sentence_weighs_as_much_as_its_english_translation():
    assert detect("好的", (), None).level == "terse"
    assert detect("请把三月的发票寄到办公室", (), None).level == detect(NEUTRAL, (), None).level


def test_habit_pulls_a_level_but_one_pasted_log_does_not():
    assert detect("and the rest", ["x" * 400] * 5, None).level == "concise"
    assert detect("x" * 90, ["ok"] * 5, None).level == "concise"
    assert detect("and the rest", ["ok", "yes", "x" * 90_000, "no", "fine"], None).level == "terse"


@pytest.mark.parametrize("text", ["why?", "How do I reset it?", "Compare A and B", "tea vs coffee", "为什么？"])
def test_a_why_how_or_compare_question_gets_at_least_moderate(text):
    assert detect(text, ["ok"] * 5, None).level == "moderate"


@pytest.mark.parametrize("text", ["How are you?", "How much is it?", "That's why I left.", "sure, why not"])
def test_a_greeting_or_a_price_needs_no_depth(text):
    assert detect(text, (), None).level in ("terse", "concise")


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("Be brief. " + NEUTRAL * 10, "terse"),
        ("Why is the sky blue? In one sentence.", "terse"),
        ("Give me a concise summary of the case", "concise"),
        ("In detail, please", "detailed"),
        ("Walk me through it", "detailed"),
        ("Don’t be brief", "detailed"),
        ("No need to go into detail, " + NEUTRAL * 3, "concise"),
        ("请详细解释", "detailed"),
        ("Sé breve, por favor, con la respuesta", "terse"),
    ],
)
def test_an_explicit_request_wins_over_length_and_a_standing_request(text, level):
    assert detect(text, (), "moderate") == (level, "asked for in the message")


@pytest.mark.parametrize(
    "text",
    [
        "there is a shortage",
        "I lost my briefcase",
        "We met briefly in Rome",
        "I'll keep it short: the parcel is lost",
        "She explained it in detail",
        'The sign said "be brief"',
        "```\n# be brief\n```",
        "How do I paste this in a word document",
    ],
)
def test_a_cue_inside_a_word_a_story_or_a_quotation_asks_for_nothing(text):
    assert detect(text, (), "moderate") == ("moderate", "a standing request")
    assert standing_request(text) is None


@pytest.mark.parametrize(
    ("text", "level"),
    [
        ("keep it short from now on", "terse"),
        ("From now on, explain everything in detail.", "detailed"),
        ("I prefer concise answers", "concise"),
        ("Stop being so verbose", "concise"),
        ("以后回答简短一点", "terse"),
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
    assert detect("Back to normal answers, and why is it late?", (), "terse").level == "moderate"
