"""Text as search terms: folded, stemmed, and cut into pairs of characters where a script has no spaces."""

import hashlib
import re
import threading
import unicodedata
from typing import NamedTuple

import Stemmer

from prebrief.pipeline.rules.recall.english import BASE_FORMS, STOP_WORDS
from prebrief.pipeline.rules.text.erasable_cache import remembered

LONGEST_WORD = 40

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002fa1f"
# Korean has spaces, but its particles join the noun, so pairs serve it better than words.
_UNSPACED = f"{_HAN}\u3041-\u30fa\u30fc\uac00-\ud7a3\u0e01-\u0e4e\u0e81-\u0ecd\u1000-\u1049\u1780-\u17d3"
# Python's \w leaves out the vowel signs of Indic scripts.
_LETTER = rf"(?:[^\W\d_{_UNSPACED}]|[\u0900-\u0963\u0971-\u0dff])"
_WORD = re.compile(rf"[{_UNSPACED}]+|{_LETTER}+(?:'{_LETTER}+)?|\d+")
_ASCII_WORD = re.compile(r"[a-z]+(?:'[a-z]+)?|[0-9]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_IDEOGRAPH = re.compile(f"[{_HAN}]")
_ACCENT = re.compile("[\u0300-\u036f\u0591-\u05c7\u0640\u064b-\u065f]")
_PLAIN_LETTERS = str.maketrans({"’": "'", "ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe"})
_CLITICS = frozenset(["s", "d", "m", "ll", "re", "ve"])
_OTHER_STOP_WORDS = frozenset(
    "el la los las un una unos del al que por para es mi mis tu su se lo yo de en cual como donde cuando "  # noqa: SIM905
    "le les une des du et est je il elle nous vous mon ma mes ce qui quel quelle dans sur avec pas ou "
    "der das ein eine und ist ich wir sie mein meine nicht zu mit von auf wie wo dem "
    "os um uma em nao meu minha eu qual onde di che non mio het een ik "
    "и в не на я что с а как это по у мой моя мы ты где "
    "的 了 是 我 你 他 她 它 们 吗 呢 吧 啊 在 有 和 也 都 就 这 那 什 么 不 个 一 我们 什么 我的 "
    "哪 么 些 为 于 与 及 其 之 此 并 而 或 但 被 把 对 从 到 中 后 前 时 次 几 多 少 "
    "哪些 哪个 哪一 多少 几次 是在 是什 了什 了哪 是哪 在哪 具体 分别 请问 "
    "です ます した まし すか ので".split()
)
_PARTICLES = frozenset("的了吗呢吧啊我你他她を")
"""They stand between words, so a pair of characters that has one is no word."""
_SCRIPT_STEMMERS = (("\u0370", "\u03ff", "greek"), ("\u0400", "\u04ff", "russian"), ("\u0600", "\u06ff", "arabic"))

_stemmers = threading.local()


class Term(NamedTuple):
    word: str
    key: int
    """A hash of the word."""
    stem: int
    """A hash of its stem. Words match exactly when this is equal."""


def bounded(text: str, most: int) -> str:
    """All of a text, or the opening and the end of a long one: people ask before or after what they paste."""
    return text if len(text) <= most else f"{text[: most // 2]}\n{text[-(most // 2) :]}"


def fold(text: str) -> str:
    """Lower case, with no accents and no width or ligature variants."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def words(text: str) -> list[str]:
    """Every word, folded. Stop words are still among them."""
    folded = fold(text)
    if folded.isascii():
        if folded.isalpha():
            return [folded[:LONGEST_WORD]]
        return [word[:LONGEST_WORD] for word in _ASCII_WORD.findall(folded)]
    found: list[str] = []
    for run in _WORD.findall(folded):
        if not _IS_UNSPACED.match(run):
            found.append(run[:LONGEST_WORD])
            continue
        for place, character in enumerate(run):
            # In Korean the stem of a word comes first, and can be one syllable.
            if len(run) == 1 or _IDEOGRAPH.match(character) or (not place and "\uac00" <= character <= "\ud7a3"):
                found.append(character)
            if place + 1 < len(run):
                found.append(run[place : place + 2])
    return found


@remembered(16_384)
def term(word: str) -> Term | None:
    """The term for a folded word; none for a stop word."""
    head, _, tail = word.partition("'")
    if tail == "t":
        return None
    if tail:
        word = head if tail in _CLITICS else tail if len(head) <= 2 else head + tail
    if word in STOP_WORDS or word in _OTHER_STOP_WORDS or not _PARTICLES.isdisjoint(word):
        return None
    return Term(word, _hash(word), _hash(_stem(BASE_FORMS.get(word, word))))


def terms(text: str) -> list[Term]:
    return [found for found in map(term, words(text)) if found]


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(_IS_UNSPACED.match(word))


def _stem(word: str) -> str:
    language = next((name for low, high, name in _SCRIPT_STEMMERS if low <= word[0] <= high), "english")
    # A stemmer keeps state between calls, so each thread has its own.
    if not hasattr(_stemmers, language):
        setattr(_stemmers, language, Stemmer.Stemmer(language, 0))
    return str(getattr(_stemmers, language).stemWord(word))


def _hash(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode("utf-8", "replace"), digest_size=8).digest(), signed=True)
