"""What pages take from their addresses and forms."""

import re
from typing import Annotated

from fastapi import Path, Query

from prebrief.client.inspection import LAST

Number = Annotated[int, Path(ge=1, le=LAST)]
Seq = Annotated[int | None, Query(ge=1, le=LAST)]
Words = Annotated[str, Query(max_length=1000)]

_NUMBER = re.compile(r"\s*#?([0-9]{1,15}|[0-9]{1,3}(?:[,. \xa0\u202f_][0-9]{3}){1,4})\s*")


def number_in(words: str) -> int | None:
    """A separator counts only before three digits, so that "4,5" is no number."""
    found = _NUMBER.fullmatch(words)
    return int(re.sub(r"\D", "", found[1])) if found else None
