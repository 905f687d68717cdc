"""Run the measurements, and write their tables into docs/measurements/performance.md."""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from benchmarks.pipeline import edit, growth, history, memory, neighbours, proxy, queueing, report
from benchmarks.pipeline.stage import ROOT, Stage
from benchmarks.recall import locomo
from prebrief.cli.process import tune_for_starting
from tests.support.servers import PostgresServer, RedisServer

SECTIONS = {
    "queueing": (queueing.measure, report.queueing),
    "scaling": (queueing.scaling, report.scaling),
    "default": (growth.default_budget, report.default_budget),
    "proxy": (proxy.measure, report.proxy),
    "users": (growth.users, report.users),
    "loop": (growth.loop, report.one_row("A loop's 500th call", "500", "its 50th", "50")),
    "flood": (neighbours.flood, report.one_row("A quiet tenant's p99 beside a flood", "beside", "alone", "alone")),
    "oversize": (neighbours.oversize, report.oversize),
    "history": (history.measure, report.history),
    "edit": (edit.measure, report.edit),
    "memory": (memory.measure, report.memory),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument("--locomo", type=Path, default=os.environ.get("LOCOMO", "locomo10.json"))
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--scale", type=float, default=1.0, help="below 1, a trial that leaves the docs alone")
    options = parser.parse_args()
    tune_for_starting()
    if not options.locomo.is_file():
        parser.error('the text comes from a file in LoCoMo\'s format: make bench ARGS="--locomo PATH"')

    with PostgresServer(durable=True) as postgres, RedisServer() as redis, tempfile.TemporaryDirectory() as folder:
        stage = Stage(postgres, redis, Path(folder), locomo.load(options.locomo), options.rounds, options.scale)
        for section in options.only:
            measure, tabulate = SECTIONS[section]
            samples = measure(stage)
            print(f"\n{tabulate(samples)}\n", flush=True)
            if options.scale == 1:
                report.write(ROOT / "docs/measurements/performance.md", section, tabulate(samples))


if __name__ == "__main__":
    main()
