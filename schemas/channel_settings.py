"""Settings of the chat channels."""

from prebrief.schemas.base import DEFAULT_TENANT, Model


class ChannelSettings(Model):
    tenant: str = DEFAULT_TENANT
