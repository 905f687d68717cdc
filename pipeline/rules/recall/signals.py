"""The evidence that a message is the one wanted, as one named number after another.

Each is a share or a ratio to the best, and none a count over the candidates, so that weights fitted on conversations
of one length hold for another. A name is "group.signal"; the benchmark reports the gain of each group.
"""

from typing import NamedTuple

import numpy as np

from prebrief.pipeline.rules.recall.index import ORDINARY_SIZE, Index
from prebrief.pipeline.rules.recall.matching import Match
from prebrief.pipeline.rules.recall.periods import DAY
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.traits import Traits
from prebrief.pipeline.rules.recall.vectors import Array

Signals = dict[str, Array]

K1, B = 1.2, 0.6
"""BM25's saturation, and how much it holds length against a message."""
REACH = 4
"""How many messages on either side are neighbours."""
_OFFSETS = range(-REACH, REACH + 1)


class Hits(NamedTuple):
    """A row for each term and a column for each candidate."""

    nearest: Array
    """The nearness of the message's nearest word."""
    exact: Array
    """How often it has the term's stem."""
    related: Array
    """The same, with related words as fractions."""
    phrase: Array
    """One row only: the weight of terms that stand side by side."""
    pull: Array
    """One row only: the message's vector times the query's direction."""


def signals(index: Index, query: Query, match: Match, rows: Array) -> Signals:
    messages, weights = index.messages, match.weights
    hits = _hits(index, match, rows)
    traits = Traits(*messages.traits.take(rows, axis=0).T)
    damping = K1 * (1 - B + B * np.minimum(messages.size[rows] / index.mean_size, 6))
    found = {
        "words.bm25": _of_best(weights @ (hits.exact * (K1 + 1) / (hits.exact + damping))),
        "words.phrase": np.minimum(hits.phrase, 0.5),
        "related.bm25": _of_best(weights @ (hits.related * (K1 + 1) / (hits.related + damping))),
        "related.cover": weights @ hits.nearest,
        "related.any": weights @ np.sqrt(hits.nearest),
        "meaning.cosine": np.maximum(hits.pull, 0) / np.maximum(messages.length[rows], 1e-6),
        # A message of two words has a high cosine too easily.
        "meaning.damped": _of_best(np.maximum(hits.pull, 0) / (messages.length[rows] + 30)),
    }
    own = (found["related.bm25"] + _of_best(found["meaning.cosine" if hits.pull.any() else "related.bm25"])) / 2
    wanted = match.authors[messages.author[rows]]
    nothing = np.zeros(len(rows))
    found |= {
        "speaker.named": wanted,
        "speaker.of_themselves": wanted * (traits.first_person > 0),
        "answer.time": traits.times > 0 if query.wants_time else nothing,
        "answer.number": traits.quantities > 0 if query.wants_number else nothing,
        "answer.name": traits.names > 0 if query.wants_name else nothing,
    }
    is_user = index.is_user[rows]
    stance = is_user * (traits.stance > 0) * query.wants_advice
    found |= {
        # One that asks for nothing was said to be remembered.
        "advice.stated": stance * (traits.questions == 0),
        "advice.near": stance * own,
        "advice.alike": stance * found["meaning.cosine"],
    }
    opens = index.opens_conversation[rows] * index.is_wide
    found |= {
        "speaker.user": is_user * (index.is_wide and not query.about_assistant),
        # A conversation's first message says what it is about, and the rest is mostly about that.
        "opening.is": opens,
        "opening.near": opens * own,
    }
    found |= _neighbours(index, rows, weights, hits.nearest, own, traits)
    found |= _sessions(index, rows, weights, hits, own)
    # The answer to a broad question is spread over the conversation, and the words around it say less.
    found["session.broad"] = (found["session.best"] + found["neighbours.far"]) / max(len(weights), 1)
    found["opening.session"] = opens * found["session.bm25"]
    return found | _dates(index, query, rows, traits) | _priors(index, rows, traits)


def _hits(index: Index, match: Match, rows: Array) -> Hits:
    messages, uses = index.messages, index.uses(rows)
    shape = (len(match.weights), len(rows))
    word, owner = messages.word[uses].astype(np.intp), np.arange(len(rows)).repeat(messages.size[rows])
    columns = np.full(len(messages.key), -1, np.intp)
    columns[match.words] = np.arange(len(match.words))
    column = columns[word]
    near_any = np.flatnonzero(column >= 0)
    near = match.nearness.take(column[near_any], axis=1).ravel()
    cells = np.flatnonzero(near > 0)
    term = cells // max(len(near_any), 1)
    value, use = near[cells].astype(np.float64), near_any[cells - term * len(near_any)]
    user, count = owner[use], messages.count[use if isinstance(uses, slice) else uses[use]]
    cell, is_exact = term * len(rows) + user, value == 1

    brevity = index.brevity[rows[user]]
    nearest = np.zeros(shape[0] * shape[1])
    np.maximum.at(nearest, cell, np.where(is_exact, np.sqrt(brevity), value * brevity))
    weight = np.zeros(len(word))
    weight[use[is_exact]] = match.weights[term[is_exact]]
    first = use[is_exact & (use + 1 < len(word))]
    side_by_side = np.minimum(weight[first], weight[first + 1]) * (owner[first] == owner[first + 1])
    return Hits(
        nearest=nearest.reshape(shape),
        exact=np.bincount(cell[is_exact], count[is_exact], nearest.size).reshape(shape),
        related=np.bincount(cell, value**2 * count, nearest.size).reshape(shape),
        phrase=np.bincount(owner[first], side_by_side, len(rows)),
        pull=np.bincount(owner, match.pull[word], len(rows)),
    )


def _neighbours(index: Index, rows: Array, weights: Array, nearest: Array, own: Array, traits: Traits) -> Signals:
    """People send one thought as several messages, so a run of one author's messages counts as one neighbour."""
    # The candidates are laid on a line, with empty places for missing messages and between sessions.
    steps = np.full(len(rows), REACH + 1)
    np.minimum(rows[1:] - rows[:-1], REACH + 1, out=steps[1:], where=~_changes(index.session[rows])[1:])
    places = np.cumsum(steps)
    line = np.zeros((len(weights) + 1, places[-1] + REACH + 1), np.float32)
    line[:-1, places], line[-1, places] = nearest, own
    around = dict(zip(_OFFSETS, line[-1].take(places + np.array(_OFFSETS)[:, None]), strict=True))
    near = _widened(_widened(line[:-1], 1), 1)

    follows = steps == 1
    continues = follows & ~_changes(index.messages.author[rows])
    starts, run = np.flatnonzero(~continues), np.cumsum(~continues) - 1
    # "Write me a plan" has no question mark, but a long answer shows that it asked.
    asks = traits.questions > 0
    asks[:-1] |= follows[1:] & (index.messages.size[rows[1:]] > 2 * ORDINARY_SIZE)
    prompt = np.vstack([nearest, own * asks, asks])
    if len(starts) < len(rows):
        prompt = np.maximum.reduceat(prompt, starts, axis=1)
    first = starts[run]
    prompt = prompt.take(run - 1, axis=1) * (follows[first] / (1 + (np.arange(len(rows)) - first) / 4))
    adds = weights @ np.maximum(prompt[:-2] - nearest, 0)
    return {
        "neighbours.prompt_adds": adds,
        "neighbours.question": prompt[-2],
        "neighbours.question_adds": adds * prompt[-1],
        "neighbours.next": around[1],
        "neighbours.own_before": np.maximum(around[-2], around[-1] * continues),
        "neighbours.own_after": around[2],
        "neighbours.near": (weights @ near)[places],
        "neighbours.far": (weights @ _widened(near, 2))[places],
        "neighbours.leading": (around[-3] + around[-4] - around[3] - around[4]) / 2,
    }


def _widened(line: Array, gap: int) -> Array:
    wide = line.copy()
    np.maximum(wide[:, gap:], line[:, :-gap], out=wide[:, gap:])
    np.maximum(wide[:, :-gap], line[:, gap:], out=wide[:, :-gap])
    return wide


def _changes(values: Array) -> Array:
    changes = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return changes


def _sessions(index: Index, rows: Array, weights: Array, hits: Hits, own: Array) -> Signals:
    opens = _changes(index.episode[rows])
    starts, episode = np.flatnonzero(opens), np.cumsum(opens) - 1
    nearest = np.maximum.reduceat(hits.nearest, starts, axis=1)
    related = np.add.reduceat(hits.related * index.brevity[rows], starts, axis=1)
    spread = (nearest**2).sum(axis=1)
    rarity = np.log1p((len(index.episode_starts) + 0.5 - spread) / (spread + 0.5))
    best = np.maximum.reduceat(own, starts)[episode]
    # Lifting each episode above the last makes one running maximum start afresh in each.
    so_far = np.maximum.accumulate(hits.nearest + 2 * episode, axis=1) - 2 * episode
    return {
        "session.bm25": _of_best((weights * rarity) @ (related / (related + 1.5)))[episode],
        "session.best": best,
        "session.share": own / (best + 0.05),
        "session.so_far": weights @ so_far,
    }


def _dates(index: Index, query: Query, rows: Array, traits: Traits) -> Signals:
    inside, close = np.zeros(len(rows)), np.zeros(len(rows))
    for period in query.periods:
        at = index.messages.at[rows]
        inside = np.maximum(inside, (at >= period.start) & (at < period.end))
        # People tell of a day after it more often than before.
        away = np.maximum(np.maximum(2 * (period.start - at), at - period.end), 0)
        close = np.maximum(close, np.exp(-away / (20 * DAY)))
    return {"date.inside": inside, "date.close": close, "date.told": close * (traits.times > 0)}


def _priors(index: Index, rows: Array, traits: Traits) -> Signals:
    messages = index.messages
    return {
        "prior.asks": traits.ends_asking,
        "prior.times": np.log1p(np.minimum(traits.times, 4.0)),
        "prior.names": np.log1p(np.minimum(traits.names, 4.0)),
        "prior.size": np.log1p(np.minimum(np.maximum(messages.size[rows], 5), 40)),
        "prior.new_words": np.log1p(np.minimum(messages.fresh[rows], 6)),
        "prior.opens_session": 1 / (1 + index.place_in_session[rows] / 4),
        "importance.score": messages.importance[rows] / 100,
    }


def _of_best(values: Array) -> Array:
    return np.asarray(values / (values.max() + 0.05))
