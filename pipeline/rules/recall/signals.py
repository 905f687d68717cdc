"""The evidence that a message is the one wanted, as one named number after another."""

import numpy as np

from prebrief.pipeline.rules.recall.index import Index
from prebrief.pipeline.rules.recall.matching import Match
from prebrief.pipeline.rules.recall.periods import DAY
from prebrief.pipeline.rules.recall.query import Query
from prebrief.pipeline.rules.recall.traits import Traits
from prebrief.pipeline.rules.recall.vectors import Array

Signals = dict[str, Array]


def standard(v):
    v = v - v.mean()
    return v / (np.sqrt((v * v).mean()) + 1e-6)


def signals(index: Index, query: Query, match: Match, rows: Array) -> Signals:
    m = index.messages
    n = len(rows)
    w = match.weights
    word = m.word[index.uses(rows)].astype(np.intp)
    count = m.count[index.uses(rows)]
    size = m.size[rows]
    owner = np.repeat(np.arange(n), size)
    column = np.full(len(m.key), -1, np.int32)
    column[match.words] = np.arange(len(match.words))
    hits = np.flatnonzero(column[word] >= 0)
    near = match.nearness[:, column[word[hits]]]
    t, u = np.nonzero(near)
    val = near[t, u].astype(float)
    u = hits[u]
    cell = t * n + owner[u]
    q = len(w)
    soft = np.zeros(q * n)
    np.maximum.at(soft, cell, val)
    soft = soft.reshape(q, n)
    ex = val == 1
    tf = np.bincount(cell[ex], count[u[ex]], q * n).reshape(q, n)
    stf = np.bincount(cell, val**2 * count[u], q * n).reshape(q, n)
    norm = 1.2 * (0.4 + 0.6 * np.minimum(size / index.mean_size, 6))
    bm = w @ (tf * 2.2 / (tf + norm))
    sbm = w @ (stf * 2.2 / (stf + norm))
    cov = w @ soft
    S = {}
    dots = np.bincount(owner, match.pull[word], n)
    cos = dots / np.maximum(m.length[rows], 1e-6)

    def rel(v):
        return v / (v.max() + 0.05)

    S["words.bm25"] = rel(bm)
    S["words.bm25z"] = standard(bm)
    S["words.exact"] = w @ (tf > 0)
    S["related.bm25"] = rel(sbm)
    S["related.z"] = standard(sbm)
    S["related.cover"] = cov
    S["related.sqrt"] = w @ np.sqrt(soft)
    # each term's share of all its matches
    share = soft**2 / ((soft**2).sum(1, keepdims=True) + 1)
    S["related.share"] = np.sqrt(w @ share)
    S["related.best"] = w @ (soft / (soft.max(1, keepdims=True) + 0.1)) ** 2
    S["related.top"] = (soft * w[:, None]).max(0, initial=0) / w.max(initial=1e-9)
    S["meaning.cos"] = cos
    S["meaning.z"] = standard(cos)
    S["meaning.damped"] = standard(dots / (m.length[rows] + 40))
    hit = np.zeros(len(word))
    hit[u[ex]] = w[t[ex]]
    pair = np.minimum(hit[1:], hit[:-1]) * (owner[1:] == owner[:-1])
    S["words.phrase"] = np.minimum(np.bincount(owner[1:], pair, n), 0.5)
    ep = index.episode[rows]
    ses = m.session[rows]

    def shift(v, k):
        out = np.zeros_like(v)
        if abs(k) >= n:
            return out
        a = abs(k)
        ok = (rows[a:] - rows[:-a] == a) & (ses[a:] == ses[:-a])
        if k > 0:
            out[..., a:] = v[..., :-a] * ok
        else:
            out[..., :-a] = v[..., a:] * ok
        return out

    tr = dict(zip(Traits._fields, m.traits[rows].T.astype(float)))
    asks = np.minimum(tr["questions"], 1)
    base = (rel(sbm) + rel(np.maximum(cos, 0))) / 2
    for k in (1, -1, 2, -2):
        S[f"neighbours.s{k}"] = shift(base, k)
        S[f"neighbours.add{k}"] = w @ np.maximum(shift(soft, k) - soft, 0)
    S["neighbours.asked"] = shift(base * asks, 1)
    S["neighbours.askedadd"] = S["neighbours.add1"] * shift(asks, 1)
    S["neighbours.asks"] = base * asks
    S["neighbours.afterq"] = shift(asks, 1)
    S["neighbours.beforeq"] = shift(asks, -1)
    win = soft
    for k in (1, -1, 2, -2):
        win = np.maximum(win, shift(soft, k))
    S["neighbours.win2"] = w @ win
    for k in (3, -3, 4, -4):
        win = np.maximum(win, shift(soft, k))
    S["neighbours.win4"] = w @ win
    S["neighbours.back"] = sum(shift(base, k) for k in (3, 4, 5, 6)) / 4
    S["neighbours.fore"] = sum(shift(base, -k) for k in (3, 4, 5, 6)) / 4
    opens = np.diff(ep, prepend=-1) != 0
    st = np.flatnonzero(opens)
    e = np.cumsum(opens) - 1
    emax = np.maximum.reduceat(soft, st, axis=1)
    etf = np.add.reduceat(stf, st, axis=1)
    S["session.cover"] = (w @ emax)[e]
    eidf = np.log1p((len(st) + 0.5 - (emax**2).sum(1)) / ((emax**2).sum(1) + 0.5))
    S["session.bm25"] = rel((w * eidf) @ (etf / (etf + 1.5)))[e]
    S["session.best"] = np.maximum.reduceat(base, st)[e]
    S["session.cos"] = standard(np.add.reduceat(dots, st) / (np.add.reduceat(m.length[rows], st) + 40))[e]
    S["session.gap"] = base / (S["session.best"] + 0.05)
    lifted = soft + 2 * e
    seen = np.maximum.accumulate(lifted, axis=1) - 2 * e
    S["first.session"] = w @ np.maximum(soft - shift(seen, 1), 0)
    S["first.seen"] = w @ seen
    ever = np.maximum.accumulate(soft, axis=1)
    S["first.ever"] = w @ np.diff(ever, axis=1, prepend=0)
    au = m.author[rows]
    who = match.authors
    S["speaker.named"] = who[au]
    S["speaker.me"] = who[au] * np.minimum(tr["first_person"], 1)
    S["speaker.match"] = who[au] * base
    at = m.at[rows]
    inside = np.zeros(n)
    after = np.zeros(n)
    close = np.zeros(n)
    for p in query.periods:
        inside = np.maximum(inside, (at >= p.start) & (at < p.end))
        after = np.maximum(after, (at >= p.end) * np.exp(-np.abs(at - p.end) / (7 * DAY)))
        close = np.maximum(close, np.exp(-np.maximum(np.maximum(p.start - at, at - p.end), 0) / (20 * DAY)))
    timed = np.minimum(tr["times"], 1)
    S["date.inside"] = inside
    S["date.after"] = after
    S["date.close"] = close
    S["date.aftertime"] = after * timed
    S["date.time"] = timed * bool(query.periods)
    S["answer.time"] = timed * query.wants_time
    S["answer.number"] = np.minimum(tr["quantities"], 1) * query.wants_number
    S["answer.name"] = np.minimum(tr["names"], 1) * query.wants_name
    S["answer.several"] = S["session.cover"] * query.wants_several
    S["answer.severalcos"] = cos * query.wants_several
    for k, v in tr.items():
        S[f"prior.{k}"] = np.log1p(np.minimum(v, 4))
    S["prior.size"] = np.log1p(np.minimum(size, 40))
    S["prior.fresh"] = np.log1p(np.minimum(m.fresh[rows], 6))
    S["prior.rare"] = np.bincount(owner, index.rarity(index.frequency)[word], n) / (size + 2) / np.log(len(index) + 1)
    S["prior.vlen"] = np.log1p(np.minimum(m.length[rows], 120) / 10)
    S["prior.place"] = 1 / (1 + index.place_in_session[rows] / 4)
    S["prior.importance"] = m.importance[rows] / 100
    return S
