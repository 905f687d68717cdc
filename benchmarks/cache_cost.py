"""What the input of a long conversation is billed, beside two windows that forget what leaves them.

    python -m benchmarks.cache_cost locomo.json --budget 16000
    python -m benchmarks.cache_cost locomo.json --budget 4000 --model-url http://127.0.0.1:18734/v1

The file's conversations are joined into one. With --model-url, its last turns are sent to that server instead, and the
cache reads that the server reports are shown beside the share that the price rules assume.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby, pairwise
from pathlib import Path

import prebrief
from benchmarks.cache_prices import Sent, bill, cost, shared_opening
from benchmarks.recall import locomo
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Message
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.llm import LlmSettings
from tests.support.vendors.cache import Use

DAY = 86_400
# The prices of a read and of a write.
PRICES = {
    ("anthropic", "claude-sonnet-5-6"): (0.1, 1.25),
    ("responses", "gpt-6.2-sol"): (0.1, 1.25),
    ("openai", "gpt-5.6-sol"): (0.1, 1.25),
    ("openai", "gpt-5.5"): (0.1, 1.0),
}


def one_conversation(path: Path) -> list[Message]:
    """Each conversation begins a day after the last one's end, and keeps the gaps between its sessions."""
    joined: list[Message] = []
    for chat in locomo.load(path):
        shift = joined[-1].at + DAY - chat.messages[0].at if joined else 0
        joined += [message._replace(at=message.at + shift) for message in chat.messages]
    return joined


def ours(messages: list[Message], first: int, budget: int) -> list[Sent]:
    """A request for each user message from number `first` on, under the default policy."""
    events = [
        {"conversation": "long", "id": f"m{n}", "role": message.role, "text": message.text, "at": moment(message.at)}
        for n, message in enumerate(messages)
    ]
    with tempfile.TemporaryDirectory() as folder:
        settings = prebrief.Settings(database_url=f"sqlite:///{folder}/prebrief.db", policy=Policy(budget=budget))
        with prebrief.Client(settings) as client:
            client.import_history(events[:first])
            return [Sent(each.at.timestamp(), each.request) for each in client.run(events[first:], inline=True)]


def window(messages: list[Message], first: int, budget: int, counter: TokenCounter, kept: float = 1) -> Iterator[Sent]:
    """The same persona and the newest messages, with no summary and no recall. When full, it keeps that share."""
    system = {"role": "system", "content": Policy().persona}
    room = counter.room(budget) - counter.message(system)
    sizes = [counter.message({"role": message.role, "content": message.text}) for message in messages]
    start = used = 0
    for end, message in enumerate(messages):
        used += sizes[end]
        most = room * kept if used > room else room
        while start <= end and (used > most or messages[start].role != "user"):
            used -= sizes[start]
            start += 1
        if message.role == "user" and end >= first:
            yield Sent(message.at, {"messages": [system, *_alternating(messages[start : end + 1])]})


def _alternating(messages: list[Message]) -> Iterator[Json]:
    for role, neighbours in groupby(messages, lambda message: message.role):
        yield {"role": role, "content": "\n".join(message.text for message in neighbours)}


def print_bills(ways: dict[str, list[Sent]], counter: TokenCounter) -> None:
    own, *others = ways.values()
    print(f"Millions of full-price tokens billed for {len(own):,} turns. In brackets: prebrief's bill over that one.\n")
    print(f"| API and model | {' | '.join(ways)} | prebrief's turns that read |\n|---|---|---|---|---|")
    sent = [sum(counter.request(each.request["messages"]) for each in requests) for requests in ways.values()]
    print(f"| No cache: the tokens sent | {_cells(sent)} | |")
    for (api, model), prices in PRICES.items():
        settings = LlmSettings.model_validate({"api": api, "model": model})
        uses = bill(own, settings, counter)
        best = [min(cost(each, *prices) for each in _bills(requests, settings, counter)) for requests in others]
        reading = sum(use.read > 0 for use in uses) / len(uses)
        print(f"| {api}, {model} | {_cells([cost(uses, *prices), *best])} | {reading:.1%} |")


def _bills(requests: list[Sent], settings: LlmSettings, counter: TokenCounter) -> Iterator[list[Use]]:
    """A window may cache up to its newest message always, or never, or only while it is not sliding."""
    openings = [each.request["messages"][1] for each in requests]
    holds = [True, *(before == after for before, after in pairwise(openings))]
    settled = [*holds[1:], False]
    while_it_holds = [reads or will_be_read for reads, will_be_read in zip(holds, settled, strict=True)]
    for marks in ([True] * len(requests), [False] * len(requests), while_it_holds):
        yield bill(requests, settings, counter, marks_newest=marks)


def _cells(costs: Sequence[float]) -> str:
    own, *others = costs
    return " | ".join([f"{own / 1e6:.2f}", *(f"{each / 1e6:.2f} ({own / each:.2f})" for each in others)])


def print_cache_reads(ways: dict[str, list[Sent]], counter: TokenCounter, settings: LlmSettings) -> None:
    """The first request of each way only fills the cache."""
    print("| | Turns | Input tokens | Read from the cache | Expected |\n|---|---|---|---|---|")
    with closing(Llm(settings)) as llm:
        for name, sent in ways.items():
            requests = [each.request for each in sent]
            usages = [llm.complete(request).usage for request in requests][1:]
            tokens, read = sum(use.input_tokens for use in usages), sum(use.cache_read_tokens for use in usages)
            shared = sum(shared_opening(*pair, counter) for pair in pairwise(requests))
            expected = shared / sum(counter.request(request["messages"]) for request in requests[1:])
            print(f"| {name} | {len(usages)} | {tokens:,} | {read:,} ({read / tokens:.1%}) | {expected:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", type=Path, help="conversations in LoCoMo's format")
    parser.add_argument("--budget", type=int, default=16_000)
    parser.add_argument("--model-url", help="a server that reports cache reads, such as llama.cpp's")
    parser.add_argument("--model", default="local")
    parser.add_argument("--api", choices=["openai", "responses", "anthropic"], default="openai")
    parser.add_argument("--options", type=json.loads, default={}, help="further fields of each request, as JSON")
    parser.add_argument("--turns", type=int, default=36, help="turns sent to the server")
    parser.add_argument("--sliding-turns", type=int, default=6, help="fewer, since the server reads each in full")
    asked = parser.parse_args()

    messages, counter = one_conversation(asked.file), counter_for(Policy(), offline=False)
    asking = [n for n, message in enumerate(messages) if message.role == "user"]
    first = asking[-asked.turns - 1 :][0] if asked.model_url else 0
    ways = {
        "prebrief": ours(messages, first, asked.budget),
        "Sliding window": list(window(messages, first, asked.budget, counter)),
    }
    if not asked.model_url:
        ways["Halving window"] = list(window(messages, first, asked.budget, counter, kept=0.5))
        print_bills(ways, counter)
        return
    del ways["Sliding window"][asked.sliding_turns + 1 :]
    settings = LlmSettings(
        api=asked.api, base_url=asked.model_url, model=asked.model, max_tokens=4, timeout=600, options=asked.options
    )
    print_cache_reads(ways, counter, settings)


if __name__ == "__main__":
    try:
        main()
    except (prebrief.PrebriefError, OSError) as error:
        raise SystemExit(str(error)) from None
