"""Each vendor's side of a channel: the requests that it makes, and a loopback stand-in for its API."""

import itertools
import json
import threading
import time
from base64 import b64encode
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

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

    def _answer(self, status, body, headers=None):
        raw = json.dumps(body).encode()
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


SAYS = {"twilio": twilio, "telegram": telegram, "slack": slack}
CONVERSATIONS = {"twilio": "twilio:+15550100:+15550199", "telegram": "telegram:7", "slack": "slack:D1"}
