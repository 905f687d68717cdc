"""Calls one model, on whichever API, and gives every ending an outcome."""

import json
import re
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from typing import Protocol

from prebrief.pipeline.adapters.llm import anthropic, chat, responses
from prebrief.pipeline.adapters.llm.api import Answer, Api, Call, without_thought
from prebrief.pipeline.adapters.llm.failures import RefusedError
from prebrief.pipeline.adapters.llm.streams import DONE, STREAMS, Stream
from prebrief.pipeline.adapters.llm.transport import Received, Sending, Transport
from prebrief.schemas.base import Json
from prebrief.schemas.caller import Caller
from prebrief.schemas.completion import Completion, ModelError
from prebrief.schemas.options import LIMITS_ON_THE_ANSWER
from prebrief.schemas.request_formats.anthropic import is_anthropic
from prebrief.schemas.request_formats.canonical import with_object_arguments
from prebrief.schemas.settings.llm import LlmSettings, table_of

_APIS: dict[str, Api] = {"openai": chat, "responses": responses, "anthropic": anthropic}
_ROOM_TO_REASON = 4096
_FAILURES_WHEN_DOWN = 2
_DOWN_SECONDS = 30.0
# Servers quote the request in their answers, so only a plain word is passed on.
_WORD = re.compile(r"\w{1,50}", re.ASCII)
_NO_STREAMS = re.compile(r"(?<![a-z])stream(?:ing|_options)?\b", re.IGNORECASE)
_MOST_PASSED_ON = 128 * 2**20


class Listener(Protocol):
    """Follows a call as it happens."""

    caller: Caller | None
    model: str | None
    """Asked for in place of the settings' own."""

    def heard(self, name: str, data: str, text: str, is_closing: bool, headers: Callable[[], Json]) -> None:
        """One event of a stream, with the words that it adds. It must not block."""

    def answered(self, body: Json | None, headers: Json) -> None:
        """The answer has come to its end. It has a body unless it was streamed."""


def _with_callers_tools(body: Json, caller: Caller) -> Json:
    tools = [tool | caller.tool_fields.get(tool.get("name", ""), {}) for tool in body.get("tools", ())]
    return body | {"tools": [*caller.tools, *tools]} if tools or caller.tools else body


def _is_about_streams(error: ModelError) -> bool:
    """A 500 that merely speaks of a stream is an outage."""
    is_refusal = error.status in (400, 404, 405, 422, 501) or (error.status == 500 and "support" in error.detail)
    return is_refusal and bool(_NO_STREAMS.search(error.detail))


class Llm:
    """Safe to share between threads."""

    def __init__(self, settings: LlmSettings, name: str | None = None) -> None:
        """`name` is its name in [models]."""
        self.settings, self.name, self.table = settings, name, table_of(name)
        self._api = _APIS[settings.api]
        self._transport = Transport(settings, self.table, self._api.SDK)
        self._failures, self._failed_at = 0, 0.0
        self._refused: dict[str | None, set[str]] = {}
        """The fields for a stream that the server does not take, by model."""

    @property
    def is_down(self) -> bool:
        """Its last calls from this process failed, and not long ago."""
        return self._failures >= _FAILURES_WHEN_DOWN and time.monotonic() < self._failed_at + _DOWN_SECONDS

    def complete(
        self,
        request: Json,
        *,
        timeout: float | None = None,
        max_tokens: int | None = None,
        may_use_tools: bool = True,
        params: Json | None = None,
        stop: Future[None] | None = None,
        listener: Listener | None = None,
    ) -> Completion:
        """One attempt, with a request in the canonical form or Anthropic's.

        Raises `ModelError`, or `CancelledError` once `stop` is done.
        """
        settings = self.settings
        call = Call(
            request,
            max_tokens or settings.max_tokens,
            settings.cache_breakpoints,
            may_use_tools,
            bool(listener and listener.caller),
        )
        return self._call(call, timeout, params, stop, listener)

    def ask(self, system: str, user: str, *, timeout: float | None = None, tokens: int = 0) -> str:
        """A whole answer of about `tokens` at most. Reasoning counts towards a limit, so there is room for that too."""
        messages = [{"role": "system", "content": system}] if system.strip() else []
        request = {"messages": [*messages, {"role": "user", "content": user}]}
        limit = max(tokens + _ROOM_TO_REASON, self.settings.max_tokens or 0)
        try:
            completion = self._call(Call(request, limit, cache=False), timeout)
        except ModelError as error:
            # A small model refuses a limit that its window cannot hold.
            if not tokens or error.kind == "retry" or not re.search(r"max_\w*tokens|completion|output", error.detail):
                raise
            completion = self._call(Call(request, tokens, cache=False), timeout)
        if completion.ending == "refused":
            raise ModelError("The model refused to answer.", status=200)
        if completion.ending == "cut_off":
            raise ModelError(f"The model's answer was cut off. Raise max_tokens in {self.table}.", status=200)
        return completion.text

    def connect(self) -> None:
        """Pays for the SDK's import now, so that no call with a short deadline has to."""
        self._transport.connect()

    def close(self) -> None:
        self._transport.close()

    def pass_on(self, path: str, body: Json) -> Received:
        """A request that is no chat, as it is."""
        raw, headers = self._transport.post(Sending(path, body, self.settings.timeout, most=_MOST_PASSED_ON))
        return Received(raw, self._transport.headers_without_key(headers))

    def _call(
        self,
        call: Call,
        timeout: float | None,
        params: Json | None = None,
        stop: Future[None] | None = None,
        listener: Listener | None = None,
    ) -> Completion:
        caller = listener.caller if listener else None
        settings = self._settings_for(params or {}, listener.model if listener else None)
        if not settings.model:
            raise ModelError(f"No model is set. Set model in {self.table}.")
        if settings.api != "anthropic" and is_anthropic(call.request):
            raise ModelError('The request is in Anthropic\'s form. Set format = "openai" in [policy].')
        body, headers = {"model": settings.model} | self._api.body(settings, call), None
        if caller and caller.api == settings.api:
            body, headers = _with_callers_tools(body, caller), caller.headers
        sending = Sending(self._api.PATH, body, settings.timeout if timeout is None else timeout, headers)
        try:
            completion = self._answer(settings, call, sending, stop, listener)
        except RefusedError as error:
            completion = Completion(text="", finish_reason=error.code, ending="refused")
        except ModelError as error:
            self._failures, self._failed_at = (self._failures + 1) * error.is_outage, time.monotonic()
            raise
        self._failures = 0
        return completion

    def _settings_for(self, params: Json, model: str | None) -> LlmSettings:
        fields = {name: value for name, value in params.items() if name not in LIMITS_ON_THE_ANSWER}
        named = {"model": model, "like": None} if model not in (None, self.settings.model) else {}
        return self.settings.model_copy(update={"options": self.settings.options | fields} | named)

    def _answer(
        self, settings: LlmSettings, call: Call, sending: Sending, stop: Future[None] | None, listener: Listener | None
    ) -> Completion:
        stream = STREAMS[settings.api]()
        if listener and (not listener.caller or listener.caller.stream) and settings.stream:
            streamed = sending._replace(on_event=partial(self._hear, stream, listener))
            raw, headers = self._post_streamed(streamed, stream, stop)
        else:
            raw, headers = self._transport.post(sending, stop)
        if raw is None and not stream.is_whole:
            raise ModelError("The model's stream broke off before its end.", "retry", is_outage=True)
        with self._in_its_form():
            body = stream.body() if raw is None else self._checked(raw.decode(errors="replace"))
            answer = self._api.read(settings, call, body)
            if listener:
                listener.answered(None if raw is None else body, self._transport.headers_without_key(headers))
            return self._completion(call, answer, body.get("model") or "")

    def _post_streamed(self, sending: Sending, stream: Stream, stop: Future[None] | None) -> Received:
        """A field that the server refuses is left out, and for good once that has helped."""
        model, fields = sending.body["model"], {"stream": True} | stream.OPTIONS
        refused = self._refused.get(model, set())
        while True:
            asked = {name: value for name, value in fields.items() if not refused & {name, "stream"}}
            try:
                received = self._transport.post(sending._replace(body=sending.body | asked), stop)
            except ModelError as error:
                if not asked or stream.has_begun or not _is_about_streams(error):
                    raise
                refused = refused | {next((name for name in reversed(asked) if name in error.detail), "stream")}
            else:
                self._refused |= {model: refused} if refused else {}
                return received

    def _hear(self, stream: Stream, listener: Listener, name: str, data: str, headers: Mapping[str, str]) -> None:
        text, stream.has_begun = "", True
        with self._in_its_form():
            if data.strip() == DONE:
                stream.done()
            else:
                text = stream.add(self._checked(data, is_error=name == "error"))
        listener.heard(name, data, text, stream.is_closing, partial(self._transport.headers_without_key, headers))

    def _checked(self, raw: str, *, is_error: bool = False) -> Json:
        """A server that has already sent its status reports a failure under a 200."""
        body: Json = json.loads(raw)
        error = body.get("error") or (body if is_error or body.get("type") == "error" else None)
        if error and body.get("object") != "response":
            code = error.get("code") if isinstance(error, dict) else None
            raise self._transport.error_for(code if isinstance(code, int) and 400 <= code < 600 else 502, raw, {})
        return body

    @contextmanager
    def _in_its_form(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            problem = f"The model's server did not answer in the form of the {self.settings.api} API."
            raise ModelError(
                f"{problem} Check api and base_url in {self.table}.", "retry", status=200, is_outage=True
            ) from None

    def _completion(self, call: Call, answer: Answer, model: str) -> Completion:
        text, thought = without_thought(answer.text)
        outcome, done = answer.outcome, Completion(text="", model=model, finish_reason=answer.stop, usage=answer.usage)
        # Some servers report a call as whole whenever they could find its name.
        is_at_limit = 0 < (call.max_tokens or 0) <= answer.usage.output_tokens
        if outcome == "whole" and is_at_limit and any(with_object_arguments(each) is not each for each in answer.calls):
            outcome = "cut_off"
        if outcome in ("retry", "overflow", "fatal"):
            stop = answer.stop if _WORD.fullmatch(answer.stop or "") else "an error"
            advice = "Lower budget in [policy]." if outcome == "overflow" else "Its answer was not used."
            raise ModelError(
                f'The model ended with "{stop}". {advice}', outcome, status=200, is_outage=outcome == "retry"
            )
        if outcome == "refused":
            fields: Json = {"text": answer.refusal, "ending": outcome}
        elif outcome == "cut_off":
            # Words that lead up to a call are no answer without it.
            fields = {"text": "" if answer.calls else text, "ending": outcome}
        elif text.strip() or answer.calls:
            fields = {"text": text, "tool_calls": answer.calls or None, "extra": answer.reasoning | thought or None}
        else:
            raise ModelError("The model gave an empty reply. Try again.", "retry", status=200)
        return Completion.model_validate(dict(done) | fields)
