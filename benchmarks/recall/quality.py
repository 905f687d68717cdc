"""The share of a question's evidence that recall finds, beside two baselines, and what each group of signals gains.

Every figure leaves out whole conversations: the weights that rank one are fitted on the others.

Usage: python -m benchmarks.recall.quality LOCOMO.json
"""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.recall import assistant, locomo
from benchmarks.recall.cases import Case, cases_of
from benchmarks.recall.fit import fit
from prebrief.pipeline.adapters.static_vectors import word_vectors
from prebrief.pipeline.rules.recall.vectors import Array
from prebrief.schemas.settings.recall import RecallSettings

ROOMS = (1200, 2000)

Folds = Sequence[Sequence[Case]]


def baseline(folds: Folds, score: Callable[[Case], Array]) -> list[float]:
    def share(case: Case, room: int) -> float:
        seqs = case.index.messages.seq[case.evidence.rows]
        return case.share_within(room, ((seq, None) for seq in seqs[np.lexsort((-seqs, -score(case)))].tolist()))

    return [mean(share(case, room) for fold in folds for case in fold) for room in ROOMS]


def held_out(folds: Folds, names: Sequence[str], *also_scored: Folds) -> list[float]:
    fitted = [fit([case for other in folds if other is not fold for case in other], names) for fold in folds]
    settings = RecallSettings()
    return [
        mean(case.share(weights, room, settings) for fold, weights in zip(scored, fitted, strict=True) for case in fold)
        for scored in (folds, *also_scored)
        for room in ROOMS
    ]


def show(label: str, shares: Sequence[float]) -> None:
    print(f"| {label} |", *(f"{100 * share:.1f} |" for share in shares), flush=True)


def main(path: str) -> None:
    chats = locomo.load(Path(path))
    reshaped = [assistant.reshaped(chat, [other for other in chats if other is not chat]) for chat in chats]
    folds, long = ([cases_of(chat, word_vectors()) for chat in each] for each in (chats, reshaped))
    names = list(folds[0][0].evidence.signals)
    print(f"{sum(map(len, folds))} questions, and {sum(map(len, long))} reshaped\n")
    print("| Ranking |", *(f"{kind}{room:,} tokens |" for kind in ("", "reshaped, ") for room in ROOMS))
    print("|---" * (1 + 2 * len(ROOMS)) + "|")
    scores: dict[str, Callable[[Case], Array]] = {
        "newest first": lambda case: case.evidence.rows,
        "BM25": lambda case: case.evidence.signals["words.bm25"],
    }
    for label, score in scores.items():
        show(label, baseline(folds, score) + baseline(long, score))
    groups = list(dict.fromkeys(name.split(".")[0] for name in names))
    show("words, chosen by belief for each token", held_out(folds, [n for n in names if n.startswith("words")], long))
    for group in groups[1:]:
        show(f"words + {group}", held_out(folds, [n for n in names if n.startswith(("words", group))], long))
    bare, bare_long = ([cases_of(chat, None) for chat in each] for each in (chats, reshaped))
    show('all, with embedder = "none"', held_out(bare, names, bare_long))
    show("all", held_out(folds, names, long))


if __name__ == "__main__":
    main(*sys.argv[1:])
