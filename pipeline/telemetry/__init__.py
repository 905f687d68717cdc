"""Metrics and traces of the work that steps commit."""
