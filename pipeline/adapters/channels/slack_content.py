"""What a person sees in a Slack message, as text and files."""

from typing import Any

from pydantic import Field

from prebrief.importers.slack import plain_text
from prebrief.pipeline.adapters.channels.base import Payload, paragraphs
from prebrief.pipeline.adapters.channels.files import File
from prebrief.schemas.base import Json, StorableJson, Text
from prebrief.schemas.quotation import quotation

_MOST_DEPTH = 20
_WITHIN = ("message", "blocks", "title", "text", "fields", "elements", "alt_text")
_MENTIONS = {"user": "@", "usergroup": "@", "channel": "#"}


class _File(Payload):
    mimetype: str | None = None
    name: Text | None = None
    size: int | None = None
    url_private: Text | None = None
    url_private_download: Text | None = None
    is_external: bool = False
    alt_txt: Text | None = None
    transcription: StorableJson = Field(default_factory=dict)

    @property
    def file(self) -> File:
        # The address of an external file is whatever its sharer gave.
        place = None if self.is_external else self.url_private_download or self.url_private
        match self.transcription:
            case {"preview": {"content": str(heard)}}:
                return File(self.mimetype, place, self.name, self.size, heard)
        return File(self.mimetype, place, self.name, self.size, self.alt_txt)


class _Field(Payload):
    title: Text | None = None
    value: Text | None = None


class _Shared(Payload):
    """One of Slack's "attachments": a shared message, a link's preview or a pasted table."""

    is_share: bool = False
    is_msg_unfurl: bool = False
    author_name: Text | None = None
    from_url: Text | None = None
    pretext: Text | None = None
    title: Text | None = None
    text: Text | None = None
    fallback: Text | None = None
    fields: tuple[_Field, ...] | None = None
    blocks: tuple[StorableJson, ...] = ()
    message_blocks: tuple[StorableJson, ...] = ()
    files: tuple[_File, ...] = ()

    @property
    def is_message(self) -> bool:
        return self.is_share or self.is_msg_unfurl

    @property
    def quoted(self) -> str:
        fields = (f"{each.title or ''}: {each.value or ''}" for each in self.fields or ())
        heading = plain_text("\n".join(filter(None, [self.pretext, self.title, *fields])), {})
        body = paragraphs(heading, _body(self.text, self.message_blocks or self.blocks))
        label = f"shared from {self.author_name or 'someone'}" if self.is_message else "attached"
        return quotation(body or plain_text(self.fallback or "", {}), ", ".join(filter(None, [label, self.from_url])))


class Content(Payload):
    text: Text | None = None
    blocks: tuple[StorableJson, ...] = ()
    attachments: tuple[_Shared, ...] = ()
    files: tuple[_File, ...] = ()

    def seen(self, written: str) -> str:
        """`written` stands for its text."""
        return paragraphs(_body(written, self.blocks), *(each.quoted for each in self.attachments))

    @property
    def all_files(self) -> tuple[File, ...]:
        shared = (file for each in self.attachments if each.is_message for file in each.files)
        return tuple(each.file for each in (*self.files, *shared))


def _body(text: str | None, blocks: tuple[Json, ...]) -> str:
    """Slack repeats rich text in `text`, with its links, lists and quotations, but no other kind of block."""
    written = plain_text(text or "", {}).strip()
    parts = (_shown(block, bool(written)).strip() for block in blocks)
    return paragraphs(written, *(part for part in parts if part not in written))


def _shown(node: Any, skips_rich_text: bool = False, depth: int = 0) -> str:
    def each_of(nodes: list[Any]) -> list[str]:
        return [_shown(each, skips_rich_text and not is_table, depth + 1) for each in nodes]

    is_table = isinstance(node, dict) and "rows" in node
    match node:
        case _ if depth > _MOST_DEPTH:
            return ""
        case str():
            return node
        case list():
            return "\n".join(filter(None, each_of(node)))
        case {"type": "rich_text"} if skips_rich_text:
            return ""
        case {"rows": list(rows)}:
            return "\n".join(" | ".join(each_of(row)) for row in rows if isinstance(row, list))
        case {"type": "mrkdwn", "text": str(text)}:
            return plain_text(text, {})
        case {"type": "link", "url": str(url)}:
            return f"{node['text']} ({url})" if node.get("text", url) != url else url
        case {"type": "emoji", "name": str(name)}:
            return f":{name}:"
        case {"type": "broadcast", "range": str(who)}:
            return f"@{who}"
        case {"type": str(kind)} if kind in _MENTIONS:
            return f"{_MENTIONS[kind]}{node.get(f'{kind}_id', '')}"
        case {"type": "rich_text_list", "elements": list(items)}:
            return "\n".join(f"- {item}" for item in each_of(items))
        case {"type": "rich_text_section", "elements": list(runs)}:
            return "".join(each_of(runs))
        case {"type": "rich_text_quote", "elements": list(runs)}:
            return quotation("".join(each_of(runs)))
        case {"type": "rich_text_preformatted", "elements": list(runs)}:
            return f"```\n{''.join(each_of(runs))}\n```"
        case dict():
            return _shown([node.get(key) for key in _WITHIN], skips_rich_text, depth)
    return ""
