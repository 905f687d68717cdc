"""How many tokens the focused strategy saves, and how often it has the document that a message needs.

    python benchmarks/focus/measure.py [--set tuning] [--misses]

The messages in messages.tsv are model-labelled. The decider was tuned on the set "tuning" alone.
"""

import argparse
import csv
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from prebrief import Client, Context, load_settings

HERE = Path(__file__).parent
WAYS = {
    "everything": {"providers": {"knowledge": {"options": {"load": "all"}}}},
    "full": {},
    "focused": {"strategy": "focused"},
    "focused, no embeddings": {"strategy": "focused", "recall": {"embedder": "none"}},
}


class Result(NamedTuple):
    row: dict[str, str]
    tokens: int
    loaded: list[str]
    cpu: float

    @property
    def needed(self) -> set[str]:
        return set(filter(None, self.row["needed"].split(",")))

    @property
    def has_all(self) -> bool:
        return self.needed <= set(self.loaded)


def loaded_whole(context: Context) -> list[str]:
    """Judged by the request itself, and not by what the decision or the receipt says."""
    sent = "\n".join(message["content"] for message in context.request["messages"])
    files = sorted((HERE / "knowledge").glob("*.md"))
    return [file.stem for file in files if file.read_text("utf-8").split("---\n", 2)[2].strip() in sent]


def measure(rows: list[dict[str, str]], policy: dict) -> list[Result]:
    results = []
    with TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/focus.db"
        with Client(load_settings(HERE / "prebrief.toml", database_url=url, redis_url=None, policy=policy)) as client:
            client.preview({"conversation": "warm-up", "text": "Load the index."})
            for number, row in enumerate(rows):
                chat = {"conversation": f"chat-{number}"}
                if row["asked_before"]:
                    answer = {"role": "assistant", "text": row["answered_before"]}
                    client.import_history([chat | {"text": row["asked_before"]}, chat | answer])
                began = time.process_time()
                context = client.preview(chat | {"text": row["text"]})
                cpu = time.process_time() - began
                results.append(Result(row, context.tokens, loaded_whole(context), cpu))
    return results


def found(results: list[Result]) -> str:
    needing = [each for each in results if each.needed]
    hits = sum(each.has_all for each in needing)
    return f"{hits} of {len(needing)} ({hits / len(needing):.1%})" if needing else "none needed"


def mean(values: list[float]) -> float:
    return sum(values) / len(values)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--set", choices=["tuning", "held out"])
    parser.add_argument("--misses", action="store_true", help="List the messages whose document was not loaded.")
    arguments = parser.parse_args()
    with (HERE / "messages.tsv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    rows = [row for row in rows if arguments.set in (None, row["set"])]
    results = {name: measure(rows, policy) for name, policy in WAYS.items()}

    everything = mean([each.tokens for each in results["everything"]])
    print(f"{len(rows)} messages\n\n| Way | Mean tokens | Fewer | Has the needed documents | CPU ms a preview |")
    print("|---|---|---|---|---|")
    for name, own in results.items():
        tokens, cpu = mean([each.tokens for each in own]), mean([each.cpu for each in own])
        print(f"| {name} | {tokens:,.0f} | {1 - tokens / everything:.1%} | {found(own)} | {cpu * 1000:.1f} |")

    print("\n| Focused, on | Messages | Mean tokens | Documents loaded | Has the needed documents |")
    print("|---|---|---|---|---|")
    for column in ("set", "kind"):
        for value in dict.fromkeys(row[column] for row in rows):
            own = [each for each in results["focused"] if each.row[column] == value]
            tokens, loaded = mean([each.tokens for each in own]), mean([len(each.loaded) for each in own])
            print(f"| {value} | {len(own)} | {tokens:,.0f} | {loaded:.1f} | {found(own)} |")
    for each in results["focused"] if arguments.misses else ():
        if not each.has_all:
            print(f"\n{each.row['text']}\n  needs {each.row['needed']}; has {', '.join(each.loaded) or 'none'}")


if __name__ == "__main__":
    main()
