"""Cheap reading of chat text: words, sentences, and what is quoted. Callers bound the text first, with `ends`."""

import re

from prebrief.pipeline.rules.text.markup import one_line as one_line
from prebrief.pipeline.rules.text.stop_words import COMMON_HAN, COMMON_WORDS

OPENING, ENDING = 3000, 1000

_SPACED = bytes(byte if chr(byte).isalnum() and byte < 128 else 32 for byte in range(256))
_OTHER_LETTERS = re.compile("[\u00c0-\u1fff\u2c00-\ufdff\ufe70-\U0001efff\U00020000-\U0003ffff]")
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]+|(?:[^\W_{_UNSPACED}]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])+")
_UNSPACED_START = re.compile(f"[{_UNSPACED}]")
_NOUN_RUN = re.compile(f"[\u30a0-\u30ff]{{2,}}|[\u0e00-\u0eff]{{2,}}|[^{COMMON_HAN}\u0e00-\u30ff]{{2,}}")
_BREAK = re.compile(r"[.!?…]\s|[。！？\n]")
_ABBREVIATION = re.compile(r"(?<![\w'’])(?:Mr|Mrs|Ms|Dr|Prof|St|Mt|vs|e\.g|i\.e|[A-Z]\.[A-Z])\.\Z")
_QUOTED = re.compile(r"\"[^\"]{0,600}\"|“[^“”]{0,600}”|«[^«»]{0,600}»|「[^「」]{0,600}」|(?<!\w)'[^\n]{8,200}?'(?!\w)")
_QUOTE_MARK = re.compile(r"[\"“«「]|(?<!\w)'")
QUOTATION = "\ufffc"


def ends(text: str) -> str:
    """The opening and the end of a long text, which is where people say what they want."""
    if len(text) <= OPENING + ENDING + 3:
        return text
    # A quoted line that is cut stays quoted.
    mark = "> " if text[text.rfind("\n", 0, -ENDING) + 1 : -ENDING].lstrip().startswith(">") else ""
    return f"{text[:OPENING]}…\n{mark}…{text[-ENDING:]}"


def plain(text: str) -> str:
    """With the typographer's apostrophes as the keyboard's."""
    return text if text.isascii() else text.replace("’", "'").replace("‘", "'")


def word_list(text: str) -> frozenset[str]:
    return frozenset(text.split())


def in_ascii_letters(text: str) -> bool:
    """Whatever its punctuation and emoji."""
    return text.isascii() or not _OTHER_LETTERS.search(text)


def spaced(text: str) -> bytes:
    """In lower case, with a space for each byte that is no ASCII letter or digit."""
    return text.encode(errors="replace").lower().translate(_SPACED)


def words(text: str) -> set[str]:
    """The distinct words, in lower case. Scripts without spaces give pairs of characters."""
    if in_ascii_letters(text):
        return set(spaced(text).decode().split())
    found = set()
    for word in _WORD.findall(text.lower()):
        if not _UNSPACED_START.match(word):
            found.add(word)
            continue
        for run in _NOUN_RUN.findall(word):
            whole = len(run) <= 3 or "\u30a0" <= run[0] <= "\u30ff"
            found.update([run] if whole else (run[at : at + 2] for at in range(len(run) - 1)))
    return found


def content_words(text: str) -> set[str]:
    return words(text) - COMMON_WORDS


def subject_of(value: str) -> str:
    """One spelling for the key of a fact, so that "Peanuts" and "peanut" compete."""
    found = [word.removesuffix("s") for word in re.findall(r"[\w+#]+", value.lower())]
    return " ".join(word for word in found if word not in ("a", "an", "the", "to"))[:120]


def sentences(text: str) -> list[str]:
    found, start = [], 0
    for mark in _BREAK.finditer(text):
        stop = mark.start() + 1
        if text[stop - 1] == "." and _ABBREVIATION.search(text, max(start, stop - 5), stop):
            continue
        found.append(text[start:stop].strip())
        start = stop
    found.append(text[start:].strip())
    return [sentence for sentence in found if sentence]


def without_code(text: str) -> str:
    return "\n".join(text.split("```")[::2]) if "```" in text else text


def without_quoted_lines(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not line.lstrip().startswith(">")) if ">" in text else text


def own_words(text: str) -> str:
    """Without code and quoted lines, and with each quotation as one placeholder."""
    # Quoted lines go first, since what follows a fence inside one would lose its mark.
    text = without_code(without_quoted_lines(plain(text)))
    if text.isascii() and '"' not in text and " '" not in text and not text.startswith("'"):
        return text
    return _QUOTED.sub(QUOTATION, text) if _QUOTE_MARK.search(text) else text


def is_question(sentence: str) -> bool:
    return sentence.rstrip("!.) ").endswith(("?", "？"))


def clipped(text: str, length: int) -> str:
    """At most `length` characters, cut at a word where there is one near."""
    if len(text) <= length:
        return text
    cut = text.rfind(" ", length // 2, length)
    return text[: cut if cut > 0 else max(0, length - 1)].rstrip(" ,;:-") + "…"
