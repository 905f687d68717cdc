"""The HTTP API."""

from prebrief.api.app import create_app
from prebrief.api.server import serve

__all__ = ["create_app", "serve"]
