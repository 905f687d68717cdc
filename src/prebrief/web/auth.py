"""Who is calling, what they may do, and for which tenant."""

from typing import NamedTuple

from starlette.datastructures import Headers
from starlette.requests import Request

from prebrief.client import Client
from prebrief.client.operator import hashed
from prebrief.schemas.api_key import SCOPES, KeyScope
from prebrief.web.errors import RefusedError
from prebrief.web.lookups import outcome
from prebrief.web.runtime import WRONG_KEYS_A_SECOND, Runtime, runtime_of

TENANT_HEADER = "Prebrief-Tenant"

_COST_OF_A_REPEAT = 0.15


class Caller(NamedTuple):
    key_id: str
    tenant: str | None
    """None for the operator."""
    scopes: tuple[KeyScope, ...]

    def need(self, *scopes: KeyScope) -> None:
        if "admin" not in self.scopes and (lacking := [scope for scope in scopes if scope not in self.scopes]):
            raise RefusedError(403, f"This needs a key with the scope {' and '.join(lacking)}.")


_LOCAL_OPERATOR = Caller("", None, SCOPES)


def bearer(request: Request) -> str | None:
    return bearer_in(request.headers)


def bearer_in(headers: Headers) -> str | None:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() or None if scheme.lower() == "bearer" else None


async def is_locked(runtime: Runtime) -> bool:
    return runtime.is_locked or await outcome(runtime.has_keys.of())


async def identify(request: Request, key: str | None) -> Caller:
    """Until a key exists, a request without one is the operator's: only local ones get this far."""
    runtime = runtime_of(request)
    if key:
        peer, own = request.client.host if request.client else "", hashed(key)
        # A key that has worked here still does, or one guesser behind a proxy would shut everyone out.
        if own not in runtime.known_keys and not runtime.wrong_keys.allows(peer, 0):
            raise RefusedError(429, f"An address may try {WRONG_KEYS_A_SECOND} wrong keys a second.", retry_after=1)
        is_repeat = runtime.keys.has(own)
        if (found := await outcome(runtime.keys.of(own))) is None:
            runtime.known_keys.discard(own)
            # One wrong key, again and again, is a mistake in some settings and no guess.
            runtime.wrong_keys.allows(peer, _COST_OF_A_REPEAT if is_repeat else 1)
            raise RefusedError(401, "The key is wrong or revoked. `prebrief keys create` makes a new one.")
        runtime.known_keys.add(own)
        caller = Caller(found.id, found.tenant, found.scopes)
    elif await is_locked(runtime):
        raise RefusedError(401, 'This needs a key, sent as "Authorization: Bearer <key>".')
    else:
        caller = _LOCAL_OPERATOR
    if not runtime.rate.allows(caller.key_id):
        detail = f"A key may make {runtime.rate.per_second:,} requests a second. Slow down, or post events in batches."
        raise RefusedError(429, detail, retry_after=1)
    return caller


def client_for(request: Request, caller: Caller, tenant: str | None) -> Client:
    if caller.tenant is not None and tenant not in (None, caller.tenant):
        raise RefusedError(403, "Only an operator's key can act for another tenant.")
    own = runtime_of(request).client
    name = caller.tenant or tenant
    return own if name is None or name == own.tenant else own.for_tenant(name)


def tenant_asked_for(request: Request) -> str | None:
    header = request.headers.get(TENANT_HEADER)
    return None if header is None else header.encode("latin-1").decode("utf-8", "surrogateescape")
