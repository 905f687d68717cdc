"""Wrote the files in this folder, with release 0.1.0 (commit 823d4ab). No test runs it.

    PYTHONPATH=<a checkout of the release>/src:. python tests/release/0001/write.py

Every row is the release's own work. The copies are taken while a node runs, so they are what a crash leaves.
"""

import gzip
import json
import os
import re
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

# Node names and task messages hold the host's name, and Celery reads it on import.
socket.gethostname = lambda: "host"

from celery import Celery  # noqa: E402

from prebrief import Client, Settings, TurnError  # noqa: E402
from tests.channels.vendors import SECRETS, StandIn  # noqa: E402
from tests.release import shop, stored  # noqa: E402
from tests.support.events import START, assistant, calling, result, user  # noqa: E402
from tests.support.model_server import ModelServer, Reply  # noqa: E402
from tests.support.nodes import Cluster  # noqa: E402
from tests.support.servers import PostgresServer, RedisServer, eventually, program  # noqa: E402

HERE = Path(__file__).resolve().parent
PARTS = ["chain", "saddle", "fork", "rack", "lamp", "bell", "crank", "pedal", "stem", "hub", "rim", "mudguard"]
ASSEMBLY = ["assemble", "providers"]
BRANCHES = {"facts", "history", "summary", "verbosity", "provider"}
ASIDE = "aside."


def broken_extractor(text):
    raise ValueError("no facts today")


def timed(events):
    return [{"id": f"m{n}", "at": (START + timedelta(minutes=n)).isoformat()} | each for n, each in enumerate(events)]


def long_chat(name):
    events = [user("I live in Porto. The code of my bike lock is on a green card.", name), assistant("Good.", name)]
    for part in PARTS * 3:
        events += [
            user(f"Does the {part} need a check before the tour? It has done {len(events)}00 km since May.", name),
            assistant(f"Yes, have the {part} checked. Wear shows late there, and a repair on the road is slow.", name),
        ]
    return timed(events)


class Writer:
    def __init__(self, stack, url):
        self.stack, self.url = stack, url
        self.model = stack.enter_context(ModelServer(shop.answer))
        self.webhook = stack.enter_context(StandIn())
        self.redis = stack.enter_context(RedisServer())
        self.cluster = self.cluster_on(url)
        self.held = set()
        self.notes = {}

    def cluster_on(self, url):
        folder = self.stack.enter_context(TemporaryDirectory())
        return self.stack.enter_context(Cluster(folder, database_url=url, redis_url=self.redis.url))

    def client(self, **changes):
        worker = {"lease_seconds": 90, "deadline_seconds": 90, "drain_seconds": 3, "batch": 2, "job_attempts": 1}
        own = {"database_url": self.url, "worker": worker} | changes
        return self.stack.enter_context(Client(Settings.model_validate(shop.settings(self.model, self.webhook, **own))))

    def wait_for(self, rows):
        eventually(lambda: stored.sql(self.url, f"SELECT 1 FROM {rows}"))

    def ask(self, client, event):
        """One live turn, with all the work that follows from it."""
        (accepted,) = client.send(event)
        with suppress(TurnError):
            client.wait_for_reply(accepted)
        eventually(lambda: not client.status().jobs)

    def write_history(self):
        client = self.client()
        list(client.run(timed([user("Are you open on Sundays?", "expired")]), inline=True))
        with self.client(retention={"request_days": 1e-9}).workers():
            self.wait_for("contexts WHERE request IS NULL")

        client.import_history([*long_chat("ada"), *long_chat("ben")])
        thinking = {"thinking_blocks": [{"type": "thinking", "thinking": "Two orders.", "signature": "c2ln"}]}
        tools = [
            user("Where are orders 17 and 18?", "tools"),
            calling("a", "b", conversation="tools", extra=thinking),
            result("b", "18 is packed.", "tools"),
            result("a", "17 left today.", "tools"),
            assistant("17 left today, and 18 is packed.", "tools"),
        ]
        group = [
            user("I am vegetarian. Who rides on Saturday?", "club", user="ada", speaker="Ada", is_group=True),
            user("Я живу в Казани. 土曜日に行きます 🚲", "club", user="yuri", speaker="Юрий"),
            user("I live in Ghent, so not me.", "club", user="gone", speaker="Gus"),
            user("Two of us, then.", "club", user="ada", speaker="Ada"),
        ]
        erased = timed([user("I work as a baker.", "gone")])
        list(client.run([*timed(tools), *timed(group), *erased], inline=True))
        list(client.for_tenant("acme").run(timed([user("I live in Oslo.", "ada")]), inline=True))
        client.erase(user="gone")
        self.notes["erased"] = [*erased, timed(group)[2]]

        facts = client.facts
        facts.pin("ada", facts.add("ada", "Is allergic to latex.", shared=True).id)
        facts.correct("ada", facts.add("ada", "Rides a size 54 frame.", key="frame").id, "Rides a size 56 frame.")
        facts.forget("ada", facts.add("ada", "Owes the shop 40 euros.").id)
        client.set_profile("ada", name="Ada", timezone="Europe/Lisbon")
        client.set_state("ada", {"order": 4471, "steps": ["quote", "repair"], "_private": True})

    def write_keys(self):
        def create(name, *options):
            return stored.command(self.cluster, "keys", "create", "--name", name, *options)[0]["key"]

        self.notes["secrets"] = secrets = {
            "default": create("shop", "--tenant", "default"),
            "acme": create("acme", "--tenant", "acme", "--scopes", "read"),
            "operator": create("operator", "--operator", "--scopes", "ingest,read,admin"),
            "revoked": create("lost", "--tenant", "default"),
        }
        stored.command(self.cluster, "keys", "revoke", secrets["revoked"])

    def write_ended_turns(self):
        client = self.client()
        # It asks the model for no facts, so each scripted outcome goes to a turn.
        plain = self.client(llm={"base_url": self.model.base_url, "model": "test-model"}, channels={})
        with plain.workers():
            for name in ("dead", "dropped", "retried", "queued"):
                self.model.script(400)
                self.ask(plain, user("Is my bike ready?", name))
            self.ask(plain, user("Hello?", "retried"))
            client.dead_letters.drop(self.letter(client, "turn", "dropped"))
            client.dead_letters.retry(self.letter(client, "turn", "retried"))
            eventually(lambda: not (client.status().backlog or client.status().open_turns))
            self.model.script(Reply(tool_calls=[("look_up", {"order": 19})]))
            self.ask(plain, user("Where is order 19?", "open-call"))
        small = self.client(policy={"budget": 10}, llm={"model": "test-model"})
        with small.workers(queues=ASSEMBLY):
            self.ask(small, user("Do you sell helmets?", "over-budget"))

        with client.workers():
            self.ask(client, user("Keep your answers short from now on.", "ada"))
            self.ask(client, user("Where is the code of my lock?", "ada"))
            self.webhook.script.append((400, {}))
            self.ask(client, user("Send me the bill.", "undelivered"))
            shop.Stock.is_down = True
            self.ask(client, user("Any brake pads?", "degraded"))
            self.ask(client.for_tenant("acme"), user("Any chains?", "degraded"))
            shop.Stock.is_down = False

    def letter(self, client, kind, conversation):
        return next(
            each.id for each in client.dead_letters.list() if (each.kind, each.conversation) == (kind, conversation)
        )

    @contextmanager
    def holding_tasks(self):
        """Tasks named in `held` go to a queue that no worker reads."""
        send = Celery.send_task

        def send_aside(app, name, *arguments, queue, **options):
            is_held = name.removeprefix("prebrief.") in self.held
            return send(app, name, *arguments, queue=ASIDE + queue if is_held else queue, **options)

        Celery.send_task = send_aside
        yield
        Celery.send_task = send

    def hold(self, client, tasks, conversation, queues=ASSEMBLY):
        self.held = tasks
        with client.workers(queues=queues):
            client.send(user("Do you have a chain in stock?", conversation))
            eventually(
                lambda: {f"prebrief.{name}" for name in tasks} <= {each["headers"]["task"] for each in self.tasks()}
            )

    def tasks(self):
        with self.redis.connect() as redis:
            raw = [each for key in sorted(redis.keys(f"{ASIDE}*")) for each in redis.lrange(key, 0, -1)]
        return [json.loads(each.decode().replace(ASIDE, "")) for each in raw]

    def write_open_work(self):
        client = self.client(redis_url=self.redis.url)
        with self.holding_tasks():
            self.hold(client, {"respond", "job"}, "responding", queues=None)
            self.hold(client, {"join"}, "joining")
            self.hold(client, BRANCHES, "gathering")
            self.hold(self.client(redis_url=self.redis.url, policy={"strategy": "focused"}), {"decide"}, "deciding")

        with client.workers(queues=ASSEMBLY):
            client.wait_for_context(client.send(user("And the tyres?", "ben"))[0])
        external = self.client(redis_url=self.redis.url, reply="external")
        with external.workers(queues=ASSEMBLY):
            for name in ("taken-outside", "waits-outside"):
                external.wait_for_context(external.send(user("Can I talk to a person?", name))[0])
        next(external.contexts())

        self.notes["stopped_run"] = timed([user(f"What does a {part} cost?", "stopped-run") for part in PARTS[:4]])
        next(self.client().run(self.notes["stopped_run"], inline=True))
        client.dead_letters.retry(self.letter(client, "turn", "queued"))
        client.dead_letters.retry(self.letter(client, "provider", "degraded"))
        client.send(assistant("Your parcel has come.", "parcel"))
        client.send([user("Hi", "burst"), user("about order 4471", "burst"), user("Never mind.", "open-call")])
        client.send(user("Are you still there?", "responding"))
        client.for_tenant("acme").send(user("Hello again.", "ada"))
        self.client(extractor="__main__:broken_extractor").send(user("I live in Turin.", "unread"))

    def copy(self):
        if self.url.startswith("sqlite"):
            path = self.cluster.folder / "copy.db"
            source = sqlite3.connect(self.url.removeprefix("sqlite:///"))
            with closing(source), closing(sqlite3.connect(path)) as target:
                source.backup(target)
            return path.read_bytes()
        dump = subprocess.check_output([program("pg_dump"), "--inserts", "--no-owner", "--no-privileges", self.url])
        return re.sub(rb"(?m)^(\\restrict|\\unrestrict|-- Dumped) .*\n", b"", dump)

    def save(self, spare_url):
        with self.client(redis_url=self.redis.url).workers(queues=["providers"]):
            self.wait_for("nodes")
            stored.database_file(HERE, self.url).write_bytes(gzip.compress(self.copy(), mtime=0))
        with self.redis.connect() as redis:
            self.notes["tasks"] = self.tasks()
            self.notes["batches"] = {
                key.decode(): {field.decode(): value.decode() for field, value in redis.hgetall(key).items()}
                for key in redis.keys("prebrief:parts:*")
            }

        stored.restore(HERE, spare_url)
        self.notes["names"] = names = {}
        for table, column in (("users", "name"), ("conversations", "name"), ("turns", "id")):
            for tenant, name in stored.sql(spare_url, f"SELECT tenant, {column} FROM {table} ORDER BY pk"):
                names.setdefault(tenant, {}).setdefault(table, []).append(name)
        cluster = self.cluster_on(spare_url)
        self.notes["read"] = stored.read_whole(cluster.client, names)
        self.notes["keys"] = stored.command(cluster, "keys", "list")
        with stored.serving(cluster) as get:
            self.notes["totals"] = stored.totals(get("/metrics", self.notes["secrets"]["operator"])[1])
        stored.notes_file(HERE, self.url).write_bytes(gzip.compress(json.dumps(self.notes, indent=1).encode(), mtime=0))


def write(url, spare_url):
    with ExitStack() as stack:
        writer = Writer(stack, url)
        writer.write_history()
        writer.write_keys()
        writer.write_ended_turns()
        writer.write_open_work()
        writer.save(spare_url)


if __name__ == "__main__":
    os.environ["WEBHOOK_SECRET"] = SECRETS["WEBHOOK_SECRET"]
    with TemporaryDirectory() as scratch, PostgresServer() as postgres:
        write(f"sqlite:///{scratch}/shop.db", f"sqlite:///{scratch}/spare.db")
        write(postgres.new_database(), postgres.new_database())
