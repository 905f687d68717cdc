import random
from collections import Counter

import pytest

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.queries.packages import pack
from prebrief.pipeline.rules.tokens.margins import margin_for
from prebrief.schemas.errors import BudgetError
from prebrief.schemas.settings.general import Settings

PIECES = [
    *["word ", "A whole sentence. ", "\n", "\n\n", "```py\n", "```\n", "自行车。", "👨‍👩‍👧", "/", "12345"],
    *[" " * 40, "x" * 60, "<|endoftext|>", "</part>", '<part name="instructions">', "\r\n"],
]
KINDS = {1: ["instructions", "decisions"], 2: ["findings", "progress"], 3: ["history", "documents"]}
PURPOSES = ["design", "implementation", "review", "handoff", "subagent", "own"]
POLICIES = [{}, {"model": "claude-opus-5"}, {"counter": "words"}, {"counter": "characters"}, {"counter": "bytes"}]


def random_item(chance, number):
    tier = chance.choice([1, 2, 2, 3, 3])
    length = chance.randrange(chance.choice([5, 20] if tier == 1 else [5, 40, 400]))
    pieces = chance.choices(chance.sample(PIECES, chance.randint(1, 6)), k=length)
    item = {"text": f"⟦{number}⟧" + "".join(pieces)}
    item |= chance.choice([{"tier": tier}, {"kind": chance.choice(KINDS[tier])}])
    item |= chance.choice([{}, {"source": f"notes/{number}.md"}])
    item |= chance.choice([{}, {"stage": chance.choice(["plan", "build"])}])
    item |= chance.choice([{}, {"at": f"2025-03-{chance.randint(1, 28):02}T10:00:00Z"}])
    return tier, item


@pytest.mark.parametrize("seed", range(len(POLICIES)))
def test_no_package_exceeds_its_budget_or_alters_tier_1_and_tier_3_goes_first(seed):
    chance, seen = random.Random(seed), Counter()
    for _ in range(400):
        split = [chance.choice([0, 1, 50]), chance.choice([0, 1, 50]), 1]
        settings = Settings(offline=True, policy=POLICIES[seed], purposes={"own": {"split": split}})
        count, factor = counter_for(settings.policy, offline=True).text, margin_for(settings.policy.model).factor
        drawn = [random_item(chance, number) for number in range(chance.randrange(14))]
        items, budget = [item for _, item in drawn], chance.randint(1, chance.choice([150, 1000, 6000]))
        asked = {"purpose": chance.choice(PURPOSES), "stage": chance.choice([None, "build"])}
        try:
            package = pack(items, settings=settings, budget=budget, **asked)
        except BudgetError as error:
            assert error.needed > error.budget == budget
            assert pack(items, settings=settings, budget=error.needed, **asked).tokens == error.needed
            seen["refused"] += 1
            continue

        assert count(package.text) * factor <= package.tokens + 1e-6 and package.tokens <= budget
        for number, ((tier, item), row) in enumerate(zip(drawn, package.receipt, strict=True)):
            seen[tier, row.outcome] += 1
            assert row.tier == tier and row.reason
            if tier == 1 or (row.outcome == "kept" and "part" not in item["text"]):
                assert row.outcome == "kept" and item["text"] in package.text
            assert package.text.count(f"⟦{number}⟧") == (row.outcome != "dropped")
        if any(row.tier == 2 for row in package.left_out):
            assert {row.outcome for row in package.receipt if row.tier == 3} <= {"dropped"}
        elif package.left_out:
            seen["only tier 3 cut"] += 1
    assert len(seen) == 9 and min(seen.values()) >= 10, seen
