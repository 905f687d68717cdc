import pytest

from prebrief.pipeline.rules.text.importance import read_all
from tests.support.logs import log, small_talk


def weigh(message, before):
    return read_all([message], before)[0].weight


def weight(text, role="user"):
    return weigh(log({"text": text, "role": role})[0], ())


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("We decided to use PostgreSQL.", "decision"),
        ("Let’s go with the blue frame.", "decision"),
        ("我们决定用蓝色的车架。", "decision"),
        ("Change of plan: the launch moves to May.", "change"),
        ("Let's use SQLite instead.", "change"),
        ("Forget the mobile app, web comes first.", "change"),
        ("The heap must stay under 256 MB.", "constraint"),
        ("Sorry, I meant Tuesday the 4th.", "correction"),
        ("Should we use PostgreSQL?", "ordinary"),
        ("If the load grows we will use Redis.", "ordinary"),
        ("We haven't decided on a venue.", "ordinary"),
        ("I'll never forget the day we adopted Rex.", "ordinary"),
        ("You must really enjoy having turtles.", "ordinary"),
        ("Dance is our passion, let's go for it!", "ordinary"),
        ("ok thanks", "routine"),
        ("", "routine"),
    ],
)
def test_a_message_is_known_by_what_it_settles(text, kind):
    assert weight(text).kind == kind


def test_decisions_outweigh_news_and_news_outweighs_thanks():
    scores = [weight(text).score for text in ("We decided to use Kafka.", "Kafka has partitions.", "ok thanks")]
    assert 1 >= scores[0] > scores[1] > scores[2] > 0
    assert weight("We decided to use Kafka.", "assistant").score < scores[0]


def test_novelty_is_measured_against_the_last_ten_messages():
    said = "The walrus enclosure reopens in autumn."
    recent, forgotten = (log(said, *["ok"] * between, said) for between in (9, 11))
    assert weigh(recent[-1], recent[:-1]).kind == "routine"
    assert weigh(forgotten[-1], forgotten[:-1]) == weigh(forgotten[0], ())


def test_weights_do_not_depend_on_how_messages_are_batched():
    messages = log(*map(small_talk, range(40)))
    assert [reading.weight for reading in read_all(messages, ())] == [
        weigh(message, messages[:at]) for at, message in enumerate(messages)
    ]
