"""Refuse a JSON body that would take far more memory parsed than it has bytes, before it is parsed."""

import re

from prebrief.schemas.errors import InputError

MOST_VALUES = 500_000

_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)


def check_values(body: bytes) -> None:
    if len(body) > MOST_VALUES and _marks_in(body) > MOST_VALUES:
        bare, strings = _STRING.subn(b"", body, 2 * MOST_VALUES)
        if strings == 2 * MOST_VALUES or _marks_in(bare) > MOST_VALUES:
            raise InputError(f"A body may hold {MOST_VALUES:,} JSON values. Send large data as a string, or in parts.")


def _marks_in(body: bytes) -> int:
    return body.count(b",") + body.count(b"[") + body.count(b"{")
