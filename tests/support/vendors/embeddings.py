"""OpenAI's embeddings API. Texts that share words get vectors that are close."""

import base64
import re
import struct
import zlib

from tests.support.vendors.common import require

_DIMENSIONS = 64


def inputs(body, most):
    texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
    require(len(texts) <= most, f"Invalid 'input': array length must be {most} or less.", param="input")
    is_text = texts and all(isinstance(text, str) and text for text in texts)
    require(is_text, "Invalid 'input': expected strings that are not empty.", param="input")
    return texts


def answer(body, texts, measure):
    vectors = [_vector(text, body.get("dimensions") or _DIMENSIONS) for text in texts]
    if body.get("encoding_format") == "base64":
        vectors = [base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode() for vector in vectors]
    tokens = sum(map(measure, texts))
    return {
        "object": "list",
        "model": body["model"],
        "data": [{"object": "embedding", "index": n, "embedding": vector} for n, vector in enumerate(vectors)],
        "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
    }


def _vector(text, size):
    places = {zlib.crc32(word.encode()) % size for word in re.findall(r"\w+", text.lower())} or {0}
    return [len(places) ** -0.5 if n in places else 0.0 for n in range(size)]
