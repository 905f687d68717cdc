"""Ask providers for their sections. One that fails or is late gives a missing part, and never an exception."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Sequence

import orjson

from prebrief.pipeline.memory.turn import Turn
from prebrief.pipeline.providers.base import BuiltIn
from prebrief.pipeline.providers.facts import Facts
from prebrief.pipeline.providers.registry import Bound, providers_of
from prebrief.schemas.base import storable
from prebrief.schemas.errors import TurnError, UnavailableError
from prebrief.schemas.part import Part, PartItem, as_lists
from prebrief.schemas.section import Item, Section

log = logging.getLogger(__name__)

_MOST_CALLS_AT_ONCE = 256
_LONGEST_CAUSE = 300
_BYTES_A_PART = 1000

_running: Counter[str] = Counter()
_counting = threading.Lock()


def parts_for(turns: Sequence[Turn], providers: Sequence[Bound]) -> list[list[Part]]:
    """Each turn's parts. Calls that wait on I/O all run at once, while the rest are worked out here."""
    calls = [[_Call(bound, turn) for bound in providers if bound.serves(turn)] for turn in turns]
    for call in (call for own in calls for call in own if call.bound.has_timeout):
        call.start()
    for call in (call for own in calls for call in own if not call.bound.has_timeout):
        call.run()
    return [[part for call in own if (part := call.result()) is not None] for own in calls]


def with_all_of_tier_1(turn: Turn, parts: Sequence[Part]) -> list[Part]:
    """No request goes out without it. If the memories are missing, the pinned facts are fetched by themselves."""
    bound, whole = {each.name: each for each in providers_of(turn.policy)}, []
    for part in parts:
        own = bound[part.name] if part.error is not None else None
        if own and isinstance(own.provider, Facts) and not part.pieces:
            pinned = part_of(own, own.provider.pinned(turn))
            part = pinned._replace(error=part.error, is_recorded=True) if pinned else part
        elif own and own.provider.tier == 1 and own.traits.role != "verbosity":
            raise TurnError(f'The provider "{part.name}" is of tier 1, and is missing: {part.error}')
        whole.append(part)
    return whole


def missing(name: str, cause: str) -> Part:
    return Part(name, is_recorded=True, error=cause)


def cause_of(error: BaseException) -> str:
    return storable(f"{type(error).__name__}: {error}"[:_LONGEST_CAUSE].removesuffix(": "))


class _Call:
    def __init__(self, bound: Bound, turn: Turn) -> None:
        self.bound, self._turn = bound, turn
        self._part: Part | None = None
        self._thread: threading.Thread | None = None
        self._give_up = 0.0
        self._outage: UnavailableError | None = None

    def start(self) -> None:
        """A thread cannot be stopped, so those of a provider that hangs are counted, and it is then not called."""
        name = self.bound.name
        with _counting:
            if _running[name] >= _MOST_CALLS_AT_ONCE:
                self._part = missing(name, f"{_MOST_CALLS_AT_ONCE} earlier calls of it have not returned")
                return
            _running[name] += 1
        self._give_up = time.monotonic() + self.bound.provider.timeout
        self._thread = threading.Thread(target=self._run_counted, name=f"prebrief-{name}", daemon=True)
        self._thread.start()

    def run(self) -> None:
        bound, turn = self.bound, self._turn
        try:
            if turn.reused is not None and (bound.is_recorded or bound.name in turn.reused):
                self._part = turn.reused.get(bound.name)
            elif bound.provider.include(turn):
                self._part = _cached(bound, turn) if bound.settings.cache_seconds else _built(bound, turn)
        except Exception as error:
            if isinstance(error, UnavailableError) and not bound.is_recorded:
                raise
            # The message may quote a user, so it goes in the receipt, which an erasure reaches, and not in the log.
            log.warning("provider %s failed in turn %s: %s", bound.name, turn.plan.turn, type(error).__name__)
            self._part = missing(bound.name, cause_of(error))

    def result(self) -> Part | None:
        if self._thread is not None:
            self._thread.join(max(0.0, self._give_up - time.monotonic()))
            if self._thread.is_alive():
                return missing(self.bound.name, f"no answer within its timeout of {self.bound.provider.timeout:g} s")
        if self._outage is not None:
            raise self._outage
        return self._part

    def _run_counted(self) -> None:
        try:
            self.run()
        except UnavailableError as error:
            self._outage = error
        finally:
            with _counting:
                _running[self.bound.name] -= 1


def _built(bound: Bound, turn: Turn) -> Part | None:
    return part_of(bound, bound.provider.build(turn))


def _cached(bound: Bound, turn: Turn) -> Part | None:
    """Failures are not kept."""
    plan, cache = turn.plan, turn.cache
    whose = (turn.tenant, turn.conversation, turn.user, turn.is_group)
    key = ("part", plan.policy, bound.name, *whose, plan.point, plan.state_version, bound.provider.cache_key(turn))
    kept: tuple[float, Part | None] | None = cache.get(key)
    if kept is not None and time.monotonic() < kept[0]:
        return kept[1]
    part = _built(bound, turn)
    size = _BYTES_A_PART + (4 * len(orjson.dumps(as_lists(part))) if part else 0) + 4 * len(str(key[-1]))
    cache.put(key, (time.monotonic() + bound.settings.cache_seconds, part), size)
    return part


def part_of(bound: Bound, section: Section | str | None) -> Part | None:
    if section is None:
        return None
    if isinstance(section, str):
        section = Section(items=[Item(text=section)])
    if not isinstance(section, Section):
        raise TypeError(f"build returned a {type(section).__name__}, and not a Section, a string or None")
    name, provider, settings = bound.name, bound.provider, bound.settings
    pieces = [
        item
        if isinstance(item, PartItem)
        else PartItem(
            item.text,
            item.source or name,
            item.tier or provider.tier,
            item.group or name,
            item.reason,
            item.score,
            item.shortenable,
            item.heading,
            item.seq,
        )
        for item in section.items
        if item.text.strip()
    ]
    return Part(
        name,
        provider.priority,
        provider.layer,
        provider.stable,
        isinstance(provider, BuiltIn) and provider.is_bare,
        settings.cap,
        bound.is_recorded,
        data=section.data,
        left_out=[row.model_dump() for row in section.left_out],
        pieces=pieces,
        messages=section.messages,
    )
