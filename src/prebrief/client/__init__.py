"""The Python client. Import it as `prebrief.Client`."""

from prebrief.client.client import Client

__all__ = ["Client"]
