"""WhatsApp's text export: `[date, time] Name: text` on iOS, `date, time - Name: text` on Android."""

import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime

from prebrief.importers.document import Document
from prebrief.importers.identity import Ids
from prebrief.importers.times import CLOCK, NUMERIC_DATE, Times
from prebrief.schemas.base import Json, digest
from prebrief.schemas.event import MAX_EVENT_BYTES

_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2066\u2067\u2068\u2069\u061c\u200b\u202d\u202e\u2060"
_NO_MARKS = dict.fromkeys(map(ord, _MARKS))
_DATE, _TIME = f"(?P<date>{NUMERIC_DATE})", f"[{_MARKS}]*(?P<time>{CLOCK})"
_STAMP = rf"{_DATE}(?P<gap>[,،]?\s*(?:(?:klo|kl\.?|às|à|um|at)\s)?){_TIME}"
# Saving in Windows-1252 turns the invisible marks and the narrow space before PM into question marks.
_HEADERS = tuple(
    re.compile(rf"[{_MARKS} ?]*{header}", re.I)
    for header in (rf"\[{_STAMP}\]\s", rf"{_STAMP}\s[-–]\s", rf"\[{_TIME}(?P<gap>,\s){_DATE}\]\s", rf"{_STAMP}:\s")
)
_LIKE_A_HEADER = re.compile(rf"\W{{0,3}}{NUMERIC_DATE}\D{{1,8}}\d\d?[:.]\d\d.{{1,100}}: ")
_AUTHOR = re.compile(r"(.{1,100}?):(?:[ \xa0]|$)")
_ACTION = re.compile(r" (changed (the|this|their) |created (the )?group|pinned a message)")
_FILE_NAME = re.compile(
    r"(?:WhatsApp[ -]Chat (?:with|mit|met|-)|Chat de WhatsApp con|Chat WhatsApp con|Discussion WhatsApp avec"
    r"|Conversa (?:do|no) WhatsApp com|Чат WhatsApp с|Chat WhatsApp dengan) (.+?)(?: ?\(\d+\))?(?:\.txt|\.zip)?"
)
_MEDIA = re.compile(
    r"<[^<>\n]{0,30}(?:omitted|ausgeschlossen|omitid[oa]s?|omis|omess[oi]|ocult[oa]|weggelaten)[^<>\n]{0,30}>"
    r"|<[^\W\d_][^<>\n@/=]{1,60}>$|null\Z"
    r"|<(?:attached|Anhang|adjunto|pièce jointe|allegato|anexado) ?: [^<>\n]+>"
    r"|(?:image|video|audio|sticker|GIF|document|Contact card|video note) omitted$"
    r"|(?:Bild|Video|Audio|Sticker|GIF|imagen?|imagem|immagine|vídeo|áudio|figurinha) "
    r"(?:weggelassen|omitid[oa]|absente?|omess[oa]|ocultad[oa])$"
    r"|[^\n]{1,200}\.\w{2,5} \((?:file attached|Datei angehängt|archivo adjunto|fichier joint|arquivo anexado)\)",
    re.I | re.M,
)
# In any language: a mark that is invisibly set off, or a short sentence in a script of its own or with a capital.
_EDITED = re.compile(
    r"(?<=\S) ?(?:\u200e<[^<>\n]{1,60}>|<(?:[A-ZÀ-Þ][^\W\d_]*(?: [^\W\d_]+){1,5}|[^\x00-\x7f][^<>!-~\n]{2,60})\.?>)$"
)
_DELETED = re.compile(
    r"(?=.{0,40}(?:messag|nachricht|mensa[jg]e|bericht|сообщени|повідомлення|wiadomość|mesaj|pesan|zpráv|správ|meddelande"
    r"|besked|melding|viesti|üzenet|μήνυμα|tin nhắn|メッセージ|消息|訊息|메시지|ข้อความ|الرسالة|הודעה|मैसेज))"
    r"(?=.{0,40}(?:deleted|gelöscht|elimin|supprim|apag|verwijderd|удал|видал|usuni|silin|sildin|hapus|smazán|odstr|șters"
    r"|rader|slettet|poist|töröl|διαγρ|xóa|削除|删除|刪除|삭제|ลบ|حذف|נמחק|डिलीट))"
    r"(?:This message was deleted|You deleted this message|(?!I |.*\b(?:the|a|my|your|ich|je|ik)\b)[^\n?!,:]{5,44})\.?",
    re.I,
)
_BUDDHIST_YEAR = re.compile(r"\b(?:(2[4-6]\d\d)(?: BE| พ\.ศ\.)?|(\d\d) (?:BE|พ\.ศ\.))(?![\d:])")
_HEADER_END = re.compile(r"[^\]\n]{8,70}?(?:\]|\s[-–]\s)")
_NOTICE = re.compile(r"Messages (?:and calls|to this \w+) are [^\n]*end-to-end.*|Missed (?:voice|video) call")


def _lines(document: Document) -> Iterator[tuple[int, str]]:
    return ((number, _with_plain_header(line)) for number, line in document.lines())


def _with_plain_header(line: str) -> str:
    """Without invisible marks, and with the year as we count it."""
    if not (end := _HEADER_END.match(line)):
        return line
    header = _BUDDHIST_YEAR.sub(lambda year: str(int(year[1] or f"25{year[2]}") - 543), end[0].translate(_NO_MARKS))
    plain = header + line[end.end() :]
    return plain if header != end[0] and any(style.match(plain) for style in _HEADERS) else line


def header_style(head: str, within: int = 10) -> re.Pattern[str] | None:
    """A file keeps to one style, so a line in another is text that someone pasted."""
    lines = list(map(_with_plain_header, [line for line in head.lstrip("\ufeff").split("\n") if line.strip()][:within]))
    return next((style for line in lines for style in _HEADERS if style.match(line)), None)


def read(document: Document) -> Iterator[Json]:
    style = header_style(document.head)
    if style is None:
        raise document.error('no line begins like "31/03/2024, 14:05 - Name: text". Check --format.')
    stamps = (found["date"] for _, line in _lines(document.aside()) if (found := style.match(line)))
    times = Times(document, lambda: stamps, in_order=True)
    conversation = document.options.conversation or _named_by_file(document)
    with closing(Ids()) as ids:
        for header, body in _entries(document, style):
            author = _AUTHOR.match(body.partition("\n")[0])
            if not author or _ACTION.search(author[1]) or _is_inside_quotes(author[1]):
                document.skip("notice")
            elif text := _text(document, body[author.end() :], is_ios="[" in header[0] or header[0][-2] == ":"):
                at = times.read(f"{header['date']} {header['time'].replace('?', ' ')}", "time")
                name = " ".join(author[1].translate(_NO_MARKS).replace("\u2011", "-").lstrip("~").split()) or None
                conversation = conversation or _named_by_opening(at, text)
                said = {"conversation": conversation, "text": text, "at": at}
                # The id leaves out the name, which changes whenever the phone's owner saves or renames a contact.
                yield said | {"id": ids.make(said), "speaker": name, "user": name}


def _entries(document: Document, style: re.Pattern[str]) -> Iterator[tuple[re.Match[str], str]]:
    header, lines, size, has_warned = None, list[str](), 0, False
    for number, line in _lines(document):
        found, line = style.match(line), line.rstrip() + "\n"
        if found and not (header and _is_typed(found, header, line)):
            if header:
                yield header, "".join(lines)
            header, lines, size, document.line = found, [line[found.end() :]], len(line), number
        elif header:
            lines.append(line)
            if not has_warned and (has_warned := bool(_LIKE_A_HEADER.match(line))):
                document.understood.note(
                    f"Line {number} begins like a message, but not in this file's style. Such lines were read as "
                    "pasted text; if the file joins two exports, import them apart."
                )
            if (size := size + len(line)) > 2 * MAX_EVENT_BYTES:
                raise document.too_long()
        elif line.strip():
            document.skip("line before the first message")
    if header:
        yield header, "".join(lines)


def _is_inside_quotes(before: str) -> bool:
    """A notice in any language may quote a group's name that holds a colon."""
    return sum(map(before.count, '"“”„«»「」')) % 2 == 1


def _is_typed(found: re.Match[str], header: re.Match[str], line: str) -> bool:
    """Whether a line such as "12/03/2024 14:00 - dentist" is part of a message: no author, and other punctuation."""
    marks = [re.sub(r"[\d\s]", "", each["date"] + each["gap"]) for each in (found, header)]
    return marks[0] != marks[1] and not _AUTHOR.match(line[found.end() :].rstrip())


def _text(document: Document, text: str, *, is_ios: bool) -> str:
    """What the person wrote, which may be the caption of a file; empty if the entry is skipped."""
    text = _EDITED.sub("", text.rstrip().lstrip("\n")).rstrip()
    bare, reason = text.lstrip(_MARKS).removeprefix("?"), "no text"
    caption, _, tail = text.rpartition("\u200e")
    if media := _MEDIA.match(bare):
        text, reason = bare[media.end() :].strip(), "media"
    elif _ and _MEDIA.fullmatch(tail):
        # iOS puts a document's name and page count where a picture's caption would be.
        text, reason = "" if tail.startswith("document") else caption.strip(_MARKS + " "), "media"
    elif _DELETED.fullmatch(bare):
        text, reason = "", "deleted message"
    elif (is_ios and text.startswith("\u200e")) or _NOTICE.fullmatch(bare):
        text, reason = "", "notice"
    text = text.lstrip("\u200e")
    if not text:
        document.skip(reason)
    return text


def _named_by_file(document: Document) -> str | None:
    path = document.source.path
    found = _FILE_NAME.fullmatch(path.parent.name if path.name == "_chat.txt" else path.name)
    return f"whatsapp:{found[1].translate(_NO_MARKS)}" if found else None


def _named_by_opening(at: datetime, text: str) -> str:
    """A name such as chat.txt says nothing, but a later export begins with the same message."""
    return f"whatsapp:{at:%Y-%m-%d}-{digest(at.isoformat(timespec='minutes'), text, length=8)}"
