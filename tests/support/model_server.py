"""A loopback model server that speaks Chat Completions, Responses and Anthropic Messages, and fails on request.

    with ModelServer(reply=lambda call: f"Re: {call.last_text}") as server:
        server.script(429, "hang", "overflow")      # the next three calls; later ones go to `reply`
        Client({"reply": "llm", "llm": server.settings("anthropic", model="claude-sonnet-5-6")})
        server.calls[-1].body
        assert not server.refused

A script entry, or what `reply` returns, is a `Reply`, a `Failure`, an HTTP status, a name from `FAILURES`, or text.

The server refuses what the vendor of the request's model refuses, and such a request takes nothing from the script.
A name that is no vendor's, such as "test-model", is a compatible server: it takes any field, and asks only for the
shape that every provider takes. The rules are in `tests.support.vendors`.
"""

import itertools
import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from prebrief import Settings
from tests.support.vendors import anthropic, chat, embeddings, media, responses, streams
from tests.support.vendors.blocks import blocks_of
from tests.support.vendors.cache import PromptCache, quarters
from tests.support.vendors.common import RefusedError, require
from tests.support.vendors.names import model_named
from tests.support.vendors.replies import Reply, Usage, say

_PATHS = {
    "/v1/chat/completions": "openai",
    "/v1/responses": "responses",
    "/v1/messages": "anthropic",
    "/v1/embeddings": "embeddings",
}
_APIS = {"openai": chat, "responses": responses, "anthropic": anthropic}


@dataclass
class Call:
    api: str
    path: str
    headers: dict
    body: dict
    at: float
    usage: Usage | None = None
    """What the answer reported, if it was a `Reply`."""
    was_hung_up: bool = False

    @cached_property
    def blocks(self):
        return blocks_of(self.api, self.body)

    @property
    def model(self):
        return model_named(self.api, str(self.body.get("model")))

    @property
    def system(self):
        return "".join(block.text for block in self.blocks if block.role == "system")

    @property
    def last_text(self):
        """The text of the last message, be it the user's or a tool's."""
        last = self.blocks[-1].message
        return "\n".join(b.text for b in self.blocks if b.message == last and b.kind in ("text", "result"))

    @property
    def answers_a_tool(self):
        return any(block.kind == "result" and block.message == self.blocks[-1].message for block in self.blocks)

    @property
    def tool_names(self):
        return [block.name for block in self.blocks if block.kind == "definition"]


class Refused(NamedTuple):
    reason: str
    status: int
    call: Call


@dataclass(frozen=True)
class Failure:
    """Any raw answer. `manner` is "answer", "hang" (until `release`), "drop" or "trickle"."""

    status: int = 500
    body: object = None
    headers: dict = field(default_factory=dict)
    manner: str = "answer"


def _error(status, kind, message):
    return Failure(status, {"type": "error", "error": {"type": kind, "code": kind, "message": message}})


FAILURES = {
    "hang": Failure(manner="hang"),
    "drop": Failure(manner="drop"),
    "trickle": Failure(manner="trickle"),
    "overflow": _error(400, "context_length_exceeded", "prompt is too long"),
    "quota": _error(429, "insufficient_quota", "No credit is left."),
    "garbage": Failure(200, "<html>It works!</html>"),
    "empty": Reply(""),
}


class ModelServer:
    def __init__(
        self,
        reply=lambda call: "Noted.",
        *,
        delay=0.0,
        port=0,
        record=True,
        window=None,
        measure=quarters,
        most_inputs=2048,
    ):
        self.reply = reply
        self.delay = delay
        self.record = record
        self.window = window
        """The most tokens that a request may have."""
        self.most_inputs = most_inputs
        """The most texts to embed in one request."""
        self.streams = True
        """Without it, a request for a stream gets the whole answer."""
        self.on_stream = lambda call, events: events
        """Gives the bytes to send, so that a test can pause, cut or change a stream."""
        self.refusable = set()
        """The model declines to answer every request that holds one of these texts."""
        self.cache = PromptCache(measure)
        self.calls = []
        self.refused = []
        """The requests that broke a rule, kept even without `record`. Scripted failures are not among them."""
        self.embedded = []
        """The texts of each embeddings request that was answered. These requests are not in `calls`."""
        self.received = 0
        self.in_flight = 0
        self.most_in_flight = 0
        self._script = deque()
        self._lock = threading.Lock()
        self._numbers = itertools.count(1)
        self._released = threading.Event()
        self._sockets = set()
        self._http = _Http(("127.0.0.1", port), _Handler)
        self._http.model = self
        self.port = self._http.server_address[1]
        self.base_url = f"http://127.0.0.1:{self.port}/v1"

    def start(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        self._http.shutdown()
        self._http.server_close()
        self._released.set()
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.stop()

    def script(self, *outcomes):
        self._script.extend(outcomes)

    def release(self):
        """Drops the calls that hang now."""
        released, self._released = self._released, threading.Event()
        released.set()

    def settings(self, api="openai", **more):
        llm = {"api": api, "base_url": self.base_url, "model": "test-model", **more}
        return Settings.model_fields["llm"].annotation(**llm)

    def wait_for_calls(self, count, seconds=30):
        deadline = time.monotonic() + seconds
        while self.received < count:
            assert time.monotonic() < deadline, f"{self.received} of {count} model calls arrived"
            time.sleep(0.005)

    def _serve(self, handler, call):
        outcome = self._judge(call, self._check)
        with self._lock:
            released = self._released
            if outcome is None and self._script:
                outcome = self._script.popleft()
            self.calls += [call] if self.record else []
            self.received += 1
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            outcome = _understood(self.reply(call) if outcome is None else outcome)
            if isinstance(outcome, Reply):
                time.sleep(self.delay + outcome.delay)
                body = self._answer(call, outcome)
                if call.body.get("stream") and self.streams:
                    self._stream(handler, call, body)
                else:
                    handler.answer(200, body)
            elif outcome.manner == "answer":
                handler.answer(outcome.status, outcome.body or {"error": {"message": "scripted"}}, outcome.headers)
            else:
                handler.stall(outcome.manner, released)
        finally:
            with self._lock:
                self.in_flight -= 1

    def _stream(self, handler, call, body):
        try:
            handler.stream(self.on_stream(call, streams.events(call.api, body, call.body)))
        except OSError:
            call.was_hung_up = True
            raise

    def _serve_embeddings(self, handler, call):
        outcome = self._judge(call, self._embed)
        handler.answer(outcome.status, outcome.body)

    def _judge(self, call, step):
        """What `step` returns, or the vendor's error if the request breaks a rule."""
        try:
            require(isinstance(call.body.get("model"), str), "model: Field required", param="model")
            return step(call)
        except RefusedError as error:
            refused = error
        except (LookupError, TypeError, AttributeError) as error:
            refused = RefusedError(f"The request is malformed: {error!r}")
        self.refused.append(Refused(refused.message, refused.status, call))
        return Failure(refused.status, _APIS.get(call.api, chat).error(call, refused))

    def _check(self, call):
        api = _APIS[call.api]
        api.check(call)
        media.check(call)
        if self.window and (tokens := sum(self.cache.measure(block.text) for block in call.blocks)) > self.window:
            raise api.overflow(call, tokens, self.window)
        declines = any(text in block.text for text in tuple(self.refusable) for block in call.blocks)
        return Reply(stop="refusal", thinking="") if declines else None

    def _answer(self, call, reply):
        api, number = _APIS[call.api], next(self._numbers)
        use = self.cache.use(call.api, call.body, now=call.at, blocks=call.blocks)
        limit = api.limit(call.body)
        said = say(reply, number, thinks=api.thinks(call), limit=limit, use=use, measure=self.cache.measure)
        call.usage = said.usage
        return api.answer(call, said)

    def _embed(self, call):
        texts = embeddings.inputs(call.body, self.most_inputs)
        self.embedded += [texts] if self.record else []
        return Failure(200, embeddings.answer(call.body, texts, self.cache.measure))


def _understood(outcome):
    if isinstance(outcome, int):
        return Failure(outcome, headers={"retry-after-ms": "10"} if outcome == 429 else {})
    return FAILURES.get(outcome) or Reply(outcome) if isinstance(outcome, str) else outcome


class _Http(ThreadingHTTPServer):
    request_queue_size = 1024


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        sockets = self.server.model._sockets
        sockets.add(self.connection)
        # Callers time out and are killed in mid-call.
        with suppress(OSError):
            super().handle()
        sockets.discard(self.connection)

    def do_POST(self):
        size = int(self.headers["content-length"])
        raw = self.rfile.read(size)
        api = _PATHS.get(self.path)
        if len(raw) < size:
            self.close_connection = True
        elif api is None:
            self.answer(404, {"error": {"type": "not_found_error"}})
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            serve = self.server.model._serve_embeddings if api == "embeddings" else self.server.model._serve
            serve(self, Call(api, self.path, headers, json.loads(raw), time.time()))

    def answer(self, status, body, headers=None):
        raw = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._begin(status, {"content-length": len(raw), **(headers or {})})
        self.wfile.write(raw)

    def stream(self, chunks):
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def stall(self, manner, released):
        self.close_connection = True
        if manner == "hang":
            released.wait()
        elif manner == "trickle":
            self._begin(200, {"connection": "close"})
            while not released.wait(0.05):
                self.wfile.write(b"\n")

    def _begin(self, status, headers):
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *arguments):
        pass
