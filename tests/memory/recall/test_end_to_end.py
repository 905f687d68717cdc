from datetime import timedelta

import pytest

from prebrief import Client, Context
from tests.memory.recall.chats import OPENED, chatter

DECISION = "We decided to use PostgreSQL as the database for billing."
REMARK = "By the way, it only gets a 256 MB heap."


def load(client: Client, turns: int, said: dict[int, str]) -> None:
    texts = chatter(2 * turns)
    for turn, text in said.items():
        texts[2 * turn - 2] = text
    client.import_history(
        [
            {
                "conversation": "c",
                "role": ("user", "assistant")[n % 2],
                "text": text,
                "at": OPENED + timedelta(minutes=n),
            }
            for n, text in enumerate(texts)
        ]
    )


def block(client: Client, text: str) -> tuple[Context, str]:
    context = client.preview({"conversation": "c", "text": text, "at": OPENED + timedelta(days=3)}, budget=2000)
    return context, context.messages[-1]["content"]


@pytest.mark.parametrize("turn", [55, 2000])
def test_a_decision_at_turn_10_is_beside_a_related_question_much_later(client: Client, turn: int) -> None:
    load(client, turn - 1, {10: DECISION})
    assert "PostgreSQL" in block(client, "Which database are we using?")[1]


def test_a_remark_at_turn_5_returns_when_memory_use_comes_up(client: Client) -> None:
    load(client, 150, {5: REMARK})
    assert f"User: {REMARK}" in block(client, "Memory use keeps climbing in production.")[1]
    assert block(client, "ok thanks")[0].messages_recalled == 0
    assert client.recall("c", "heap size")[0].text == REMARK


def test_a_chinese_sentence_long_ago_is_recalled_by_two_of_its_characters(client: Client) -> None:
    load(client, 150, {3: "我下个月要去成都看熊猫。"})
    assert "我下个月要去成都看熊猫。" in block(client, "熊猫怎么样？")[1]
