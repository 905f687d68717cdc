"""Alembic scripts. A released migration is never changed."""
