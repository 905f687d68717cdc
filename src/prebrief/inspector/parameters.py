"""What pages take from their addresses and forms."""

import re
from typing import Annotated

from fastapi import Path, Query

from prebrief.client.inspection import LAST

Pk = Annotated[int, Path(ge=1, le=LAST)]
Seq = Annotated[int | None, Query(ge=1, le=LAST)]
Words = Annotated[str, Query(max_length=1000)]

_NUMBER = re.compile(r"\s*#?([0-9][0-9,]{0,14})\s*")


def number_in(words: str) -> int | None:
    found = _NUMBER.fullmatch(words)
    return int(found[1].replace(",", "")) if found else None
