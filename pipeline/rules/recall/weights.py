"""The weight of each signal."""

WEIGHTS = {
    "related.bm25": 2.0,
    "related.cover": 2.0,
    "meaning.z": 0.4,
    "neighbours.asked": 2.0,
    "neighbours.win2": 2.0,
    "session.bm25": 2.0,
    "speaker.named": 2.5,
    "date.inside": 2.0,
    "prior.size": 1.0,
}
