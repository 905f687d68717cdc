"""A log that is made from an earlier one adds up to the same memory as one that is read from the start."""

import random

import pytest

from prebrief.pipeline.rules.facts.changes import NEWEST, Forgetting, Misdated, Remark, Standing, aim_at
from prebrief.pipeline.rules.facts.log import WHOLE, Log, View
from prebrief.pipeline.rules.facts.user_memory import add_up
from prebrief.schemas.base import moment
from prebrief.schemas.fact import Fact, FactChange

KEYS = ["home", "name", "pet"]
VIEWS = [WHOLE, View(None, "shop", is_whole=False), View("c1", None, is_whole=False)]


def changes_of(dice):
    for number in range(120):
        name, at, earlier = f"x{number}", 1e9 + number + dice.randint(-9, 9), f"x{dice.randrange(number + 1)}"
        chat, event = f"c{dice.randrange(3)}", f"m{dice.randrange(max(0, number - 3), number + 1)}"
        key, space = dice.choice(KEYS), dice.choice([None, "shop"])
        said = {"source_conversation": chat, "source_event": event, "space": space, "valid_from": moment(at)}
        about = dice.choice([aim_at(key), aim_at(key), NEWEST])
        yield dice.choice(
            [
                *[Fact(id=name, user="ana", text=f"Has {name}", key=key, **said)] * 2,
                *[Remark(name, at, chat, event, about, f"Not {name}", dice.randrange(4), space=space)] * 9,
                FactChange(fact=earlier, at=at, **{dice.choice(["retracted", "forgotten", "pinned"]): True}),
                Forgetting(name, at, chat, event, "previous", earlier),
                Misdated(name, at, chat, event),
                Standing(at, dice.choice(["concise", None]), name),
            ]
        )


@pytest.mark.parametrize("seed", range(8))
def test_any_earlier_log_gives_the_same_memory_and_stays_as_it_was(seed):
    dice = random.Random(seed)
    changes, view, log, count = list(changes_of(dice)), WHOLE, Log([]), 0
    for _ in range(100):
        count = max(0, count + dice.choice([1, 1, 1, 2, 5, -3]))
        view = dice.choice(VIEWS) if dice.random() < 0.1 else view
        earlier, before, log = log, add_up(log), Log(changes[:count], view, log)
        assert add_up(log) == add_up(Log(changes[:count], view))
        assert add_up(earlier) == before
