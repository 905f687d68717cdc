import random
from itertools import pairwise

import pytest

from prebrief.pipeline.rules.tokens.media_prices import price
from prebrief.schemas.request_formats.media import parts_in
from tests.support.events import assistant, calling, exchanges, result, user, words
from tests.support.files import attached, pdf, png
from tests.support.requests import assert_valid, rows, text_of, tokens_in


def image(width, height):
    return {"media_type": "image/png", "width": width, "height": height}


def files_of(context):
    return [part for message in context.messages for part in parts_in(message) if part["type"] != "text"]


@pytest.mark.parametrize(
    ("model", "attachment", "tokens"),
    [
        ("gpt-4o", image(1024, 1024), 765),
        ("gpt-4o", image(2048, 4096), 1105),
        ("gpt-4o", {"media_type": "image/png"}, 1445),
        ("gpt-4.1-mini", image(1024, 1024), 1659),
        ("gpt-6.2-sol", {"media_type": "image/png"}, 3000),
        ("claude-sonnet-4-6", image(1000, 1000), 1334),
        ("claude-sonnet-4-6", image(4000, 3000), 1640),
        ("claude-sonnet-5-6", {"media_type": "image/png"}, 4784),
        ("gemini-2.5-pro", image(300, 300), 258),
        ("gemini-2.5-pro", image(960, 540), 1548),
        ("gemini-2.5-pro", {"media_type": "application/pdf", "pages": 3}, 774),
        ("gpt-4o", {"media_type": "application/pdf"}, 22_650),
        ("gemini-3-pro", {"media_type": "audio/wav", "seconds": 60}, 1920),
    ],
)
def test_each_vendor_has_its_price(model, attachment, tokens):
    assert price(attachment, model) == tokens


@pytest.mark.parametrize("model", [None, "gpt-4o", "o4-mini", "gpt-5.6", "claude-opus-4-5", "gemini-2.5-flash"])
def test_no_image_costs_more_than_one_by_url(model):
    chance = random.Random(0)
    sizes = [(chance.randint(1, 5000), chance.randint(1, 5000)) for _ in range(3000)]
    assert max(price(image(*size), model) for size in sizes) <= price({"media_type": "image/png"}, model)


def test_old_images_leave_their_names_and_a_new_one_that_cannot_fit_does_too(make_client):
    client = make_client(policy={"budget": 2000, "model": "gpt-4o"})
    photos = [attached(png(1024, 1024, n), name=f"{n}.png", text=f"View {n}") for n in range(4)]
    events = [each for photo in photos for each in (user("Look", attachments=[photo]), assistant("Nice."))]
    *_, last = client.run(events)
    assert_valid(last)
    shown = [(row.outcome, row.tokens) for row in rows(last, "attachments")]
    assert shown == [("dropped", 765)] * 2 + [("kept", 765)] * 2
    assert [part["image_url"]["url"].partition(",")[2] for part in files_of(last)] == [p["data"] for p in photos[2:]]
    assert '"1.png", not shown: View 1]' in text_of(last) and '"2.png": View 2]' in text_of(last)

    context = client.preview(user("And this", attachments=[attached(pdf(5), "application/pdf", name="long.pdf")]))
    assert rows(context, "attachments")[-1].reason == "no room in the budget" and context.was_truncated
    assert '"long.pdf", not shown]' in text_of(context) and len(files_of(context)) == 2


def test_a_request_stays_within_the_vendors_count_of_files(client):
    events = [user("Look", attachments=[attached(png(8, 8, 10 * n + k)) for k in range(10)]) for n in range(3)]
    *_, last = client.run(events)
    assert [row.outcome for row in rows(last, "attachments")] == ["dropped"] * 10 + ["kept"] * 20


def test_the_opening_of_a_tool_loop_holds_until_the_budget_forces_an_old_image_out(make_client):
    client = make_client(policy={"budget": 2500, "model": "gpt-4o"})
    events = [user("Old", attachments=[attached(png(1024, 1024))]), assistant("Seen."), user("Go")]
    for n in range(8):
        events += [calling(f"c{n}"), result(f"c{n}", words(250))]
    contexts = list(client.run(events))[1:]
    held = [len(files_of(context)) for context in contexts]
    assert held[:3] == [1, 1, 1] and 0 in held
    assert sum(old.messages != new.messages[: len(old.messages)] for old, new in pairwise(contexts)) <= 2


@pytest.mark.parametrize("seed", range(8))
def test_no_request_is_over_budget_and_no_text_leaves_for_an_old_file(make_client, seed):
    chance = random.Random(seed)
    model = chance.choice([None, "gpt-4o", "claude-sonnet-5-6", "gemini-2.5-pro"])
    policy = {
        "budget": chance.choice([1500, 3000, 7000]),
        "model": model,
        "layout": chance.choice(["cached", "classic"]),
    }
    client, blind = make_client(policy=policy), make_client("blind", policy=policy | {"takes": []})

    def files():
        kinds = [
            attached(png(chance.randint(1, 900), chance.randint(1, 900)), name="a.png", text=words(9)),
            attached(pdf(), "application/pdf"),
            {"media_type": "image/jpeg", "url": "https://example.com/a.jpg"},
        ]
        return {"attachments": chance.sample(kinds, chance.choice([0, 0, 1, 1, 2]))}

    events = [user("First", attachments=[attached(png(40, 40))]), assistant("Seen."), user("Next"), assistant("Yes.")]
    for n in range(20):
        events += [user(words(chance.choice([0, 20, 400])) + "?", **files()) for _ in range(chance.choice([1, 1, 2]))]
        for k in range(chance.choice([0, 0, 2])):
            events += [calling(f"c{n}{k}x"), result(f"c{n}{k}x", words(chance.choice([9, 300])), **files())]
        events.append(assistant(words(60), **files()))
    events = [event | {"id": str(n), "at": "2026-03-02T09:00:00Z"} for n, event in enumerate(events)]
    compared = 0
    for context, without in zip(list(client.run(events)), list(blind.run(events)), strict=True):
        assert_valid(context)
        kept = rows(context, "attachments", "kept")
        assert len(kept) == len(files_of(context))
        assert tokens_in(context.request) + sum(row.tokens for row in kept) <= context.tokens
        if any(row.tier == 3 for row in kept):
            compared += 1
            assert text_of(context).replace(", not shown", "") == text_of(without).replace(", not shown", "")
    assert compared and client.replay.verify().differed == 0


def test_a_name_and_a_caption_reach_recall_and_the_summary(make_client):
    client = make_client(policy={"budget": 3000})
    note = attached(png(), name="boiler.png", text="Remember that the boiler's serial number is KX-4471.")
    events = [user(None, attachments=[note], at="2026-03-01T09:00:00Z"), assistant("Noted.", at="2026-03-01T09:00:01Z")]
    client.import_history([*events, *exchanges(120, 20), user(None, attachments=[attached(png())]), assistant("Hm.")])
    context = client.preview(user("What was the serial number of the boiler?"))
    assert "KX-4471" in context.system
    assert '"boiler.png": Remember' in context.messages[-1]["content"]
