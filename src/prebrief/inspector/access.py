"""Who is looking: the API's keys, held in a cookie, with the API's scopes."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Annotated, Any
from urllib.parse import quote, unquote, urlencode
from zoneinfo import ZoneInfo

from fastapi import Depends, Form, Request, Response

from prebrief.client import Client
from prebrief.client.arguments import tenant_name
from prebrief.client.inspection import Inspection
from prebrief.inspector.routing import base_of, new_router, redirect, render
from prebrief.schemas.api_key import KeyScope
from prebrief.schemas.base import Json, storable, storable_json
from prebrief.schemas.errors import InputError
from prebrief.web.auth import Caller, bearer, client_for, identify
from prebrief.web.errors import RefusedError

router = new_router()

_KEY, _TENANT = "prebrief_key", "prebrief_tenant"
_SIGNED_IN_SECONDS = 12 * 3600
_REFUSALS = {
    401: "The key is wrong or revoked. `prebrief keys create` makes a new one.",
    403: "This needs a key with the scope read.",
    429: "Too many keys were tried. Wait a moment.",
}


@dataclass
class Visit:
    request: Request
    caller: Caller
    client: Client
    addresses: dict[int, str | None] = field(default_factory=dict)

    @cached_property
    def inspection(self) -> Inspection:
        return Inspection(self.client)

    @property
    def zone(self) -> tzinfo:
        return ZoneInfo(self.client.settings.policy.timezone)

    def may(self, scope: KeyScope) -> bool:
        return scope in self.caller.scopes or "admin" in self.caller.scopes

    def page(self, name: str, /, *, status_code: int = 200, **shown: Any) -> Response:
        status_code = self.draft.get("status", status_code)
        return render(self.request, name, status_code, visit=self, zone=self.zone, draft=self.draft, **shown)

    def redirect(self, path: str, **draft: object) -> Response:
        """A form is answered so, and never with a page, or Back and Reload would have to post it again."""
        path = self.addressed(path)
        if draft:
            path += f"{'&' if '?' in path else '?'}draft={self.inspection.keep_draft(storable_json(draft))}"
        return redirect(self.request, path)

    @cached_property
    def draft(self) -> Json:
        """What the form that led here held or did. It is in no address, since proxies and browsers log those."""
        name = self.request.query_params.get("draft", "")
        return self.inspection.draft(name) if re.fullmatch("[0-9a-f]{24}", name) else {}

    def addressed(self, path: str) -> str:
        """A conversation's number would show how many other tenants have, so a link has its address instead."""
        if not (found := re.match(r"/conversations/(\d{1,15})\b", path)):
            return path
        if (pk := int(found[1])) not in self.addresses:
            self.addresses[pk] = self.inspection.address_of(pk)
        return f"/conversations/{self.addresses[pk] or pk}{path[found.end() :]}"

    def pk_at(self, address: str) -> int:
        """An operator sees every tenant, and so may give a number."""
        is_number = self.caller.tenant is None and re.fullmatch("[0-9]{1,15}", address)
        return int(address) if is_number else self.inspection.at_address(storable(address))


def _needing(*scopes: KeyScope) -> Callable[[Request], Awaitable[Visit]]:
    async def visit(request: Request) -> Visit:
        caller = await _caller(request)
        client = client_for(request, caller, _chosen_tenant(request) if caller.tenant is None else None)
        request.state.visit = found = Visit(request, caller, client)
        caller.need(*scopes)
        return found

    return visit


Reading = Annotated[Visit, Depends(_needing("read"))]
Editing = Annotated[Visit, Depends(_needing("ingest", "read"))]
Operating = Annotated[Visit, Depends(_needing("admin"))]


def _conversation(visit: Reading, pk: str) -> int:
    return visit.pk_at(pk)


Pk = Annotated[int, Depends(_conversation)]


async def _caller(request: Request) -> Caller:
    if key := bearer(request):
        return await identify(request, key)
    try:
        return await identify(request, request.cookies.get(_KEY))
    except RefusedError as refusal:
        if refusal.status_code != 401:
            raise
    # Cookies know no ports, so this one may be for another server on this machine, and this server may need none.
    return await identify(request, None)


def _chosen_tenant(request: Request) -> str | None:
    try:
        return tenant_name(unquote(request.cookies.get(_TENANT, "")))
    except InputError:
        return None


def _inside(to: str) -> str:
    """It is put after the inspector's own path, so it cannot lead to another site."""
    return to if to.startswith("/") and to.isprintable() and not to.startswith("/sign-in") else "/"


@router.get("/sign-in")
def sign_in_form(request: Request, to: str = "/", refused: int = 0) -> Response:
    problem = _REFUSALS.get(refused)
    return render(request, "sign_in", refused if problem else 200, to=_inside(to), problem=problem)


@router.post("/sign-in")
async def sign_in(request: Request, key: Annotated[str, Form()] = "", to: Annotated[str, Form()] = "/") -> Response:
    to = _inside(to)
    try:
        (await identify(request, key.strip() or "none")).need("read")
    except RefusedError as refusal:
        return redirect(request, f"/sign-in?{urlencode({'to': to, 'refused': refusal.status_code})}")
    return _with_cookie(request, redirect(request, to), _KEY, key.strip())


@router.post("/sign-out")
def sign_out(request: Request) -> Response:
    return _with_cookie(request, _with_cookie(request, redirect(request, "/"), _KEY, ""), _TENANT, "")


@router.post("/tenant")
def choose_tenant(visit: Reading, tenant: Annotated[str, Form()] = "") -> Response:
    chosen = client_for(visit.request, visit.caller, tenant_name(tenant)).tenant
    return _with_cookie(visit.request, visit.redirect("/"), _TENANT, quote(chosen, safe=""))


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    # Behind a proxy that ends TLS, only the browser's Origin says that the page came over HTTPS.
    is_secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https:")
    seconds = _SIGNED_IN_SECONDS if value else 0
    response.set_cookie(name, value, seconds, path=base_of(request), secure=is_secure, httponly=True, samesite="strict")
    return response
