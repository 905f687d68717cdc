"""The outgoing webhook: each reply of a tenant, signed as Standard Webhooks lays down."""

import hmac
import time
from base64 import b64decode, b64encode

import orjson

from prebrief.pipeline.adapters.channels import transport
from prebrief.pipeline.adapters.channels.base import Channel, Outgoing
from prebrief.schemas.base import digest, moment
from prebrief.schemas.errors import JobError
from prebrief.schemas.settings.general import Settings

_LEAST_KEY_BYTES = 24
_A_KEY = f"a signing secret, which is whsec_ and the base64 of {_LEAST_KEY_BYTES} or more random bytes"
_GONE = 410


class OutgoingWebhook(Channel):
    def __init__(self, name: str, settings: Settings) -> None:
        super().__init__(name, settings)
        variable = self.own.secret_env or "WEBHOOK_SECRET"
        # Several, while a secret is being changed.
        self._keys = [_key(secret) for secret in self._secret(variable, _A_KEY).split()]
        if any(len(key) < _LEAST_KEY_BYTES for key in self._keys):
            raise self._misshapen(variable, _A_KEY)

    def parts(self, outgoing: Outgoing) -> list[str]:
        reply = outgoing.reply
        data = {
            "tenant": self.own.tenant,
            "conversation": outgoing.conversation,
            "channel": outgoing.route.get("channel"),
            "user": reply.user,
            "id": reply.id,
            "seq": reply.seq,
            "reply_to": reply.reply_to,
            "text": reply.text,
            "ending": reply.ending,
            "tool_calls": outgoing.open_calls,
            "assistant": outgoing.assistant,
            "metadata": outgoing.metadata,
        }
        return [orjson.dumps({"type": "reply.created", "timestamp": moment(reply.at), "data": data}).decode()]

    def send(self, outgoing: Outgoing, part: str) -> None:
        own_id, now = f"msg_{digest(self.own.tenant, outgoing.conversation, outgoing.reply.id)}", str(int(time.time()))
        macs = [hmac.digest(key, f"{own_id}.{now}.{part}".encode(), "sha256") for key in self._keys]
        signatures = " ".join(f"v1,{b64encode(mac).decode()}" for mac in macs)
        headers = {"webhook-id": own_id, "webhook-timestamp": now, "webhook-signature": signatures}
        answer = transport.post(self.own.url or "", part.encode(), headers)
        if not answer.is_success:
            raise JobError(
                f"the endpoint answered {answer.status}, and only a 2xx counts as received.",
                is_final=answer.status == _GONE,
                is_outage=answer.may_pass,
                retry_after=answer.retry_after,
            )


def _key(secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        return b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""
