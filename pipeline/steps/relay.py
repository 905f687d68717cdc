"""Pass a model call on to its feed as it happens.

Each item has its `turn` and `fence`, by which a reader tells a retry, and `n`, by which it tells a loss. Then one of:

start  the call begins
text   words of the reply; for a gateway's caller of the model's own API, with the `event` that brought them
end    the reply is logged. It has the closing events, which waited for that
error  the call of a gateway's caller failed
"""

from collections.abc import Callable
from itertools import count

from prebrief.pipeline.adapters.feeds import feed_name
from prebrief.pipeline.adapters.llm.api import Spoken
from prebrief.pipeline.adapters.llm.client import Llm
from prebrief.pipeline.services import Services
from prebrief.pipeline.store.turns import TurnRow
from prebrief.schemas.base import Json, storable_json
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.plan import Plan


class Relay:
    def __init__(self, services: Services, turn: TurnRow, plan: Plan, llm: Llm) -> None:
        self.caller = caller = plan.choice.caller
        self.model = caller.model if caller and plan.fallback is None else None
        self.is_raw = caller is not None and caller.api == llm.settings.api
        self.has_spoken = self.has_answered = False
        self._feeds, self._name = services.feeds, feed_name(turn.conversation, caller.feed if caller else turn.id)
        self._tag, self._numbers = {"turn": turn.id, "fence": turn.fence}, count()
        self._last: Json = {"events": [], "api": llm.settings.api}
        self._spoken = Spoken()

    def start(self, *, goes_on: bool = False) -> None:
        """It `goes_on` if the call before only used our own tools."""
        self._spoken, self._last["events"] = Spoken(), []
        self._add(start=True, **({"goes_on": True} if goes_on else {}))

    def heard(self, name: str, data: str, text: str, is_closing: bool, headers: Callable[[], Json]) -> None:
        text = self._spoken.add(text)
        if self.is_raw and is_closing:
            self._last["events"].append((name, data))
        elif self.is_raw:
            self._add(text=text, event=(name, data), **({} if self.has_spoken else {"headers": headers()}))
        elif text:
            self._add(text=text)
        self.has_spoken |= bool(text) or (self.is_raw and not is_closing)

    def answered(self, body: Json | None, headers: Json) -> None:
        self.has_answered = True
        if self.is_raw:
            self._last |= {"body": body and storable_json(body), "headers": headers}

    def end(self, completion: Completion | None, *, is_last: bool = True) -> None:
        """It is not the last if the model only searched, and is called again."""
        if self.caller and completion:
            self._last["completion"] = completion.model_dump(mode="json", exclude={"extra"})
        self._add(end=is_last, **self._last)

    def fail(self, error: ModelError) -> None:
        answer = (error.answer or {}) if error.status not in (401, 403) else {}
        self._add(error=str(error), status=error.status, api=self._last["api"], **answer)

    def _add(self, **fields: object) -> None:
        self._feeds.add(self._name, self._tag | {"n": next(self._numbers)} | fields)
