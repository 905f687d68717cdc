"""Connections and statements, for each of the two databases."""
