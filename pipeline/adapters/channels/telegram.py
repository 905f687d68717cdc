"""Telegram's Bot API."""

import re

import orjson
from pydantic import ConfigDict, Field

from prebrief.pipeline.adapters.channels import transport
from prebrief.pipeline.adapters.channels.base import (
    EDITED,
    Chat,
    Incoming,
    Outgoing,
    Payload,
    Post,
    Skipped,
    is_same,
    with_media,
)
from prebrief.schemas.base import Json, Moment, Text
from prebrief.schemas.errors import JobError
from prebrief.schemas.settings.general import Settings

# The first that a message has names it: an animation is also a document, and a venue a location.
_MEDIA = {
    "photo": "image",
    "sticker": "sticker",
    "animation": "video",
    "video": "video",
    "video_note": "video",
    "voice": "audio",
    "audio": "audio",
    "document": "file",
    "location": "location",
    "contact": "contact",
    "poll": "poll",
}
_COMMAND = re.compile(r"/\w+(?![\w@/])")
_OUR_ID = re.compile(r"\d+/(\d+)")
_REMEDIES = {
    400: "The chat or topic may be gone.",
    401: "Check the bot's token.",
    403: "The bot was blocked, or removed from the chat.",
    404: "Check the bot's token and base_url.",
}


class _Party(Payload):
    """A user or a chat."""

    id: int
    type: str = ""
    is_bot: bool = False
    first_name: Text = ""
    last_name: Text = ""
    title: Text = ""


class _Quoted(Payload):
    sender: _Party | None = Field(None, alias="from")
    forum_topic_created: Json | None = None


class _Message(Payload):
    model_config = ConfigDict(extra="allow")

    message_id: int
    date: Moment
    chat: _Party
    edit_date: Moment | None = None
    sender: _Party | None = Field(None, alias="from")
    sender_chat: _Party | None = None
    text: Text = ""
    caption: Text = ""
    message_thread_id: int | None = None
    is_topic_message: bool = False
    is_automatic_forward: bool = False
    forward_origin: Json | None = None
    reply_to_message: _Quoted | None = None


class _Update(Payload):
    update_id: int
    message: _Message | None = None
    edited_message: _Message | None = None


class Telegram(Chat):
    API = "https://api.telegram.org"
    LONGEST = 4096

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        token_env = self.own.token_env or "TELEGRAM_BOT_TOKEN"
        self._token = self._secret(token_env, "the bot's token")
        if not re.fullmatch(r"\d{1,20}:[\w-]+", self._token):
            raise self._misshapen(token_env, "a bot's token, which is digits, a colon and letters")
        self._bot = int(self._token.partition(":")[0])
        self._proof = self._secret(self.own.secret_env or "TELEGRAM_WEBHOOK_SECRET", "the secret_token of setWebhook")
        username = (self.own.username or "").removeprefix("@")
        self._mention = re.compile(rf"(?:^/\w+|(?<!\w))@{username}\b", re.IGNORECASE | re.ASCII) if username else None

    def is_genuine(self, post: Post) -> bool:
        return is_same(post.headers.get("x-telegram-bot-api-secret-token", ""), self._proof)

    def read(self, post: Post) -> Incoming | Skipped:
        update = _Update.of(post.body)
        message, is_edit = update.message or update.edited_message, update.message is None
        if message is None or message.is_automatic_forward:
            return Skipped("not a person's message")
        # An anonymous admin writes as the chat, with a bot standing in as the sender.
        sender = message.sender_chat or message.sender
        if sender is None or sender.is_bot:
            return Skipped("a bot's message")
        written = (message.text or message.caption).strip()
        media = [kind for field, kind in _MEDIA.items() if field in (message.model_extra or ())][:1]
        if not written and (is_edit or not media):
            return Skipped("no text")
        text = with_media(_quoted(written) if message.forward_origin else self._without_greeting(written), media)
        topic = message.message_thread_id if message.is_topic_message else None
        return Incoming(
            chat=f"{message.chat.id}:{topic}" if topic else str(message.chat.id),
            sender=str(sender.id),
            # The update tells a retry from a new message, and the message's own number lets a reply quote it.
            id=f"{update.update_id}/{message.message_id}",
            text=EDITED + text if is_edit else text,
            address={"chat": message.chat.id, "topic": topic},
            at=(message.edit_date if is_edit else None) or message.date,
            speaker=sender.title or f"{sender.first_name} {sender.last_name}".strip(),
            is_group=message.chat.type != "private",
            is_addressed=self._is_addressed(message, written),
            wants_reply=not is_edit,
        )

    def send(self, outgoing: Outgoing, part: str) -> None:
        route = outgoing.route
        # With no parse_mode the text stays text. A preview would fetch any address that the model was led to write.
        body = {"chat_id": route["chat"], "text": part, "link_preview_options": {"is_disabled": True}}
        if route["topic"]:
            body["message_thread_id"] = route["topic"]
        if route["is_group"] and outgoing.asked and (asked := _OUR_ID.fullmatch(outgoing.asked.id)):
            body["reply_parameters"] = {"message_id": int(asked[1]), "allow_sending_without_reply": True}
        answer = transport.post(self._url(f"/bot{self._token}/sendMessage"), orjson.dumps(body), {})
        if not answer.is_success:
            parameters = answer.body.get("parameters")
            pause = parameters.get("retry_after") if isinstance(parameters, dict) else None
            raise JobError(
                f"Telegram answered {answer.status}. {_REMEDIES.get(answer.status, '')}".strip(),
                is_final=not answer.may_pass,
                retry_after=pause if isinstance(pause, int | float) else answer.retry_after,
            )

    def _is_addressed(self, message: _Message, written: str) -> bool:
        quoted = message.reply_to_message
        # Every message of a topic quotes the one that opened it.
        if quoted and quoted.sender and quoted.sender.id == self._bot and quoted.forum_topic_created is None:
            return True
        return bool(_COMMAND.match(written) or (self._mention and self._mention.search(written)))

    def _without_greeting(self, text: str) -> str:
        found = self._mention.match(text) if self._mention and text.startswith("@") else None
        return (text[found.end() :].lstrip(" ,:\n") or text) if found else text


def _quoted(text: str) -> str:
    """What is forwarded is another's words, and no facts are read from quoted lines."""
    return "\n".join(f"> {line}" for line in text.splitlines())
