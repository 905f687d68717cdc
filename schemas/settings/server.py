"""Settings of the HTTP server."""

from pydantic import Field

from prebrief.schemas.base import Model


class ServerSettings(Model):
    public_url: str | None = Field(None, description="The address at which channels reach the server.")
    max_body_megabytes: int = Field(
        16, ge=1, description="Until it is set, the gateway and the routes that take events allow 64."
    )
    max_batch: int = Field(1000, ge=1, description="Events in one request.")
    requests_per_second: int = Field(2000, ge=1, description="For each key on each server, with bursts of twice that.")
    max_backlog: int = Field(100_000, ge=1, description="Events of one tenant that may wait for a turn.")
    request_seconds: float = Field(30, gt=0, description="To send a request, and a second more for each 32 KB of it.")
    ready_seconds: float = Field(300, gt=0, description="Readiness fails once an event has waited this long.")
