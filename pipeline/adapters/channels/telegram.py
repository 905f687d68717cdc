"""Telegram's Bot API."""

import re
from urllib.parse import quote, urlencode

import orjson

from prebrief.pipeline.adapters.channels import transport
from prebrief.pipeline.adapters.channels.base import (
    RETRY_SECONDS,
    Chat,
    Incoming,
    Outgoing,
    Payload,
    Post,
    Skipped,
    is_same,
    paragraphs,
)
from prebrief.pipeline.adapters.channels.files import Fetched, File
from prebrief.pipeline.adapters.channels.telegram_content import Content, Party, Words, marked_up
from prebrief.schemas.base import Moment
from prebrief.schemas.errors import JobError
from prebrief.schemas.quotation import quotation
from prebrief.schemas.settings.general import Settings

_COMMAND = re.compile(r"/\w+(?![\w@/])")
_OUR_ID = re.compile(r"\d+/(\d+)")
_REMEDIES = {
    400: "The chat or topic may be gone.",
    401: "Check the bot's token.",
    403: "The bot was blocked, or removed from the chat.",
    404: "Check the bot's token and base_url.",
}


class _Message(Content):
    message_id: int
    date: Moment
    chat: Party
    edit_date: Moment | None = None
    message_thread_id: int | None = None
    media_group_id: str | None = None
    is_topic_message: bool = False
    is_automatic_forward: bool = False
    reply_to_message: Content | None = None
    external_reply: Content | None = None
    quote: Words | None = None

    @property
    def replied_to(self) -> Content | None:
        quoted = self.reply_to_message
        # Every message of a topic quotes the one that opened it.
        return self.external_reply or (quoted if quoted and quoted.forum_topic_created is None else None)


class _Update(Payload):
    update_id: int
    message: _Message | None = None
    edited_message: _Message | None = None


class Telegram(Chat):
    API = "https://api.telegram.org"
    LONGEST = 4096
    FETCH_SECONDS = 10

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
        if is_edit and message.location:
            return Skipped("a location that moves")
        if not (message.words or message.cards or message.files):
            return Skipped("no text")
        text, files = self._seen_in(message)
        at = (message.edit_date if is_edit else None) or message.date
        topic = message.message_thread_id if message.is_topic_message else None
        return Incoming(
            chat=f"{message.chat.id}:{topic}" if topic else str(message.chat.id),
            sender=str(sender.id),
            # An edit names only the message's number, which starts again with each bot, and is 0 if it has none yet.
            id=f"{self._bot if message.message_id else update.update_id}/{message.message_id}",
            former_id=f"{'' if is_edit else update.update_id}/{message.message_id}",
            text=text,
            files=files,
            address={"chat": message.chat.id, "topic": topic, "album": message.media_group_id},
            at=at,
            speaker=sender.name,
            is_group=message.chat.type != "private",
            is_addressed=self._is_addressed(message),
            wants_reply=(at - message.date).total_seconds() < RETRY_SECONDS,
            edit=update.update_id if is_edit else None,
        )

    def download(self, incoming: Incoming, place: str, give_up: float) -> Fetched:
        source = transport.Source((self._host(),))
        asking = self._url(f"/bot{self._token}/getFile?{urlencode({'file_id': place})}")
        match transport.get_json(asking, source, give_up):
            case {"result": {"file_path": str(path)}}:
                return transport.get(self._url(f"/file/bot{self._token}/{quote(path)}"), source, give_up)
        raise JobError("Telegram did not say where it is.")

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
                is_outage=answer.may_pass,
                retry_after=pause if isinstance(pause, int | float) else answer.retry_after,
            )

    def _seen_in(self, message: _Message) -> tuple[str, tuple[File, ...]]:
        if message.forward_origin:
            own = quotation(paragraphs(message.words, message.cards), f"forwarded from {message.author}")
        else:
            own = paragraphs(self._without_greeting(message.words), message.cards)
        if (other := message.replied_to) is None:
            return own, message.files
        quoted = marked_up(message.quote) if message.quote else paragraphs(other.words, other.cards)
        label = f"in reply to {'a file from ' if other.files else ''}{other.author}"
        return paragraphs(quotation(quoted, label), own), other.files + message.files

    def _is_addressed(self, message: _Message) -> bool:
        quoted, written = message.replied_to, (message.text or message.caption).strip()
        if quoted and quoted.sender and quoted.sender.id == self._bot:
            return True
        return bool(_COMMAND.match(written) or (self._mention and self._mention.search(written)))

    def _without_greeting(self, text: str) -> str:
        found = self._mention.match(text) if self._mention and text.startswith("@") else None
        return (text[found.end() :].lstrip(" ,:\n") or text) if found else text
