import base64
from datetime import UTC, datetime, timedelta

from prebrief.pipeline.admin import keys
from prebrief.pipeline.store.tables import TABLES
from tests.support.events import assistant, user
from tests.support.requests import assert_valid, text_of
from tests.support.servers import eventually
from tests.support.tables import select


def ago(days):
    return datetime.now(UTC) - timedelta(days=days)


def everything(client):
    return str([select(client, f"SELECT * FROM {table}") for table in TABLES])


def test_messages_and_attachments_expire_for_each_tenant(make_client, database_url):
    retention = {"attachment_days": 5, "tenants": {"brief": {"message_days": 30}}}
    client = make_client(database_url=database_url, retention=retention)
    file = {"media_type": "text/plain", "name": "plan.txt", "data": base64.b64encode(b"The secret plan").decode()}
    history = [
        user("I live in Lostville.", id="1", at=ago(40), user="ana"),
        assistant("Lostville is nice.", id="2", at=ago(40)),
        user("Read this.", id="3", at=ago(10), user="ana", attachments=[file]),
        user("An old chat.", "old", id="1", at=ago(50), user="ana"),
    ]
    brief = client.for_tenant("brief")
    for own in (client, brief):
        assert "secret plan" in text_of(list(own.run(history, inline=True))[1])
    with client.workers():
        eventually(lambda: not select(client, "SELECT hash FROM blob_uses WHERE conversation > 0"))
        eventually(lambda: not client.status().jobs)
    assert len(list(client.export())) == 4 and [event["id"] for event in brief.export()] == ["3"]
    later = brief.preview(user("Where do I live, and what did I send?", user="ana"))
    assert_valid(later)
    assert "plan.txt" in text_of(later) and "Lostville" not in text_of(later) + str(list(brief.turns()))
    assert "secret plan" not in str([*client.turns(), *brief.turns()]) + everything(client)
    assert brief.import_history(history).stored == 0


def test_a_whole_tenant_is_erased_and_no_other(make_client, database_url):
    client = make_client(database_url=database_url)
    for name in ("Leaving", "Staying"):
        own = client.for_tenant(name.lower())
        own.assistants.put("helper", {"policy": {"persona": f"You work for {name}."}})
        own.facts.add(f"{name} user", f"Works at {name}")
        list(own.run([user(f"Hello from {name}", f"{name} chat", assistant="helper")], inline=True))
        keys.create(client._services, name.lower(), name=name)
    assert client.for_tenant("leaving").erase_tenant().conversations == 1
    assert "Leaving" not in everything(client)
    assert len(select(client, "SELECT id FROM api_keys WHERE revoked_at IS NULL")) == 1
    assert client.for_tenant("staying").replay.verify().matched == 1
