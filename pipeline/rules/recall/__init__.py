"""Recall: which older messages a new one needs. Every result is a pure function of the messages and the query."""
