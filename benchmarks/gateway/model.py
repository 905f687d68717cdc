"""A model that only streams Chat Completions, with next to no CPU. The end of the last message says what to stream.

Each token names its stream, its place and when it was sent, so that a reader can tell a mix-up, a loss and a delay.
"""

import asyncio
import json
import re
import sys
import time
from collections import defaultdict
from contextlib import suppress

ORDER = re.compile(r"Stream (\S+): (\d+) tokens, (\d+) ms apart, among (\d+)\.")
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"
_PATIENCE_SECONDS = 40

_crowds = defaultdict(lambda: ([], asyncio.Event()))


def order(name, tokens, gap, among=1):
    """After its first token, a stream waits until `among` streams have sent theirs."""
    return f"Stream {name}: {tokens} tokens, {gap} ms apart, among {among}."


def _framed(data):
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(event), event)


def _chunk(delta, finish=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 0, "model": "stand-in"}
    return _framed(json.dumps(head | {"choices": [choice]}))


async def _wait_for_the_others(name, among):
    names, all_here = _crowds[among]
    names.append(name)
    if len(names) >= among:
        del _crowds[among]
        all_here.set()
    with suppress(TimeoutError):
        await asyncio.wait_for(all_here.wait(), _PATIENCE_SECONDS)


async def _serve(reader, writer):
    with suppress(OSError, asyncio.IncompleteReadError):
        while head := await reader.readuntil(b"\r\n\r\n"):
            body = json.loads(await reader.readexactly(int(_LENGTH.search(head)[1])))
            name, tokens, gap, among = ORDER.findall(json.dumps(body["messages"][-1]))[-1]
            writer.write(_HEAD + _chunk({"role": "assistant"}))
            for place in range(int(tokens)):
                if place == 1:
                    await _wait_for_the_others(name, int(among))
                await asyncio.sleep(int(gap) / 1000 if place else 0)
                writer.write(_chunk({"content": f"{name}/{place}/{time.monotonic():.6f};"}))
            writer.write(_chunk({}, "stop") + _framed("[DONE]") + b"0\r\n\r\n")
    writer.close()


async def _main(port):
    server = await asyncio.start_server(_serve, "127.0.0.1", port, backlog=2048)
    print("the model is ready", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_main(int(sys.argv[1])))
