"""A chat with edits and retries is a tree, and only the branch on screen is history."""

from collections.abc import Callable, Mapping

from prebrief.importers.document import Document


def branch_of(
    document: Document, parents: Mapping[str, str], current: str, time_of: Callable[[str], float]
) -> list[str]:
    """From the root to `current`, or else to the newest leaf."""
    key = current
    if key not in parents and parents:
        inner = set(parents.values())
        key = max([key for key in reversed(list(parents)) if key not in inner] or list(parents), key=time_of)
    upwards: dict[str, None] = {}
    while key in parents:
        if key in upwards:
            raise document.error('field "parent": the messages form a loop. Export the file again.')
        upwards[key] = None
        key = parents[key]
    return list(reversed(upwards))
