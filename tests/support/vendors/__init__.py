"""What the model vendors' APIs accept, answer and cache.

`chat`, `responses` and `anthropic` each have `check(call)`, which raises `RefusedError`, `overflow(call, tokens,
window)`, which returns one, `error(call, refused)`, `thinks(call)`, `limit(body)` and `answer(call, said)`.
"""
