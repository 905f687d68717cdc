"""Put the items of a feed in the words of the caller's API."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

from prebrief.gateway.dialect import Dialect, ServerEvent, Writer
from prebrief.gateway.responses import ID_PREFIX
from prebrief.gateway.seams import Seams
from prebrief.schemas.base import Json, storable, storable_json
from prebrief.schemas.completion import Completion
from prebrief.web.streams import encoded


class LostError(Exception):
    """What the caller has been sent cannot be made into a whole answer."""


class Telling:
    """The model's own events and body are passed on where the feed has them. Otherwise they are written here."""

    def __init__(self, dialect: Dialect, body: Json) -> None:
        self._dialect, self._model = dialect, storable(body["model"])
        self._wants_usage = dialect.API != "openai" or bool((body.get("stream_options") or {}).get("include_usage"))
        self._echoed = storable_json({name: body.get(name) for name in ("instructions", "previous_response_id")})
        self._seams = Seams(body)
        self._writer: Writer | None = None
        self._turn = self._first_turn = self._turn_spoken = self._said_in_call = ""

    def whole(self, end: Json) -> Json:
        self._turn, completion = end["turn"], _completion_in(end)
        answer = end.get("body") or self._new_writer(completion.model).whole(completion)
        return self._as_ours(self._seams.without_ours(answer))

    def streamed(self, item: Json) -> bytes:
        self._turn = item["turn"]
        events = self._last(item) if item.get("end") else self._next(item)
        return b"".join([self._as_sent(*mended) for each in events for mended in self._seams.mended(*each)])

    def failure(self, item: Json) -> tuple[int, Json]:
        status = status if (status := item.get("status") or 0) >= 400 else 502
        with suppress(ValueError, LookupError, AttributeError):
            theirs = storable_json(json.loads(item["body"]))
            problem = theirs.get("error") or theirs
            is_our_form = (item["api"] == "anthropic") == (self._dialect.API == "anthropic")
            if is_our_form and isinstance(theirs.get("error"), dict):
                return status, theirs
            return status, self._dialect.error(
                status, str(problem["message"] if isinstance(problem, dict) else problem)
            )
        return status, self._dialect.error(status, item["error"])

    def _next(self, item: Json) -> Iterator[ServerEvent]:
        if item.get("start"):
            if self._turn == self._turn_spoken and not item.get("goes_on"):
                raise LostError
            self._said_in_call = ""
            if self._writer is None:
                self._turn_spoken = ""
                self._seams.next_call()
        elif "event" in item and self._writer is None:
            self._turn_spoken = self._turn
            yield tuple(item["event"])
        elif item.get("text"):
            yield from self._written(item["text"])

    def _last(self, end: Json) -> Iterable[ServerEvent]:
        if end.get("events") and self._writer is None:
            return map(tuple, end["events"])
        completion = _completion_in(end)
        if not self._turn_spoken:
            answer, writer = self.whole(end), self._new_writer()
            return [*writer.opening(answer), *writer.closing(answer)]
        goes_on = completion.text.startswith(self._said_in_call)
        # An end with no "api" comes from the log, and may be that of a call which the caller did not hear.
        if self._writer is None or not (goes_on or "api" in end):
            raise LostError
        rest = completion.text[len(self._said_in_call) :] if goes_on else ""
        return [*(self._written(rest) if rest else ()), *self._writer.closing(self._writer.whole(completion))]

    def _written(self, text: str) -> Iterator[ServerEvent]:
        if self._writer is None:
            self._writer = self._new_writer()
            yield from self._writer.opening(self._writer.whole(Completion(text="")))
        self._turn_spoken, self._said_in_call = self._turn, self._said_in_call + text
        yield from self._writer.text(text)

    def _new_writer(self, model: str | None = None) -> Writer:
        return self._dialect.Writing(self._turn, model or self._model)

    def _as_ours(self, answer: Json) -> Json:
        """A response's id is what previous_response_id will name."""
        if self._dialect.API != "responses":
            return answer
        # A stream keeps the id that it opened with, through the rounds in which the model used our tools.
        self._first_turn = self._first_turn or self._turn
        return {**answer, **self._echoed, "id": ID_PREFIX + self._first_turn}

    def _as_sent(self, name: str, data: str) -> bytes:
        if self._dialect.API == "responses" and '"response":' in data:
            if isinstance((own := json.loads(data)).get("response"), dict):
                data = json.dumps(own | {"response": self._as_ours(own["response"])})
        elif not self._wants_usage and '"prompt_tokens"' in data and json.loads(data).get("choices") == []:
            return b""
        return encoded(name, data)


def _completion_in(end: Json) -> Completion:
    return Completion.model_validate(end.get("completion") or {"text": ""})
