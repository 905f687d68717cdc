"""For a message that is recalled, what its author said later that may have taken it back.

No list holds every way to take something back, so this goes by what the two messages share, and asks less of that
when the later one sounds like a correction.
"""

from collections.abc import Sequence

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.segment import spans
from prebrief.pipeline.rules.recall.traits import Traits
from prebrief.pipeline.rules.recall.vectors import Array

SHARED_BY_A_CORRECTION, SHARED_BY_A_STATEMENT = 0.15, 0.4
"""Of the weight of the earlier message's words."""
NEXT = 4
"""A correction this few messages later needs no word in common."""
COMMON = 200
"""A word that more messages use links none of them."""
SHORT = 80
"""Tokens. A longer message is about more than taking something back."""


def last_words(index: Index, rows: Sequence[int], allowed: Array | None) -> dict[int, list[int]]:
    """For each of the rows that has any, the later rows that it must not be shown without."""
    messages = index.messages
    said = np.array(rows, np.intp)
    said = said[index.is_user[said]]
    if not len(said):
        return {}
    owner, later, share = _sharing(index, said)
    following = np.minimum(said[:, None] + np.arange(1, NEXT + 1), len(index) - 1)
    is_next = index.session[following] == index.session[said, None]
    owner, later = np.append(owner, is_next.nonzero()[0]), np.append(later, following[is_next])
    share = np.append(share, np.full(is_next.sum(), SHARED_BY_A_CORRECTION))

    traits = Traits(*messages.traits.take(later, axis=0).T)
    corrects = (traits.corrects > 0) & (share >= SHARED_BY_A_CORRECTION)
    tells = (share >= SHARED_BY_A_STATEMENT) & (traits.questions == 0)
    is_link = (corrects | tells) & _is_later(index, later, said[owner], allowed)
    found: dict[int, dict[bool, int]] = {}
    linked = np.flatnonzero(is_link)
    linked = linked[np.lexsort((later[linked], messages.at[later[linked]]))]
    for row, kind, last in np.column_stack([said[owner[linked]], corrects[linked], later[linked]]).tolist():
        found.setdefault(row, {})[kind] = last
    links = {row: sorted(set(last.values())) for row, last in found.items()}
    for stray in _strays(index, allowed)[-2:] if said[0] == rows[0] else ():
        if _is_later(index, stray, said[0], allowed):
            links[rows[0]] = sorted({*links.get(rows[0], ()), int(stray)})
    return links


def _is_later(index: Index, later: Array, earlier: Array, allowed: Array | None) -> Array:
    at, checksum, author = index.messages.at, index.messages.checksum, index.messages.author
    is_after = (at[later] > at[earlier]) | ((at[later] == at[earlier]) & (later > earlier))
    is_theirs = (author[later] == author[earlier]) & (checksum[later] != checksum[earlier])
    is_allowed = True if allowed is None else allowed[later]
    return np.asarray(is_after & is_theirs & is_allowed & (index.messages.cost[later] <= SHORT))


def _sharing(index: Index, said: Array) -> tuple[Array, Array, Array]:
    """Each pair of one of them and a message with enough words in common, and their share of its weight."""
    messages = index.messages
    words = messages.word[spans(index.starts[said], messages.size[said])]
    owner = np.repeat(np.arange(len(said)), messages.size[said])
    weight = index.rarity(index.frequency[words]) ** 2
    weight /= np.bincount(owner, weight, len(said))[owner]
    telling = np.flatnonzero(index.frequency[words] <= COMMON)
    rows, use = index.users_of(words[telling], telling)
    # Most are earlier, or another's, and sorting them would cost more than all the rest.
    theirs = np.flatnonzero(index.is_user[rows] & (messages.at[rows] >= messages.at[said][owner][use]))
    rows, use = rows[theirs], use[theirs]
    pairs, pair = np.unique(owner[use] * len(index) + rows, return_inverse=True)
    share = np.bincount(pair, weight[use], len(pairs))
    is_enough = share >= SHARED_BY_A_CORRECTION
    return *np.divmod(pairs[is_enough], len(index)), share[is_enough]


def _strays(index: Index, allowed: Array | None) -> Array:
    """Corrections in words that nothing before them used, as in another language. They may be about anything."""
    messages, rows = index.messages, index.corrections
    is_new = (messages.size[rows] >= 2) & (messages.fresh[rows] >= 0.9 * messages.size[rows])
    return np.asarray(rows[is_new if allowed is None else is_new & allowed[rows]])
