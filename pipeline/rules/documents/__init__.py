"""Markdown documents, and which of them a message needs."""
