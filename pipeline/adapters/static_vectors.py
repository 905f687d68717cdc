"""The built-in word vectors: wordllama's weights (MIT), read from its wheel.

Importing wordllama would try a download and keep the table as 32 MB of floats. Here it is 4 MB of bytes.
"""

import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from prebrief.pipeline.rules.recall.vectors import STEP, Array, WordVectors
from prebrief.pipeline.rules.text.erasable_cache import remembered
from prebrief.schemas.errors import SettingsError

NAME = "static-l2-supercat-128"

_WEIGHTS = "weights/l2_supercat_256.safetensors"
_TOKENIZER = "tokenizers/l2_supercat_tokenizer_config.json"
_FIRST_PIECE = 259  # Before it come markers and raw bytes, which mean nothing.
_COLUMNS = 128  # The first half of each vector, which it was trained to allow, ranks as well as the whole.
_ROWS_AT_ONCE = 2000

_loading = threading.Lock()


def word_vectors() -> WordVectors:
    with _loading:
        return _load()


@cache
def _load() -> WordVectors:
    from tokenizers import Tokenizer

    model = Tokenizer.from_file(str(_packaged(_TOKENIZER))).model

    @remembered(16_384)
    def split(word: str) -> tuple[int, ...]:
        # Words arrive in lower case, but "Paris" is one meaningful piece where "paris" is two empty ones.
        best: list[Any] = []
        for form in (word, word.title(), word.upper()):
            found = model.tokenize(f"▁{form}")
            best = found if not best or len(found) < len(best) else best
            if len(best) == 1:
                break
        pieces = tuple(piece.id for piece in best if piece.value != "▁")
        return pieces if min(pieces, default=0) >= _FIRST_PIECE else ()

    return WordVectors(_table(), split)


def _table() -> Array:
    from safetensors import safe_open

    with safe_open(_packaged(_WEIGHTS), framework="np") as file:
        weights = file.get_slice("embedding.weight")
        rows = weights.get_shape()[0]
        table = np.zeros((rows, _COLUMNS), np.int8)
        for start in range(_FIRST_PIECE, rows, _ROWS_AT_ONCE):
            end = min(start + _ROWS_AT_ONCE, rows)
            table[start:end] = np.rint(weights[start:end][:, :_COLUMNS].astype(np.float32) / STEP).clip(-127, 127)
    return table


def _packaged(name: str) -> Path:
    spec = find_spec("wordllama")
    path = Path(spec.origin).parent / name if spec and spec.origin else None
    if path is None or not path.is_file():
        raise SettingsError(
            f'The built-in embedder needs {name} from the wordllama package. Run: pip install "wordllama>=0.4,<0.5", '
            'or set embedder = "none" in [policy.recall].'
        )
    return path
