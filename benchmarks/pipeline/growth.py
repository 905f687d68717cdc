"""What grows with use: a user's conversations, a tool loop, and a request at the default budget."""

import json
import time
from collections import defaultdict
from datetime import timedelta
from functools import partial
from statistics import median

from benchmarks.pipeline.history import bytes_of, timed
from benchmarks.pipeline.queueing import Samples
from benchmarks.pipeline.stage import BUDGET, Stage

DEFAULT_BUDGET = 65_000

_EACH, _QUESTIONS = 100, 40
_NEAR = 10
"""A call's time is the median of this many before it."""
_OUTGROWN, _TURNS = 2300, 100


def users(stage: Stage) -> Samples:
    samples, ways, turns = defaultdict(list), {}, {}
    questions = [question.text for chat in stage.chats for question in chat.questions]
    clients = {count: stage.client(stage.postgres.new_database(), shared=False) for count in (10, 1000)}
    for count, client in clients.items():
        events = [
            event | {"user": "one", "conversation": f"c{number // _EACH}"}
            for number, event in enumerate(stage.events(0, 0, stage.sized(count) * _EACH))
        ]
        client.import_history(events)
        stage.sql(client.settings.database_url, "VACUUM ANALYZE")
        new = {"user": "one", "conversation": "new", "at": events[-1]["at"] + timedelta(days=1)}
        ways[count] = partial(lambda client, new, text: client.preview(new | {"text": text}), client, new)
        turns[count] = partial(
            lambda client, new, text: list(client.run([new | {"text": text}], inline=True)), client, new
        )
        if not ways[count](events[0]["text"]).messages_recalled:
            raise RuntimeError("nothing was recalled, so less work was done")
    for number in range(stage.rounds):
        for count, way in ways.items():
            asked = questions[number * _QUESTIONS : (number + 1) * _QUESTIONS]
            samples[str(count)].append(median(timed(way, text) for text in asked))
    for number in range(stage.rounds):
        said = [event["text"] for event in stage.events(1, number * _QUESTIONS, _QUESTIONS)]
        for count, way in turns.items():
            samples[f"{count} turn"].append(median(timed(way, text) for text in said))
    for client in clients.values():
        client.close()
    return samples


def loop(stage: Stage) -> Samples:
    samples = defaultdict(list)
    with stage.client(stage.postgres.new_database(), budget=16_000, shared=False) as client, client.workers():
        for number in range(stage.rounds):
            name, times = {"conversation": f"loop{number}"}, []
            client.wait_for_context(client.send(name | {"text": "Check every order, and list the late ones."})[0])
            for step in range(stage.sized(500)):
                notes = [event["text"] for event in stage.events(number, 8 * step, 8)]
                result = json.dumps([{"order": f"A-{step}-{row}", "note": note} for row, note in enumerate(notes)])
                function = {"name": "orders", "arguments": json.dumps({"page": step})}
                call = {
                    "role": "assistant",
                    "tool_calls": [{"id": f"k{step}", "type": "function", "function": function}],
                }
                answer = {"role": "tool", "tool_call_id": f"k{step}", "text": result}
                accepted, began = client.send([name | call, name | answer])[1], time.perf_counter()
                client.wait_for_context(accepted)
                times.append(1000 * (time.perf_counter() - began))
            samples["50"].append(median(times[: stage.sized(50)][-_NEAR:]))
            samples["500"].append(median(times[-_NEAR:]))
    return samples


def default_budget(stage: Stage) -> Samples:
    samples, turns = defaultdict(list), stage.sized(_TURNS)
    clients = {
        budget: stage.client(stage.postgres.new_database(), budget=budget, shared=False)
        for budget in (BUDGET, DEFAULT_BUDGET)
    }
    for client in clients.values():
        client.import_history(list(stage.events(0, 0, _OUTGROWN - 2)))
        list(client.run(list(stage.events(0, _OUTGROWN - 2, 2)), inline=True))
    for number in range(stage.rounds):
        events = list(stage.events(0, _OUTGROWN + 2 * turns * number, 2 * turns))
        for budget, client in clients.items():
            size = partial(bytes_of, stage, client.settings.database_url, "turn", "message")
            stored, began = size(), time.process_time()
            tokens = sum(context.tokens for context in client.run(events, inline=True))
            samples[f"{budget} cpu"].append(1000 * (time.process_time() - began) / turns)
            samples[f"{budget} bytes"].append((size() - stored) / turns)
            samples[f"{budget} tokens"].append(tokens / turns)
    for client in clients.values():
        client.close()
    return samples
