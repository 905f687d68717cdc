"""A worker's answer to an orchestrator's health probes."""

import threading
from collections.abc import Callable

from prebrief.schemas.errors import SettingsError


def answer_probes(port: int, is_healthy: Callable[[], bool]) -> None:
    """On every address, since a probe comes from outside the container. The answer is only a status."""
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            self.send_response_only(200 if is_healthy() else 503)
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    try:
        server = ThreadingHTTPServer(("", port), Handler)
    except OSError as error:
        raise SettingsError(f"Cannot listen on port {port}: {error.strerror}. Choose another --probe-port.") from None
    threading.Thread(target=server.serve_forever, name="prebrief-probes", daemon=True).start()
