"""Server-sent events."""

KEEP_ALIVE = b": keep-alive\n\n"
KEEP_ALIVE_SECONDS = 4
STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache, no-store, no-transform",
    "x-accel-buffering": "no",
}


def encoded(name: str, data: str, event_id: str = "") -> bytes:
    fields = [*([f"id: {event_id}"] if event_id else []), *([f"event: {name}"] if name else [])]
    return "\n".join([*fields, *(f"data: {line}" for line in data.split("\n")), "", ""]).encode(errors="replace")
