"""Import one large generated file with the installed command, and report its peak memory and speed.

python benchmarks/large_import.py [--megabytes 500] [--words 1500] [--format jsonl] [--dry-run]
"""

import argparse
import csv
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import accumulate, count, product
from pathlib import Path

LIMIT_MEGABYTES = 300
MESSAGES_IN_A_CONVERSATION = 200
COMMON = "the to and a of I it is you that in for we on this my with was not but have can your be at so if"
SYLLABLES = "ba ren to mi sal ko ver lin da pe ster o fi gan tu mor al ce wick har nu ble ri on"


def events(words: int) -> Iterator[dict[str, str]]:
    """Sentences of made-up words with the skewed frequencies of real ones. There are no ids, which costs most."""
    dice, start = random.Random(0), datetime(2024, 1, 1, tzinfo=UTC)
    rare = ["".join(parts) for size in (2, 3) for parts in product(SYLLABLES.split(), repeat=size)]
    vocabulary = COMMON.split() + rare
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    for number in count():
        said = dice.choices(vocabulary, cum_weights=weights, k=dice.randint(words // 2 + 1, words * 3 // 2))
        yield {
            "conversation": f"chat-{number // MESSAGES_IN_A_CONVERSATION}",
            "role": ("user", "assistant")[number % 2],
            "at": (start + timedelta(minutes=number)).isoformat(),
            "text": " ".join(f"{' '.join(said[at : at + 14]).capitalize()}." for at in range(0, len(said), 14)),
        }


def write(path: Path, kind: str, size: int, words: int) -> int:
    with path.open("w", encoding="utf-8", newline="") as out:
        table = csv.DictWriter(out, ["conversation", "role", "at", "text"])
        if kind == "csv":
            table.writeheader()
        written = messages = 0
        for event in events(words):
            if written >= size:
                break
            if kind == "csv":
                written += table.writerow(event)
            elif kind == "json":
                written += out.write(("," if messages else "[") + json.dumps(event))
            else:
                written += out.write(json.dumps(event) + "\n")
            messages += 1
        if kind == "json":
            out.write("]")
    return messages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--words", type=int, default=1500, help="in a message, on average")
    parser.add_argument("--format", choices=["jsonl", "json", "csv"], default="jsonl")
    parser.add_argument("--dry-run", action="store_true", help="measure reading alone")
    asked = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="prebrief-benchmark-") as folder:
        path = Path(folder) / f"history.{asked.format}"
        messages = write(path, asked.format, asked.megabytes * 1_000_000, asked.words)
        command = [str(Path(sys.executable).with_name("prebrief")), "import", str(path), "--json"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREBRIEF_")}
        started = time.monotonic()
        done = subprocess.run(
            command + ["--dry-run"] * asked.dry_run, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True
        )
        seconds = time.monotonic() - started
        database = sum(file.stat().st_size for file in Path(folder).glob("prebrief.db*"))

    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, peak = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    counted = json.loads(done.stdout)["messages" if asked.dry_run else "stored"]
    print(f"{asked.megabytes} MB of {asked.format}: {counted:,} of {messages:,} messages")
    print(f"peak memory {peak:.0f} MB (limit {LIMIT_MEGABYTES}), database {database / 1e6:,.0f} MB")
    print(f"{seconds:.0f} s, {cpu:.0f} s of CPU, {messages / cpu:,.0f} messages a CPU second")
    return int(counted != messages or peak >= LIMIT_MEGABYTES)


if __name__ == "__main__":
    sys.exit(main())
