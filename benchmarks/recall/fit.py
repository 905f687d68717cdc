"""Fit the weights of recall's signals, and print them as the module pipeline/rules/recall/weights.py.

Usage: python -m benchmarks.recall.fit LOCOMO.json > weights.py
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks.recall import locomo
from benchmarks.recall.cases import Case, cases_of
from prebrief.pipeline.adapters.static_vectors import word_vectors
from prebrief.pipeline.rules.recall.vectors import Array

PENALTY = 1.5
LEAST = {"words.bm25": 0.4, "related.bm25": 0.5, "related.cover": 0.5, "meaning.cosine": 0.6, "meaning.damped": 0.5}
"""LoCoMo's sessions are tidier than real ones, so left alone the fit trusts them over a message's own words."""


def fit(cases: Sequence[Case], names: Sequence[str]) -> dict[str, float]:
    """The weights under which a softmax over each question's candidates finds its evidence likeliest."""
    table = np.concatenate([np.stack([case.evidence.signals[name] for name in names], axis=1) for case in cases])
    table = table.astype(np.float32)
    lean = np.concatenate([case.evidence.lean for case in cases])
    wanted = np.concatenate([_wanted(case) for case in cases])
    sizes = np.array([len(case.evidence.rows) for case in cases])
    starts = np.cumsum(sizes) - sizes
    mass = np.repeat(np.add.reduceat(wanted, starts), sizes)

    def loss(weights: Array) -> tuple[float, Array]:
        scores = table @ weights.astype(np.float32) + lean
        scores -= np.repeat(np.log(np.add.reduceat(np.exp(scores), starts)), sizes)
        slope = (np.exp(scores) * mass - wanted).astype(np.float32) @ table
        return float(PENALTY / 2 * weights @ weights - wanted @ scores), slope + PENALTY * weights

    bounds = [(LEAST.get(name), None) for name in names]
    best = minimize(loss, np.full(len(names), 0.6), jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-6})
    return dict(zip(names, np.round(best.x, 2).tolist(), strict=True))


def _wanted(case: Case) -> Array:
    seqs = case.index.messages.seq[case.evidence.rows]
    return np.isin(seqs, list(case.question.evidence)) / len(case.question.evidence)


def main(path: str) -> None:
    cases = [case for chat in locomo.load(Path(path)) for case in cases_of(chat, word_vectors())]
    weights = fit(cases, list(cases[0].evidence.signals))
    print('"""The weight of each signal, as benchmarks/recall/fit.py prints it."""\n\nWEIGHTS = {')
    print(*(f'    "{name}": {weight},' for name, weight in sorted(weights.items())), "}", sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
