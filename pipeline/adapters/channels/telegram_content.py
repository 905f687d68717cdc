"""What a person sees in a Telegram message, as text and files."""

from collections.abc import Iterator

from pydantic import ConfigDict, Field

from prebrief.pipeline.adapters.channels.base import Payload, card, paragraphs
from prebrief.pipeline.adapters.channels.files import File
from prebrief.schemas.attachment import MAX_FILE_BYTES
from prebrief.schemas.base import Json, Text
from prebrief.schemas.quotation import quotation

_NAMED_ONLY = ("story", "game", "invoice", "giveaway", "giveaway_winners", "paid_media")
_QUOTES = ("blockquote", "expandable_blockquote")
_MARKS = {"pre": ("```\n", "\n```"), "strikethrough": ("~~", "~~")}


class _Named(Payload):
    first_name: Text = ""
    last_name: Text = ""
    title: Text = ""

    @property
    def name(self) -> str:
        return self.title or f"{self.first_name} {self.last_name}".strip()


class Party(_Named):
    """A user or a chat."""

    id: int
    type: str = ""
    is_bot: bool = False


class _Origin(Payload):
    sender_user: _Named | None = None
    sender_chat: _Named | None = None
    chat: _Named | None = None
    sender_user_name: Text = ""

    @property
    def name(self) -> str:
        party = self.sender_user or self.sender_chat or self.chat
        return (party.name if party else self.sender_user_name) or "someone"


class _Entity(Payload):
    type: str
    offset: int = Field(ge=0)
    length: int = Field(ge=0)
    url: Text = ""


class Words(Payload):
    text: Text = ""
    entities: tuple[_Entity, ...] = ()


class _Media(Payload):
    file_id: Text | None = None
    file_name: Text | None = None
    file_size: int | None = None
    mime_type: str | None = None
    width: int = 0
    emoji: Text = ""
    is_animated: bool = False
    is_video: bool = False


class _Location(Payload):
    latitude: float
    longitude: float


class _Card(_Named):
    """The fields of a venue, a contact, a poll, a checklist and a throw of dice."""

    address: Text = ""
    phone_number: Text = ""
    question: Text = ""
    options: tuple[Words, ...] = ()
    tasks: tuple[Words, ...] = ()
    emoji: Text = ""
    value: int = 0

    @property
    def lines(self) -> list[object]:
        entries = (f"- {each.text}" for each in self.options + self.tasks)
        return [self.name, self.address, self.phone_number, self.question, *entries, self.emoji, self.value]


class Content(Words):
    """A message, or as much of one as a reply carries."""

    model_config = ConfigDict(extra="allow")

    sender: Party | None = Field(None, alias="from")
    sender_chat: Party | None = None
    origin: _Origin | None = None
    forward_origin: _Origin | None = None
    forum_topic_created: Json | None = None
    caption: Text = ""
    caption_entities: tuple[_Entity, ...] = ()
    photo: tuple[_Media, ...] = ()
    sticker: _Media | None = None
    animation: _Media | None = None
    video: _Media | None = None
    video_note: _Media | None = None
    voice: _Media | None = None
    audio: _Media | None = None
    document: _Media | None = None
    location: _Location | None = None
    venue: _Card | None = None
    contact: _Card | None = None
    poll: _Card | None = None
    checklist: _Card | None = None
    dice: _Card | None = None

    @property
    def author(self) -> str:
        """Of its words."""
        party = self.forward_origin or self.origin or self.sender_chat or self.sender
        return (party.name if party else "") or "someone"

    @property
    def words(self) -> str:
        return marked_up(self if self.text else Words(text=self.caption, entities=self.caption_entities))

    @property
    def cards(self) -> str:
        return paragraphs(*self._cards())

    @property
    def files(self) -> tuple[File, ...]:
        # A photo comes in several sizes.
        fitting = [each for each in self.photo if (each.file_size or 0) <= MAX_FILE_BYTES] or self.photo
        is_still = self.sticker and not (self.sticker.is_animated or self.sticker.is_video)
        # The first that a message has counts, since an animation is also a document.
        for media, usual_type in (
            (max(reversed(fitting), key=lambda each: each.width, default=None), "image/jpeg"),
            (self.sticker if is_still else None, "image/webp"),
            (self.animation or self.video or self.video_note, "video/mp4"),
            (self.voice, "audio/ogg"),
            (self.audio, "audio/mpeg"),
            (self.document, None),
        ):
            if media:
                return (File(media.mime_type or usual_type, media.file_id, media.file_name, media.file_size),)
        return ()

    def _cards(self) -> Iterator[str]:
        for kind in ("venue", "contact", "poll", "checklist", "dice"):
            if shown := getattr(self, kind):
                yield card(kind, *shown.lines)
        if self.location:
            yield card("location", f"{self.location.latitude}, {self.location.longitude}")
        if self.sticker:
            yield card("sticker", self.sticker.emoji)
        yield from (
            card(f"{kind.replace('_', ' ')}, not shown") for kind in _NAMED_ONLY if kind in (self.model_extra or ())
        )


def marked_up(words: Words) -> str:
    """With the addresses behind its links, and with its quotations and code marked. Offsets count UTF-16 units."""
    raw = words.text.encode("utf-16-le")
    units = [raw[at : at + 2] for at in range(0, len(raw), 2)]
    spans = [(each.offset, min(each.offset + each.length, len(units)), each) for each in words.entities]
    # The shortest first, and a quotation last, so that what is nested is marked before what holds it.
    for start, end, entity in sorted(spans, key=lambda span: (span[2].type in _QUOTES, span[2].length)):
        if start >= end:
            continue
        if entity.type in _QUOTES:
            before = "" if not start or units[start - 1].endswith(b"\n\0") else "\n"
            after = "" if end == len(units) or units[end] == b"\n\0" else "\n"
            whole = before + quotation(_decoded(units[start:end])) + after
            units[start:end] = [whole.encode("utf-16-le"), *[b""] * (end - start - 1)]
            continue
        opening, closing = ("", f" ({entity.url})") if entity.type == "text_link" else _MARKS.get(entity.type, ("", ""))
        units[start] = opening.encode("utf-16-le") + units[start]
        units[end - 1] += closing.encode("utf-16-le")
    return _decoded(units).strip()


def _decoded(units: list[bytes]) -> str:
    return b"".join(units).decode("utf-16-le", errors="replace")
