"""Kept apart from the bus, so that ingest can name a stream entry without importing Redis."""

from typing import NamedTuple


class Posted(NamedTuple):
    """Where a context stands in its stream."""

    tenant: str
    stream_id: str
    mode: str = "live"
