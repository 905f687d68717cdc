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

from benchmarks.chaos import checks, provider
from benchmarks.chaos.faults import FAULTS, Rig, patiently
from benchmarks.chaos.model import TOOLS, Model
from benchmarks.chaos.traffic import Traffic, user_events
from prebrief.schemas.settings.general import WorkerSettings
from tests.support.model_server import ModelServer
from tests.support.nodes import Cluster
from tests.support.servers import PostgresServer, RedisServer


class Options(NamedTuple):
    seed: int = 1
    events: int = 5000
    conversations: int = 100
    nodes: int = 3
    rounds: int = 3
    lease: float = float(WorkerSettings().lease_seconds)
    patience: float = 90.0
    """Seconds after which work that has not resumed counts as stuck."""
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
        rows += ["", "| Check | Violations |", "|---|---|", *(f"| {one} | {broken[one]} |" for one in checks.CHECKS)]
        return "\n".join([*rows, "", *(f"- {detail}" for _, detail in self.violations[:20])]).rstrip()


def run(options, folder, say=lambda line: None):
    report, model, chance = Report(options), Model(options.seed), random.Random(options.seed)
    schedule = [name for _ in range(options.rounds) for name in chance.sample(options.faults, len(options.faults))]
    with ExitStack() as stack:
        redis, postgres = stack.enter_context(RedisServer()), stack.enter_context(PostgresServer())
        server = stack.enter_context(ModelServer(model, record=False))
        urls = {"database_url": postgres.new_database(), "redis_url": redis.url}
        cluster = stack.enter_context(Cluster(folder, **urls, **_settings(options, server)))
        command = ("-m", "benchmarks.chaos.weakened", options.without) if options.without else ()
        rig = Rig(cluster, redis, postgres, model, command, chance)
        with Traffic(cluster, user_events(options.seed, options.events, options.conversations)) as traffic:
            for name in schedule:
                rig.restore(options.nodes)
                traffic.release(math.ceil(options.events / len(schedule)), max(6, options.lease * 1.2))
                time.sleep(chance.uniform(1, 2))
                caught, seconds = _time_to_resume(cluster, FAULTS[name](rig), options.patience)
                report.faults[name].append((caught, seconds))
                say(f"{name}: {caught} turns were open, and the last moved on after {seconds:.1f} s")
                if seconds == math.inf:
                    report.violations.append((checks.RECOVERY, f"work did not resume after {name}"))
                    break
                _until(lambda: traffic.is_sent, options.patience)
            rig.restore(0)
            if not report.violations and not _settles(cluster, traffic, options.patience):
                report.violations.append((checks.RECOVERY, "the backlog did not empty"))
        report.violations += [(checks.RECOVERY, f"a node ended with {code}") for code in rig.exits]
        report.violations += [(checks.RECOVERY, f"a sender got {error}") for error in traffic.errors]
        for process in cluster.processes:
            cluster.kill(process)
        _check(report, cluster, traffic, model)
    return report


def _settings(options, server):
    orders = {"use": "benchmarks.chaos.provider:Orders", "timeout": provider.TIMEOUT, "options": {"seed": options.seed}}
    return {
        "reply": "llm",
        "llm": {"base_url": server.base_url, "model": "test-model", "timeout": 3},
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


def _settles(cluster, traffic, patience):
    def is_idle():
        sql = """SELECT 1 FROM inbox UNION SELECT 1 FROM turns WHERE due_at IS NOT NULL
            UNION SELECT 1 FROM conversations WHERE held_until IS NOT NULL"""
        return traffic.is_sent and not patiently(cluster.rows, sql)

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


def _check(report, cluster, traffic, model):
    client = cluster.client
    log, contexts = list(client.export()), list(client.turns())
    report.violations += checks.violations_in(log, contexts, traffic.acknowledged, model.seen)
    dead = [letter for letter in client.dead_letters.list() if letter.kind == "turn"]
    report.violations += [(checks.ONE_REPLY, f"turn {letter.id} is dead: {letter.cause}") for letter in dead]
    command = [sys.executable, "-m", "prebrief", "replay", "--verify", "--json"]
    printed = subprocess.run(command, env=cluster.environment, cwd=cluster.folder, capture_output=True, text=True)
    replayed = json.loads(printed.stdout or "{}")
    if printed.returncode or replayed.get("matched") != len(contexts):
        report.violations.append((checks.REPLAY, f"of {len(contexts)} turns: {printed.stdout or printed.stderr}"))
    roles = Counter(event.get("role") for event in log)
    ((rebuilt,),) = cluster.rows("SELECT count(*) FROM turns WHERE is_solo = 1")
    report.counts = {
        "Conversations": len(traffic.acknowledged),
        "User messages": roles["user"],
        "Tool results": roles["tool"],
        "Turns": len(contexts),
        "Replies": roles["assistant"],
        "Turns that were queued again": rebuilt,
        "Degraded turns": sum(bool(context.degraded) for context in contexts),
        "Turns with a summary": sum(context.was_truncated for context in contexts),
        "Turns matched by replay": replayed.get("matched", 0),
        **{f"Model calls that got: {outcome}": count for outcome, count in model.outcomes.most_common()},
    }
