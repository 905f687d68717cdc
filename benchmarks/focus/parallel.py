"""What three providers that each wait 200 ms add to a live turn, from its sending to the end of its join.

python benchmarks/focus/parallel.py [--turns 20]
"""

import argparse
import statistics
import time
from tempfile import TemporaryDirectory

from prebrief import Client, Provider, Settings, Turn


class Slow(Provider):
    waits_on_io = True

    def build(self, turn: Turn) -> str:
        time.sleep(0.2)
        return f"An answer from {self.name}."


def median_milliseconds(count: int, turns: int) -> float:
    providers = {f"slow{number}": {"use": "__main__:Slow"} for number in range(count)}
    seconds = []
    with TemporaryDirectory() as folder:
        settings = Settings.model_validate(
            {"database_url": f"sqlite:///{folder}/b.db", "policy": {"providers": providers}}
        )
        with Client(settings) as client, client.workers():
            for number in range(turns + 1):
                began = time.time()
                context = client.wait_for_context(client.send({"conversation": f"c{number}", "text": "Hello"})[0])
                if context.degraded or not providers.keys() <= {row.section for row in context.receipt}:
                    raise SystemExit(f"A section is missing from turn {number}.")
                status = client.turn_status(context.turn)
                seconds.append(status.timeline["join"][1] - began)
    return statistics.median(seconds[1:]) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=20)
    turns = parser.parse_args().turns
    times = {count: median_milliseconds(count, turns) for count in (0, 1, 3)}
    print("| Providers of 200 ms | Median ms a turn | Added |\n|---|---|---|")
    for count, taken in times.items():
        print(f"| {count} | {taken:.0f} | {taken - times[0]:.0f} |")


if __name__ == "__main__":
    main()
