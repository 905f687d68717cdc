"""One module for each source of context."""
