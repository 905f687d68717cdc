"""Settings of the HTTP server."""

from prebrief.schemas.base import Model


class ServerSettings(Model):
    public_url: str | None = None
