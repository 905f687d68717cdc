"""Fit the weights of recall's signals, and print them as the module pipeline/rules/recall/weights.py.

Usage: python -m benchmarks.recall.fit LOCOMO.json ACROSS.jsonl.xz ... > weights.py
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks.recall import across, locomo
from benchmarks.recall.cases import Case, cases_of
from prebrief.pipeline.adapters.static_vectors import word_vectors
from prebrief.pipeline.rules.recall.vectors import Array

PENALTY = 1.5
LEAST = {"words.bm25": 0.4, "related.bm25": 0.5, "related.cover": 0.5, "meaning.cosine": 0.6, "meaning.damped": 0.5}
"""LoCoMo's sessions are tidier than real ones, so left alone the fit trusts them over a message's own words."""
MOST = {"opening.is": 1.5, "advice.stated": 1.8}
"""LifeBench labels only opening messages, and PrefEval only preferences. Real evidence is less regular."""


def fit(cases: Sequence[Case], names: Sequence[str], prior: dict[str, float] | None = None) -> dict[str, float]:
    """The weights under which a softmax over each question's candidates finds its evidence likeliest."""
    table = np.concatenate([np.stack([case.evidence.signals[name] for name in names], axis=1) for case in cases])
    table = table.astype(np.float32)
    lean = np.concatenate([case.evidence.lean for case in cases])
    wanted = np.concatenate([_wanted(case) for case in cases])
    sizes = np.array([len(case.evidence.rows) for case in cases])
    starts = np.cumsum(sizes) - sizes
    mass = np.repeat(np.add.reduceat(wanted, starts), sizes)

    usual = np.array([(prior or {}).get(name, 0) for name in names])

    def loss(weights: Array) -> tuple[float, Array]:
        scores = table @ weights.astype(np.float32) + lean
        scores -= np.repeat(np.log(np.add.reduceat(np.exp(scores), starts)), sizes)
        slope = (np.exp(scores) * mass - wanted).astype(np.float32) @ table
        away = weights - usual
        return float(PENALTY / 2 * away @ away - wanted @ scores), slope + PENALTY * away

    bounds = [(LEAST.get(name), MOST.get(name)) for name in names]
    best = minimize(loss, np.full(len(names), 0.6), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    return dict(zip(names, np.round(best.x, 2).tolist(), strict=True))


def _wanted(case: Case) -> Array:
    seqs = case.index.messages.seq[case.evidence.rows]
    return np.isin(seqs, list(case.question.evidence)) / len(case.question.evidence)


def cases_in(chats: Sequence[locomo.Chat]) -> list[Case]:
    return [case for chat in chats for case in cases_of(chat, word_vectors()) if len(case.evidence.rows)]


def main(path: str, *others: str) -> None:
    one = cases_in(locomo.load(Path(path)))
    many = cases_in([chat for other in others for chat in across.load(Path(other))])
    names = list(one[0].evidence.signals)
    within = fit(one, names)
    wide = fit(many, names, within)
    # LoCoMo asks for no advice.
    within |= {name: weight for name, weight in wide.items() if name.startswith("advice.")}
    print(
        '"""The weight of each signal, as benchmarks/recall/fit.py prints it: in one conversation, and across many."""'
    )
    for title, weights in (("WEIGHTS", within), ("ACROSS", wide)):
        lines = (f'    "{name}": {weight},' for name, weight in sorted(weights.items()) if weight)
        print(f"\n{title} = {{", *lines, "}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
