"""Settings of recall and of the embedder."""

from pydantic import Field

from prebrief.schemas.base import Model


class RecallSettings(Model):
    enabled: bool = True
    cap: int = Field(2000, ge=0, description="The most tokens that facts and recalled messages take together.")
