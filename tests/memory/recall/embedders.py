"""Embedders as a user would write them. They know one thing that the built-in one cannot: a zorblat is a quinx."""

seen: list[str] = []


def private_words(texts: list[str]) -> list[list[float]]:
    seen.extend(texts)
    return [[1.0, 0.0] if "zorblat" in text or "quinx" in text else [0.0, 1.0] for text in texts]


class Wider:
    name = "2"

    def embed(self, texts: list[str]) -> list[list[float]]:
        return [[0.0, 0.0, *row] for row in private_words(texts)]


def broken(texts: list[str]) -> None:
    raise RuntimeError(f"cannot embed {texts}")


def ragged(texts: list[str]) -> list[list[float]]:
    return [[1.0] * (len(text) % 3 + 1) for text in texts]
