"""The marks that set the application's text apart in a request, and the escaping that keeps users' text out of them."""

import re

BLOCK_OPEN = "<context>\n"
BLOCK_CLOSE = "</context>"
SECTION_CLOSE = "</section>\n"
SUMMARY_OPEN = "[Conversation summary from earlier: "

_HIDDEN = r"[\s\u00ad\u200b-\u200f\u2060\ufeff]{0,64}+"
_TAG = re.compile(rf"[<＜](?={_HIDDEN}[/／]?{_HIDDEN}(?:context|section|session)\b)", re.IGNORECASE)
_SUMMARY = re.compile(rf"\[(?={_HIDDEN}conversation\s+summary)", re.IGNORECASE)
_LINE_BREAK = re.compile(r"\r\n|[\n\r\v\f\x85\u2028\u2029]")


def escape(text: str) -> str:
    """Text that can neither open nor close a block. All else, code and HTML too, stays as it was written."""
    if "<" in text or "＜" in text:
        text = _TAG.sub("&lt;", text)
    return _SUMMARY.sub("&#91;", text) if "[" in text else text


def indented(text: str) -> str:
    """Later lines of an entry are indented, so that they cannot pass for an entry or a date of their own."""
    return text if text.isprintable() else _LINE_BREAK.sub("\n ", text)


def one_line(text: str) -> str:
    return " ".join(text.split())


def section_open(name: str) -> str:
    label = re.sub(r"[^\w.-]", "_", name)
    return f'<section name="{label}">\n'


def session_mark(started: str) -> str:
    return f'<session started="{started}"/>\n'


def classic_summary(text: str) -> str:
    return SUMMARY_OPEN + text.replace("[", "(").replace("]", ")") + "]"
