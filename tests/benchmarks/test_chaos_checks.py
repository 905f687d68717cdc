from benchmarks.chaos.checks import reads_in_order
from benchmarks.chaos.model import seen_in

MARKS = ["u1", "a1", "u2", "a2", "t2", "u3"]
PLACES = {mark: ("c", number) for number, mark in enumerate(MARKS)}
ROUND = {PLACES["a2"], PLACES["t2"]}


def test_only_tool_rounds_may_be_missing():
    assert reads_in_order(MARKS, PLACES, ())
    assert reads_in_order(["u1", "a1", "u2", "u3"], PLACES, ROUND)
    assert not reads_in_order(["u1", "u2", "a2", "t2", "u3"], PLACES, ROUND)
    assert not reads_in_order(["u1", "a1", "u3", "u2"], PLACES, ROUND)


def test_under_any_budget_a_gap_is_of_tool_rounds_that_the_receipt_names(client):
    events = []
    for number in range(14):
        events.append({"id": f"u{number}", "text": f"@u{number}@ Where is the parcel that I ordered last week?"})
        reply = {"id": f"a{number}", "role": "assistant", "text": f"@a{number}@ I will look into it."}
        call = {"id": f"t{number}", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
        result = {"id": call["id"], "role": "tool", "tool_call_id": call["id"], "text": f"@t{number}@ Shipped."}
        events += [reply | {"tool_calls": [call]}, result] if number % 3 else [reply]
    client.import_history([event | {"conversation": "c"} for event in events])
    places = {event["id"]: ("c", number) for number, event in enumerate([*events, {"id": "u14"}])}

    gaps = 0
    for budget in range(200, 800, 20):
        context = client.preview({"conversation": "c", "text": "@u14@ Well?"}, budget=budget)
        rows = [row for row in context.receipt if row.reason.startswith("tool rounds with no room")]
        named = {("c", seq - 1) for row in rows for seq in range(row.first_seq, row.last_seq + 1)}
        marks = seen_in(context.request).marks
        assert reads_in_order(marks, places, named), (budget, marks)
        assert not any(events[number]["id"].startswith("u") for _, number in named)
        gaps += not reads_in_order(marks, places, ())
    assert gaps
