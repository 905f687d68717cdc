"""Slack's Events API, and chat.postMessage."""

import hmac
import html
import re
import time
from typing import Annotated

import orjson
from pydantic import Field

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
)
from prebrief.pipeline.adapters.channels.files import Fetched
from prebrief.pipeline.adapters.channels.slack_content import Content
from prebrief.pipeline.adapters.channels.splitting import utf16_length
from prebrief.schemas.base import Json, Text, moment
from prebrief.schemas.errors import JobError
from prebrief.schemas.revision import DELETED
from prebrief.schemas.settings.general import Settings

_FRESH_SECONDS = 300
_FILE_HOSTS = ("https://files.slack.com/", "https://files-origin.slack.com/")
_SPOKEN = (None, "file_share", "me_message", "thread_broadcast")
_PASSING = ("fatal_error", "internal_error", "rate_limited", "ratelimited", "request_timeout", "service_unavailable")
_REMEDIES = {
    "invalid_auth": "Check the bot's token.",
    "missing_scope": "Give the app the scope chat:write.",
    "not_in_channel": "Invite the app to the channel.",
}
_IN_THREAD = re.compile(r"(\d+\.\d+)/\d+\.\d+")
_Stamp = Annotated[str, Field(pattern=r"^[0-9]{1,11}\.[0-9]{1,9}$")]


class _Message(Content):
    ts: _Stamp
    subtype: str | None = None
    user: str | None = None
    bot_id: str | None = None
    thread_ts: _Stamp | None = None


class _Event(_Message):
    type: str
    channel: str
    message: _Message | None = None
    previous_message: _Message | None = None


class _Authorization(Payload):
    user_id: str | None = None
    is_bot: bool = False


class _Envelope(Payload):
    type: str
    challenge: Text = ""
    event: Json = Field(default_factory=dict)
    authorizations: tuple[_Authorization, ...] = ()


class _WithMessage(Payload):
    event: _Event


class Slack(Chat):
    API = "https://slack.com/api"
    LONGEST = 40_000
    FETCH_SECONDS = 2.5

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._token = self._secret(self.own.token_env or "SLACK_BOT_TOKEN", "the bot's token")
        self._key = self._secret(self.own.secret_env or "SLACK_SIGNING_SECRET", "the app's signing secret")

    def is_genuine(self, post: Post) -> bool:
        sent = post.headers.get("x-slack-request-timestamp", "")
        if not re.fullmatch("[0-9]{1,12}", sent) or abs(time.time() - int(sent)) > _FRESH_SECONDS:
            return False
        mac = hmac.digest(self._key.encode(), f"v0:{sent}:".encode() + post.body, "sha256")
        return is_same(post.headers.get("x-slack-signature", ""), f"v0={mac.hex()}")

    def read(self, post: Post) -> Incoming | Skipped:
        envelope = _Envelope.of(post.body)
        if envelope.type == "url_verification":
            return Skipped("a check of the address", envelope.challenge)
        if envelope.event.get("type") not in ("message", "app_mention"):
            return Skipped("not a message")
        bot = next((each.user_id for each in envelope.authorizations if each.is_bot), None)
        return self._read_event(_WithMessage.of(post.body).event, bot)

    def download(self, incoming: Incoming, place: str, give_up: float) -> Fetched:
        hosts = (*_FILE_HOSTS, self._host()) if self.own.base_url else _FILE_HOSTS
        return transport.get(place, transport.Source(hosts, f"Bearer {self._token}"), give_up)

    def length(self, text: str) -> int:
        return utf16_length(_escaped(text))

    def send(self, outgoing: Outgoing, part: str) -> None:
        route = outgoing.route
        in_thread = _IN_THREAD.fullmatch(outgoing.asked.id) if outgoing.asked else None
        body = {"channel": route["chat"], "text": _escaped(part), "mrkdwn": False, "parse": "none"}
        # A preview would fetch any address that the model was led to write.
        body |= {"unfurl_links": False, "unfurl_media": False}
        if thread := route["thread"] or (in_thread and in_thread[1]):
            body["thread_ts"] = thread
        headers = {"authorization": f"Bearer {self._token}", "content-type": "application/json; charset=utf-8"}
        answer = transport.post(self._url("/chat.postMessage"), orjson.dumps(body), headers)
        if answer.is_success and answer.body.get("ok") is True:
            return
        # Slack reports most failures under a 200.
        code = error if re.fullmatch("[a-z_]{1,60}", error := str(answer.body.get("error"))) else ""
        may_pass = answer.may_pass or code in _PASSING or (answer.is_success and not code)
        detail = f" ({code}). {_REMEDIES.get(code, '')}".rstrip() if code else "."
        raise JobError(
            f"Slack answered {answer.status}{detail}",
            is_final=not may_pass,
            is_outage=may_pass,
            retry_after=answer.retry_after,
        )

    def _read_event(self, event: _Event, bot: str | None) -> Incoming | Skipped:
        is_edit, is_group = event.subtype == "message_changed", not event.channel.startswith("D")
        # A deleted message that has a thread is changed into a tombstone.
        is_deleted = event.subtype == "message_deleted" or bool(event.message and event.message.subtype == "tombstone")
        message = event.previous_message if is_deleted else event.message if is_edit else event
        if message is None or message.subtype not in _SPOKEN:
            return Skipped("a notice")
        if message.bot_id or message.user is None or message.user in (bot, "USLACKBOT"):
            return Skipped("a bot's message")
        # A link's preview, or a new reply in its thread, also changes a message.
        if is_edit and not is_deleted and (event.previous_message or message).text == message.text:
            return Skipped("no change of text")
        written, mention = (message.text or "").strip(), re.compile(rf"<@{re.escape(bot or '')}(?:\|[^>]*)?>")
        is_addressed = event.type == "app_mention" or bool(mention.search(written))
        if message is event and is_group and not is_addressed and bot is None and self.own.groups == "mentions":
            # Stored as overheard, it would make its app_mention a repeat that nobody answers.
            return Skipped("perhaps a mention, which comes again")
        if greeting := mention.match(written):
            written = written[greeting.end() :].lstrip(" ,:\n") or written
        text, files = (DELETED, ()) if is_deleted else (message.seen(written), message.all_files)
        if not (text or files):
            return Skipped("no text")
        thread = (message.thread_ts or message.ts) if is_group else None
        # Once it has replies, a message is in its own thread.
        is_reply = message.thread_ts not in (None, message.ts)
        return Incoming(
            chat=f"{event.channel}:{thread}" if thread else event.channel,
            sender=message.user,
            # Not event_id: a mention comes as two events, message and app_mention, which share only their ts.
            id=f"{message.thread_ts}/{message.ts}" if is_reply else message.ts,
            text=text,
            files=files,
            address={"chat": event.channel, "thread": thread},
            at=moment(float(event.ts)),
            speaker=f"@{message.user}" if is_group else None,
            is_group=is_group,
            is_addressed=is_addressed,
            wants_reply=not is_deleted and float(event.ts) - float(message.ts) < RETRY_SECONDS,
            edit=None if message is event else 0,
        )


def _escaped(text: str) -> str:
    """Or a reply could hold <!channel>, and notify everyone."""
    return html.escape(text, quote=False)
