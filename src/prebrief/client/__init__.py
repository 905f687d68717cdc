"""The Python client. Import it as `prebrief.Client`.

What only our own front doors need is in `operator`, `internal` and `inspection`, each made from a client.
"""

from prebrief.client.client import Client

__all__ = ["Client"]
