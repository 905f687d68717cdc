import pytest

from prebrief.pipeline.memory.recall_turn import standing_of
from prebrief.pipeline.providers.facts import Facts
from prebrief.schemas.plan import Conversation
from tests.memory.recall.chats import Chat, chatter

DECISION = "We decided to use PostgreSQL as the database for billing."


@pytest.mark.parametrize("length", [55, 2000])
def test_an_old_decision_comes_first_word_for_word_with_its_date(chat: Chat, length: int) -> None:
    chat.say([*chatter(10), DECISION, *chatter(length, seed=1)])
    first = chat.section("Which database did we choose?").items[0]
    assert (first.text, first.heading, first.seq) == (f"User: {DECISION}", "3 March 2025", 11)
    assert (first.source, first.group, first.tier, first.shortenable) == ("message m11", "recalled", 2, False)


@pytest.mark.parametrize(
    "message",
    [
        "Why is memory use so high?",
        "We're seeing high memory usage in production.",
        "The service keeps running out of memory.",
        "How much RAM can the cache take?",
    ],
)
def test_a_passing_remark_returns_when_its_subject_comes_up_in_other_words(chat: Chat, message: str) -> None:
    chat.say([*chatter(4), "By the way, it only gets a 256 MB heap.", *chatter(200, seed=1)])
    assert any("256 MB heap" in text for text in chat.recalled(message))


@pytest.mark.parametrize("message", ["ok thanks", "Thanks!", "👍", "", "great, got it", "How are you?", "好的，谢谢"])
def test_small_talk_recalls_nothing(chat: Chat, message: str) -> None:
    chat.say(["ok thanks a lot", "Thanks, great!", "好的，谢谢你", *chatter(60), DECISION, "Understood."])
    assert chat.recalled(message) == []


def test_small_talk_beside_a_match_is_not_recalled_unless_it_answers_it(chat: Chat) -> None:
    chat.say([DECISION, "ok thanks", *chatter(21), "Shall the database run in Frankfurt?", "Yes please", *chatter(20)])
    recalled = chat.recalled("Where does the database run?")
    assert "User: Yes please" in recalled
    assert "Assistant: ok thanks" not in recalled
    assert len(recalled) < 12


def test_an_unrelated_question_recalls_nothing(chat: Chat) -> None:
    chat.say(chatter(300))
    assert chat.recalled("What is the inflation rate of Argentina?") == []


def test_a_statement_recalls_far_less_than_a_question(chat: Chat) -> None:
    chat.say(chatter(300))
    assert 0 < 4 * len(chat.recalled("The kettle is in the attic.")) < len(chat.recalled("Is the kettle in the attic?"))


@pytest.mark.parametrize(
    ("said", "asked"),
    [
        ("我的猫叫团子，它对花生过敏。", "花生可以吗？"),
        ("来週は京都の旅館に泊まります。", "京都はどう？"),
        ("ฉันชอบกินมะม่วงมาก", "มะม่วงอยู่ไหน?"),
        ("부산에서 회의가 있어요", "부산은 어때요?"),
        ("Nos vemos en el café de São João.", "cafe sao joao?"),
        ("La reunion es en Malaga.", "¿Dónde es la reunión?"),
        ("Мы купили новую машину.", "Какая у нас машина?"),
    ],
)
@pytest.mark.parametrize("embedder", ["static", "none"])
def test_other_scripts_and_accents_are_matched(chat: Chat, said: str, asked: str, embedder: str) -> None:
    chat.say(["今天天气很好。", "Hace buen tiempo.", said, *chatter(100)])
    assert chat.recalled(asked, embedder=embedder)[0] == f"User: {said}"


def test_a_follow_up_is_read_with_the_messages_before_it(chat: Chat) -> None:
    hotels = "The hotels on our list for Lisbon are the Avenida and the Miradouro."
    chat.say([*chatter(30), hotels, *chatter(99, seed=1)])
    assert f"User: {hotels}" not in chat.recalled("and the second one?")[:10]
    chat.say(["What was the first hotel in Lisbon?", "The Avenida."])
    assert chat.recalled("and the second one?")[0] == f"User: {hotels}"


def test_an_answer_is_found_by_the_question_before_it(chat: Chat) -> None:
    chat.say([*chatter(31), "What is your dog called?", "Biscuit, after my gran's nickname.", *chatter(100, seed=1)])
    assert "User: Biscuit, after my gran's nickname." in chat.recalled("What is my dog called?")[:2]


def test_a_named_day_and_a_named_speaker_decide_between_equals(chat: Chat) -> None:
    for speaker, food in [("Ines", "soup"), ("Ines", "rice"), ("Marco", "beans"), ("Ines", "fish")]:
        chat.say([f"I cooked {food} for dinner."], "user", speaker)
        chat.say(chatter(19))
    assert chat.recalled("What did Marco cook?")[0] == "Marco: I cooked beans for dinner."
    assert chat.recalled("What did Ines cook on 4 March?")[0] == "Ines: I cooked rice for dinner."


def test_of_a_long_message_the_matching_passage_is_recalled(chat: Chat) -> None:
    passage = "The warranty on the boiler ends in 2031."
    chat.say([" ".join([*chatter(150), passage, *chatter(150, seed=1)]), *chatter(50)])
    found = next(text for text in chat.recalled("When does the boiler warranty end?") if passage in text)
    assert found.startswith("User: […] ")
    assert found.endswith(" […]")
    assert len(found) < 900


def test_a_long_answer_that_is_asked_for_comes_whole(chat: Chat) -> None:
    answer = " ".join(["Here is the sourdough recipe.", *chatter(25), "Bake the loaf for forty minutes."])
    chat.say(["How do I bake sourdough?", answer, *chatter(100)])
    asked = "Remind me of the sourdough recipe that you gave me."
    assert f"Assistant: {answer}" in chat.recalled(asked)
    assert f"Assistant: {answer}" not in chat.recalled(asked, whole=0)


def test_what_the_recent_window_says_is_not_repeated_and_a_repeat_comes_once(chat: Chat) -> None:
    chat.say([DECISION, "Fine.", DECISION, *chatter(61)])
    assert chat.recalled("Which database?").count(f"User: {DECISION}") == 1
    chat.say([DECISION, "Noted."])
    assert f"User: {DECISION}" not in chat.recalled("Which database?")


def test_count_cap_floor_and_the_switch_bound_what_is_offered(chat: Chat) -> None:
    chat.say(chatter(300))
    asked = "Where is the painted kettle?"
    everything = len(chat.recalled(asked))
    assert 2 <= len(chat.recalled(asked, count=3)) <= 3 < everything
    assert 0 < len(chat.recalled(asked, cap=200)) < everything / 4
    assert 0 < len(chat.recalled(asked, floor=0.9)) < everything / 4
    assert chat.recalled(asked, enabled=False) == []


def test_a_conversation_that_is_not_stored_has_no_memories(chat: Chat) -> None:
    chat.conversation = Conversation(0, "default", "new")
    assert Facts().build(chat.turn("Which database did we choose?")).items == []


@pytest.mark.parametrize(
    "text", ["a" * 200_000, " " * 200_000, "<|endoftext|>", "?" * 5000, "字" * 50_000, ""], ids=len
)
def test_odd_text_is_indexed_and_asked_without_harm(chat: Chat, text: str) -> None:
    chat.say([text, text, DECISION, *chatter(20)])
    assert all(len(found) < 2000 for found in chat.recalled(text))
    assert chat.recalled("Which database?")[0] == f"User: {DECISION}"


def test_a_standing_says_why_a_message_was_or_was_not_recalled(chat: Chat) -> None:
    chat.say([DECISION, *chatter(99)])
    turn = chat.turn("Which database did we choose?")
    assert (standing_of(turn, 1).rank, standing_of(turn, 1).reason[:14]) == (1, "it was offered")
    assert "under 0.300, the floor" in standing_of(chat.turn("Which database?", floor=0.3), 50).reason
    assert "recent window" in standing_of(turn, 99).reason
    assert "after this turn" in standing_of(turn, 500).reason
    assert "asks for nothing" in standing_of(chat.turn("ok thanks"), 1).reason


@pytest.mark.parametrize("role", ["user", "assistant"])
def test_the_one_message_that_names_the_subject_comes_before_cheaper_ones(chat: Chat, role) -> None:
    chat.say([f"I keep my ticket for row {row}." for row in range(30)], role="user")
    chat.say([f"The ticket for Quillfeather is void. {' '.join(chatter(4))}"], role=role)
    chat.say(chatter(20, seed=1))
    assert "Quillfeather" in chat.recalled("What did I say about my Quillfeather ticket?")[0]
