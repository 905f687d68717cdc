import pytest

from prebrief.pipeline.rules.text.corrections import looks_like_correction
from prebrief.pipeline.rules.text.forgetting import Forget, asks_to_forget

ASKED = {
    "itself": [
        "Please don't remember this: I have diabetes.",
        "Off the record, I'm looking for another job.",
        "I earn 90k. Don't remember that.",
        "I'm pregnant, but please don't store that.",
        "Don't save this, but I was fired today.",
        "This is off the record. I have debts.",
        "No recuerdes esto: tengo diabetes.",
        "Merk dir das nicht: ich habe Schulden.",
        "请不要记住这个：我有糖尿病。",
        "Не запоминай это: у меня долги.",
    ],
    "previous": [
        "Don't remember that.",
        "Forget what I just said",
        "Oops, that was private. Please forget it.",
        "Could you forget I said that? What's the weather?",
        "I'd rather you didn't remember that",
        "Delete that from your memory.",
        "Olvida lo que acabo de decir.",
        "Esquece o que eu disse",
        "Oublie ça.",
        "Vergiss das bitte wieder.",
        "忘掉我刚才说的话",
        "今のは忘れてください。",
        "방금 한 말은 잊어줘",
    ],
    "conversation": ["Don't remember this conversation.", "Olvida esta conversación"],
    "everything": ["Forget everything you know about me."],
}


@pytest.mark.parametrize(("scope", "text"), [(scope, text) for scope, texts in ASKED.items() for text in texts])
def test_a_request_not_to_remember_says_what_it_covers(scope, text):
    assert asks_to_forget(text) == Forget(scope)


@pytest.mark.parametrize(
    ("text", "matter"),
    [
        ("Forget my email address.", "my email address"),
        ("please forget that I work at Initech", "i work at initech"),
        ("Can you forget where I live?", "where i live"),
        ("Forget what I told you about the divorce, please.", "the divorce"),
        ("Remove my phone number from your memory", "my phone number"),
        ("Olvida mi dirección.", "mi dirección"),
        ("Vergiss, dass ich in Kiel wohne.", "ich in kiel wohne"),
        ("请忘记我的地址", "我的地址"),
        ("私の住所を忘れてください", "私の住所"),
    ],
)
def test_a_named_matter_is_given_in_the_users_words(text, matter):
    assert asks_to_forget(text) == Forget("matter", matter)


@pytest.mark.parametrize(
    "text",
    [
        "I don't remember that film.",
        "I don't remember that.",
        "Don't remember that film at all",
        "Don't forget that I'm vegan.",
        "I always forget my keys.",
        "I lose things and forget my keys.",
        "I'll never forget that.",
        "Forget it, too hard.",
        "Forget the sauce, what about dessert?",
        "Forget my last question.",
        "Don't save the file yet.",
        "Don't keep my guests waiting.",
        "What does off the record mean?",
        'She said "forget my address".',
        "> Don't remember this: I have debts",
        "Vergiss das nicht!",
        "No olvides mi cumpleaños.",
        "我忘记我的密码了",
        "别忘了我的生日",
    ],
)
def test_other_talk_of_remembering_asks_nothing(text):
    assert asks_to_forget(text) is None


@pytest.mark.parametrize(
    "text",
    [
        "Sorry, I meant amoxicillin",
        "Actually make that 3500",
        "typo, it's b@x.org",
        "*Lyon",
        "Afinal foi cancelado",
        "说错了",
    ],
)
def test_a_correction_is_noticed(text):
    assert looks_like_correction(text)


@pytest.mark.parametrize("text", ["Thanks!", "No problem.", "Which soup should I order?", "> Sorry, I meant Tuesday"])
def test_an_ordinary_message_is_no_correction(text):
    assert not looks_like_correction(text)
