"""What must hold for the tenant that takes things back, judged from its ledger, the tables and what the model saw."""

import json
import math
import re
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

from benchmarks.chaos.model import said_in
from benchmarks.chaos.operations import TENANT, Setup, setup_of, words_in

TAKEN_BACK = "No request that began after a take-back holds what was taken back"
CANCELLED = "A cancelled turn's late reply is neither logged nor delivered"
ANSWERED = "Every message that stands is logged once, and answered once unless its turn was stopped"
OWN_SETUP = "Every request has its own assistant's or options' prompt, tools and model"
ERASED = "No table holds erased text"
CHECKS = (TAKEN_BACK, CANCELLED, ANSWERED, OWN_SETUP, ERASED)

_STOPS = ("cancel", "cancel with text", "interrupt", "rewind", "regenerate")


class Logged(NamedTuple):
    conversation: str
    seq: int
    id: str
    role: str
    words: list[str]
    at: float
    reply_to: str | None = None
    set_aside_at: float | None = None


class Turn(NamedTuple):
    conversation: str
    id: str
    seqs: list[int]
    claimed_at: float
    closed_at: float | None
    state: str = "closed"
    is_cancelled: bool = False
    words: tuple[str, ...] = ()
    """In its stored request."""


class Found(NamedTuple):
    log: list[Logged]
    turns: list[Turn]
    requests: dict[str, dict]
    """What the model got, by the word of its answer."""
    delivered: list[str]
    tables: dict[str, set[str]]
    """The words in each."""


def found_in(cluster, requests, delivered):
    client = cluster.client.for_tenant(TENANT)
    targets = {(each.get("conversation"), each.get("id")): each.get("reply_to") for each in client.export()}
    words = {context.turn: tuple(words_in(json.dumps(context.request))) for context in client.turns()}
    own = f"JOIN conversations c ON c.pk = t.conversation AND c.tenant = '{TENANT}'"
    events = cluster.rows(
        f"""SELECT c.name, t.seq, t.id, t.role, t.text, t.at, r.at AS set_aside_at FROM events t {own}
        LEFT JOIN revisions r ON r.conversation = c.pk AND r.version = t.set_aside ORDER BY t.pk"""
    )
    log = [Logged(*row[:4], words_in(row.text), row.at, targets[row.name, row.id], row.set_aside_at) for row in events]
    rows = cluster.rows(f"SELECT c.name, t.id, plan, claimed_at, closed_at, t.state, is_cancelled FROM turns t {own}")
    turns = [Turn(*row[:2], json.loads(row.plan)["seqs"], *row[3:], words.get(row.id, ())) for row in rows]
    names = cluster.rows("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
    tables = {name: words_of(cluster.rows(f"SELECT * FROM {name}")) for (name,) in names}
    # The end of a request opens only with the pieces before it.
    tables["contexts"].update(*words.values())
    return Found(log, turns, requests, delivered, tables)


def words_of(rows):
    found = set()
    for value in (value for row in rows for value in row):
        with suppress(zlib.error, TypeError):
            value = zlib.decompress(value)
        found.update(words_in(value.decode(errors="replace") if isinstance(value, bytes) else str(value)))
    return found


def violations_in(ledger, found):
    for check in (_taken_back, _cancelled, _answered, _own_setup, _erased):
        yield from check(ledger, found)


def _taken_back(ledger, found):
    """A call may be late, as from a frozen node. It is too late if it holds newer words, or its reply is logged."""
    gone = {word: event.set_aside_at for event in found.log if event.set_aside_at for word in event.words}
    gone |= ledger.taken_back
    logged = {word: event.at for event in found.log if event.role == "assistant" for word in event.words}
    requests = [(f"turn {turn.id}", turn.claimed_at, turn.words) for turn in found.turns]
    for answer, request in found.requests.items():
        words = words_in(json.dumps(request))
        times = [logged.get(answer, 0), *(ledger.written.get(word, 0) for word in words)]
        requests.append((f"call {answer}", max(times), words))
    for name, at, words in requests:
        if late := sorted({word for word in words if gone.get(word, math.inf) < at}):
            yield TAKEN_BACK, f"{name} holds {' '.join(late)}"


def _cancelled(ledger, found):
    events = {event.id: event for event in found.log}
    for turn in {turn.id for turn in found.turns if turn.is_cancelled} | ledger.cancelled.keys():
        reply = events.get(f"reply-{turn}")
        if reply and reply.words != ledger.cancelled.get(turn):
            yield CANCELLED, f"turn {turn} was cancelled, and has the reply {' '.join(reply.words)}"
    for done in (each for each in ledger.done if each.kind == "interrupt"):
        for turn in (each for each in found.turns if each.conversation == done.conversation):
            reply = events.get(f"reply-{turn.id}")
            if reply and turn.claimed_at < done.began and done.acknowledged < reply.at:
                yield CANCELLED, f"turn {turn.id} was answered after an interruption"
    shown = {word for words in ledger.cancelled.values() for word in words}
    for word in set(found.delivered) - ({word for event in found.log for word in event.words} - shown):
        yield CANCELLED, f"{word} was delivered, and is not a reply that was to be sent"


def _answered(ledger, found):
    done, held = defaultdict(list), defaultdict(list)
    for each in ledger.done:
        done[each.conversation].append(each)
    for turn in (each for each in found.turns if each.state != "retried"):
        for seq in turn.seqs:
            held[turn.conversation, seq].append(turn)
    standing = {(event.conversation, event.seq): event for event in found.log if not event.set_aside_at}
    seqs = {event.id: event.seq for event in standing.values()}
    replies = Counter(event.reply_to for event in standing.values() if event.role == "assistant" and event.reply_to)
    # An agent's calls name the message that its answer does.
    replies.subtract(said.id for said in ledger.said if said.steps and said.steps[0] in seqs)
    yield from ((ANSWERED, f"{event} has {count} replies") for event, count in replies.items() if count > 1)
    logged = Counter(event.id for event in found.log)
    for said in (each for each in ledger.said if each.fate == "stands"):
        name, own = f"{said.conversation}: {said.id}", held[said.conversation, seqs.get(said.id)]
        since = [each for each in done[said.conversation] if each.began > ledger.written[said.words[0]]]
        if said.id not in seqs or any(logged[each] != 1 for each in (said.id, *said.steps)):
            yield ANSWERED, f"{name} or a step of its run is not in the log once"
        # An erasure takes the whole turn of a burst with it.
        elif len(own) > 1 or not (own or any(each.kind == "erase" for each in since)):
            yield ANSWERED, f"{name} is in {len(own)} turns"
    for turn in (each for each in found.turns if each.state != "retried"):
        name, last = f"{turn.conversation}: turn {turn.id}", standing.get((turn.conversation, turn.seqs[-1]))
        stops = [each for each in done[turn.conversation] if each.kind in _STOPS]
        if turn.state != "closed":
            yield ANSWERED, f"{name} is {turn.state}"
        elif turn.is_cancelled:
            if not any(each.began <= turn.closed_at <= each.acknowledged for each in stops):
                yield ANSWERED, f"{name} was cancelled, and nobody had asked for it"
        elif last and not replies[last.id]:
            yield ANSWERED, f"{name} has no reply"


def _own_setup(ledger, found):
    owners = {word: said for said in ledger.said for word in said.words}
    for answer, request in found.requests.items():
        whole = json.dumps(request)
        got = Setup(re.findall(r"prompt_\w+", whole), re.findall(r'"name": "(tool_\w+)"', whole), request["model"])
        asked = [owners[word] for word in words_in(said_in(request)) if word in owners]
        if asked and got != asked[-1].setup and got not in _after_erasures(ledger, asked[-1]):
            yield OWN_SETUP, f"call {answer} for {asked[-1].id} has {got}, and not {asked[-1].setup}"


def _after_erasures(ledger, said):
    """A conversation keeps the assistant that an erased message chose, and that one answers a regenerate."""
    later = [each for each in ledger.said[ledger.said.index(said) :] if each.conversation == said.conversation]
    return [setup_of(each.assistant, said.options) for each in later if each.fate == "erased"]


def _erased(ledger, found):
    erased = {word for said in ledger.said if said.fate == "erased" for word in said.words}
    for table, words in found.tables.items():
        if left := sorted(words & erased):
            yield ERASED, f"{table} holds {' '.join(left)}"
