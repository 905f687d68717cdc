"""Precision and recall of the fact extractor, and wrong lines on a reply's length, on model-labelled messages.

    python benchmarks/labelled/measure.py [--misses]

`--misses` prints the mistakes on the tuning rows only, so that the held-out rows stay unseen.
"""

import argparse
import re
from pathlib import Path

from prebrief.pipeline.rules.facts.extract import extract
from prebrief.pipeline.rules.verbosity.detect import detect

HERE = Path(__file__).parent
DENIAL = re.compile(r"\b(?:not|no longer|dislikes|cannot|can't|used to|stopped|left|never)\b")
SHORT = ("terse", "concise")

Rows = list[tuple[str, str]]


def parts(name: str) -> dict[str, Rows]:
    lines = [line for line in (HERE / name).read_text(encoding="utf-8").splitlines() if not line.startswith("#")]
    rows = [(text, label) for text, _, label in (line.partition("\t") for line in lines)]
    return {"tuning": rows[::2], "held out": rows[1::2], "all": rows}


def states(fact: str, label: str) -> bool:
    fact = fact.lower()
    if label.startswith("!") and not DENIAL.search(fact):
        return False
    return all(word in fact for word in label.lstrip("!").split())


def score_facts(rows: Rows, *, misses: bool = False) -> dict[str, int]:
    counts = {"extracted": 0, "right": 0, "labelled": 0, "found": 0}
    for text, label in rows:
        labels = label.split(";") if label else []
        facts = [finding.text for finding in extract(text)]
        wrong = [fact for fact in facts if not any(states(fact, each) for each in labels)]
        missed = [each for each in labels if not any(states(fact, each) for fact in facts)]
        counts["extracted"] += len(facts)
        counts["right"] += len(facts) - len(wrong)
        counts["labelled"] += len(labels)
        counts["found"] += len(labels) - len(missed)
        if misses and (wrong or missed):
            print(f"  {text!r}: wrong {wrong}, missed {missed}")
    return counts


def score_verbosity(rows: Rows, *, misses: bool = False) -> tuple[int, int]:
    """How many messages get a line, and how many of those lines pull the other way than the label."""
    lines = [(text, label, choice.level) for text, label in rows if (choice := detect(text, (), None)).line]
    wrong = [(text, label, level) for text, label, level in lines if (level in SHORT) != (label in SHORT)]
    for text, label, level in wrong if misses else ():
        print(f"  {text!r}: {level}, labelled {label}")
    return len(lines), len(wrong)


def share(part: int, whole: int) -> str:
    return f"{part / whole:.1%} ({part}/{whole})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--misses", action="store_true")
    misses = parser.parse_args().misses
    for part, rows in parts("facts.tsv").items():
        counts = score_facts(rows, misses=misses and part == "tuning")
        precision, recall = share(counts["right"], counts["extracted"]), share(counts["found"], counts["labelled"])
        print(f"facts, {part}: {len(rows)} messages, precision {precision}, recall {recall}")
    for part, rows in parts("verbosity.tsv").items():
        lines, wrong = score_verbosity(rows, misses=misses and part == "tuning")
        print(f"verbosity, {part}: a line for {share(lines, len(rows))}, against the label {share(wrong, lines)}")


if __name__ == "__main__":
    main()
