"""One run: traffic flows while the faults come one after another, and the checks follow."""

import json
import math
import random
import subprocess
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import NamedTuple

from benchmarks.chaos import checks, operation_checks, provider
from benchmarks.chaos.faults import FAULTS, MANAGED_FAULTS, Rig, patiently
from benchmarks.chaos.model import MODEL, TOOLS, Model
from benchmarks.chaos.operations import DECLARED, STORED, TENANT, Reviser, assistant, operations, words_in
from benchmarks.chaos.traffic import Traffic, user_events
from prebrief.schemas.settings.general import WorkerSettings
from tests.channels.vendors import SECRETS, StandIn
from tests.support.managed import PooledPostgres, SentinelRedis
from tests.support.model_server import ModelServer
from tests.support.nodes import Cluster
from tests.support.servers import PostgresServer, RedisServer, program


class Options(NamedTuple):
    seed: int = 1
    events: int = 5000
    conversations: int = 100
    revising: float = 0.4
    """The second tenant's operations, for each of the events."""
    nodes: int = 3
    rounds: int = 3
    lease: float = float(WorkerSettings().lease_seconds)
    patience: float = 90.0
    """Seconds after which work that has not resumed counts as stuck."""
    managed: int = 0
    """With 1, through PgBouncer and Sentinel, and with failovers and outages of the model among the faults."""
    outage: float = 20.0
    faults: tuple[str, ...] = tuple(FAULTS)
    without: str | None = None


@dataclass
class Report:
    options: Options
    faults: dict = field(default_factory=lambda: defaultdict(list))
    """For each time that a fault came, the turns then open and the seconds until the last of them moved on."""
    counts: dict = field(default_factory=dict)
    violations: list = field(default_factory=list)

    def as_markdown(self):
        rows = ["| Fault | Times | Turns open at the time | Longest time to resume, s |", "|---|---|---|---|"]
        for name, own in sorted(self.faults.items()):
            caught, seconds = zip(*own, strict=True)
            rows.append(f"| {name} | {len(own)} | {sum(caught)} | {max(seconds):.1f} |".replace("inf |", "never |"))
        rows += ["", f"| Seed {self.options.seed} | Count |", "|---|---|"]
        rows += [f"| {name} | {count:,} |" for name, count in self.counts.items()]
        broken = Counter(check for check, _ in self.violations)
        rows += ["", "| Check | Violations |", "|---|---|"]
        rows += [f"| {one} | {broken[one]} |" for one in (*checks.CHECKS, *operation_checks.CHECKS)]
        details = [[detail for check, detail in self.violations if check == one][:10] for one in broken]
        return "\n".join([*rows, "", *(f"- {detail}" for own in details for detail in own)]).rstrip()


def run(options, folder, say=lambda line: None):
    report, model, chance = Report(options), Model(options.seed), random.Random(options.seed)
    faults = [*options.faults, *(MANAGED_FAULTS if options.managed else ())]
    schedule = [name for _ in range(options.rounds) for name in chance.sample(faults, len(faults))]
    with ExitStack() as stack:
        kinds = (SentinelRedis, PooledPostgres) if options.managed else (RedisServer, PostgresServer)
        redis, postgres = (stack.enter_context(kind()) for kind in kinds)
        server = stack.enter_context(ModelServer(model, record=False))
        webhook = stack.enter_context(StandIn())
        urls = {"database_url": postgres.new_database(), "redis_url": redis.url}
        cluster = stack.enter_context(Cluster(folder, **urls, **_settings(options, server, webhook)))
        cluster.environment["WEBHOOK_SECRET"] = SECRETS["WEBHOOK_SECRET"]
        count = round(options.events * options.revising)
        command = ("-m", "benchmarks.chaos.weakened", options.without) if options.without else ()
        rig = Rig(cluster, redis, postgres, model, command, chance, options.outage)
        with (
            Traffic(cluster, user_events(options.seed, options.events, options.conversations)) as traffic,
            Reviser(cluster, operations(options.seed, count, max(4, options.conversations // 5))) as reviser,
        ):
            for name in schedule:
                rig.restore(options.nodes)
                for sender, total in ((traffic, options.events), (reviser, count)):
                    sender.release(math.ceil(total / len(schedule)), max(6, options.lease * 1.2))
                time.sleep(chance.uniform(1, 2))
                caught, seconds = _time_to_resume(cluster, (FAULTS | MANAGED_FAULTS)[name](rig), options.patience)
                report.faults[name].append((caught, seconds))
                say(f"{name}: {caught} turns were open, and the last moved on after {seconds:.1f} s")
                if seconds == math.inf:
                    report.violations.append((checks.RECOVERY, f"work did not resume after {name}"))
                    break
                _until(lambda: traffic.is_sent and reviser.is_sent, options.patience)
            rig.restore(0)
            reviser.say_last_words()
            if not report.violations and not _settles(cluster, (traffic, reviser), options.patience):
                report.violations.append((checks.RECOVERY, "the backlog did not empty"))
        report.violations += [(checks.RECOVERY, f"a node ended with {code}") for code in rig.exits]
        report.violations += [(checks.RECOVERY, f"a sender got {error}") for error in traffic.errors + reviser.errors]
        for process in cluster.processes:
            cluster.kill(process)
        _check(report, cluster, traffic, model)
        _check_operations(report, cluster, reviser.ledger, model, webhook)
        if report.violations:
            subprocess.run([program("pg_dump"), "-Fc", "-f", folder / "database.dump", urls["database_url"]])
    return report


def _settings(options, server, webhook):
    llm = {"base_url": server.base_url, "model": MODEL, "timeout": 3}
    orders = {"use": "benchmarks.chaos.provider:Orders", "timeout": provider.TIMEOUT, "options": {"seed": options.seed}}
    return {
        "reply": "llm",
        "llm": llm,
        "models": {name: llm | {"model": name} for name in (*DECLARED, STORED)},
        "assistants": {name: assistant(name) for name in DECLARED},
        "channels": {"hook": {"kind": "webhook", "url": webhook.url, "tenant": TENANT}},
        # Small enough that summaries roll and recall has a past to search.
        "policy": {"budget": 2000, "tools": TOOLS, "providers": {"orders": orders}},
        "worker": {"lease_seconds": options.lease, "deadline_seconds": options.lease / 2},
    }


def _time_to_resume(cluster, since, patience):
    """Until every turn that the fault found open is built, has its model called again, or is closed."""

    def open_turns():
        sql = "SELECT pk, built_at, calls FROM turns WHERE due_at IS NOT NULL"
        return set(map(tuple, patiently(cluster.rows, sql)))

    caught = open_turns()
    has_resumed = _until(lambda: caught.isdisjoint(open_turns()), patience)
    return len(caught), time.monotonic() - since if has_resumed else math.inf


def _settles(cluster, senders, patience):
    def is_idle():
        sql = """SELECT 1 FROM inbox UNION SELECT 1 FROM turns WHERE due_at IS NOT NULL
            UNION SELECT 1 FROM conversations WHERE held_until IS NOT NULL
            UNION SELECT 1 FROM jobs WHERE due_at IS NOT NULL"""
        return all(sender.is_sent for sender in senders) and not patiently(cluster.rows, sql)

    # The pause lets a node that has just thawed do its worst.
    time.sleep(2)
    return _until(is_idle, patience)


def _until(look, seconds):
    give_up = time.monotonic() + seconds
    while not look():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.1)
    return True


def _replay(report, cluster, tenant, count):
    command = [sys.executable, "-m", "prebrief", "replay", "--verify", "--json", "--tenant", tenant]
    printed = subprocess.run(command, env=cluster.environment, cwd=cluster.folder, capture_output=True, text=True)
    matched = json.loads(printed.stdout or "{}").get("matched", 0)
    if count and (printed.returncode or matched != count):
        report.violations.append((checks.REPLAY, f"of {count} turns: {printed.stdout or printed.stderr}"))
    return matched


def _check(report, cluster, traffic, model):
    client = cluster.client
    log, contexts = list(client.export()), list(client.turns())
    report.violations += checks.violations_in(log, contexts, traffic.acknowledged, model.seen)
    dead = [letter for letter in client.dead_letters.list() if letter.kind == "turn"]
    report.violations += [(checks.ONE_REPLY, f"turn {letter.id} is dead: {letter.cause}") for letter in dead]
    matched = _replay(report, cluster, client.tenant, len(contexts))
    roles = Counter(event.get("role") for event in log)
    ((rebuilt,),) = cluster.rows("SELECT count(*) FROM turns WHERE is_solo = 1 AND tenant = 'default'")
    report.counts = {
        "Conversations": len(traffic.acknowledged),
        "User messages": roles["user"],
        "Tool results": roles["tool"],
        "Turns": len(contexts),
        "Replies": roles["assistant"],
        "Turns that were queued again": rebuilt,
        "Degraded turns": sum(bool(context.degraded) for context in contexts),
        "Turns with a summary": sum(context.was_truncated for context in contexts),
        "Turns matched by replay": matched,
        **{f"Model calls that got: {outcome}": count for outcome, count in model.outcomes.most_common()},
    }


def _check_operations(report, cluster, ledger, model, webhook):
    delivered = [word for each in webhook.taken for word in words_in(each.fields["data"]["text"] or "")]
    found = operation_checks.found_in(cluster, model.requests, delivered)
    report.violations += operation_checks.violations_in(ledger, found)
    # An erasure takes the requests of the turns that could quote it.
    kept = sum(not context.expired for context in cluster.client.for_tenant(TENANT).turns())
    counts = {
        **dict(ledger.counts.most_common()),
        "turns": len(found.turns),
        "turns cancelled": sum(turn.is_cancelled for turn in found.turns),
        "turns that kept their request": kept,
        "turns matched by replay": _replay(report, cluster, TENANT, kept),
        "model calls": len(found.requests),
        "replies delivered": len(delivered),
    }
    report.counts |= {f"Second tenant: {name}": count for name, count in counts.items()}
