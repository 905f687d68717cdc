"""Gives each policy its token counter. A vocabulary and its remembered counts are shared by the whole process."""

import logging
import threading
from functools import cache, lru_cache
from pathlib import Path

from prebrief.pipeline.adapters.vocabulary import PUBLISHED, find_vocabulary
from prebrief.pipeline.rules.tokens.counter import Measure, Memo, TokenCounter, by_bytes, by_characters, by_words
from prebrief.pipeline.rules.tokens.margins import margin_for
from prebrief.schemas.errors import SettingsError
from prebrief.schemas.policy import Policy

log = logging.getLogger(__name__)

_ESTIMATES: dict[str, Measure] = {"words": Memo(by_words).count, "characters": by_characters, "bytes": by_bytes}
_loaded: dict[str, Measure] = {}
_loading = threading.Lock()


def counter_for(
    policy: Policy, *, offline: bool, vocabulary_dir: Path | None = None, name: str | None = None
) -> TokenCounter:
    """`name` takes the place of the policy's counter. The result's `name` says which counter is really used."""
    return _counter(
        name or policy.counter, policy.model, policy.margin_factor, policy.margin_tokens, offline, vocabulary_dir
    )


@lru_cache(maxsize=256)
def _counter(
    name: str, model: str | None, factor: float | None, tokens: int | None, offline: bool, folder: Path | None
) -> TokenCounter:
    margin = margin_for(model, factor, tokens)
    if name in _ESTIMATES:
        return TokenCounter(name, _ESTIMATES[name], margin)
    if name not in PUBLISHED:
        raise SettingsError(f'There is no counter "{name}". Choose one of {", ".join([*PUBLISHED, *_ESTIMATES])}.')
    with _loading:
        measure = _exact_measure(name, offline, folder)
    return TokenCounter(name, measure, margin) if measure else TokenCounter("bytes", by_bytes, margin)


@cache
def _exact_measure(name: str, offline: bool, folder: Path | None) -> Measure | None:
    vocabulary = find_vocabulary(name, offline=offline, folder=folder)
    if vocabulary is None:
        log.warning(
            "The %s vocabulary was not found, so every byte counts as a token and contexts hold about a quarter of "
            'what they could. Run pip install "prebrief[offline]", or put %s.tiktoken in vocabulary_dir.',
            name,
            name,
        )
        return None
    return _loaded.setdefault(name, Memo(vocabulary.count).count)
