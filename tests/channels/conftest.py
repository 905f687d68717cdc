import os
from base64 import b64decode
from dataclasses import dataclass

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from prebrief import Client
from prebrief.api import create_app
from prebrief.api.routes.channels import router_for
from prebrief.pipeline.steps import run_job
from prebrief.pipeline.store import jobs
from prebrief.schemas.plan import Scope
from prebrief.web.errors import handle_errors
from prebrief.web.runtime import Runtime
from tests.channels.vendors import PUBLIC_URL, SECRETS, StandIn
from tests.support.tables import select


@dataclass
class Site:
    client: Client
    http: TestClient

    def post(self, *requests):
        for request in requests:
            response = self.http.post(**request)
            assert response.status_code == 200, response.text
        return response

    def events(self):
        return [record for record in self.client.export() if "role" in record]

    def texts(self):
        return [event["text"] for event in self.events()]

    def files(self):
        found = (each for event in self.events() for each in event.get("attachments") or ())
        return [(each["media_type"], each.get("data") and b64decode(each["data"])) for each in found]

    def edits(self):
        return [record["body"]["text"] for record in self.client.export() if record.get("kind") == "revision"]

    def facts(self):
        return [fact.text for fact in self.client.facts.list(self.events()[0]["user"])]

    def rows(self, sql):
        return select(self.client, sql)

    def awaiting_reply(self):
        sql = "SELECT e.text FROM inbox i JOIN events e ON e.conversation = i.conversation AND e.seq = i.seq"
        return [row.text for row in self.rows(f"{sql} ORDER BY e.pk")]

    def reply(self, text, to=None, **fields):
        to = to or [event for event in self.events() if event["role"] == "user"][-1]
        own = {"conversation": to["conversation"], "role": "assistant", "text": text}
        return self.client.send(own | {"reply_to": to["id"]} | fields)[0]

    def try_jobs(self):
        """One try at each job that is first in its lane, without its wait. Returns how many there were."""
        services = self.client._services
        with services.database.write() as tx:
            tx.run("UPDATE jobs SET due_at = 0 WHERE state = 'waiting'")
            claims = jobs.claim(tx, Scope(), "test", 100, 60, 100)
        for claim in claims:
            run_job.run_job(services, claim, {})
        return len(claims)

    def deliver(self):
        while self.try_jobs():
            pass


@pytest.fixture(autouse=True)
def _secrets(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def vendor():
    with StandIn() as server:
        yield server


@pytest.fixture
def make_site(make_client, vendor):
    """One channel, named after its kind and pointed at the stand-in. `whole` asks for the whole API around it."""

    def make(kind, own=None, *, whole=False, channels=None, **settings):
        channel = {"kind": kind, "url" if kind == "webhook" else "base_url": vendor.url} | (own or {})
        settings = {"server": {"public_url": PUBLIC_URL}} | settings
        client = make_client(channel.get("tenant", "default"), channels={kind: channel} | (channels or {}), **settings)
        app = create_app(client) if whole else FastAPI()
        if not whole:
            handle_errors(app)
            app.state.runtime = Runtime(client)
            app.include_router(router_for(client))
        return Site(client, TestClient(app, base_url="http://inside.test"))

    return make
