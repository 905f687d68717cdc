"""Where messages stand among a conversation's tokens once it has been revised.

The log keeps each message's position as it was first written. A revision moves all that follow it.
"""

from collections.abc import Sequence

from prebrief.schemas.revision import Revised


def as_read(revised: Sequence[Revised], logged: int) -> int:
    return logged + sum(each.shift for each in revised if each.end_position <= logged)


def as_logged(revised: Sequence[Revised], position: int) -> int:
    """The least logged position of a message that is read at or past `position`."""
    shift = least = 0
    for each in sorted(revised, key=lambda each: each.start_position):
        if max(position - shift, least) <= each.start_position:
            break
        shift, least = shift + each.shift, max(least, each.end_position)
    return max(position - shift, least)


def last_before(revised: Sequence[Revised], seq: int) -> int:
    """The version of the last revision that touches a message before `seq`. What derives from those rests on it."""
    return max((each.version for each in revised if each.seq < seq), default=0)
