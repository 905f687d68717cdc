from datetime import UTC, datetime

import pytest

from prebrief.pipeline.rules.recall.query import read_query

NOW = datetime(2025, 6, 18, 15, tzinfo=UTC)  # A Wednesday.


@pytest.mark.parametrize(
    ("text", "first", "last"),
    [
        ("on 3 May 2023", "2023-05-03", "2023-05-04"),
        ("on may 3rd, 2023", "2023-05-03", "2023-05-04"),
        ("2024-02-29", "2024-02-29", "2024-03-01"),
        ("in December", "2024-12-01", "2025-01-01"),
        ("in 2022", "2022-01-01", "2023-01-01"),
        ("yesterday", "2025-06-17", "2025-06-18"),
        ("last Friday", "2025-06-13", "2025-06-14"),
        ("two weeks ago", "2025-06-02", "2025-06-07"),
    ],
)
def test_a_query_names_a_period(text: str, first: str, last: str) -> None:
    (period,) = read_query(f"What happened {text}?", NOW).periods
    assert [datetime.fromtimestamp(time, UTC).date().isoformat() for time in period] == [first, last]


@pytest.mark.parametrize("text", ["on 31 February", "I may go", "order 2023", "a march of ants"])
def test_other_words_name_no_period(text: str) -> None:
    assert read_query(text, NOW).periods == ()


@pytest.mark.parametrize(
    ("text", "is_asking"),
    [
        ("what was the port number", True),
        ("Remind me about the hotel.", True),
        ("Does Dr. Lee see patients on site?", True),
        ("My sourdough has been flat and dense for weeks, even with a fresh starter. Any advice?", True),
        ("The sourdough came out flat.", False),
        ("We hiked up the ridge, swam in the lake and grilled trout by the tent. How about you?", False),
    ],
)
def test_questions_and_references_to_the_past_need_it_and_chat_does_not(text: str, is_asking: bool) -> None:
    need = read_query(text, NOW).need
    assert need == 1 if is_asking else need < 0.2
