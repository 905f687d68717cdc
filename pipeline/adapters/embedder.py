"""Texts as unit vectors: built in, from an OpenAI-compatible endpoint, or from the user's own code."""

import os
import pkgutil
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from prebrief.pipeline.adapters import static_vectors
from prebrief.pipeline.rules.recall.indexing import searched
from prebrief.pipeline.rules.recall.terms import terms
from prebrief.pipeline.rules.recall.vectors import Array, lengths
from prebrief.schemas.base import digest
from prebrief.schemas.errors import SettingsError, UnavailableError
from prebrief.schemas.recall_settings import EndpointSettings, RecallSettings

BATCH = 64
LONGEST_INPUT = 6000
"""Bytes. No tokenizer makes more tokens than that, and hosted models take 8,192."""


class Embedder(Protocol):
    @property
    def name(self) -> str:
        """Changes whenever the vectors would."""

    def embed(self, texts: Sequence[str]) -> Array:
        """One float32 row of length 1 for each text. A text with no meaning may get zeros."""


class StaticEmbedder:
    name = static_vectors.NAME

    def embed(self, texts: Sequence[str]) -> Array:
        vectors = static_vectors.word_vectors()
        rows = np.zeros((len(texts), vectors.table.shape[1]), np.float32)
        for row, text in zip(rows, texts, strict=True):
            words = list(dict.fromkeys(term.word for term in terms(searched(text))))
            row[:] = vectors.of(vectors.pieces(words)).sum(axis=0)
        return _unit(rows)


class OutsideEmbedder:
    """Sends bounded batches to code that is not ours, and checks what comes back."""

    def __init__(self, name: str, call: Callable[[list[str]], Any]) -> None:
        self.name = name
        self._call = call

    def embed(self, texts: Sequence[str]) -> Array:
        # Endpoints refuse an empty input.
        cut = [text.encode("utf-8", "replace")[:LONGEST_INPUT].decode("utf-8", "ignore").strip() or "." for text in texts]
        batches = [self._batch(cut[start : start + BATCH]) for start in range(0, len(cut), BATCH)]
        return _unit(np.concatenate(batches)) if batches else np.zeros((0, 0), np.float32)

    def _batch(self, texts: list[str]) -> Array:
        answer = self._call(texts)
        try:
            rows = np.asarray(answer, np.float32)
        except (TypeError, ValueError):
            rows = np.zeros(0, np.float32)
        if rows.ndim != 2 or len(rows) != len(texts) or not rows.size or not np.isfinite(rows).all():
            raise SettingsError(f"The embedder {self.name} must give one row of finite numbers for each text.")
        return rows


def embedder_for(settings: RecallSettings) -> Embedder | None:
    if settings.embedder == "none":
        return None
    if settings.embedder == "static":
        return StaticEmbedder()
    if settings.embedder == "openai" and settings.endpoint:
        return _endpoint(settings.endpoint)
    return _imported(settings.embedder)


@lru_cache(maxsize=16)
def _endpoint(settings: EndpointSettings) -> Embedder:
    import httpx

    client = httpx.Client(timeout=settings.timeout)
    url = f"{settings.base_url}/embeddings"
    options = {"dimensions": settings.dimensions} if settings.dimensions else {}

    def call(texts: list[str]) -> Any:
        try:
            body = {"model": settings.model, "input": texts, **options}
            response = client.post(url, json=body, headers=_authorization(settings)).raise_for_status()
            return [row["embedding"] for row in sorted(response.json()["data"], key=lambda row: row.get("index", 0))]
        except httpx.HTTPStatusError as error:
            cause = f"answered {error.response.status_code}"
        except httpx.HTTPError as error:
            cause = f"cannot be reached ({type(error).__name__})"
        except (ValueError, KeyError, TypeError, AttributeError):
            cause = "did not answer with embeddings"
        raise UnavailableError(f"{url} {cause}. Check [policy.recall.endpoint] and its key.")

    return OutsideEmbedder(f"openai-{digest(settings.base_url, settings.model, settings.dimensions, length=12)}", call)


def _authorization(settings: EndpointSettings) -> dict[str, str]:
    if settings.api_key_env is None:
        return {}
    if not (key := os.environ.get(settings.api_key_env, "").strip()):
        raise SettingsError(f"The embedder's key is missing. Set the environment variable {settings.api_key_env}.")
    return {"Authorization": f"Bearer {key}"}


@lru_cache(maxsize=16)
def _imported(path: str) -> Embedder:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise SettingsError(f'The embedder "{path}" cannot be loaded: {error}. Is it on the Python path?') from error
    found = found() if isinstance(found, type) else found
    call = getattr(found, "embed", found)
    if not callable(call):
        raise SettingsError(f'The embedder "{path}" must be a function of a list of texts, or have an embed method.')
    version = getattr(found, "name", None)
    return OutsideEmbedder(f"{path}@{version}" if version else path, call)


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.maximum(lengths(rows), 1e-12)[:, None], np.float32)
