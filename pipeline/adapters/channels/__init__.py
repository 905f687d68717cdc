"""Chat channels: each vendor has one module, which knows its formats and nothing of the database."""
