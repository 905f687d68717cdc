"""The ASGI application."""

from fastapi import FastAPI

from prebrief import __version__, inspector
from prebrief.api.gate import Gate
from prebrief.api.routes import (
    answering,
    assistants,
    channels,
    documents,
    events,
    health,
    memory,
    operations,
    reading,
    streaming,
    taking_back,
)
from prebrief.client import Client
from prebrief.gateway import routes as gateway
from prebrief.web.errors import handle_errors
from prebrief.web.runtime import Runtime


def create_app(client: Client) -> FastAPI:
    """It runs no workers, and the caller closes the client."""
    app = FastAPI(
        title="prebrief",
        version=__version__,
        summary="Turns each inbound chat message into a budgeted, explained and replayable LLM request.",
        # The document needs a key like everything else, so it has a route of ours.
        openapi_url=None,
        redirect_slashes=False,
        # FastAPI's own spans and logs would carry URLs, and so the names of conversations.
        telemetry={"tracing": False, "metrics": False, "logs": False},
    )
    app.state.runtime = runtime = Runtime(client)
    app.add_middleware(Gate, runtime=runtime)
    handle_errors(app)
    for module in (
        events,
        streaming,
        health,
        answering,
        taking_back,
        reading,
        memory,
        assistants,
        operations,
        documents,
    ):
        # include_router would build every route anew, for half a second, during the first request.
        app.router.routes += module.router.routes
    app.include_router(channels.router_for(client), include_in_schema=False)
    app.router.routes += inspector.router.routes
    if client.settings.llm.model or client.settings.models:
        app.router.routes += gateway.ROUTES
    return app
