"""Which headers cross the gateway, in either direction."""

import re
from collections.abc import Iterable

# What belongs to one connection, proxy, encoding or account, and what our own SDK says of itself.
_OF_ONE_HOP = re.compile(
    r"(?:proxy|content|sec|cf|x-forwarded|x-stainless|prebrief|access-control)-.*|accept(?:-encoding)?|host|connection"
    r"|keep-alive|te|trailer|transfer-encoding|upgrade|http2-settings|expect|via|forwarded|x-real-ip|origin|referer"
    r"|user-agent|date|server|alt-svc|vary|etag|cache-control|strict-transport-security|anthropic-version"
    r"|(?:openai|anthropic)-(?:organization|project|workspace).*"
)
_CREDENTIAL = re.compile(
    r"(?:(?<!idempotency-)(?<!cache-)key|token|secret|auth|authorization|authenticat(?:e|ion)|cookie|passw(?:or)?d"
    r"|credentials?|signature|jwt|assertion|oidc)(?![a-z])"
)


def crossing(headers: Iterable[tuple[str, str]], key: str | None = None) -> dict[str, str]:
    """Names are in lower case. A credential is known by its name, by its scheme, or by holding `key`."""
    passed: dict[str, str] = {}
    for name, value in headers:
        is_secret = _CREDENTIAL.search(name) or value.lower().startswith(("bearer ", "basic ")) or _holds(value, key)
        if not is_secret and not _OF_ONE_HOP.fullmatch(name) and value.isascii() and value.isprintable():
            passed[name] = f"{passed[name]}, {value}" if name in passed else value
    return passed


def _holds(value: str, key: str | None) -> bool:
    """A short one is a placeholder, which any value might hold."""
    return key is not None and len(key) > 7 and key in value
