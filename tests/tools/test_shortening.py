import json
import random

import pytest

from prebrief import Policy
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.tools import identifiers
from prebrief.pipeline.rules.tools.results import folded, names_in, read_back, shortened

COUNTER = counter_for(Policy(), offline=True)
HANDLE = "r7xab12"
CITIES = ["Porto", "Lima", "Oslo", "Accra"]


def short(text, tokens, *said):
    result = shortened(text, tokens, COUNTER, names_in(said), HANDLE)
    assert COUNTER.text(result) <= tokens
    return result


def orders(count):
    return [
        {"id": f"ORD-{10_000 + n}", "status": "paid", "city": CITIES[n % 4], "total": 50 + n % 37} for n in range(count)
    ]


def test_json_keeps_its_keys_its_count_and_the_items_that_stand_out_or_are_named():
    listed = orders(900)
    listed[412]["status"], listed[77]["total"] = "disputed", 9000
    whole = {"orders": listed, "next_cursor": "c_9f31", "big": 123456789012345678901234567890}
    value = json.loads(short(json.dumps(whole, indent=2), 400, "What happened to ORD-10655?"))
    *kept, mark = value.pop("orders")
    assert value == {"next_cursor": "c_9f31", "big": whole["big"]}
    assert all(listed[at] in kept for at in (0, 77, 412, 655))
    assert f"{900 - len(kept)} of 900 items" in mark and HANDLE in mark


def test_a_log_inside_json_is_shortened_as_a_log():
    log = "\n".join("FAILED test_refund" if n == 700 else f"test_{n} PASSED" for n in range(2000))
    value = json.loads(short(json.dumps({"stdout": log, "exit_code": 1}), 300))
    assert value["exit_code"] == 1 and "FAILED test_refund" in value["stdout"]


@pytest.mark.parametrize(
    "odd",
    ["tests/test_billing.py::test_refund FAILED - KeyError: 'currency'", "12:00:01 WARN volume data is read-only now"],
)
def test_a_log_keeps_its_ends_its_odd_line_and_one_of_each_kind(odd):
    chance = random.Random(1)
    kinds = [
        "INFO GET /item/{:x} answered in {} ms",
        "INFO cache warmed for {:x} with {} keys",
        "ERROR retry {:x} of {}",
    ]
    lines = [chance.choice(kinds).format(chance.getrandbits(40), n) for n in range(9000)]
    lines[0], lines[4321], lines[-1] = "job starts", odd, "job ends"
    kept = short("\n".join(lines), 500).split("\n")
    assert {"job starts", odd, "job ends"} <= set(kept)
    assert all(any(word in line for line in kept) for word in ("GET", "cache warmed", "ERROR retry"))
    assert all(line in lines or HANDLE in line for line in kept)


def test_the_cuts_of_a_text_account_for_every_line():
    lines = [
        f"def step_{n}(value):" if n % 20 == 0 else f"    value = {'abcdefg'[n % 7]}(value, {n})" for n in range(800)
    ]
    following = 1
    for line in short("\n".join(lines), 600).split("\n"):
        if line.startswith("[… line"):
            first, _, last = line.split()[2].partition("-")
            assert int(first) == following
            following = int(last or first) + 1
        else:
            assert line == lines[following - 1]
            following += 1
    assert following == 801


def test_a_table_keeps_its_header_and_the_named_row():
    rows = ["id,status,city,total", *(",".join(map(str, each.values())) for each in orders(3000))]
    kept = short("\n".join(rows), 200, "Look at ORD-11500").split("\n")
    assert kept[0] == rows[0] and rows[1501] in kept


AWKWARD = {
    "cut JSON": json.dumps(orders(3000))[:-40],
    "binary": random.Random(2).randbytes(200_000).decode("latin-1"),
    "one line": "x" * 3_000_000,
    "one line of words": "the gear turns " * 200_000,
    "nested": "[" * 5000 + "]" * 5000 + " " * 9000,
    "blank lines": "\n" * 500_000,
    "many keys": json.dumps({f"k{n}": n for n in range(30_000)}),
    "lone surrogate": '["' + "\\ud800 gear " * 5000 + '"]',
    "Chinese": "齿轮转动。" * 50_000,
}


@pytest.mark.parametrize("name", AWKWARD)
def test_anything_else_is_shortened_folded_and_read_within_its_room(name):
    for tokens in (24, 300):
        assert short(AWKWARD[name], tokens).encode()
    assert HANDLE in short(AWKWARD[name], 300)
    line = folded(AWKWARD[name], 9000, HANDLE, ())
    assert "\n" not in line and COUNTER.text(line) < 250
    assert COUNTER.text(read_back(AWKWARD[name], 300, COUNTER, "", None, None)) <= 300


def random_value(chance, depth):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice([None, 1.5, chance.getrandbits(70), 'say "é"\n' * chance.randrange(60), "A1B2C3"])
    items = [random_value(chance, depth - 1) for _ in range(chance.choice([0, 1, 3, 12]))]
    return items if chance.random() < 0.5 else {f"key {n}": item for n, item in enumerate(items)}


def test_any_json_stays_json():
    chance = random.Random(17)
    for _ in range(60):
        value = [random_value(chance, 4)]
        assert isinstance(json.loads(short(json.dumps(value), chance.choice([80, 200, 1000]))), list)


def test_reading_goes_on_where_it_stopped_and_a_search_gives_whole_items():
    text, start, seen = "\n".join(f"line {n}" for n in range(1, 301)), 1, []
    while start:
        *lines, last = read_back(text, 200, COUNTER, "", start, None).split("\n")
        seen += [line.partition(": ")[2] for line in lines]
        start = int(last.split("start=")[1].split(";")[0]) if "start=" in last else None
    assert "\n".join(seen) == text
    found = read_back(json.dumps({"orders": orders(900)}, indent=1), 200, COUNTER, "ord-10655", None, None)
    assert 'orders[655]: {"id":"ORD-10655","status":"paid","city":"Accra","total":76}' in found


def test_identifiers_are_told_from_dates_amounts_and_words():
    text = "Order #448812 for ana@example.org, seat code ZFA04Y, in src/app/main.py, 2024-05-15, 10:30, 199.50 EUR."
    assert identifiers.in_text(text) == ["#448812", "ana@example.org", "ZFA04Y", "src/app/main.py"]
    found = identifiers.grouped('{"user_id": 17, "age": 40, "bookings": ["QWERTY"], "city": "Porto"}', 9)
    assert identifiers.printed(found) == "user_id: 17; bookings: QWERTY"
