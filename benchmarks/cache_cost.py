"""What the input of a long conversation is billed, beside a window that slides every turn.

    python -m benchmarks.cache_cost locomo.json --budget 16000
    python -m benchmarks.cache_cost locomo.json --budget 4000 --model-url http://127.0.0.1:18734/v1

The file's conversations are joined into one. With --model-url, its last turns are sent to that server instead, and the
cache reads that the server reports are shown beside the share that the price rules assume.
"""

import argparse
import json
import math
import tempfile
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby, pairwise
from pathlib import Path

import prebrief
from benchmarks.cache_prices import Sent, anthropic_bill, openai_bill, shared_opening
from benchmarks.recall import locomo
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.adapters.tokenizer import counter_for
from prebrief.pipeline.rules.tokens.counter import TokenCounter
from prebrief.schemas.base import Json, moment
from prebrief.schemas.event import Message
from prebrief.schemas.policy import Policy
from prebrief.schemas.settings.llm import LlmSettings

DAY = 86_400
# The rule, and the prices of a read and of a write.
PRICES = {
    "Anthropic": (anthropic_bill, 0.1, 1.25),
    "OpenAI, GPT-5.6 and later": (openai_bill, 0.1, 1.25),
    "OpenAI, GPT-5": (openai_bill, 0.1, 1.0),
    "OpenAI, GPT-4.1": (openai_bill, 0.25, 1.0),
    "OpenAI, GPT-4o": (openai_bill, 0.5, 1.0),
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


def sliding(messages: list[Message], first: int, budget: int, counter: TokenCounter) -> Iterator[Sent]:
    """The same persona and the newest messages that fit, from a user's message on. It has no summary and no recall."""
    system = {"role": "system", "content": Policy().persona}
    room = counter.room(budget) - counter.message(system)
    sizes = [counter.message({"role": message.role, "content": message.text}) for message in messages]
    start = used = 0
    for end, message in enumerate(messages):
        used += sizes[end]
        while start <= end and (used > room or messages[start].role != "user"):
            used -= sizes[start]
            start += 1
        if message.role == "user" and end >= first:
            yield Sent(message.at, {"messages": [system, *_alternating(messages[start : end + 1])]})


def _alternating(messages: list[Message]) -> Iterator[Json]:
    for role, neighbours in groupby(messages, lambda message: message.role):
        yield {"role": role, "content": "\n".join(message.text for message in neighbours)}


def print_bills(ways: dict[str, list[Sent]], counter: TokenCounter) -> None:
    for name, requests in ways.items():
        tokens = sum(counter.request(sent.request["messages"]) for sent in requests)
        print(f"{name}: {len(requests):,} requests, {tokens:,} tokens, {tokens / len(requests):,.0f} a request")
    print("\nMillions of full-price tokens billed, and in brackets the price of each token sent.\n")
    print(f"| Rules | {' | '.join(ways)} | Ratio | Ratio if the cache never expired |\n|---|---|---|---|---|")
    for name, (rule, read, write) in PRICES.items():
        bills = [rule(requests, counter) for requests in ways.values()]
        costs = [bill.cost(read, write) for bill in bills]
        lasting = [rule(requests, counter, math.inf).cost(read, write) for requests in ways.values()]
        cells = [f"{cost / 1e6:.2f} ({cost / bill.tokens:.2f})" for cost, bill in zip(costs, bills, strict=True)]
        print(f"| {name} | {' | '.join(cells)} | {costs[0] / costs[1]:.2f} | {lasting[0] / lasting[1]:.2f} |")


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
    parser.add_argument("--api", choices=["openai", "anthropic"], default="openai")
    parser.add_argument("--options", type=json.loads, default={}, help="further fields of each request, as JSON")
    parser.add_argument("--turns", type=int, default=36, help="turns sent to the server")
    parser.add_argument("--sliding-turns", type=int, default=6, help="fewer, since the server reads each in full")
    asked = parser.parse_args()

    messages, counter = one_conversation(asked.file), counter_for(Policy(), offline=False)
    asking = [n for n, message in enumerate(messages) if message.role == "user"]
    first = asking[-asked.turns - 1 :][0] if asked.model_url else 0
    ways = {
        "prebrief": ours(messages, first, asked.budget),
        "Sliding window": list(sliding(messages, first, asked.budget, counter)),
    }
    if not asked.model_url:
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
