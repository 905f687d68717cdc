"""CPU time a message of the extractor, the verbosity rules, importance and the summary.

    python benchmarks/labelled/speed.py EVENTS.jsonl

The events are read as one conversation. Each figure is the best of five passes, with tokens counted afresh.
"""

import argparse
import time
from collections.abc import Callable
from datetime import UTC
from functools import partial
from pathlib import Path

from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.facts.extract import extract
from prebrief.pipeline.rules.summary.fold import fold
from prebrief.pipeline.rules.text.importance import LOOK_BACK, read_all
from prebrief.pipeline.rules.verbosity.detect import detect, standing_request
from prebrief.schemas.event import Event, Message
from prebrief.schemas.policy import Policy
from prebrief.schemas.summary import Summary

BLOCK = 128
PASSES = 5


def read(path: Path) -> list[Message]:
    events = map(Event.model_validate_json, filter(str.strip, path.read_text(encoding="utf-8").split("\n")))
    return [
        Message(seq, "", event.role, event.text or "", event.at.timestamp() if event.at else 0, speaker=event.speaker)
        for seq, event in enumerate(events, 1)
    ]


def roll(messages: list[Message], room: int, attempt: int) -> None:
    # The counter remembers texts, and a summary's rows hold their numbers, so each pass gets its own.
    messages = [message._replace(seq=message.seq + attempt) for message in messages]
    counter, summary = counter_for(Policy(), offline=True), Summary()
    for start in range(0, len(messages), BLOCK):
        leaving, before = messages[start : start + BLOCK], messages[max(0, start - LOOK_BACK) : start]
        summary = fold(summary, leaving, before, upto=leaving[-1].seq + 1, room=room, counter=counter, zone=UTC)


def best(work: Callable[[int], object]) -> float:
    times = []
    for attempt in range(PASSES):
        started = time.process_time()
        work(attempt)
        times.append(time.process_time() - started)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("events", type=Path)
    messages = read(parser.parse_args().events)
    texts = [message.text for message in messages]
    measures: dict[str, Callable[[int], object]] = {
        "facts": lambda _: [extract(text) for text in texts],
        "standing request": lambda _: [standing_request(text) for text in texts],
        "verbosity": lambda _: [detect(text, texts[:5], None) for text in texts],
        "importance": lambda _: read_all(messages, ()),
        "summary, room 300": partial(roll, messages, 300),
        "summary, room 10,000": partial(roll, messages, 10_000),
    }
    for name, work in measures.items():
        print(f"{name}: {best(work) / len(messages) * 1e6:.0f} µs a message")


if __name__ == "__main__":
    main()
