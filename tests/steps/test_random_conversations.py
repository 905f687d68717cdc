"""Seeded random conversations and budgets: every context fits, has a valid shape, and accounts for every message."""

import random

import pytest

from prebrief import BudgetError
from tests.support.events import user
from tests.support.random_chats import conversation, text
from tests.support.requests import assert_valid


def accounted_for(context):
    runs = [row for row in context.receipt if row.first_seq and row.section != "recalled"]
    return {seq for row in runs for seq in range(row.first_seq, row.last_seq + 1)}


@pytest.mark.parametrize("seed", range(24))
def test_every_context_fits_is_valid_and_explains_each_message(make_client, seed):
    chance = random.Random(seed)
    policy = {"layout": chance.choice(["cached", "classic"]), "model": chance.choice([None, None, "claude-opus-4-8"])}
    client = make_client(policy=policy)
    client.facts.add("c0", "Rides a cargo bike", pinned=True)
    checked = 0
    for number in range(3):
        events = conversation(chance, f"c{number}")
        places = {event["id"]: place for place, event in enumerate(events, 1)}
        for context in client.run(events, budget=chance.choice([450, 700, 1500, 4000, 20_000]), inline=True):
            assert_valid(context)
            new = events[places[context.event_ids[-1]] - 1]
            assert context.messages[-1]["role"] == new.get("role", "user")
            if "role" in new:
                assert context.messages[-1]["tool_call_id"] == new["tool_call_id"]
            else:
                assert accounted_for(context) == set(range(1, places[new["id"]] + 1))
                (row,) = [row for row in context.receipt if row.section == "message"]
                is_plain = new["text"].isprintable() and new["text"].strip() and "<" not in new["text"]
                assert (
                    row.outcome == "shortened" or not is_plain or context.messages[-1]["content"].endswith(new["text"])
                )
            checked += 1
    verified = client.replay.verify()
    assert (verified.matched, verified.differed) == (checked, 0)


@pytest.mark.parametrize("seed", range(6))
def test_a_tiny_budget_gives_a_valid_context_or_an_error_with_both_numbers(client, seed):
    chance = random.Random(seed)
    client.import_history(conversation(chance, "c"))
    outcomes = set()
    for budget in range(1, 200, 7):
        try:
            assert_valid(client.preview(user(text(chance)), budget=budget))
            outcomes.add("fits")
        except BudgetError as error:
            assert error.needed > error.budget == budget
            outcomes.add("refused")
    assert outcomes == {"fits", "refused"}
