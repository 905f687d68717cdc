"""What the server says about itself: OpenAPI, JSON Schemas and metrics."""

from typing import Literal

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from prebrief.api.exposition import CONTENT_TYPE, Metrics
from prebrief.api.routing import keyed_router, needs
from prebrief.schemas.base import Json
from prebrief.schemas.context import Context
from prebrief.schemas.event import Event
from prebrief.web.auth import TENANT_HEADER
from prebrief.web.errors import RefusedError
from prebrief.web.runtime import runtime_of

router = keyed_router("documents", prefix="")

_KEY = {
    "type": "http",
    "scheme": "bearer",
    "description": f"An operation's x-scopes are those it needs; admin covers all. An operator's key names its tenant "
    f"in the header {TENANT_HEADER}.",
}


@router.get("/openapi.json", openapi_extra=needs())
def get_openapi(request: Request) -> Json:
    """This document."""
    document: Json = request.app.openapi()
    return document | {"components": document["components"] | {"securitySchemes": {"key": _KEY}}}


@router.get("/v1/schemas/{name}", openapi_extra=needs())
def get_schema(name: Literal["event", "context"]) -> Json:
    """The JSON Schema of an event or a context."""
    schema = Event.model_json_schema() if name == "event" else Context.model_json_schema(mode="serialization")
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | schema


@router.get("/metrics", response_class=PlainTextResponse, openapi_extra=needs("read"))
def get_metrics(request: Request) -> Response:
    """Prometheus metrics of the whole cluster. It needs an operator's key."""
    if request.state.caller.tenant is not None:
        raise RefusedError(403, "Metrics cover all tenants. Make a key with `prebrief keys create --operator`.")
    return Response(generate_latest(Metrics(runtime_of(request).operator)), media_type=CONTENT_TYPE)
