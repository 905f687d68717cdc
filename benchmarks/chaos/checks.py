"""What must hold after a run, judged from the public log and contexts and from what the model saw."""

from collections import Counter, defaultdict
from itertools import dropwhile, pairwise

from benchmarks.chaos.model import marks_in, seen_in

ONE_TURN = "Every acknowledged event is in the log once, and in exactly one turn"
ONE_REPLY = "Every turn has exactly one reply"
LOG_ORDER = "Order holds in the log and in the turns"
MODEL_ORDER = "Order holds in every request that the model saw"
SAME_REQUEST = "The stored request is the one that its reply answered"
REPLAY = "`replay --verify` matches every turn"
RECOVERY = "Work resumes after every fault, and no node or sender fails by itself"
CHECKS = (ONE_TURN, ONE_REPLY, LOG_ORDER, MODEL_ORDER, SAME_REQUEST, REPLAY, RECOVERY)


def violations_in(log, contexts, acknowledged, seen):
    """Pairs of a check and what broke it. `contexts` are oldest first."""
    logs, turns = defaultdict(list), defaultdict(list)
    for event in log:
        if "role" in event:
            logs[event["conversation"]].append(event)
    for context in contexts:
        turns[context.conversation].append(context)
    places, of_tools = {}, set()
    for name in sorted({*acknowledged, *logs}):
        replies = defaultdict(list)
        for event in logs[name]:
            if event["role"] == "assistant":
                replies[event.get("reply_to")].append(event)
        yield from _in_one_turn(name, acknowledged.get(name, []), logs[name], turns[name])
        yield from _in_order(name, acknowledged.get(name, []), logs[name], turns[name], replies)
        yield from _answered(name, turns[name], replies, seen)
        reading = [mark for turn in turns[name] for mark in (*turn.event_ids, *_marks_of(replies[turn.event_ids[-1]]))]
        places |= {mark: (name, number) for number, mark in enumerate(reading)}
        calls = _marks_of(event for event in logs[name] if event.get("tool_calls") or event["role"] == "tool")
        of_tools |= {places[mark] for mark in calls if mark in places}
    for answer, (marks, _) in seen.items():
        if not reads_in_order(marks, places, of_tools):
            yield MODEL_ORDER, f"call {answer} saw {' '.join(f'{mark} at {places.get(mark)}' for mark in marks)}"


def reads_in_order(marks, places, may_lack):
    """With no gap from the first user message on. A reply before that may answer what the summary now holds.

    `may_lack` has the places of tool rounds. Under a small budget those leave before the words around them do.
    """
    if not marks or not places.keys() >= set(marks) or len(names := {places[mark][0] for mark in marks}) > 1:
        return False
    numbers = [places[mark][1] for mark in marks]
    recent = [places[mark][1] for mark in dropwhile(lambda mark: not mark.startswith("u"), marks)]
    lacking = [(*names, number) for a, b in pairwise(recent) for number in range(a + 1, b)]
    return all(a < b for a, b in pairwise(numbers)) and all(place in may_lack for place in lacking)


def _marks_of(events):
    return [mark for event in events for mark in marks_in(event["text"])]


def _in_one_turn(name, acknowledged, log, turns):
    logged = Counter(event["id"] for event in log if event["role"] != "assistant")
    taken = Counter(event for turn in turns for event in turn.event_ids)
    for event in {*acknowledged, *logged, *taken}:
        if (logged[event], taken[event]) != (1, 1):
            yield ONE_TURN, f"{name}: {event} is logged {logged[event]} times, and in {taken[event]} turns"


def _in_order(name, acknowledged, log, turns, replies):
    def of_users(ids):
        return [one for one in ids if one.startswith("u")]

    sent, taken = of_users(acknowledged), of_users(event for turn in turns for event in turn.event_ids)
    if of_users(event["id"] for event in log) != sent or taken != sent[: len(taken)]:
        yield LOG_ORDER, f"{name}: the messages are not in the order in which they were sent"
    answered = [event.get("reply_to") for event in log if event["role"] == "assistant"]
    if answered != [turn.event_ids[-1] for turn in turns if replies[turn.event_ids[-1]]]:
        yield LOG_ORDER, f"{name}: the replies are not in the order of their turns"


def _answered(name, turns, replies, seen):
    last_reply = []
    for turn in turns:
        own = replies[turn.event_ids[-1]]
        if len(own) != 1:
            yield ONE_REPLY, f"{name}: turn {turn.turn} has {len(own)} replies"
        for mark in _marks_of(own):
            if seen[mark] != seen_in(turn.request):
                yield SAME_REQUEST, f"{name}: turn {turn.turn} was built again after the model had it"
            # A long burst may leave no room for what came before it.
            wanted = turn.event_ids if len(seen[mark].marks) <= len(turn.event_ids) else last_reply + turn.event_ids
            if seen[mark].marks[-len(wanted) :] != wanted:
                yield MODEL_ORDER, f"{name}: the request of turn {turn.turn} does not end with {' '.join(wanted)}"
        last_reply = _marks_of(own)
    for event in {event for event, own in replies.items() if own} - {turn.event_ids[-1] for turn in turns}:
        yield ONE_REPLY, f"{name}: a reply to {event} answers no turn"
