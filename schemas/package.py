"""Context packages for agents."""

from prebrief.schemas.base import Model


class Purpose(Model):
    split: tuple[float, float, float]
