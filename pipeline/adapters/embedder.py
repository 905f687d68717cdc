"""Embedders from outside: an OpenAI-compatible endpoint, or the user's own code."""

import os
import pkgutil
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from prebrief.pipeline.rules.recall.vectors import Array
from prebrief.schemas.base import digest
from prebrief.schemas.errors import PrebriefError, SettingsError
from prebrief.schemas.settings.recall import EndpointSettings, RecallSettings

BATCH = 32
LONGEST_INPUT = 6000
"""Bytes. No tokenizer makes more tokens than that, and hosted models take 8,192."""
REST_SECONDS = 10
"""After a time-out, so that each turn of a batch does not wait for its own."""


class EmbedderError(PrebriefError):
    """An outside embedder failed. Recall can go on without it."""


class _RefusedError(EmbedderError):
    """An endpoint did not take a batch. Each has its own limit on their size, and its own words for it."""


class _FailedError(_RefusedError):
    """A 500, which some servers give for too large a batch. It may also be a passing fault, so it sets no limit."""


_MAY_BE_SIZE = {400: _RefusedError, 413: _RefusedError, 422: _RefusedError, 500: _FailedError}


class Embedder:
    """Sends bounded batches to code that is not ours, and checks what comes back."""

    def __init__(self, name: str, call: Callable[[list[str]], Any]) -> None:
        self.name = name
        self._call = call
        self._most = BATCH

    def embed(self, texts: Sequence[str], width: int | None = None) -> Array:
        """One row for each of at least one text."""
        batches: list[Array] = []
        most, limit, done = self._most, self._most, 0
        while done < len(texts):
            batch = [_sendable(text) for text in texts[done : done + most]]
            try:
                batches.append(self._batch(batch, width))
            except _RefusedError as error:
                if len(batch) == 1:
                    raise
                most = len(batch) // 2
                limit = limit if isinstance(error, _FailedError) else most
                continue
            width, done = batches[-1].shape[1], done + len(batch)
        self._most = limit
        return np.concatenate(batches)

    def _batch(self, texts: list[str], width: int | None) -> Array:
        try:
            answer = self._call(texts)
        except EmbedderError:
            raise
        except Exception as error:
            # Its message could quote a user's text.
            raise EmbedderError(f"The embedder {self.name} raised {type(error).__name__}.") from error
        try:
            rows = np.asarray(answer, np.float32)
        except (TypeError, ValueError):
            rows = np.zeros(0, np.float32)
        is_whole = rows.ndim == 2 and rows.size and rows.shape == (len(texts), width or rows.shape[1])
        if not is_whole or not np.isfinite(rows).all():
            raise EmbedderError(f"The embedder {self.name} must give each text as many finite numbers as any other.")
        return rows


def outside_embedder(settings: RecallSettings) -> Embedder | None:
    if settings.is_built_in:
        return None
    if settings.embedder == "openai" and settings.endpoint:
        return _endpoint(settings.endpoint)
    return _imported(settings.embedder)


def _sendable(text: str) -> str:
    # Endpoints refuse an empty input.
    return text[:LONGEST_INPUT].encode("utf-8", "replace")[:LONGEST_INPUT].decode("utf-8", "ignore").strip() or "."


@lru_cache(maxsize=16)
def _endpoint(settings: EndpointSettings) -> Embedder:
    import httpx2

    client = httpx2.Client(timeout=settings.timeout)
    url = f"{settings.base_url}/embeddings"
    options = {"dimensions": settings.dimensions} if settings.dimensions else {}
    rests_until = 0.0

    def call(texts: list[str]) -> Any:
        nonlocal rests_until
        if time.monotonic() < rests_until:
            raise EmbedderError(f"{url} timed out a moment ago.")
        kind = EmbedderError
        try:
            body = {"model": settings.model, "input": texts, **options}
            response = client.post(url, json=body, headers=_authorization(settings)).raise_for_status()
            return [row["embedding"] for row in sorted(response.json()["data"], key=lambda row: row.get("index", 0))]
        except httpx2.HTTPStatusError as error:
            cause = f"answered {error.response.status_code}"
            kind = _MAY_BE_SIZE.get(error.response.status_code, kind)
        except httpx2.TimeoutException:
            cause, rests_until = "timed out", time.monotonic() + REST_SECONDS
        except httpx2.HTTPError as error:
            cause = f"cannot be reached ({type(error).__name__})"
        except (ValueError, KeyError, TypeError, AttributeError):
            cause = "did not answer with embeddings"
        raise kind(f"{url} {cause}. Check [policy.recall.endpoint] and its key.")

    return Embedder(f"openai-{digest(settings.base_url, settings.model, settings.dimensions, length=12)}", call)


def _authorization(settings: EndpointSettings) -> dict[str, str]:
    if settings.api_key_env is None:
        return {}
    if not (key := os.environ.get(settings.api_key_env, "").strip()):
        raise EmbedderError(f"The embedder's key is missing. Set the environment variable {settings.api_key_env}.")
    return {"Authorization": f"Bearer {key}"}


@lru_cache(maxsize=16)
def _imported(path: str) -> Embedder:
    try:
        found = pkgutil.resolve_name(path)
        found = found() if isinstance(found, type) else found
    except Exception as error:
        raise EmbedderError(f'The embedder "{path}" cannot be loaded: {error}. Is it on the Python path?') from error
    call = getattr(found, "embed", found)
    if not callable(call):
        raise SettingsError(f'The embedder "{path}" must be a function of a list of texts, or have an embed method.')
    version = getattr(found, "name", None)
    return Embedder(f"{path}@{version}" if version else path, call)
