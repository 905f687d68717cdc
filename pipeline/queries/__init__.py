"""Answers about what is stored. Nothing here changes a conversation."""
