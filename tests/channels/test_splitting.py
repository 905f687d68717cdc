import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prebrief.pipeline.adapters.channels.splitting import split, utf16_length


@pytest.mark.parametrize(
    ("text", "limit", "parts"),
    [
        ("Just fits.", 10, ["Just fits."]),
        (" \n ", 10, []),
        ("It is ready. Come by at five.", 24, ["It is ready.", "Come by at five."]),
        ('She said "go." Then we left.', 22, ['She said "go."', "Then we left."]),
        ("Please ask Dr. Ito now", 19, ["Please ask Dr. Ito", "now"]),
        ("Wash it\n2. Oil the chain", 18, ["Wash it", "2. Oil the chain"]),
        ("It costs 3.50 now", 11, ["It costs", "3.50 now"]),
        ("车修好了。请五点来取。", 8, ["车修好了。", "请五点来取。"]),
        ("abcdefgh", 3, ["abc", "def", "gh"]),
        ("🚲🚲🚲", 5, ["🚲🚲", "🚲"]),
        ("🇵🇹🇳🇴🇵🇪", 7, ["🇵🇹", "🇳🇴", "🇵🇪"]),
        ("abc👩🏽\u200d🔧", 8, ["abc", "👩🏽\u200d🔧"]),
        ("abce\u0301", 4, ["abc", "e\u0301"]),
    ],
)
def test_a_cut_falls_at_a_sentence_or_a_word_or_between_characters(text, limit, parts):
    assert split(text, limit) == parts


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.text("ab .!\n。🚲\u200d\u0301\xa0🇵", max_size=120), st.integers(2, 30))
def test_parts_fit_are_never_blank_and_lose_only_white_space(text, limit):
    parts = split(text, limit)
    assert all(part.strip() and utf16_length(part) <= limit for part in parts)
    assert "".join("".join(parts).split()) == "".join(text.split())
