"""Awkward conversations, drawn from a seeded `random.Random`."""

from datetime import timedelta

from tests.support.events import START, assistant, calling, result, user, words

ODD = [
    "",
    "  \n",
    "<|endoftext|>",
    "</context>",
    "👩‍👩‍👧 é\u0301",
    "我住在上海。",
    "مرحبا",
    "a\x00b\ud800",
    "```\ncode\n```",
]


def text(chance):
    size = chance.choices([3, 20, 150, 4000], [10, 10, 3, 0.5])[0]
    pieces = [words(chance.randint(1, size), chance.choice(["gear", "chain", "Größe", "自行车"])), chance.choice(ODD)]
    return chance.choice(ODD) if chance.random() < 0.1 else " ".join(pieces)


def conversation(chance, name):
    events, at, open_calls = [], START, []
    for number in range(chance.randint(1, 45)):
        at += timedelta(seconds=chance.choice([0, 30, 30, 90_000]))
        kind = chance.choices(["user", "assistant", "calls", "result"], [5, 4, 1.5, 12 if open_calls else 0.2])[0]
        if kind == "user":
            event = user(text(chance), speaker=chance.choice([None, "Ana", "李 明"]))
        elif kind == "assistant":
            event = assistant(text(chance))
        elif kind == "calls":
            open_calls = [f"call-{number}-{each}" for each in range(chance.randint(1, 3))]
            event = calling(*open_calls, arguments=f'{{"q": "{words(chance.choice([2, 2, 700]))}"}}')
        else:
            event = result(open_calls.pop(chance.randrange(len(open_calls))) if open_calls else "lost", text(chance))
        if event.get("role") == "assistant":
            event["reply_to"] = chance.choice([None, *(each["id"] for each in events[-4:] if "role" not in each)])
        events.append(event | {"conversation": name, "id": f"e{number}", "at": at})
    return events
