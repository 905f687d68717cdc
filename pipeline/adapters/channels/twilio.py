"""SMS and WhatsApp through Twilio's Programmable Messaging."""

import hmac
import logging
import re
from base64 import b64encode
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from prebrief.pipeline.adapters.channels import transport
from prebrief.pipeline.adapters.channels.base import (
    Chat,
    Incoming,
    Outgoing,
    Post,
    Skipped,
    card,
    is_same,
    paragraphs,
)
from prebrief.pipeline.adapters.channels.files import Fetched, File
from prebrief.schemas.base import Json
from prebrief.schemas.errors import InputError, JobError, SettingsError
from prebrief.schemas.quotation import quotation
from prebrief.schemas.settings.channels import is_web_address
from prebrief.schemas.settings.general import Settings

log = logging.getLogger(__name__)

# Twilio answers these itself on SMS. YES also opts back in, but is far more often the answer to a question.
_KEYWORDS = re.compile("stop|stopall|unsubscribe|cancel|end|quit|optout|revoke|start|unstop|help|info", re.IGNORECASE)
_MOST_FIELDS = 500
_MIRRORS = (
    "https://mms.twiliocdn.com/",
    "https://media.twiliocdn.com/",
    "https://s3-external-1.amazonaws.com/media.twiliocdn.com/",
)
_REMEDIES = {
    20003: "Check the auth token.",
    21211: "The recipient's number is not valid.",
    21408: "Allow the recipient's country in the account's geographic permissions.",
    21608: "A trial account may write only to verified numbers.",
    21610: "The recipient has opted out. Drop this dead letter.",
}


class Twilio(Chat):
    API = "https://api.twilio.com"
    LONGEST = 1600
    FETCH_SECONDS = 8
    ANSWER = "<Response/>"
    ANSWER_TYPE = "text/xml"

    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        self._token = self._secret(self.own.token_env or "TWILIO_AUTH_TOKEN", "Twilio's auth token")
        self._key = self._secret(self.own.secret_env, "Twilio's shared key") if self.own.secret_env else self._token

    def check_can_receive(self) -> None:
        if not is_web_address(self.settings.server.public_url or ""):
            raise SettingsError(
                f'Channel "{self.name}" needs public_url in [server], such as https://chat.example.com, '
                "since Twilio signs the address that it calls. Set it."
            )

    def is_genuine(self, post: Post) -> bool:
        try:
            fields = "".join(name + value for name, value in sorted(set(_fields(post))))
        except ValueError:
            return False
        given = post.headers.get("x-twilio-signature", "")
        is_sha256 = "HMAC_SHA256" in post.headers.get("x-twilio-webhooks-signature-settings", "").upper()
        macs = (
            hmac.digest(self._key.encode(), (url + fields).encode(), "sha256" if is_sha256 else "sha1")
            for url in self._signed_urls(post.query)
        )
        return any(is_same(given, b64encode(mac).decode()) for mac in macs)

    def read(self, post: Post) -> Incoming | Skipped:
        form = dict(_fields(post))
        status = form.get("MessageStatus") or form.get("SmsStatus") or "received"
        if status != "received":
            if status in ("failed", "undelivered"):
                code = form.get("ErrorCode", "")
                log.warning("channel %s: Twilio could not deliver a message, error %s", self.name, code[:10])
            return Skipped("a delivery callback")
        if missing := [name for name in ("MessageSid", "AccountSid", "From", "To") if not form.get(name)]:
            raise InputError(f'field "{missing[0]}" is required. Use this address only for incoming messages.')
        sender, ours, body = form["From"], form["To"], form.get("Body", "").strip()
        if sender == ours:
            return Skipped("our own message")
        numbers = [name.removeprefix("MediaContentType") for name in form if name.startswith("MediaContentType")]
        numbers.sort(key=lambda number: number.zfill(3))
        files = tuple(File(form[f"MediaContentType{number}"], form.get(f"MediaUrl{number}")) for number in numbers)
        if not ((text := _seen_in(form)) or files):
            return Skipped("no text")
        is_keyword = "OptOutType" in form or (not sender.startswith("whatsapp:") and _KEYWORDS.fullmatch(body))
        return Incoming(
            chat=f"{sender}:{ours}",
            sender=sender,
            id=form["MessageSid"],
            text=text,
            files=files,
            replied_to=form.get("OriginalRepliedMessageSid"),
            address={"account": form["AccountSid"], "to": sender, "from": ours},
            speaker=form.get("ProfileName"),
            wants_reply=not is_keyword or body.lower() == "yes",
        )

    def download(self, incoming: Incoming, place: str, give_up: float) -> Fetched:
        return transport.get(place, self._source(incoming.address), give_up)

    def whole_text(self, incoming: Incoming, give_up: float) -> str:
        if not incoming.replied_to:
            return incoming.text
        url = self._account_url(incoming.address, f"Messages/{quote(incoming.replied_to, safe='')}.json")
        try:
            other = transport.get_json(url, self._source(incoming.address), give_up)
        except JobError as error:
            log.warning("channel %s could not get the message that was replied to: %s", self.name, error)
            other = {}
        body = str(other.get("body") or "")
        label = "in reply to an earlier message" + ("" if body else ", not shown")
        return paragraphs(quotation(body, label), incoming.text)

    def send(self, outgoing: Outgoing, part: str) -> None:
        route = outgoing.route
        answer = transport.post(
            self._account_url(route, "Messages.json"),
            urlencode({"To": route["to"], "From": route["from"], "Body": part}).encode(),
            {"authorization": self._source(route).authorization, "content-type": "application/x-www-form-urlencoded"},
        )
        if not answer.is_success:
            # Twilio's own words quote phone numbers, so only its code is passed on.
            code = answer.body.get("code")
            detail = f", error {code}. {_REMEDIES.get(code, '')}".strip() if isinstance(code, int) else "."
            raise JobError(
                f"Twilio answered {answer.status}{detail}",
                is_final=not answer.may_pass,
                is_outage=answer.may_pass,
                retry_after=answer.retry_after,
            )

    def _account_url(self, route: Json, path: str) -> str:
        return self._url(f"/2010-04-01/Accounts/{quote(route['account'], safe='')}/{path}")

    def _source(self, route: Json) -> transport.Source:
        credentials = b64encode(f"{route['account']}:{self._token}".encode()).decode()
        return transport.Source((self._host(), f"{self.API}/"), f"Basic {credentials}", _MIRRORS)

    def _signed_urls(self, query: str) -> list[str]:
        """Twilio signs the address now with its port and now without."""
        public = urlsplit(self.settings.server.public_url or "")
        host = re.sub(r":\d*$", "", public.netloc.rpartition("@")[2])
        port = public.port or (443 if public.scheme == "https" else 80)
        rest = f"{public.path.rstrip('/')}/v1/channels/{self.name}{'?' if query else ''}{query}"
        return [f"{public.scheme}://{host}{rest}", f"{public.scheme}://{host}:{port}{rest}"]


def _seen_in(form: dict[str, str]) -> str:
    # For a choice from a list, the body can be the item's id, which the user never saw.
    parts = [(form.get("ListTitle") or form.get("ButtonText") or form.get("Body", "")).strip()]
    if form.get("Latitude"):
        parts += [
            card("location", form.get("Label"), form.get("Address"), f"{form['Latitude']}, {form.get('Longitude')}")
        ]
    if answers := form.get("FlowData") or form.get("InteractiveData"):
        parts += [card("answers to a form", answers)]
    if any(advert := [form.get(f"Referral{name}") for name in ("Headline", "Body", "SourceUrl")]):
        parts = [card("in reply to an advertisement", *advert), *parts]
    is_forwarded = "true" in (form.get("Forwarded"), form.get("FrequentlyForwarded"))
    return quotation(paragraphs(*parts), "forwarded") if is_forwarded else paragraphs(*parts)


def _fields(post: Post) -> list[tuple[str, str]]:
    return parse_qsl(post.body.decode(), keep_blank_values=True, max_num_fields=_MOST_FIELDS)
