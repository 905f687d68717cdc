"""Build stored turns again from the log and their recorded inputs. No provider that reaches outside is called."""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import partial

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.registry import providers_of
from prebrief.pipeline.providers.run import missing, parts_for
from prebrief.pipeline.rules.explain.changes import compare, tokens_by_section
from prebrief.pipeline.rules.request.assemble import request_hash
from prebrief.pipeline.services import Services
from prebrief.pipeline.steps.build import context_from, recorded_parts, turns_for
from prebrief.pipeline.steps.choose import setup_for
from prebrief.pipeline.steps.focus import decided_again
from prebrief.pipeline.steps.plan import plan_under
from prebrief.pipeline.steps.publish import Outgoing, publish
from prebrief.pipeline.store import contexts
from prebrief.pipeline.store.contexts import ContextRow
from prebrief.schemas.context import Context
from prebrief.schemas.errors import BudgetError, SettingsError, TurnError
from prebrief.schemas.part import Part
from prebrief.schemas.plan import Claim
from prebrief.schemas.policy import Policy
from prebrief.schemas.reports import Difference, TurnChange, Verified

_MOST_LISTED = 100

Build = Callable[[ContextRow], Context | None]


def turn_again(services: Services, row: ContextRow, policy: Policy | None = None) -> Turn | None:
    """A stored turn as its providers saw it, or as they would under another policy."""
    plan = stored = row.plan()
    with services.database.read() as tx:
        if policy is not None and policy.id != plan.policy:
            services.remember(policy)
            plan = plan_under(tx, services, plan, policy)
        (turn,) = turns_for(tx, services, [plan])
    if turn is not None and plan is not stored:
        turn = decided_again(turn, stored.decision)
    if turn is not None:
        turn.cited = contexts.unpack(row.inputs)["cites"] if row.inputs is not None else {}
    return turn


def rebuilt(services: Services, row: ContextRow, policy: Policy | None = None) -> Context | None:
    """None if its inputs have expired."""
    turn = turn_again(services, row, policy) if row.inputs is not None else None
    if turn is None:
        return None
    recorded = recorded_parts(row)
    if policy is None:
        providers = [bound for bound in providers_of(turn.policy, from_log=True) if bound.name not in recorded]
        return context_from(turn, [*parts_for([turn], providers)[0], *recorded.values()])
    return built_afresh(turn, row)


def built_afresh(turn: Turn, row: ContextRow) -> Context:
    """The context of a stored turn that has been given another policy, or another message."""
    with turn.services.database.read() as tx:
        original = turn.services.policy(tx, row.plan().policy)
    asked = {name for name, own in original.providers.items() if own.enabled}
    return context_from(turn, _parts_under(turn, recorded_parts(row), asked))


def _parts_under(turn: Turn, recorded: Mapping[str, Part], asked: Collection[str]) -> list[Part]:
    """A recorded output takes the new policy's priority and cap. A provider that the turn never had is missing."""
    parts = parts_for([turn], providers_of(turn.policy, from_log=True))[0]
    from_log = {bound.name for bound in providers_of(turn.policy, from_log=True)}
    for bound in providers_of(turn.policy):
        if bound.name in from_log or not bound.serves(turn) or (bound.name in asked and bound.name not in recorded):
            continue
        part = recorded.get(bound.name) or missing(bound.name, "the turn recorded no output of it")
        priority = part.priority if bound.settings.priority is None else bound.settings.priority
        parts.append(part._replace(priority=priority, cap=bound.settings.cap))
    return parts


def verify(services: Services, rows: Iterable[ContextRow]) -> Verified:
    """Every turn that still has its request is built again, whichever version built it first."""
    counts: Counter[str] = Counter()
    listed: dict[str, list[str]] = {"differed": [], "other_version": []}
    for row in rows:
        if row.request is None:
            counts.update(skipped=1, expired=1)
        elif _matches(services, row):
            counts["matched"] += 1
        else:
            outcome = "differed" if row.is_of_this_version else "other_version"
            counts[outcome] += 1
            listed[outcome] += [row.id] if counts[outcome] <= _MOST_LISTED else []
    return Verified(**counts, differing=listed["differed"], other_differing=listed["other_version"])


def _matches(services: Services, row: ContextRow) -> bool:
    try:
        again = rebuilt(services, row)
    except (BudgetError, TurnError):
        return False
    stored = row.context()
    is_same = again is not None and again.request_hash == stored.request_hash
    return is_same and request_hash(stored.request) == stored.request_hash


def difference(services: Services, rows: Iterable[ContextRow], policy: Policy | None, top: int) -> Difference:
    """With no policy each turn keeps its own, so what differs is the work of an upgrade."""
    return _difference(rows, ContextRow.context, lambda row: rebuilt(services, row, _under(services, row, policy)), top)


def compare_versions(
    services: Services, tenant: str, rows: Iterable[ContextRow], name: str, versions: tuple[int, int], top: int
) -> Difference:
    """Each turn is built under both, with its own options and its sender's settings."""

    def under(version: int, row: ContextRow) -> Context | None:
        choice = row.plan().choice.model_copy(update={"assistant": name, "version": version})
        with services.database.read() as tx:
            policy = setup_for(tx, services, tenant, choice).policy
        return rebuilt(services, row, policy)

    own = (row for row in rows if row.plan().choice.assistant == name)
    return _difference(own, partial(under, versions[0]), partial(under, versions[1]), top)


def _under(services: Services, row: ContextRow, policy: Policy | None) -> Policy | None:
    """Another policy takes the place of the top-level one. A turn keeps its assistant and its options."""
    plan = row.plan()
    if policy is None:
        return None
    with services.database.read() as tx:
        choice = plan.choice.model_copy(update={"sender": None})
        return setup_for(tx, services, plan.conversation.tenant, choice, policy).policy


def _difference(rows: Iterable[ContextRow], first: Build, second: Build, top: int) -> Difference:
    counts: Counter[str] = Counter()
    before, after, entered, left = (Counter[str]() for _ in range(4))
    most: list[tuple[bool, int, int, TurnChange]] = []
    for row in rows:
        old, new, error = None, None, None
        try:
            old = first(row)
            new = second(row)
        except (BudgetError, TurnError, SettingsError) as failure:
            old, error = old or row.context(), str(failure)
        if old is None or (new is None and error is None):
            counts["skipped"] += 1
            continue
        change, came, went = compare(old, new or old)
        counts.update(
            turns=1, failed=error is not None, changed=new is not None and new.request_hash != old.request_hash
        )
        if new is not None:
            before.update(tokens_by_section(old))
            after.update(tokens_by_section(new))
            entered.update(came)
            left.update(went)
        if new is None or new.request_hash != old.request_hash:
            heapq.heappush(
                most, (new is None, change.tokens_moved, -row.pk, change.model_copy(update={"error": error}))
            )
            if len(most) > top:
                heapq.heappop(most)
    return Difference(
        **counts,
        tokens_before=before.total(),
        tokens_after=after.total(),
        sections={name: (before[name], after[name]) for name in before | after},
        entered=entered,
        left=left,
        most_changed=[change for *_, change in sorted(most, reverse=True)],
    )


def publish_as_replays(services: Services, rows: Iterable[ContextRow], policy: Policy | None) -> Iterator[Context]:
    """They go to the tenant's replay stream, which no worker of ours answers."""
    if not services.has_bus:
        raise SettingsError("Publishing needs a stream that others can read. Set PREBRIEF_REDIS_URL.")
    services.bus.ping()
    for row in rows:
        context = row.context() if policy is None else rebuilt(services, row, _under(services, row, policy))
        if context is not None and not context.expired:
            context = context.model_copy(update={"mode": "replay"})
            if not publish(services, [Outgoing(Claim(row.pk, 0), context, False)]):
                raise TurnError(f'Redis stopped answering at turn "{context.turn}". Those before it were published.')
            yield context
