"""Fitting tool loops to a room. Start at `window`."""
