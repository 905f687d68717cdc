"""The outside world: tokenizer, embedder, model APIs and Redis."""
