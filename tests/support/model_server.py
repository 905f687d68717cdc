"""A loopback model server that speaks OpenAI's and Anthropic's APIs, and fails on request.

    with ModelServer(reply=lambda call: f"Re: {call.last_text}") as server:
        server.script(429, "hang", "overflow")      # the next three calls; later ones go to `reply`
        Llm(server.settings("anthropic")).ask("Be kind.", "Hello")
        server.calls[-1].body

A script entry, or what `reply` returns, is a `Reply`, a `Failure`, an HTTP status, a name from `FAILURES`, or text.
"""

import itertools
import json
import socket
import threading
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prebrief.schemas import request_formats
from prebrief.schemas.settings.llm import LlmSettings


@dataclass(frozen=True)
class Call:
    api: str
    path: str
    headers: dict
    body: dict
    at: float

    @property
    def system(self):
        return request_formats.system_prompt(self.body)

    @property
    def last_text(self):
        """The text of the last message, be it the user's or a tool's."""
        content = self.body["messages"][-1].get("content") or ""
        if isinstance(content, str):
            return content
        return "\n".join(block.get("text") or block.get("content") or "" for block in content)

    @property
    def answers_a_tool(self):
        last = self.body["messages"][-1]
        blocks = last["content"] if isinstance(last.get("content"), list) else []
        return last["role"] == "tool" or any(block["type"] == "tool_result" for block in blocks)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    tool_calls: tuple = ()
    """Pairs of a name and a dict of arguments."""
    thinking: str | None = None
    input_tokens: int | None = None
    """With the cached ones. By default, a quarter of the characters in the request's text."""
    cached_tokens: int = 0
    delay: float = 0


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
    def __init__(self, reply=lambda call: "Noted.", *, delay=0.0, port=0, record=True):
        self.reply = reply
        self.delay = delay
        self.record = record
        self.calls = []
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
        return LlmSettings(**{"api": api, "base_url": self.base_url, "model": "test-model", **more})

    def wait_for_calls(self, count, seconds=30):
        deadline = time.monotonic() + seconds
        while self.received < count:
            assert time.monotonic() < deadline, f"{self.received} of {count} model calls arrived"
            time.sleep(0.005)

    def _serve(self, handler, call):
        with self._lock:
            released = self._released
            outcome = self._script.popleft() if self._script else None
            self.calls += [call] if self.record else []
            self.received += 1
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            outcome = _understood(self.reply(call) if outcome is None else outcome)
            if isinstance(outcome, Reply):
                time.sleep(self.delay + outcome.delay)
                write = _anthropic_answer if call.api == "anthropic" else _openai_answer
                handler.answer(200, write(call, outcome, next(self._numbers)))
            elif outcome.manner == "answer":
                handler.answer(outcome.status, outcome.body or {"error": {"message": "scripted"}}, outcome.headers)
            else:
                handler.stall(outcome.manner, released)
        finally:
            with self._lock:
                self.in_flight -= 1


def _understood(outcome):
    if isinstance(outcome, int):
        return Failure(outcome, headers={"retry-after-ms": "10"} if outcome == 429 else {})
    return FAILURES.get(outcome) or Reply(outcome) if isinstance(outcome, str) else outcome


def _characters(value):
    if isinstance(value, list):
        return sum(map(_characters, value))
    if isinstance(value, dict):
        return sum(_characters(value.get(key)) for key in ("system", "messages", "content", "text"))
    return len(value or "")


def _tokens(call, reply):
    return _characters(call.body) // 4 + 1 if reply.input_tokens is None else reply.input_tokens, len(
        reply.text
    ) // 4 + 1


def _openai_answer(call, reply, number):
    message = {"role": "assistant", "content": reply.text or None}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.tool_calls:
        message["tool_calls"] = [
            {"id": f"call_{number}_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(reply.tool_calls)
        ]
    read, written = _tokens(call, reply)
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": int(time.time()),
        "model": call.body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if reply.tool_calls else "stop"}],
        "usage": {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": reply.cached_tokens},
        },
    }


def _anthropic_answer(call, reply, number):
    blocks = [{"type": "thinking", "thinking": reply.thinking, "signature": f"sig{number}"}] if reply.thinking else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    for n, (name, given) in enumerate(reply.tool_calls):
        blocks.append({"type": "tool_use", "id": f"toolu_{number}_{n}", "name": name, "input": given})
    read, written = _tokens(call, reply)
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": call.body.get("model"),
        "content": blocks,
        "stop_reason": "tool_use" if reply.tool_calls else "end_turn",
        "usage": {
            "input_tokens": read - reply.cached_tokens,
            "output_tokens": written,
            "cache_read_input_tokens": reply.cached_tokens,
        },
    }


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
        api = {"/v1/chat/completions": "openai", "/v1/messages": "anthropic"}.get(self.path)
        if len(raw) < size:
            self.close_connection = True
        elif api is None:
            self.answer(404, {"error": {"type": "not_found_error"}})
        else:
            headers = {name.lower(): value for name, value in self.headers.items()}
            self.server.model._serve(self, Call(api, self.path, headers, json.loads(raw), time.time()))

    def answer(self, status, body, headers=None):
        raw = (body if isinstance(body, str) else json.dumps(body)).encode()
        self._begin(status, {"content-length": len(raw), **(headers or {})})
        self.wfile.write(raw)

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
