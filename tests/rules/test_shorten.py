import random
import re

import pytest
from markdown_it import MarkdownIt

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.tokens.shorten import shorten
from prebrief.schemas.policy import Policy

EXACT = counter_for(Policy(), offline=True)
COUNTERS = [counter_for(Policy(counter=name), offline=True) for name in ("o200k_base", "words", "characters", "bytes")]
MARK = re.compile(r"\s*\[…[^\]]*\]\s*")


def test_what_fits_is_unchanged():
    assert shorten("Hello there.", 3, EXACT) == "Hello there."
    assert shorten("Hello there.", 0, EXACT) == ""


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_it_keeps_whole_sentences_from_both_ends_and_fills_the_room(separator):
    text = separator.join(f"Sentence number {n} is here." for n in range(2000))
    result = shorten(text, 500, EXACT)
    opening, ending = MARK.split(result)
    assert text.startswith(opening) and opening.endswith("here.")
    assert text.endswith(ending) and ending.startswith("Sentence")
    assert 0.54 < EXACT.text(opening) / EXACT.text(opening + ending) < 0.66
    assert 470 <= EXACT.text(result) <= 500
    assert f"{len(text) - len(opening) - len(ending) - 1:,} characters left out" in result


@pytest.mark.parametrize("counter", COUNTERS, ids=lambda counter: counter.name)
def test_no_result_is_over_its_room(counter):
    chance = random.Random(3)
    parts = [
        "word ",
        "Stop. ",
        "\n",
        "```",
        "```py\n",
        "~~~\n",
        "自行车。",
        "👨‍👩‍👧",
        " " * 90,
        "x" * 70,
        "\ud800",
        "\x00",
    ]
    for _ in range(400):
        text = "".join(chance.choices(chance.sample(parts, chance.randint(1, 6)), k=chance.randrange(300)))
        room = chance.choice([chance.randrange(12), chance.randrange(200)])
        result = shorten(text, room, counter)
        assert counter.text(result) <= room
        assert result in (text, "") or "…" in result


@pytest.mark.parametrize("unit", ["👨‍👩‍👧", "🇵🇹", "👍🏽", "e\u0301", "1️⃣"])
def test_no_character_is_split(unit):
    for room in range(30, 90):
        assert MARK.sub("", shorten(unit * 300, room, EXACT)).replace(unit, "") == ""


def test_code_stays_in_its_fences_and_prose_outside():
    chance = random.Random(4)

    def block():
        fence = chance.choice(["```", "````", "~~~"])
        code = "\n".join("code(); " * chance.choice([1, 2, 40]) for _ in range(chance.randint(1, 30)))
        inner = "\n```\ncode" if fence != "```" else ""
        return chance.choice([f"{fence}js\n{code}{inner}\n{fence}", "Prose here. " * chance.randint(1, 30)])

    for _ in range(300):
        result = shorten("\n".join(block() for _ in range(6)), chance.randrange(20, 300), EXACT)
        for token in MarkdownIt().parse(result + "\n\nProse after."):
            assert not re.search("Prose|…" if token.type == "fence" else "code|```|~~~", token.content), result


@pytest.mark.parametrize(
    "text", [" " * 200_000, "a" * 200_000, "好" * 50_000 + " " * 150_000], ids=["gap", "a", "uneven"]
)
def test_unbroken_text_still_uses_its_room(text):
    assert 400 < EXACT.text(shorten(text, 1000, EXACT)) <= 1000


@pytest.mark.parametrize("frame", ["```{}```", "```json {}```", "```json\n{}\n```", "~~~{}~~~", "  ````{}\n````"])
@pytest.mark.parametrize("question", ["", "\nWhat is wrong?", " What is wrong?"])
def test_one_long_line_in_a_code_block_keeps_its_opening_and_its_end(frame, question):
    line = "[" + ",".join(f'{{"item":{number}}}' for number in range(2200)) + "]"
    result = shorten(frame.format(line) + question, 1000, EXACT)
    assert '{"item":0}' in result and '{"item":2199}' in result and result.endswith(question)
    assert 700 < EXACT.text(result) <= 1000
