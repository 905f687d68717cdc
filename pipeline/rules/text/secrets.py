"""Passwords, card numbers and keys, which must not be copied into facts or summaries. Errs towards yes."""

import re

from prebrief.pipeline.rules.text import sentences
from prebrief.schemas.event import Message

WITHHELD = "[secret withheld]"

_NAMES = (
    r"pass(?:word|wd|code|phrase| word| phrase)s?|pwd?|pin(?: code| number)?|cvv2?|cvc|ssn|otp|iban|credentials?|secret"
    r"|(?:api|access|secret|private|licen[cs]e|ssh|recovery)[ _-]?key|(?:api|access|auth|bearer|refresh)[ _-]?token"
    r"|(?:security|verification|door|gate|alarm|access|recovery|backup|2fa|one-time|login|safe) code"
    r"|(?:card|account|routing|passport|social security) (?:number|no)|(?:seed|recovery) phrase|security answer"
    r"|contraseña|senha|passwort|kennwort|mot de passe|пароль"
)
_HINT = re.compile(
    rb" (?:pass(?:[wcp]| )|pwd? |pin[ 0-9]|cv[vc]|ssn|otp|iban|credential|secret|key|token|code|phrase|security|senha"
    rb"|kennwort|passe |log ?in|card n|account n|routing n|api|access[kt]|authtoken|privatekey|sshkey)"
)
_NAMED = re.compile(rf"(?<![a-z])(?:{_NAMES})(?![a-z])|密码|密碼|口令|パスワード|暗証番号|비밀번호")
_GIVES_VALUE = re.compile(
    r"""^['"]?\s{0,3}[:=：是はは는]|^[^.!?]{0,50}?(?:\b(?:is|was|are|to|es|ist|est|é)\s|[:=]|\d)|^'s """
)
_STRONG = re.compile(r"\b(?:as|is|for) (?:my|the|our|a) (?:\w+ )?(?:password|passcode|passphrase|pin)\b")
_LOGIN = re.compile(
    r"\b(?:token|key|log ?in(?: with)?|pass)['\"]?(?: is| ?[:=])? ?['\"]?(?=\S{0,40}\d)(?=\S{0,40}[a-z])\S{6}"
)
_SHAPED = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|\b(?:[sr]k[-_]|gh[pousr]_|github_pat_|xox[abprs]-|glpat-|hf_|whsec_|AKIA|AIza"
    r"|eyJ)[\w-]{12}|://[^\s/:@]{0,64}:[^\s/@]{1,128}@|\b\d{3}-\d\d-\d{4}\b|\b[A-Z]{2}\d\d(?: ?[A-Z\d]{4}){3}"
    r"|(?<!\d)\d{4}([ .-]?)\d{4,6}\1\d{4,5}(?:\1\d{1,7})?(?!\d)(?<=[\d .-]{13})"
)
_LONG_RUN = re.compile(r"[A-Za-z0-9+_=-]{24,}")
# Every shape has four digits in a row, or a long run with no space.
_DIGITS = bytes(48 if chr(byte) in "0123456789" else 32 for byte in range(256))
_RUNS = bytes(32 if byte <= 32 else 120 for byte in range(256))
_ASKS = re.compile(r"\?|？|\b(?:enter|send|give|provide|type|confirm|tell|share|need)\b")


def holds_secret(text: str) -> bool:
    """Reads the part of a long text that facts and summaries can be made from: its opening and its end."""
    text = sentences.ends(text)
    if _may_name_one(text):
        lowered = text.lower()
        if _STRONG.search(lowered) or _LOGIN.search(lowered):
            return True
        if any(_has_value(name, lowered[name.end() : name.end() + 80]) for name in _NAMED.finditer(lowered)):
            return True
    raw = text.encode(errors="replace")
    if b"0000" not in raw.translate(_DIGITS) and b"x" * 14 not in raw.translate(_RUNS) and b"-----" not in raw:
        return False
    return bool(_SHAPED.search(text)) or any(map(_looks_random, _LONG_RUN.findall(text)))


def _may_name_one(text: str) -> bool:
    return bool(_HINT.search(sentences.spaced(f" {text} "))) or not sentences.in_ascii_letters(text)


def _has_value(name: re.Match[str], after: str) -> bool:
    if name.group() in ("secret", "pin", "credential", "credentials"):  # everyday words too
        return bool(re.match(r"""['"]? ?[:=]|[^.!?]{0,30}\d{3}| is \S{0,30}[\d_]""", after))
    return bool(_GIVES_VALUE.search(after))


def _looks_random(run: str) -> bool:
    return any(len(part) >= 20 and not part.isalpha() and not part.isdigit() for part in re.split("[-_]", run))


def asks_for_secret(text: str) -> bool:
    """Then the answer may be the bare secret, with nothing in it to tell."""
    lowered = text[-300:].lower()
    return bool(_may_name_one(lowered) and _NAMED.search(lowered) and _ASKS.search(lowered))


def without_secrets_after(message: Message, last: Message | None) -> str:
    """A short answer to the assistant's "what is your PIN?" is withheld whole."""
    answers = last is not None and last.role == "assistant" and message.role == "user" and len(message.text) <= 80
    return WITHHELD if last and answers and asks_for_secret(last.text) else without_secrets(message.text)


def without_secrets(text: str) -> str:
    """The text with a marker for each sentence that holds a secret."""
    text = sentences.ends(text)
    if not holds_secret(text):
        return text
    kept: list[str] = []
    follows = False
    for sentence in sentences.sentences(text):
        if "PRIVATE KEY" in sentence:
            return " ".join([*kept, WITHHELD])
        secret = holds_secret(sentence)
        if not secret and not follows:
            kept.append(sentence)
        elif kept[-1:] != [WITHHELD]:
            kept.append(WITHHELD)
        # "My password is:" has its value on the next line.
        follows = bool(_NAMED.search(sentence.lower())) and sentence.endswith((":", "：", "=", " is"))
    return " ".join(kept) if WITHHELD in kept else WITHHELD
