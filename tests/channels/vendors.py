"""Each vendor's side of a channel: the requests that it makes, and a loopback stand-in for its API."""

import itertools
import json
import struct
import threading
import time
import zlib
from base64 import b64encode
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

from slack_sdk.signature import SignatureVerifier
from twilio.request_validator import RequestValidator

from tests.support.servers import eventually

PUBLIC_URL = "https://chat.example.test"
SECRETS = {
    "TWILIO_AUTH_TOKEN": "made-up-twilio-token",
    "TELEGRAM_BOT_TOKEN": "4242:made-up-telegram-token",
    "TELEGRAM_WEBHOOK_SECRET": "made-up-telegram-secret",
    "SLACK_BOT_TOKEN": "made-up-slack-token",
    "SLACK_SIGNING_SECRET": "made-up-slack-secret",
    "WEBHOOK_SECRET": "whsec_" + b64encode(b"a made-up key of thirty-two byte").decode(),
}
DROP = "drop"

_numbers = itertools.count(100)


def png(width=1):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b"")


class Received(NamedTuple):
    path: str
    headers: dict
    raw: bytes

    @property
    def fields(self):
        is_form = "urlencoded" in self.headers["content-type"]
        return dict(parse_qsl(self.raw.decode())) if is_form else json.loads(self.raw)

    @property
    def text(self):
        fields = self.fields
        return fields.get("Body") or fields.get("text") or fields["data"]["text"]


class StandIn(ThreadingHTTPServer):
    """Answers as its script says, and then with success. An entry is None, DROP, or (status, body[, headers])."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.script = deque()
        self.tried = []
        self.taken = []
        self.files = {}
        """By name: bytes, a function that gives them, or an answer as in the script."""
        self.fetches = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def texts(self, count):
        eventually(lambda: len(self.taken) >= count)
        return [each.text for each in self.taken]

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, self.rfile.read(int(headers["content-length"])))
        outcome = self.server.script.popleft() if self.server.script else None
        self.server.tried.append(received)
        if outcome is None:
            self.server.taken.append(received)
        if outcome != DROP:
            self._answer(*(outcome or (200, {"ok": True})))

    def do_GET(self):
        self.server.fetches.append(
            Received(self.path, {name.lower(): value for name, value in self.headers.items()}, b"")
        )
        with suppress(ConnectionError):
            self._answer(*self._refusal() or self._file())

    def _refusal(self):
        given, bot = self.headers["authorization"], f"/bot{SECRETS['TELEGRAM_BOT_TOKEN']}/"
        if self.path.startswith("/files-pri/"):
            # Slack shows its sign-in page, under a 200.
            page = (200, b"<!DOCTYPE html>Sign in", {"content-type": "text/html"})
            return None if given == f"Bearer {SECRETS['SLACK_BOT_TOKEN']}" else page
        if self.path.startswith("/2010-04-01/"):
            credentials = b64encode(f"AC1:{SECRETS['TWILIO_AUTH_TOKEN']}".encode()).decode()
            return None if given == f"Basic {credentials}" else (401, {"code": 20003})
        if self.path.startswith("/cdn/"):
            # A signed address takes no second proof.
            return (400, {}) if given else None
        return None if self.path.removeprefix("/file").startswith(bot) else (401, {"ok": False})

    def _file(self):
        url, files = urlsplit(self.path), self.server.files
        if name := dict(parse_qsl(url.query)).get("file_id"):
            if name not in files or (isinstance(files[name], bytes) and len(files[name]) > 20 * 2**20):
                return 400, {"ok": False, "description": "Bad Request: invalid file_id, or file is too big"}
            return 200, {"ok": True, "result": {"file_id": name, "file_path": f"documents/{name}"}}
        found = files.get(url.path.rpartition("/")[2], (404, {}))
        found = found() if callable(found) else found
        return (200, found) if isinstance(found, bytes) else found

    def _answer(self, status, body, headers=None):
        raw = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-length": len(raw), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(raw)

    def log_message(self, *_):
        pass


def twilio(text, *, key=SECRETS["TWILIO_AUTH_TOKEN"], public=PUBLIC_URL, query="", algorithm=None, **fields):
    form = {"MessageSid": f"SM{next(_numbers)}", "AccountSid": "AC1", "From": "+15550100", "To": "+15550199"}
    form |= {"SmsStatus": "received", "NumMedia": "0", "FromCity": "", "Body": text} | fields
    url = f"/v1/channels/twilio{query}"
    headers = {
        "content-type": "application/x-www-form-urlencoded",
        "x-twilio-signature": RequestValidator(key).compute_signature(public + url, form, *filter(None, [algorithm])),
    }
    if algorithm:
        headers["x-twilio-webhooks-signature-settings"] = f"key=k1,algorithm={algorithm}"
    return {"url": url, "content": urlencode(form), "headers": headers}


def telegram(text, *, key=SECRETS["TELEGRAM_WEBHOOK_SECRET"], kind="message", sender=None, **fields):
    number = next(_numbers)
    message = {"message_id": number, "date": int(time.time()), "chat": {"id": 7, "type": "private"}}
    message |= {"from": sender or {"id": 7, "is_bot": False, "first_name": "Ana"}} | ({"text": text} if text else {})
    return telegram_raw(json.dumps({"update_id": 9000 + number, kind: message | fields}), key)


def telegram_raw(body, key=SECRETS["TELEGRAM_WEBHOOK_SECRET"]):
    return {"url": "/v1/channels/telegram", "content": body, "headers": {"x-telegram-bot-api-secret-token": key}}


def slack_stamp():
    return f"{int(time.time())}.{next(_numbers):06}"


def slack(text, *, key=SECRETS["SLACK_SIGNING_SECRET"], age=0, bot="UBOT", **fields):
    event = {"type": "message", "channel": "D1", "user": "UANA", "text": text, "ts": slack_stamp()} | fields
    envelope = {"type": "event_callback", "event_id": f"Ev{next(_numbers)}", "event": event}
    envelope |= {"authorizations": [{"user_id": bot, "is_bot": True}]} if bot else {}
    return slack_raw(json.dumps(envelope), key, age)


def slack_raw(body, key=SECRETS["SLACK_SIGNING_SECRET"], age=0):
    sent = str(int(time.time()) - age)
    signature = SignatureVerifier(key).generate_signature(timestamp=sent, body=body)
    headers = {"x-slack-request-timestamp": sent, "x-slack-signature": signature}
    return {"url": "/v1/channels/slack", "content": body, "headers": headers}


def with_file(kind, host, name, text="", media_type="image/png", size=None, **fields):
    if kind == "telegram":
        document = {"file_id": name, "mime_type": media_type, "file_size": size}
        return telegram(None, caption=text, document=document, **fields)
    if kind == "slack":
        file = {"mimetype": media_type, "size": size, "url_private": f"{host}/files-pri/T1-F1/{name}"}
        return slack(text, subtype="file_share", files=[file], **fields)
    url = f"{host}/2010-04-01/Accounts/AC1/Messages/MM1/Media/{name}"
    return twilio(text, NumMedia="1", MediaContentType0=media_type, MediaUrl0=url, **fields)


SAYS = {"twilio": twilio, "telegram": telegram, "slack": slack}
CONVERSATIONS = {"twilio": "twilio:+15550100:+15550199", "telegram": "telegram:7", "slack": "slack:D1"}
