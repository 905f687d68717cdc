"""A bare HTTP client that times each token, since an SDK would take more CPU than the server does."""

import asyncio
import json
import time
from dataclasses import dataclass, field


@dataclass
class Stream:
    asked_at: float
    tokens: list = field(default_factory=list)
    read_at: list = field(default_factory=list)
    ending: str | None = None
    """The stop reason, or what went wrong."""
    is_done: bool = False

    @property
    def text(self):
        return "".join(self.tokens)

    @property
    def delays(self):
        """From the model's write to our read. One machine's processes share the monotonic clock."""
        return [at - float(token.split("/")[2][:-1]) for token, at in zip(self.tokens, self.read_at, strict=True)]

    def is_whole(self, name, tokens):
        places = [token.rpartition("/")[0] for token in self.tokens]
        return self.is_done and self.ending == "stop" and places == [f"{name}/{place}" for place in range(tokens)]

    def take(self, event):
        if event == "data: [DONE]":
            self.is_done = True
        elif event.startswith("data: "):
            chunk = json.loads(event[6:])
            self.ending = str(chunk["error"]) if "error" in chunk else self.ending
            for choice in chunk.get("choices", ()):
                self.ending = choice.get("finish_reason") or self.ending
                if text := choice["delta"].get("content"):
                    self.tokens.append(text)
                    self.read_at.append(time.monotonic())


class Caller:
    """It keeps one connection, as an SDK does."""

    def __init__(self, port, path, key):
        self._port = port
        self._head = f"POST {path} HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\n"

    async def __aenter__(self):
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self._writer.close()

    async def ask(self, user, messages):
        body = json.dumps({"model": "stand-in", "stream": True, "user": user, "messages": messages})
        stream, reader, rest = Stream(time.monotonic()), self._reader, b""
        self._writer.write(
            f"{self._head}Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        try:
            head = await reader.readuntil(b"\r\n\r\n")
            if head[9:12] != b"200":
                stream.ending = f"{head[9:12].decode()} {await reader.read(300)}"
                return stream
            while size := int(await reader.readuntil(b"\r\n"), 16):
                *events, rest = (rest + (await reader.readexactly(size + 2))[:-2]).split(b"\n\n")
                for event in events:
                    stream.take(event.decode())
            await reader.readexactly(2)
        except (OSError, asyncio.IncompleteReadError) as error:
            stream.ending = repr(error)
        return stream
