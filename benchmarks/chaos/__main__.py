"""python -m benchmarks.chaos [--events 5000] [--conversations 100] [--seed 1] [--without fencing|sweep]"""

import argparse
import signal
import sys
import tempfile
from pathlib import Path

from benchmarks.chaos.faults import FAULTS
from benchmarks.chaos.run import Options, run
from benchmarks.chaos.weakened import SAFEGUARDS


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chaos", description=__doc__)
    for name, default in Options._field_defaults.items():
        if isinstance(default, int | float):
            parser.add_argument(f"--{name}", type=type(default), default=default, help=f"default: {default}")
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=tuple(FAULTS), help="each comes once a round")
    parser.add_argument("--without", choices=SAFEGUARDS, help="take a safeguard out, to see the checks fail")
    parser.add_argument("--keep", type=Path, help="a new folder for the nodes' logs, and a failed run's database")
    given = vars(parser.parse_args())
    # So that the nodes and servers are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="prebrief-chaos-") as scratch:
        folder = (given.pop("keep") or Path(scratch)).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        report = run(Options(**given), folder, say=lambda line: print(line, file=sys.stderr, flush=True))
    print(report.as_markdown())
    return 1 if report.violations else 0


if __name__ == "__main__":
    sys.exit(main())
