"""Probes. They need no key, so they say nothing about tenants or traffic."""

from typing import Literal

from fastapi import APIRouter, Request

from prebrief.schemas.base import Model
from prebrief.web.errors import Problem, RefusedError
from prebrief.web.lookups import outcome
from prebrief.web.runtime import runtime_of

router = APIRouter(
    tags=["health"], responses={403: {"model": Problem}}, generate_unique_id_function=lambda route: route.name
)

_PROBE_SECONDS = 5


class Healthy(Model):
    status: Literal["ok"] = "ok"


# Uptime monitors often send HEAD.
@router.head("/healthz", include_in_schema=False)
@router.get("/healthz")
async def health() -> Healthy:
    """The process answers."""
    return Healthy()


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses={422: {"model": Problem}, 503: {"model": Problem}})
async def readiness(request: Request, backlog: bool = True) -> Healthy:
    """The database answers, and no event has waited too long. A load balancer should pass backlog=false."""
    runtime = runtime_of(request)
    status, most = await outcome(runtime.status.of(), _PROBE_SECONDS), runtime.settings.ready_seconds
    if backlog and status.oldest_waiting_seconds > most:
        raise RefusedError(503, f"An event has waited for more than {most:g} s. Check the workers.", retry_after=5)
    return Healthy()
